"""Deleting intermediate files. Registered versions and lasting corpora are kept elsewhere, so they are never met."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from filelock import Timeout

from dure_core.store import LOCKS, RECORD, Store
from dure_flows.adapters import storage
from dure_flows.adapters.devices import on_ray
from dure_flows.adapters.home import home, s3_copies
from dure_flows.adapters.storage.places import Folder


def prune(days: float, dry_run: bool = False) -> int:
    """Delete what has been unused that long, on every machine and in the shared store. Returns the bytes freed."""
    freed, shared = prune_here(days, dry_run), storage.state() / "steps"
    if on_ray():
        from dure_flows.adapters.cluster import on_every_node

        freed += sum(on_every_node(partial(prune_here, days, dry_run)))
    if storage.step_store().remote:
        for name, size in _stale(shared, days):
            freed += size
            if not dry_run:
                (shared / name / RECORD).remove()  # first, so that no reader finds half a folder
                (shared / name).remove()
    return freed


def prune_here(days: float, dry_run: bool = False) -> int:
    freed, steps = 0, Store(home("steps"))
    for name, size in _stale(Folder(steps.root), days):
        with suppress(Timeout), steps.lock(name.removesuffix(".partial")).acquire(blocking=False):
            freed += size
            if not dry_run:
                steps.discard(name)
                (steps.root / LOCKS / name).unlink(missing_ok=True)
    for cache, depth in ((home("scratch"), 1), (home("downloads", "runs"), 1), (s3_copies(), None)):
        for name, size in _stale(Folder(cache), days, depth):
            freed += size
            if not dry_run:
                Folder(cache / name).remove()
    return freed


def _stale(place: storage.Place, days: float, depth: int | None = 1) -> Iterator[tuple[str, int]]:
    """The folders at a depth, or else the files, in which nothing is newer than `days`, with their sizes."""
    groups: dict[str, list[storage.Entry]] = defaultdict(list)
    for entry in place.files():
        groups["/".join(entry.name.split("/")[:depth])].append(entry)
    for name, entries in groups.items():
        if name not in (LOCKS, "lock") and max(entry.modified for entry in entries) < time.time() - days * 86_400:
            yield name, sum(entry.size for entry in entries)
