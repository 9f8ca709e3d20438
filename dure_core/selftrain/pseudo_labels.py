"""The classifier's labels for unlabelled and generated windows."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from dure_core.documents.corpus import read_documents
from dure_core.documents.writing import write_documents
from dure_core.evaluation.calibration import sigmoid
from dure_core.files import read_json, write_json
from dure_core.model.finding import with_entities
from dure_core.model.saved import Model, load_architecture
from dure_core.model.scoring import Candidates, score
from dure_core.model.windows import Window
from dure_core.selftrain.corpora import is_raw
from dure_core.selftrain.resident import resident_model
from dure_core.selftrain.tokenising import NOTICES, tokenise
from dure_core.steps import step
from dure_core.store import Store
from dure_core.training.shards import Shards, write_windows

COUNTS, FOUND = "counts.json", "found.jsonl"
_FAINTEST = 5.0  # a soft label below sigmoid(-5) is stored as none


def label(
    model: Model, windows: Sequence[Window], softness: float, constrained: bool = True
) -> tuple[list[Window], Candidates]:
    """The windows with the model's labels, and the triples above its threshold, by document.

    A label is sigmoid((margin - threshold) / softness), which is hard when softness is 0.
    """
    threshold = model.calibration.threshold
    found = score(model, windows, threshold - _FAINTEST * softness, constrained=constrained)
    labelled = []
    for window, own in zip(windows, found.split(len(windows)), strict=True):
        targets = sigmoid((own.margins - threshold) / softness) if softness else np.ones_like(own.margins)
        labelled.append(replace(window, heads=own.heads, tails=own.tails, relations=own.relations, targets=targets))
    return labelled, found[found.margins > threshold].by_document(windows)


def label_shard(
    store: Store, model: Path, documents: Path, lexicon: Path, softness: float, *, device: str | None = None
) -> Path:
    """From a shard of unlabelled documents, raw or not, to its labelled windows."""
    store.need(model)
    if is_raw(documents):
        documents = find_entities(store, model, documents, device=device) / FOUND
    shard = tokenise(store, lexicon, documents, load_architecture(model).window, False)
    for notice in read_json(shard / NOTICES):
        logging.getLogger("dure_core").warning("%s", notice)
    return pseudo_label(store, model, shard, softness, device=device)


@step(version=1)
def find_entities(out: Path, model: Path, shard: Path, *, device: str | None = None) -> None:
    """A shard of raw text, with the teacher's entities."""
    documents = list(read_documents(shard))
    with resident_model(model, device) as teacher:
        texts = list(teacher.vocabulary.split([document.text for document in documents]))
        write_documents(with_entities(teacher, documents, texts), out / FOUND)


@step(version=2)
def pseudo_label(out: Path, model: Path, shard: Path, softness: float, *, device: str | None = None) -> None:
    with resident_model(model, device) as teacher:
        windows, triples = label(teacher, list(Shards([shard])), softness)
    write_windows(out, [windows])
    counts = np.bincount(triples.relations, minlength=len(teacher.schema.relations)).tolist()
    write_json(out / COUNTS, dict(zip(teacher.schema.index, counts, strict=True)))
