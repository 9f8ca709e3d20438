"""The workers of a Ray cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from prefect import Task
from prefect.settings import PREFECT_API_URL
from prefect.task_runners import TaskRunner
from prefect_ray import RayTaskRunner
from prefect_ray.context import remote_options

from dure_core.errors import DureError
from dure_core.store import Store
from dure_core.training.launch import Placement
from dure_flows.adapters import cluster
from dure_flows.flows.workers import Result, Workers


class RayWorkers(Workers):
    _device = staticmethod(cluster.assigned_device)

    def __init__(self) -> None:
        cluster.connect()
        if cluster.spans_machines() and urlsplit(PREFECT_API_URL.value()).hostname in ("127.0.0.1", "localhost"):
            raise DureError(
                "Ray's other nodes cannot reach Prefect on loopback. Set PREFECT_API_URL to a shared server."
            )

    def placement(self) -> Placement:
        return cluster.place_ranks

    def are_several(self, width: int) -> bool:
        return True

    def one(self, task: Task[..., Result], store: Store, *inputs: object) -> Path:
        """The flow's own machine may have no GPU."""
        return self.each(task.name.capitalize(), task, store, [inputs])[0]

    def _runner(self, width: int) -> TaskRunner[Any]:
        runner: TaskRunner[Any] = RayTaskRunner()
        return runner

    @contextmanager
    def _submitting(self) -> Iterator[None]:
        with cluster.failures_explained(), remote_options(**cluster.task_options()):
            yield
