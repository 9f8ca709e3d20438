"""Where work on a device runs: in lasting processes of this machine or on a Ray cluster."""

import multiprocessing
import signal
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from prefect import Flow, Task
from prefect.futures import as_completed
from prefect.task_runners import ProcessPoolTaskRunner, TaskRunner

from dure_core.errors import DureError, explained
from dure_core.hardware import devices
from dure_core.sharing import become_worker, own_device, workers_per_device
from dure_core.store import Store
from dure_core.training.launch import Placement, on_this_machine
from dure_flows.adapters import console
from dure_flows.adapters.devices import on_ray
from dure_flows.adapters.home import home
from dure_flows.adapters.processes import watching

Result = tuple[str, list[str]]
"""The name of a task's output in the store, and its notices, which no one would see on a worker."""
Finished = Callable[[int, Path], None]
"""Hears of each shard's number and output as soon as it is done."""


class Workers:
    """The processes of this machine. They start with the first shard and last until the flow ends."""

    _device = staticmethod(own_device)

    def placement(self) -> Placement:
        return on_this_machine

    def run[**P, R](self, flow: Flow[P, R], width: int, *arguments: P.args, **named: P.kwargs) -> R:
        """`width` is the model's, which decides how many workers a device holds."""
        with watching():
            return flow.with_options(task_runner=self._runner(width))(*arguments, **named)

    def are_several(self, width: int) -> bool:
        return workers_per_device(width) * len(devices()) > 1

    def one(self, task: Task[..., Result], store: Store, *inputs: object) -> Path:
        """A task that is too small to start a worker for."""
        return _received(store, task(store, None, *inputs))

    def each(
        self,
        title: str,
        task: Task[..., Result],
        store: Store,
        shards: Iterable[tuple[Any, ...]],
        finished: Finished | None = None,
    ) -> tuple[Path, ...]:
        """The task's output for each shard's inputs, in order and on this machine. The first failure stops all.

        The workers begin while later shards are still being made.
        """
        if not (first := list(islice(rest := iter(shards), 1))):
            return ()
        with console.progress(title) as progress, self._submitting():
            futures = [task.submit(store, self._device, *inputs) for inputs in chain(first, rest)]
            progress(0, len(futures))
            numbers = {id(future): number for number, future in enumerate(futures)}
            for done, future in enumerate(as_completed(futures), 1):
                folder = _received(store, future.result())
                if finished:
                    finished(numbers[id(future)], folder)
                progress(done, len(futures))
        return tuple(store.root / future.result()[0] for future in futures)

    def _runner(self, width: int) -> TaskRunner[Any]:
        count = workers_per_device(width)
        return ProcessPoolTaskRunner(count * len(devices()), initializer=partial(_start_worker, count))

    @contextmanager
    def _submitting(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            for worker in multiprocessing.active_children():
                worker.kill()
            if isinstance(error, BrokenProcessPool):
                raise DureError("A worker died, perhaps for lack of memory. Run again to resume.") from error
            raise


def workers() -> Workers:
    if not on_ray():
        return Workers()
    from dure_flows.flows.ray_workers import RayWorkers

    return RayWorkers()


def on_device(work: Callable[..., Path]) -> Callable[..., Result]:
    """Make `work(store, *inputs, device=...)` run on whichever machine gets it."""

    def run(store: Store, device: Callable[[], str] | None, *inputs: object) -> Result:
        if device:
            store, inputs = store.moved((store, inputs), home("steps"))
        with explained(), console.library_notices() as notices:
            return work(store, *inputs, device=device and device()).name, notices

    run.__name__ = run.__qualname__ = work.__name__
    return run


def _received(store: Store, result: Result) -> Path:
    for notice in dict.fromkeys(result[1]):
        console.notice(notice)
    store.need(folder := store.root / result[0])
    return folder


def _start_worker(per_device: int) -> None:
    become_worker(per_device)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # it is the flow that stops its workers
