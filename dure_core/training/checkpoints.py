"""A training's checkpoints. Each rank stores its own part, so the ranks need share no disk."""

import logging
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from dure_core.store import Store


@dataclass(frozen=True)
class Checkpoints:
    store: Store
    prefix: str
    """Starts the name of every folder that this training leaves in the store."""
    start: tuple[Path, ...] = ()
    """Each rank's part of the checkpoint to go on from."""

    @property
    def result(self) -> Path:
        """The finished model, which the first rank hands over through the store."""
        return self.store.root / f"{self.prefix}result"

    def at_latest(self, ranks: int) -> Self:
        """Set to start from the newest checkpoint whose parts are all sound."""
        for step in sorted({step for step, _ in self._parts().values()}, reverse=True):
            parts = tuple(self.store.root / self._name(step, rank) for rank in range(ranks))
            if all(map(self.store.holds, parts)):
                logging.getLogger("dure_core").warning("training goes on from its checkpoint at step %d", step)
                return replace(self, start=parts)
        return replace(self, start=())

    @contextmanager
    def part(self, step: int, rank: int) -> Iterator[Path]:
        with self.scratch(rank, "part") as folder:
            yield folder
            self.store.keep(folder, self._name(step, rank))

    def scratch(self, rank: int, purpose: str) -> AbstractContextManager[Path]:
        return self.store.scratch(f"{self.prefix}{purpose}{rank}")

    def drop_others(self, step: int, rank: int) -> None:
        """Remove a rank's parts of every other checkpoint."""
        for name, (its_step, its_rank) in self._parts().items():
            if its_rank == rank and its_step != step:
                self.store.discard(name)

    def clear(self) -> None:
        for name in self.store.names(self.prefix):
            self.store.discard(name)

    def _name(self, step: int, rank: int) -> str:
        return f"{self.prefix}step{step}-rank{rank}"

    def _parts(self) -> dict[str, tuple[int, int]]:
        matches = (re.search(r"step(\d+)-rank(\d+)$", name) for name in self.store.names(self.prefix))
        return {found.string: (int(found[1]), int(found[2])) for found in matches if found}
