"""The lasting corpus of a model name: accepted batches, which never change, and a ledger of them.

A batch counts from the moment that the ledger names it, so an intake that is killed leaves no trace.
"""

import gzip
import hashlib
import json
import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

from dure_core.errors import DureError
from dure_core.files import files_under, fingerprint
from dure_flows.adapters import storage

VERSION = 1
LABELLED, UNLABELLED, WITHDRAWN, KNOWN = "labelled", "unlabelled", "withdrawn", "known"
INDEX, QUARANTINE, REPORT = "index.jsonl.gz", "quarantine.jsonl", "report.html"
PART_DOCUMENTS = 512


class Row(NamedTuple):
    """One delivered record. A `known` one repeats what the corpus held, and is noted only for its file's sake."""

    id: str
    kind: str
    content: str
    """A hash of all but the id."""
    text: str
    file: str
    batch: int
    number: int
    """Its position among the batch's stored documents."""

    @property
    def part(self) -> tuple[int, int]:
        return self.batch, self.number // PART_DOCUMENTS


@dataclass
class Ledger:
    identity: str = field(default_factory=lambda: secrets.token_hex(8))
    batches: list[dict[str, str]] = field(default_factory=list)
    """For each batch, the hashes of its files."""
    files: dict[str, list[str]] = field(default_factory=dict)
    """For each inbox address, the tag and the content that were last taken."""
    contents: list[str] = field(default_factory=list)
    """Of every file ever taken."""
    waiting: list[str] = field(default_factory=list)
    """The contents of the files that looked cut short at the last intake."""
    refusal: list[str] = field(default_factory=list)
    """The key of the batch that was last refused, and the message."""


class Corpus:
    def __init__(self, name: str) -> None:
        self.place = storage.state() / "corpora" / name
        self.ledger = Ledger(**(self.place / "ledger.json").read_record(VERSION))

    def __len__(self) -> int:
        """The number of batches."""
        return len(self.ledger.batches)

    def save(self) -> None:
        (self.place / "ledger.json").write_record(VERSION, asdict(self.ledger))

    def batch(self, number: int) -> storage.Place:
        return self.place / "batches" / f"{number:06}"

    def add(self, folder: Path) -> None:
        """Store the next batch. It counts once the ledger is saved."""
        target = self.batch(len(self) + 1)
        target.remove()  # what a killed intake may have left
        target.upload_all(folder)
        self.ledger.batches.append({f.name: fingerprint([f]) for f in files_under(folder) if f.suffix == ".gz"})

    def rows(self, through: int) -> Iterator[Row]:
        for batch in range(1, through + 1):
            yield from (Row(*json.loads(line)) for line in self._lines(batch, INDEX))

    def current(self, through: int) -> dict[str, Row]:
        """The latest version of each document that is not withdrawn, as of a batch."""
        return latest(self.rows(through))

    def fingerprint(self) -> str:
        """The same while the documents are, whatever their ids and however often they came."""
        return short_hash(sorted({row.content for row in self.current(len(self)).values()}))

    def lines(self, rows: Iterable[Row]) -> Iterator[bytes]:
        """The rows' documents as JSON Lines, in order of arrival."""
        for (batch, part), members in sorted(by_part(rows).items()):
            wanted = {row.number % PART_DOCUMENTS for row in members}
            yield from (line for n, line in enumerate(self._lines(batch, part_name(part))) if n in wanted)

    def export(self, rows: Iterable[Row], path: Path) -> Path:
        with path.open("wb") as stream:
            stream.writelines(self.lines(rows))
        return path

    def copy_reports(self, batches: Iterable[int], folder: Path) -> None:
        folder.mkdir()
        for batch in batches:
            (self.batch(batch) / REPORT).download(folder / f"batch-{batch:06}.html")

    def _lines(self, batch: int, name: str) -> Iterator[bytes]:
        path = (self.batch(batch) / name).local()
        if not path.exists() or fingerprint([path]) != self.ledger.batches[batch - 1][name]:
            raise DureError(
                f"{path} is missing or damaged. It is part of the lasting corpus: restore it from a backup."
            )
        with gzip.open(path) as stream:
            yield from stream


def part_name(part: int) -> str:
    return f"documents-{part:06}.jsonl.gz"


def latest(rows: Iterable[Row]) -> dict[str, Row]:
    current: dict[str, Row] = {}
    for row in rows:
        if row.kind == WITHDRAWN:
            current.pop(row.id, None)
        elif row.kind != KNOWN:
            current[row.id] = row
    return current


def by_part(rows: Iterable[Row]) -> dict[tuple[int, int], list[Row]]:
    parts = defaultdict(list)
    for row in rows:
        parts[row.part].append(row)
    return dict(parts)


def short_hash(*values: object) -> str:
    return hashlib.blake2b(json.dumps(values, sort_keys=True).encode(), digest_size=12).hexdigest()
