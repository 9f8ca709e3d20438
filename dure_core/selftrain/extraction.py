"""Extraction as steps, so that it fans out and resumes shard by shard, and what it sets aside."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TextIO

from dure_core.documents.corpus import Corpus, document_blocks, read_documents, scan
from dure_core.documents.document import Document
from dure_core.documents.formats import jsonl
from dure_core.documents.writing import write_documents
from dure_core.errors import Findings
from dure_core.extractor import Extractor
from dure_core.files import create_text, json_line, read_json, write_json
from dure_core.selftrain.resident import resident_model
from dure_core.steps import step
from dure_core.store import Store, copy_files

SHARD, EXTRACTED, SET_ASIDE = "shard.jsonl", "documents.jsonl", "set-aside.jsonl"
_COUNTS = "counts.json"
_SHARD_DOCUMENTS = 512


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


@step(version=1)
def imported(out: Path, source: Path) -> None:
    """A file, or a folder's files, in the store, where every worker can reach them."""
    copy_files(source, out)


def stored_shards(store: Store, documents: Iterable[Document], scratch: Path) -> Iterator[Path]:
    """Shards are named by their content, so another run finds the work that was done on them."""
    for block in document_blocks(documents, _SHARD_DOCUMENTS):
        with create_text(scratch / SHARD) as stream:  # the store flushes its own copy
            stream.writelines(map(json_line, map(jsonl.to_record, block)))
        yield imported(store, scratch / SHARD)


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
    with resident_model(model, device) as resident, setting_aside(out / SET_ASIDE) as aside:
        documents = (replace(document, origin="") for document in read_documents(shard / SHARD))
        found = Extractor(resident, min_score, min_precision).stream(documents, aside.refuse)
        write_documents(counted(found, counts := Counter[str]()), out / EXTRACTED)
    write_json(out / _COUNTS, counts)


def counted(documents: Iterable[Document], counts: Counter[str]) -> Iterator[Document]:
    for document in documents:
        counts.update(documents=1, triples=len(document.relations or ()))
        yield document


def totals(folders: Iterable[Path]) -> Counter[str]:
    return sum((Counter(read_json(folder / _COUNTS)) for folder in folders), Counter[str]())


def extracted_files(folders: Iterable[Path]) -> list[Path]:
    return [folder / EXTRACTED for folder in folders if (folder / EXTRACTED).stat().st_size]


def report_set_aside(folders: Iterable[Path], findings: Findings) -> None:
    for folder in folders:
        for record in map(json.loads, (folder / SET_ASIDE).read_bytes().splitlines()):
            findings.fault(record["place"], record["reason"])
