"""Who carries out the algorithm's steps."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dure_core.selftrain import fitting
from dure_core.store import Store
from dure_core.training.job import Job

Step = Callable[..., Path]
"""Takes the store, its inputs and, if it runs on one, `device`."""


@dataclass
class Runner:
    """Does one step after another in this process, as on a bare worker. A scheduler overrides the methods."""

    store: Store
    device: str | None = None

    def here[T](self, step: Callable[..., T], *inputs: object) -> T:
        """A step that needs no device."""
        return step(self.store, *inputs)

    def one(self, step: Step, *inputs: object) -> Path:
        return step(self.store, *inputs, device=self.device)

    def each(self, title: str, step: Step, shards: Iterable[tuple[Any, ...]]) -> tuple[Path, ...]:
        return tuple(self.one(step, *inputs) for inputs in shards)

    def train(self, title: str, jobs: Sequence[Job], dev: Path | Sequence[Path]) -> tuple[Path, ...]:
        """`dev` is one for all jobs, or one for each."""
        devs = [dev] * len(jobs) if isinstance(dev, Path) else dev
        return self._train(title, list(zip(jobs, devs, strict=True)))

    def _train(self, title: str, trainings: Sequence[tuple[Job, Path]]) -> tuple[Path, ...]:
        return self.each(title, fitting.train, trainings)
