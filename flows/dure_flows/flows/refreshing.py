"""One update of the production model's output, with its extraction fanned out over the workers."""

import tempfile
from pathlib import Path

from prefect import flow

from dure_core.selftrain.extraction import EXTRACTED, imported
from dure_flows.adapters import storage
from dure_flows.adapters.home import home
from dure_flows.adapters.tracking import registry
from dure_flows.flows import tasks
from dure_flows.flows.workers import workers
from dure_flows.retraining.corpus import Corpus
from dure_flows.retraining.output import Edition, Update

_SHARD = "shard.jsonl"


def update_output(corpus: Corpus, out: storage.Place, old: Edition, new: Edition) -> str:
    update, store = Update(corpus, out, old, new), storage.step_store()
    with tempfile.TemporaryDirectory(dir=home("scratch")) as scratch:
        shards = [imported(store, corpus.export(update.rows[p], Path(scratch, _SHARD))) for p in update.to_extract]
        folders = workers().run(extract_shards, new.model, shards) if shards else ()
        extracted = {part: folder / EXTRACTED for part, folder in zip(update.to_extract, folders, strict=True)}
        update.list_changes(extracted, Path(scratch))
    counts = update.apply(extracted)
    return f"{new.model} added {counts['added']} triples and removed {counts['removed']}; see {update.changes}"


@flow(validate_parameters=False, persist_result=False)
def extract_shards(model: str, shards: list[Path]) -> tuple[Path, ...]:
    store = storage.step_store()
    folder = imported(store, registry.find(model).model())
    return workers().each("Extracting", tasks.extract, store, ((folder, shard / _SHARD) for shard in shards))
