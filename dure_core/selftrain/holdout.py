"""A model's dev and test documents, and which labels it and its ancestors have seen."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from dure_core.files import read_versioned, write_json

VERSION = 1
HOLDOUT, DEV, TEST, SEEN = "holdout", "dev.jsonl", "test.jsonl", "seen.json"


def seen_files(*runs: Path) -> tuple[Path, ...]:
    """Of those trainings' result folders whose holdout was kept."""
    return tuple(filter(Path.exists, (run / HOLDOUT / SEEN for run in runs)))


@dataclass
class Seen:
    """Labelled documents by the hash of their text."""

    trained: set[bytes] = field(default_factory=set)
    tuned: set[bytes] = field(default_factory=set)
    test_given: bool = False
    """Whether the user chose the test set. Otherwise it was split off."""

    @classmethod
    def load(cls, path: Path) -> Self:
        record = read_versioned(path, VERSION)
        trained, tuned = (set(map(bytes.fromhex, record[key])) for key in ("trained", "tuned"))
        return cls(trained, tuned, record["test_given"])

    def save(self, path: Path) -> None:
        hashes = {key: sorted(content.hex() for content in getattr(self, key)) for key in ("trained", "tuned")}
        write_json(path, {"version": VERSION, "test_given": self.test_given} | hashes)
