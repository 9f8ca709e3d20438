"""How work shares a machine: worker processes on each device, lanes of threads on a CPU, and memory."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch

from dure_core.errors import DureError
from dure_core.hardware import devices

WORKERS = "DURE_WORKERS"
_GB = 2**30
_MOST_LANES = 8  # more would queue for the interpreter
_MOST_WORKERS = 12
_WORKER_RAM, _WORKER_GPU_MEMORY, _BASE_WIDTH = 4 * _GB, 6 * _GB, 768
_CPU_BATCH_MEMORY = 2 * _GB


def asked_workers() -> int | None:
    """For each device, if the user says."""
    asked = os.environ.get(WORKERS, "").strip()
    if asked and not (asked.isdecimal() and int(asked)):
        raise DureError(f"{WORKERS} must be a whole number of at least 1, not {asked!r}.")
    return int(asked) if asked else None


def workers_per_device(width: int) -> int:
    """For a model of this width. One process cannot read, tokenise and write as fast as a GPU computes."""
    cores, count = torch.get_num_threads(), len(devices())
    ram = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if torch.cuda.is_available():
        need = _WORKER_GPU_MEMORY * max(1, width / _BASE_WIDTH) ** 2
        useful = min((cores - 1) // count, int(min(map(_gpu_memory, devices())) / need))
    else:
        useful = cores // _MOST_LANES
    return asked_workers() or max(1, min(useful, ram // (_WORKER_RAM * count), _MOST_WORKERS))


def become_worker(per_device: int) -> None:
    """Keep this process to its share of the cores and of its device's memory."""
    threads = max(1, torch.get_num_threads() // (per_device * len(devices())))
    torch.set_num_threads(threads)
    os.environ.update({WORKERS: str(per_device), "RAYON_NUM_THREADS": str(threads)})


def own_device() -> str:
    """Of a pool's worker. A pool numbers its processes consecutively, so the devices get equally many."""
    number = int(multiprocessing.current_process().name.rpartition("-")[2])
    return devices()[number % len(devices())]


def batch_memory(device: torch.device) -> int:
    """The bytes that one batch may take. It does not depend on what is free, so that batches repeat."""
    return _CPU_BATCH_MEMORY if device.type == "cpu" else _gpu_memory(device) // (2 * (asked_workers() or 1))


def in_lanes[T, R](work: Callable[[T], R], batches: Sequence[T], device: torch.device) -> Iterator[R]:
    """Each batch's result, in order. Cores that take a batch each never wait for one another."""
    threads = torch.get_num_threads()
    lanes = min(threads, _MOST_LANES) if device.type == "cpu" else 1
    return _pool(lanes, threads, os.getpid()).map(work, batches) if 1 < lanes <= len(batches) else map(work, batches)


@cache
def _pool(lanes: int, threads: int, process: int) -> ThreadPoolExecutor:
    """Lasting threads, because oneDNN keeps its kernels by thread. A forked process needs its own."""
    pool, ready = ThreadPoolExecutor(lanes, "lane"), threading.Barrier(lanes)

    def start(lane: int) -> None:
        torch.get_num_threads()  # a thread's first use of torch would overwrite its count
        torch.set_num_threads((threads + lane) // lanes)
        ready.wait()

    list(pool.map(start, range(lanes)))
    torch.set_num_threads(threads)  # the lanes also set what later threads start with
    return pool


def _gpu_memory(device: torch.device | str) -> int:
    return int(torch.cuda.get_device_properties(device).total_memory)
