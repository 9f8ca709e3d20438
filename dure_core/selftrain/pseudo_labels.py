"""Teachers' soft labels, and the windows that a student learns them from.

Labels are stored sparsely and by document, so a teacher's tokenizer and window may differ from its student's.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from safetensors.numpy import load_file, save_file

from dure_core.documents.corpus import read_documents
from dure_core.documents.schema import Schema
from dure_core.documents.writing import write_documents
from dure_core.evaluation.calibration import sigmoid
from dure_core.files import write_json
from dure_core.model.finding import with_entities
from dure_core.model.saved import SCHEMA, Model, load_architecture
from dure_core.model.scoring import Candidates, score
from dure_core.model.vocabulary import Ints
from dure_core.model.windows import Floats, Window, with_triples
from dure_core.selftrain.resident import resident_model
from dure_core.selftrain.tokenising import unlabelled_windows
from dure_core.steps import step
from dure_core.store import Store
from dure_core.training.shards import Shards, write_windows

COUNTS, FOUND, LABELS = "counts.json", "found.jsonl", "labels.safetensors"
_FAINTEST = 5.0  # a soft label below sigmoid(-5) is stored as none


@dataclass(frozen=True)
class Labels:
    triples: Ints  # [labels, 4] document, head, tail, relation
    targets: Floats

    @classmethod
    def of(cls, found: Candidates, threshold: float, softness: float) -> Self:
        """A label is sigmoid((margin - threshold) / softness), which is hard when softness is 0."""
        targets = sigmoid((found.margins - threshold) / softness) if softness else np.ones_like(found.margins)
        return cls(np.stack([found.groups, found.heads, found.tails, found.relations], 1), targets.astype(np.float32))

    @classmethod
    def mixed(cls, parts: Sequence[Self], weights: Sequence[Sequence[float]]) -> Self:
        """The weighted sum, in order. Each part has a weight for each relation."""
        triples = np.concatenate([part.triples for part in parts])
        shares = [part.targets * np.array(own)[part.triples[:, 3]] for part, own in zip(parts, weights, strict=True)]
        keys = np.ravel_multi_index(tuple(triples.T), triples.max(0, initial=0) + 1)
        _, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True)
        sums = np.bincount(numbers, np.concatenate(shares)).astype(np.float32)
        return cls(triples[firsts[sums > 0]], sums[sums > 0])

    def taught(self, windows: Sequence[Window]) -> list[Window]:
        """The windows with the labels that lie inside them. A triple that a window already has stays as it is."""
        documents = np.array([window.document for window in windows])
        bounds = zip(*(np.searchsorted(self.triples[:, 0], documents, side) for side in ("left", "right")), strict=True)
        return [
            with_triples(window, self.triples[first:after, 1:], self.targets[first:after])
            for window, (first, after) in zip(windows, bounds, strict=True)
        ]


def worth_labelling(model: Model, windows: Sequence[Window], softness: float, constrained: bool = True) -> Candidates:
    """By document."""
    floor = model.calibration.threshold - _FAINTEST * softness
    return score(model, windows, floor, constrained=constrained).by_document(windows)


@step(version=1)
def find_entities(out: Path, model: Path, shard: Path, *, device: str | None = None) -> None:
    """A shard of raw text, with the model's entities."""
    documents = list(read_documents(shard))
    with resident_model(model, device) as finder:
        texts = list(finder.vocabulary.split([document.text for document in documents]))
        write_documents(with_entities(finder, documents, texts), out / FOUND)


def ask_teacher(
    store: Store, model: Path, lexicon: Path, documents: Path, schema: Path, softness: float, *, device: str | None
) -> Path:
    """`soft_labels` for a shard of documents. `lexicon` is the teacher's."""
    store.need(model)
    windows = unlabelled_windows(store, lexicon, documents, load_architecture(model).window)
    return soft_labels(store, model, windows, schema, softness, device=device)


@step(version=1)
def soft_labels(
    out: Path, model: Path, windows: Path, schema: Path, softness: float, *, device: str | None = None
) -> None:
    """Relations are numbered as in the student's `schema`, and those that it lacks are left out."""
    index = Schema.load(schema).index
    with resident_model(model, device) as teacher:
        found = worth_labelling(teacher, list(Shards([windows])), softness)
    labels = Labels.of(found, teacher.calibration.threshold, softness)
    numbers = np.array([index.get(relation, -1) for relation in teacher.schema.index], np.int32)
    labels.triples[:, 3] = numbers[labels.triples[:, 3]]
    known = labels.triples[:, 3] >= 0
    save_file({"triples": labels.triples[known], "targets": labels.targets[known]}, out / LABELS)


@dataclass(frozen=True)
class Teaching:
    """How several teachers' labels become the student's."""

    lexicon: Path
    weights: list[list[float]]
    """For each teacher and relation."""
    chances: list[float] | None
    """For each relation, that a label is kept."""
    seed: int


def teach_shard(
    store: Store, documents: Path, window: int, labels: Sequence[Path], teaching: Teaching, *, device: str | None
) -> Path:
    """`pseudo_label` for a shard of documents. It runs among the workers, and needs no device."""
    return pseudo_label(store, unlabelled_windows(store, teaching.lexicon, documents, window), labels, teaching)


@step(version=3)
def pseudo_label(out: Path, windows: Path, labels: Sequence[Path], teaching: Teaching) -> None:
    mean = Labels.mixed([Labels(**load_file(folder / LABELS)) for folder in labels], teaching.weights)
    if teaching.chances:
        draws = np.random.default_rng(teaching.seed).random(len(mean.targets))
        kept = draws < np.array(teaching.chances)[mean.triples[:, 3]]
        mean = replace(mean, triples=mean.triples[kept], targets=mean.targets[kept])
    write_windows(out, [mean.taught(Shards([windows]))])
    relations = Schema.load(teaching.lexicon / SCHEMA).index
    counts = np.bincount(mean.triples[mean.targets > 0.5, 3], minlength=len(relations)).tolist()
    write_json(out / COUNTS, dict(zip(relations, counts, strict=True)))
