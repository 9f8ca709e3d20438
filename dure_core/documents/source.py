"""One file of a corpus, gzipped or not."""

import gzip
import io
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Self

from dure_core.errors import DureError, Findings


@dataclass(frozen=True)
class Source:
    path: Path
    name: str
    """Its path within the corpus, from which a file that is one document takes its id."""
    place: str
    """For messages."""

    @classmethod
    def at(cls, path: Path) -> Self:
        return cls(path, path.name, str(path))

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name.lower().removesuffix(".gz")).suffix

    @property
    def id(self) -> str:
        """A text and its brat annotations are one document. A PDF and a Word file of one name are two."""
        name = self.name.removesuffix(".gz")
        return name[:-4] if self.suffix in (".txt", ".ann") else name

    @contextmanager
    def bytes(self) -> Iterator[io.BufferedReader | gzip.GzipFile]:
        with self.path.open("rb") as raw:
            yield gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw

    @contextmanager
    def text(self, newline: str | None = None, keep_mark: bool = False) -> Iterator[io.TextIOWrapper]:
        with self.bytes() as data:
            encoding = json.detect_encoding(data.peek(4)[:4])
            yield io.TextIOWrapper(data, encoding.removesuffix("-sig" * keep_mark), newline=newline)

    @contextmanager
    def guarded(self, findings: Findings, *others: type[Exception]) -> Iterator[None]:
        """What keeps the file from being read becomes a fault. `others` are a parser's own exceptions."""
        unreadable: tuple[type[Exception], ...] = (OSError, EOFError, ValueError, zlib.error, *others)
        try:
            yield
        except UnicodeDecodeError as error:
            near = error.object[max(0, error.start - 20) : error.end + 20]
            findings.fault(self.place, f"it is not UTF-8 text (near {near!r}); save it as UTF-8")
        except RecursionError:
            findings.fault(self.place, "it is nested too deeply")
        except DureError as error:
            findings.fault(self.place, str(error))
        except unreadable as error:
            findings.fault(self.place, f"it cannot be read ({error}); save or export it again")
