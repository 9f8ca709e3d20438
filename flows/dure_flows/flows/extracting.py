"""Extraction fanned out over the workers."""

from collections.abc import Iterable
from pathlib import Path

from prefect import flow

from dure_core.model.saved import load_architecture
from dure_core.selftrain.extraction import extract
from dure_core.selftrain.sharding import imported
from dure_flows.flows.tasks import Tasks
from dure_flows.flows.workers import workers


class Unsent:
    """A parameter that stays in this process. Prefect would run through an iterator, and send it with each task."""

    __slots__ = ("paths",)

    def __init__(self, paths: Iterable[Path] = ()) -> None:
        self.paths = paths

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Unsent, ()


def run(
    model: Path, shards: Iterable[Path], min_score: float | None = None, min_precision: float | None = None
) -> tuple[Path, ...]:
    """The output of `extraction.extract` for each shard."""
    return workers().run(
        extract_shards, load_architecture(model).width, model, Unsent(shards), min_score, min_precision
    )


@flow(validate_parameters=False, persist_result=False)
def extract_shards(
    model: Path, shards: Unsent, min_score: float | None, min_precision: float | None
) -> tuple[Path, ...]:
    tasks = Tasks(load_architecture(model).width)
    folder = imported(tasks.store, model)
    inputs = ((folder, shard, min_score, min_precision) for shard in shards.paths)
    return tasks.each("Extracting", extract, inputs)
