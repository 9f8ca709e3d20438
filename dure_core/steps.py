"""Steps: functions whose output folder is named by a hash of their inputs and appears whole.

That gives resume, caching and safe retries, whoever schedules the calls.
"""

import dataclasses
import hashlib
import json
import os
import platform
import time
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Concatenate

from dure_core.files import files_under, fingerprint, read_json
from dure_core.store import RECORD, Store


def step[**P](
    version: int,
) -> Callable[[Callable[Concatenate[Path, P], None]], Callable[Concatenate[Store, P], Path]]:
    """Turn `work(out, *inputs, **how)` into `work(store, *inputs, **how) -> folder`.

    Positional arguments name the output. Keyword arguments say how to run (device, progress) and do not.
    Raise `version` whenever the same inputs would give another output.
    """

    def decorate(work: Callable[Concatenate[Path, P], None]) -> Callable[Concatenate[Store, P], Path]:
        @wraps(work)
        def run(store: Store, /, *inputs: P.args, **how: P.kwargs) -> Path:
            name = f"{work.__name__}-{digest([version, inputs], store)}"
            with store.lock(name):
                if store.holds(store.root / name):
                    store.renew(name)
                    return store.root / name
                store.need(inputs)
                began = time.monotonic()
                with store.scratch(name) as out:
                    work(out, *inputs, **how)
                    worker = f"{platform.node()}:{os.getpid()}"
                    return store.keep(out, name, version=version, seconds=time.monotonic() - began, worker=worker)

        return run

    return decorate


def digest(inputs: object, store: Store) -> str:
    """A hash of settings and files. A step's output counts by its name, and any other file by its content."""
    key = json.dumps(inputs, sort_keys=True, default=lambda value: _identity(value, store.root))
    return hashlib.sha256(key.encode()).hexdigest()[:16]


def seconds(folder: Path) -> float:
    """How long the attempt that finished a step took."""
    return float(read_json(folder / RECORD)["seconds"])


def _identity(value: object, root: Path) -> object:
    if isinstance(value, Path):
        if value.is_relative_to(root):
            return value.relative_to(root).as_posix()
        return [value.name, fingerprint(files_under(value))]
    if dataclasses.is_dataclass(value):
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.compare}
    raise TypeError(f"a step's output cannot be named after a {type(value).__name__}")
