"""One update of the production model's output, with its extraction fanned out over the workers."""

import tempfile
from pathlib import Path

from dure_core.errors import Findings
from dure_core.selftrain.extraction import EXTRACTED, report
from dure_core.selftrain.sharding import SHARD, imported
from dure_flows.adapters import console, storage
from dure_flows.adapters.home import home
from dure_flows.adapters.tracking import registry
from dure_flows.flows import extracting
from dure_flows.retraining.corpus import Corpus
from dure_flows.retraining.output import Edition, Update


def update_output(corpus: Corpus, out: storage.Place, old: Edition, new: Edition) -> str:
    update, store = Update(corpus, out, old, new), storage.step_store()
    with tempfile.TemporaryDirectory(dir=home("scratch")) as scratch:
        shards = [imported(store, corpus.export(update.rows[p], Path(scratch, SHARD))) for p in update.to_extract]
        folders = extracting.run(registry.find(new.model).model(), shards) if shards else ()
        report(folders, findings := Findings())
        findings.log()
        for fault in findings.faults:
            console.notice(f"left out of the output: {fault}")
        extracted = {part: folder / EXTRACTED for part, folder in zip(update.to_extract, folders, strict=True)}
        update.list_changes(extracted, Path(scratch))
    counts = update.apply(extracted)
    return f"{new.model} added {counts['added']} triples and removed {counts['removed']}; see {update.changes}"
