"""Files that appear whole or not at all, and their fingerprints."""

import gzip
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

from dure_core.errors import DureError

_ENCODER = json.JSONEncoder(ensure_ascii=False, check_circular=False)


@contextmanager
def whole(path: Path) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{os.getpid()}.partial.{path.name}")
    try:
        yield scratch
        publish(scratch, path)
    finally:
        remove(scratch)


def publish(scratch: Path, path: Path) -> None:
    """Flush a file or folder to disk and rename it, replacing what was there."""
    for file in files_under(scratch):
        with file.open("rb") as stream:
            os.fsync(stream.fileno())
    if scratch.is_dir() and path.is_dir():
        replaced = path.rename(path.with_name(f".{os.getpid()}.replaced.{path.name}"))
        scratch.rename(path)
        remove(replaced)
    else:
        scratch.replace(path)


def claim(exists: Callable[[str], bool], out: str, signs: Mapping[str, str]) -> None:
    """Refuse, before any work, to replace what DuRE did not write. For each name, another shows that it did."""
    for name, sign in signs.items():
        if exists(name) and not exists(sign):
            raise DureError(f"{out}/{name} exists and would be replaced. Name another output folder.")


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def files_under(path: Path) -> list[Path]:
    return sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]


def fingerprint(paths: Iterable[Path]) -> str:
    """A hash of the files' bytes, in order."""
    total = hashlib.sha256()
    for path in paths:
        with path.open("rb") as stream:
            total.update(hashlib.file_digest(stream, "sha256").digest())
    return total.hexdigest()[:16]


def create_text(path: Path, gzipped: bool = False) -> TextIO:
    """Open a file for JSON. A lone surrogate is written as its escape, which JSON reads back."""
    if gzipped:
        return gzip.open(path, "wt", compresslevel=4, encoding="utf-8", errors="backslashreplace")
    return path.open("w", encoding="utf-8", errors="backslashreplace")


def json_line(value: object) -> str:
    return _ENCODER.encode(value) + "\n"


def json_array(values: Iterable[object]) -> Iterator[str]:
    """Its text in parts, with a line for each value."""
    return chain("[", ("," * (n > 0) + json_line(value) for n, value in enumerate(values)), ["]\n"])


def write_json(path: Path, value: object) -> None:
    with create_text(path) as stream:
        stream.write(json.dumps(value, ensure_ascii=False, indent=1) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def read_versioned(path: Path, version: int) -> dict[str, Any]:
    return versioned(path.read_bytes(), version, path)


def versioned(data: bytes, version: int, place: object) -> dict[str, Any]:
    """A stored JSON object whose format this release can read, without its version."""
    try:
        record: dict[str, Any] = json.loads(data)
        newer = record["version"] > version
    except (ValueError, KeyError, TypeError) as error:
        raise DureError(f"{place} is damaged ({error!r})") from None
    if newer:
        raise DureError(f"{place}: its format version is {record['version']}, and this DuRE reads {version}; upgrade")
    return {key: value for key, value in record.items() if key != "version"}
