"""Lasting worker processes, one a device, and the fan-out of shards over them."""

import multiprocessing
import signal
from collections.abc import Iterable
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from prefect.futures import PrefectFuture, as_completed
from prefect.task_runners import ProcessPoolTaskRunner

from dure_core.errors import DureError
from dure_core.hardware import devices
from dure_flows.adapters import console


def worker_pool() -> ProcessPoolTaskRunner:
    """Workers start with the first shard and last until the flow ends. It is the flow that stops them."""
    return ProcessPoolTaskRunner(len(devices()), initializer=_ignore_interrupts)


def _ignore_interrupts() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def own_device() -> str:
    """A pool numbers its processes consecutively, so no two of them get the same device."""
    number = int(multiprocessing.current_process().name.rpartition("-")[2])
    return devices()[number % len(devices())]


def gather(title: str, shards: Iterable[PrefectFuture[Path]]) -> tuple[Path, ...]:
    """The shards' outputs, in the order given. The first failure stops them all."""
    futures = list(shards)
    if not futures:
        return ()
    try:
        with console.progress(title) as progress:
            progress(0, len(futures))
            for done, future in enumerate(as_completed(futures), 1):
                future.result()
                progress(done, len(futures))
    except BaseException as error:
        for worker in multiprocessing.active_children():
            worker.kill()
        if isinstance(error, BrokenProcessPool):
            raise DureError("A worker died, perhaps for lack of memory. Run the command again to resume.") from error
        raise
    return tuple(future.result() for future in futures)
