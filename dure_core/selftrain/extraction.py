"""Extraction as steps, so that it fans out and resumes shard by shard, and what it sets aside."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from dure_core.documents.corpus import Corpus, scan
from dure_core.documents.document import Document
from dure_core.documents.writing import write_documents
from dure_core.errors import Findings
from dure_core.extractor import Extractor
from dure_core.files import create_text, json_line, read_json, write_json
from dure_core.selftrain.resident import resident_model
from dure_core.selftrain.sharding import read_shard
from dure_core.steps import step

EXTRACTED, SET_ASIDE = "documents.jsonl", "set-aside.jsonl"
_COUNTS, _NOTICES = "counts.json", "notices.json"


@dataclass(kw_only=True)
class SetAside(Findings):
    """Faults that cost only their own document. Each is also written down."""

    stream: TextIO

    def fault(self, place: str, cause: str) -> None:
        super().fault(place, cause)
        self.stream.write(json_line({"place": place, "reason": cause}))

    def refuse(self, document: Document, cause: str) -> None:
        self.fault(document.place, cause)


@contextmanager
def setting_aside(path: Path) -> Iterator[SetAside]:
    with create_text(path) as stream:
        yield SetAside(stream=stream)


def sound_inputs(corpus: Corpus, format: str | None, findings: Findings) -> Iterator[Document]:
    """The documents that have no fault, without their relations."""
    return (d for d in scan(corpus, findings, labels=False, format=format) if d.check(findings))


@step(version=3)
def extract(
    out: Path,
    model: Path,
    shard: Path,
    min_score: float | None = None,
    min_precision: float | None = None,
    *,
    device: str | None = None,
) -> None:
    with resident_model(model, device, generator=False) as resident, setting_aside(out / SET_ASIDE) as aside:
        found = Extractor(resident, min_score, min_precision).stream(read_shard(shard, aside), aside.refuse, aside)
        write_documents(counted(found, counts := Counter[str]()), out / EXTRACTED)
    write_json(out / _COUNTS, counts)
    write_json(out / _NOTICES, [[aside.first_places[what], what, count] for what, count in aside.counts.items()])


def counted(documents: Iterable[Document], counts: Counter[str]) -> Iterator[Document]:
    for document in documents:
        counts.update(documents=1, triples=len(document.relations or ()))
        yield document


def totals(folders: Iterable[Path]) -> Counter[str]:
    return sum((Counter(read_json(folder / _COUNTS)) for folder in folders), Counter[str]())


def extracted_files(folders: Iterable[Path]) -> list[Path]:
    return [folder / EXTRACTED for folder in folders if (folder / EXTRACTED).stat().st_size]


def report(folders: Iterable[Path], findings: Findings) -> None:
    """What the shards set aside, and their notices, each once with its total."""
    for folder in folders:
        for place, what, count in read_json(folder / _NOTICES):
            findings.notice(place, what, count)
        for record in map(json.loads, (folder / SET_ASIDE).read_bytes().splitlines()):
            findings.fault(record["place"], record["reason"])
