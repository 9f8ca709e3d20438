"""Extraction fanned out over the workers."""

from collections.abc import Callable, Iterable
from pathlib import Path

from prefect import flow

from dure_core.model.saved import load_architecture
from dure_core.selftrain.extraction import imported
from dure_flows.adapters import storage
from dure_flows.flows import tasks
from dure_flows.flows.workers import workers

Shards = Callable[[], Iterable[Path]]
"""Prefect would run through an iterator that it is given as a parameter."""


def run(
    model: Path, shards: Iterable[Path], min_score: float | None = None, min_precision: float | None = None
) -> tuple[Path, ...]:
    """The output of `extraction.extract` for each shard."""
    width = load_architecture(model).width
    return workers().run(extract_shards, width, model, lambda: shards, min_score, min_precision)


@flow(validate_parameters=False, persist_result=False)
def extract_shards(
    model: Path, shards: Shards, min_score: float | None, min_precision: float | None
) -> tuple[Path, ...]:
    store = storage.step_store()
    folder = imported(store, model)
    inputs = ((folder, shard, min_score, min_precision) for shard in shards())
    return workers().each("Extracting", tasks.extract, store, inputs)
