"""Ray: the cluster that `RAY_ADDRESS` names, what a task on it asks for, and DeepSpeed ranks placed on its nodes."""

import logging
import math
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import psutil
import ray
import torch
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy, PlacementGroupSchedulingStrategy

from dure_core.errors import DureError, explained
from dure_core.hardware import choose_device, out_of_memory
from dure_core.progress import Progress
from dure_core.sharing import WORKERS, asked_workers
from dure_core.training import rank
from dure_core.training.rank import Assignment
from dure_flows.adapters import console
from dure_flows.adapters.home import home

_PLACING_SECONDS = 600


def connect() -> None:
    if not os.environ.get("DURE_STORE"):
        raise DureError("RAY_ADDRESS needs DURE_STORE too: an s3:// address, or a folder that every node mounts.")
    if not ray.is_initialized():
        try:
            ray.init(os.environ["RAY_ADDRESS"], log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, RayError, RuntimeError, ValueError) as error:
            raise DureError(f"The Ray cluster that RAY_ADDRESS names cannot be joined: {error}") from error


def has_gpus() -> bool:
    connect()
    return bool(ray.cluster_resources().get("GPU"))


def spans_machines() -> bool:
    return len({node["NodeManagerAddress"] for node in ray.nodes() if node["Alive"]}) > 1


def task_options() -> dict[str, Any]:
    """Ray would end a GPU worker after each task, and its model with it, were `max_calls` not 0."""
    return _options(1, asked_workers() or 1) | {"max_calls": 0, "scheduling_strategy": "SPREAD"}


def _options(processes: int, per_gpu: int = 1) -> dict[str, Any]:
    """A share of a GPU each or, without any, equal shares of the nodes' cores."""
    if has_gpus():
        # A lasting worker may be given another GPU for its next task, so it must see them all.
        variables = {"RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1", WORKERS: str(per_gpu)}
        return {"num_gpus": 1 / per_gpu, "num_cpus": 1, "runtime_env": {"env_vars": variables}}
    nodes = [int(node["Resources"]["CPU"]) for node in ray.nodes() if node["Alive"] and "CPU" in node["Resources"]]
    if not nodes:
        raise DureError("The Ray cluster has no node that offers a CPU or a GPU.")
    cores = max(1, min(nodes) // math.ceil(processes / len(nodes)))
    return {"num_gpus": 0, "num_cpus": cores, "runtime_env": {"env_vars": {"OMP_NUM_THREADS": str(cores)}}}


def assigned_device() -> str:
    """The device that Ray has given this task or actor."""
    if not (given := ray.get_gpu_ids()):
        return "cpu"
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return f"cuda:{visible.split(',').index(str(given[0])) if visible else given[0]}"


@contextmanager
def failures_explained() -> Iterator[None]:
    try:
        yield
    except RayTaskError as error:
        if isinstance(error.cause, DureError) or out_of_memory(error.cause):
            raise error.cause from None
        raise DureError(f"Work on the Ray cluster failed: {error.cause}. Run again to resume.") from error
    except RayError as error:
        cause = str(error).partition("\n")[0]
        raise DureError(f"A process on the Ray cluster died. Run again to resume. ({cause})") from error


def on_every_node[T](work: Callable[[], T]) -> list[T]:
    connect()
    remote = ray.remote(num_cpus=0)(lambda: work())
    nodes = (NodeAffinitySchedulingStrategy(node["NodeID"], soft=True) for node in ray.nodes() if node["Alive"])
    with failures_explained():
        return list(ray.get([remote.options(scheduling_strategy=node).remote() for node in nodes]))


def place_ranks(assignment: Assignment, progress: Progress) -> None:
    """Run the ranks as actors that are given their devices all at once."""
    count, actors = assignment.job.ranks.ranks, []
    options = _options(count)
    group = ray.util.placement_group([{"CPU": options["num_cpus"], "GPU": options["num_gpus"]}] * count)
    try:
        with failures_explained():
            if not group.wait(10):
                console.say(f"Waiting for the Ray cluster to have room for {count} ranks.")
                if not group.wait(_PLACING_SECONDS):
                    raise DureError(f"The Ray cluster has no room for {count} ranks: {ray.available_resources()}")
            for number in range(count):
                bundle = PlacementGroupSchedulingStrategy(group, number)
                actors.append(
                    ray.remote(_Rank).options(**options, scheduling_strategy=bundle, max_concurrency=2).remote()
                )
            meeting = ray.get(actors[0].open_meeting.remote()) if assignment.job.ranks.uses_zero else None
            running = [actor.train.remote(assignment, number, meeting) for number, actor in enumerate(actors)]
            while running:
                ended, running = ray.wait(running, timeout=0.5)
                ray.get(ended)
                if reached := ray.get(actors[0].reached.remote()):
                    progress(*reached)
    finally:
        ray.util.remove_placement_group(group)  # which ends its actors


class _Rank:
    def __init__(self) -> None:
        self._reached: tuple[int, int] | None = None
        self._address, self._device = ray.util.get_node_ip_address(), assigned_device()
        self._listener: socket.socket | None = None

    def open_meeting(self) -> tuple[str, int]:
        """Left to itself, torch would listen on every interface."""
        self._listener = socket.create_server((self._address, 0))
        return self._address, self._listener.getsockname()[1]

    def reached(self) -> tuple[int, int] | None:
        return self._reached

    def train(self, assignment: Assignment, number: int, meeting: tuple[str, int] | None) -> None:
        def progress(done: int, total: int) -> None:
            self._reached = done, total

        assignment, device = assignment.checkpoints.store.moved(assignment, home("steps")), choose_device(self._device)
        with explained():
            if meeting is None:
                return rank.work(assignment, number, device, progress)
            for interface, addresses in psutil.net_if_addrs().items():
                if any(address.address == self._address for address in addresses):
                    os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
                    os.environ.setdefault("NCCL_SOCKET_IFNAME", interface)
            count, listener = assignment.job.ranks.ranks, self._listener.detach() if self._listener else None
            store = torch.distributed.TCPStore(
                *meeting, count, number == 0, timedelta(minutes=5), master_listen_fd=listener
            )
            with rank.joined(store, number, count, device):
                return rank.work(assignment, number, device, progress)
