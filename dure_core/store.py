"""Where steps keep their output: folders that appear whole and are checked when read.

With a remote, the local folder is only a cache, so machines that share no disk see the same store.
"""

import dataclasses
import json
import logging
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol, Self

from filelock import BaseFileLock, FileLock

from dure_core.errors import DureError
from dure_core.files import files_under, fingerprint, publish, remove, whole, write_json

RECORD, LOCKS = "step.json", "locks"


class Remote(Protocol):
    """A file or a tree of files that every machine can reach."""

    def __truediv__(self, name: str) -> Self: ...

    def children(self, prefix: str) -> list[str]:
        """The names directly below that start with `prefix`."""

    def read(self) -> bytes | None: ...

    def download(self, path: Path) -> bool:
        """Whether there was such a file."""

    def upload(self, path: Path) -> None: ...

    def remove(self) -> None: ...


@dataclasses.dataclass(frozen=True)
class Store:
    root: Path
    remote: Remote | None = None

    def lock(self, name: str) -> BaseFileLock:
        (self.root / LOCKS).mkdir(parents=True, exist_ok=True)
        return FileLock(self.root / LOCKS / name, is_singleton=True)

    @contextmanager
    def scratch(self, name: str) -> Iterator[Path]:
        """An empty folder, which goes at the end of the block unless it was kept."""
        folder = self.root / f"{name}.partial"
        remove(folder)
        folder.mkdir()
        try:
            yield folder
        finally:
            remove(folder)

    def keep(self, scratch: Path, name: str, **facts: object) -> Path:
        """Record each file's hash, and move the folder into the store."""
        hashes = {file.relative_to(scratch).as_posix(): fingerprint([file]) for file in files_under(scratch)}
        write_json(scratch / RECORD, facts | {"files": hashes})
        publish(scratch, self.root / name)
        self._send(name)
        return self.root / name

    def holds(self, path: Path) -> bool:
        """Whether a stored folder, or a file of one, is on this machine and sound. A damaged folder is discarded."""
        name = path.relative_to(self.root).parts[0]
        folder = self.root / name
        with self.lock(name):
            shared = self.remote and (self.remote / name / RECORD).read()
            if not shared and not (folder / RECORD).exists():
                return False
            try:
                record = json.loads(shared or (folder / RECORD).read_bytes())
                hashes = {folder / file: wanted for file, wanted in record["files"].items()}
            except (ValueError, KeyError):
                return self._damaged(folder / RECORD)
            # A folder that the remote lacks is about to be sent, so all of it must be sound.
            asked = folder if self.remote and not shared else path
            for file, wanted in hashes.items():
                if not file.resolve().is_relative_to(folder.resolve()):
                    return self._damaged(folder / RECORD)
                if file.is_relative_to(asked) and not self._sound(file, wanted):
                    return self._damaged(file)
            if shared:
                with whole(folder / RECORD) as scratch:
                    scratch.write_bytes(shared)
            else:
                self._send(name)
        return True

    def need(self, value: object) -> None:
        """Fetch and check every stored path inside a value."""

        def needed(path: Path) -> Path:
            if path.is_relative_to(self.root) and not self.holds(path):
                raise DureError(f"{path} was damaged or removed. Run again, and it is made anew.")
            return path

        _map_paths(value, needed)

    def renew(self, name: str) -> None:
        """Note that a folder is still in use, so that pruning leaves it."""
        (self.root / name / RECORD).touch()
        if self.remote:
            (self.remote / name / RECORD).upload(self.root / name / RECORD)

    def names(self, prefix: str) -> set[str]:
        local = {path.name for path in self.root.glob(f"{prefix}*")}
        return local | set(self.remote.children(prefix) if self.remote else ())

    def discard(self, name: str) -> None:
        if self.remote:
            (self.remote / name / RECORD).remove()  # first, so that no reader finds half a folder
            (self.remote / name).remove()
        remove(self.root / name)

    def moved[T](self, value: T, root: Path) -> T:
        """The value with this store's paths as they are named on a machine whose cache is `root`."""
        return _map_paths(value, lambda p: root / p.relative_to(self.root) if p.is_relative_to(self.root) else p)

    def _sound(self, file: Path, wanted: str) -> bool:
        if _hash(file) != wanted and self.remote:
            (self.remote / file.relative_to(self.root).as_posix()).download(file)
        return _hash(file) == wanted

    def _damaged(self, file: Path) -> bool:
        logging.getLogger("dure_core").warning("%s is damaged, so its folder is discarded", file)
        self.discard(file.relative_to(self.root).parts[0])
        return False

    def _send(self, name: str) -> None:
        if self.remote:
            for file in sorted(files_under(self.root / name), key=lambda file: file.name == RECORD):
                (self.remote / file.relative_to(self.root).as_posix()).upload(file)


def copy_files(source: Path, out: Path) -> None:
    """A file, or a folder's files without its record."""
    for file in files_under(source):
        if file.name != RECORD:
            shutil.copyfile(file, out / file.name)


def _map_paths[T](value: T, change: Callable[[Path], Path]) -> T:
    changed: Any = value
    if isinstance(value, Path):
        changed = change(value)
    elif isinstance(value, list | tuple):
        changed = type(value)(_map_paths(item, change) for item in value)
    elif dataclasses.is_dataclass(value):
        changed = dataclasses.replace(changed, **{k: _map_paths(v, change) for k, v in vars(value).items()})
    result: T = changed
    return result


def _hash(file: Path) -> str | None:
    if not file.is_file():
        return None
    status = file.stat()
    return _hash_once(file, status.st_ino, status.st_size, status.st_ctime_ns)


@lru_cache(maxsize=65_536)
def _hash_once(file: Path, *unchanged: int) -> str:
    return fingerprint([file])
