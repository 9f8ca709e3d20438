"""What a place for files can do, and the local kind."""

import os
import shutil
import stat
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from dure_core.errors import DureError
from dure_core.files import files_under, json_line, remove, versioned, whole


class Busy(DureError):
    """Another process holds a lock."""


@dataclass(frozen=True)
class Entry:
    place: Place
    name: str
    """Below the place that was listed. It is empty if that place is itself the file."""
    size: int
    modified: float
    tag: str
    """Changes whenever the content may have."""


class Place(ABC):
    """A file, or a tree of files. A written file appears whole."""

    @abstractmethod
    def __truediv__(self, name: str) -> Self: ...

    @abstractmethod
    def children(self, prefix: str) -> list[str]: ...

    @abstractmethod
    def files(self) -> Iterator[Entry]: ...

    @abstractmethod
    def read(self) -> bytes | None: ...

    @abstractmethod
    def write(self, data: bytes) -> None: ...

    @abstractmethod
    def download(self, path: Path) -> bool: ...

    @abstractmethod
    def upload(self, path: Path) -> None: ...

    @abstractmethod
    def remove(self) -> None: ...

    @abstractmethod
    def copy_path(self) -> Path:
        """Where `local` puts the files."""

    def local(self) -> Path:
        """The same files on this machine, to be read only."""
        return self.copy_path()

    @abstractmethod
    def lock(self, wait: bool) -> AbstractContextManager[Callable[[], None]]:
        """Exclude other processes, or raise `Busy`. What it yields raises if the lock has been lost."""

    def upload_all(self, path: Path) -> None:
        for file in files_under(path):
            (self if file == path else self / file.relative_to(path).as_posix()).upload(file)

    def read_record(self, version: int) -> dict[str, Any]:
        """A stored JSON object without its format version, or an empty one if there is none."""
        data = self.read()
        return {} if data is None else versioned(data, version, self)

    def write_record(self, version: int, record: dict[str, Any]) -> None:
        self.write(json_line({"version": version} | record).encode(errors="backslashreplace"))


@dataclass(frozen=True)
class Folder(Place):
    path: Path

    def __str__(self) -> str:
        return str(self.path)

    def __truediv__(self, name: str) -> Self:
        return type(self)(self.path / name)

    def children(self, prefix: str) -> list[str]:
        return [path.name for path in self.path.glob(f"{prefix}*")]

    def files(self) -> Iterator[Entry]:
        def refuse(error: OSError) -> None:
            if not isinstance(error, FileNotFoundError):
                raise error

        walked = (
            Path(folder, name)
            for folder, _, names in os.walk(self.path, onerror=refuse, followlinks=True)
            for name in names
        )
        for file in [self.path] if self.path.is_file() else walked:
            with suppress(FileNotFoundError):  # moved away since it was listed
                s, name = file.stat(), "" if file == self.path else file.relative_to(self.path).as_posix()
                if stat.S_ISREG(s.st_mode):
                    yield Entry(Folder(file), name, s.st_size, s.st_mtime, f"{s.st_size}-{s.st_ctime_ns}")

    def read(self) -> bytes | None:
        with suppress(FileNotFoundError):
            return self.path.read_bytes()
        return None

    def write(self, data: bytes) -> None:
        with whole(self.path) as scratch:
            scratch.write_bytes(data)

    def download(self, path: Path) -> bool:
        with suppress(FileNotFoundError):
            Folder(path).upload(self.path)
            return True
        return False

    def upload(self, path: Path) -> None:
        with whole(self.path) as scratch:
            shutil.copyfile(path, scratch)

    def remove(self) -> None:
        remove(self.path)

    def copy_path(self) -> Path:
        return self.path

    @contextmanager
    def lock(self, wait: bool) -> Iterator[Callable[[], None]]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self.path).acquire(blocking=wait)
        except Timeout:
            raise Busy(f"{self} is held by another run") from None
        with held:
            yield lambda: None  # the kernel takes it only from a process that has ended
