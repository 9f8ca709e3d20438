"""Steps: functions whose output folder is named by a hash of their inputs and appears whole.

That gives resume, caching and safe retries, whoever schedules the calls.
"""

import dataclasses
import hashlib
import json
import time
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Concatenate, ParamSpec

from filelock import FileLock

from dure_core.files import files_under, fingerprint, publish, read_json, remove, write_json

P = ParamSpec("P")
RECORD = "step.json"


def step(
    version: int,
) -> Callable[[Callable[Concatenate[Path, P], None]], Callable[Concatenate[Path, P], Path]]:
    """Turn `work(out, *inputs, **how)` into `work(store, *inputs, **how) -> folder`.

    Positional arguments name the output. Keyword arguments say how to run (device, progress) and do not.
    Raise `version` whenever the same inputs would give another output.
    """

    def decorate(work: Callable[Concatenate[Path, P], None]) -> Callable[Concatenate[Path, P], Path]:
        @wraps(work)
        def run(store: Path, /, *inputs: P.args, **how: P.kwargs) -> Path:
            done = store / f"{work.__name__}-{digest([version, inputs], store)}"
            (store / "locks").mkdir(parents=True, exist_ok=True)
            with FileLock(store / "locks" / done.name):
                if not done.exists():
                    out, began = done.with_suffix(".partial"), time.monotonic()
                    remove(out)
                    out.mkdir()
                    work(out, *inputs, **how)
                    write_json(out / RECORD, {"version": version, "seconds": time.monotonic() - began})
                    publish(out, done)
                remove(resume_folder(done))
            return done

        return run

    return decorate


def digest(inputs: object, store: Path) -> str:
    """A hash of settings and files. A step's output counts by its name, and any other file by its content."""
    key = json.dumps(inputs, sort_keys=True, default=lambda value: _identity(value, store))
    return hashlib.sha256(key.encode()).hexdigest()[:16]


def resume_folder(out: Path) -> Path:
    """Where a step keeps what must outlive a failed attempt. It is removed once the step is done."""
    return out.with_suffix(".resume")


def seconds(folder: Path) -> float:
    """How long the attempt that finished a step took."""
    return float(read_json(folder / RECORD)["seconds"])


def _identity(value: object, store: Path) -> object:
    if isinstance(value, Path):
        if value.is_relative_to(store):
            return value.relative_to(store).as_posix()
        return [value.name, fingerprint(files_under(value))]
    if dataclasses.is_dataclass(value):
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.compare}
    raise TypeError(f"a step's output cannot be named after a {type(value).__name__}")
