"""Versions of known quality in a real MLflow registry, without a flow to train each."""

import shutil

from safetensors.torch import load_file, save_file

from dure_core.documents.schema import Schema
from dure_core.files import read_json
from dure_core.model.saved import SCHEMA, WEIGHTS
from dure_core.selftrain import corpora, fitting, holdout, result
from dure_flows.adapters.tracking.runs import tracked


def register(trained, folder, silenced=(), frequent=None):
    """The tiny model as a new version. It never predicts the silenced relations."""
    model, schema = shutil.copytree(trained.model, folder / "weights"), Schema.load(trained.model / SCHEMA)
    weights = load_file(model / WEIGHTS)
    for relation in silenced:
        weights["classifier.scorer.output.bias"][1 + schema.index[relation]] = -99
    save_file(weights, model / WEIGHTS)
    dev = fitting.evaluate(trained.store, model, trained.split / holdout.DEV, trained.split / corpora.TRAIN, frequent)
    done, data = result.Round(0, model, dev / fitting.METRICS), read_json(trained.split / corpora.SUMMARY)
    report = result.package(folder, [done], done, None, trained.split, data, trained.settings)
    with tracked("dure", f"{folder.parent.name}{folder.name}", {}, schema) as tracker:
        return tracker.register(folder, report, {"parent": "none"}).number
