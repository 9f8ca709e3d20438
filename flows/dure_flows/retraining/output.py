"""The production model's output for the lasting corpus, kept current, and the triples that each update changed.

The output has a file for each part of a batch, so an update rewrites only the parts that it touches.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from dure_core.errors import DureError
from dure_core.files import create_text, json_line
from dure_flows.adapters import storage
from dure_flows.retraining.corpus import Corpus, by_part

VERSION = 1
MANIFEST = "manifest.json"
Part = tuple[int, int]
Triples = dict[tuple[str, str, str], float]


@dataclass(frozen=True)
class Edition:
    """What the output holds: a model's triples for the corpus as of a batch."""

    number: int = 0
    model: str = ""
    corpus: str = ""
    through: int = 0

    def changes(self, out: storage.Place) -> storage.Place:
        return out / "changes" / f"{self.number:06}.jsonl"

    def is_begun(self, out: storage.Place) -> bool:
        """Its list of changes is written first, and then the documents."""
        return any(self.changes(out).files())


def start_anew(out: storage.Place) -> Edition:
    """The empty edition, where that replaces nothing."""
    for folder in (out / "documents", out / "changes"):
        if next(folder.files(), None):
            raise DureError(f"{folder} holds files, and there is no {MANIFEST} that says they are DuRE's. Move them.")
    return Edition()


class Update:
    def __init__(self, corpus: Corpus, out: storage.Place, old: Edition, new: Edition) -> None:
        self._out, self._new = out, new
        self._before, self.rows = (by_part(corpus.current(edition.through).values()) for edition in (old, new))
        held = {part for part in self._before if old.model == new.model}
        self.to_extract = sorted(self.rows.keys() - held)
        # A part only ever loses documents, to later versions of them and to withdrawals.
        self._thinned = sorted(part for part in self._before if len(self.rows.get(part, ())) < len(self._before[part]))
        self.changes = new.changes(out)

    def list_changes(self, extracted: Mapping[Part, Path], scratch: Path) -> None:
        """This reads the old output, so it is not done again once a killed update has begun to replace that."""
        if self._new.is_begun(self._out):
            return
        with create_text(scratch / "changes.jsonl") as stream:
            stream.writelines(map(json_line, self._changes(extracted)))
        self.changes.upload(scratch / "changes.jsonl")

    def apply(self, extracted: Mapping[Part, Path]) -> Counter[str]:
        """Returns how many triples were added and removed."""
        for part, file in extracted.items():
            self._file(part).upload(file)
        for part in self._thinned:
            if part not in self.rows:
                self._file(part).remove()
            elif part not in extracted:
                kept = {row.id for row in self.rows[part]}
                self._file(part).write(b"".join(line for line in self._old(part) if json.loads(line)["id"] in kept))
        with self.changes.local().open("rb") as lines:
            return Counter(json.loads(line)["change"] for line in lines)

    def _changes(self, extracted: Mapping[Part, Path]) -> Iterator[dict[str, object]]:
        departed: dict[str, Triples] = {}
        for part in self._thinned:
            kept = {row.id for row in self.rows.get(part, ())}
            departed |= {name: triples for name, triples in _triples(self._old(part)) if name not in kept}
        for part, file in extracted.items():
            earlier = dict(_triples(self._old(part))) if part in self._before else {}
            for name, triples in _triples(file.read_bytes().splitlines()):
                yield from self._difference(name, earlier.get(name) or departed.pop(name, {}), triples)
        for name, triples in departed.items():
            yield from self._difference(name, triples, {})

    def _difference(self, document: str, before: Triples, after: Triples) -> Iterator[dict[str, object]]:
        for change, own, other in (("removed", before, after), ("added", after, before)):
            for head, kind, tail in sorted(own.keys() - other.keys()):
                triple = {"head": head, "type": kind, "tail": tail, "score": own[head, kind, tail]}
                yield {"change": change, "document": document, **triple, "model": self._new.model}

    def _file(self, part: Part) -> storage.Place:
        return self._out / "documents" / f"{part[0]:06}-{part[1]:06}.jsonl"

    def _old(self, part: Part) -> list[bytes]:
        if (data := self._file(part).read()) is None:
            raise DureError(f"{self._file(part)} is missing. Empty {self._out} to extract everything anew.")
        return data.splitlines(keepends=True)


def _triples(lines: Iterable[bytes]) -> Iterator[tuple[str, Triples]]:
    """Entities count by name, because their ids may differ between versions of a document."""
    for record in map(json.loads, lines):
        names = {entity["id"]: entity["name"] for entity in record["entities"]}
        yield record["id"], {(names[r["head"]], r["type"], names[r["tail"]]): r["score"] for r in record["relations"]}
