"""Extraction fanned out over the workers."""

from collections.abc import Iterable
from contextvars import ContextVar
from pathlib import Path

from prefect import flow

from dure_core.model.saved import load_architecture
from dure_core.selftrain.extraction import imported
from dure_flows.adapters import storage
from dure_flows.flows import tasks
from dure_flows.flows.workers import workers

_shards = ContextVar[Iterable[Path]]("shards")
"""Not a parameter of the flow: Prefect would send them all with each task, and they may not be made yet."""


def run(
    model: Path, shards: Iterable[Path], min_score: float | None = None, min_precision: float | None = None
) -> tuple[Path, ...]:
    """The output of `extraction.extract` for each shard."""
    _shards.set(shards)
    return workers().run(extract_shards, load_architecture(model).width, model, min_score, min_precision)


@flow(validate_parameters=False, persist_result=False)
def extract_shards(model: Path, min_score: float | None, min_precision: float | None) -> tuple[Path, ...]:
    store = storage.step_store()
    folder = imported(store, model)
    inputs = ((folder, shard, min_score, min_precision) for shard in _shards.get())
    return workers().each("Extracting", tasks.extract, store, inputs)
