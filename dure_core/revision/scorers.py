"""Scorers that each learn from all folds of a corpus but one, and score that one."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from dure_core.documents.corpus import document_blocks, read_documents
from dure_core.documents.document import Document
from dure_core.documents.schema import Schema
from dure_core.documents.writing import write_documents
from dure_core.errors import DureError, Findings
from dure_core.evaluation.calibration import Array, Calibration
from dure_core.evaluation.threshold import likeliest
from dure_core.files import write_json
from dure_core.model.saved import Model
from dure_core.model.scoring import Candidates
from dure_core.model.vocabulary import Ints
from dure_core.revision.layout import CORPUS, SCHEMA, SUMMARY
from dure_core.selftrain import fitting, tokenising
from dure_core.selftrain.corpora import Sources
from dure_core.selftrain.runner import Runner
from dure_core.settings import Settings
from dure_core.steps import step
from dure_core.training.job import Job

FOLDS = 4
HOPELESS = -8.0
"""The lowest log odds, and those of a label that the scorer does not list at all."""
_SCORES = "scores.safetensors"
_CANDIDATES_A_LABEL = 3
_PASSES = 0.75  # of a training's: a scorer need only rank


def held_out(folds: Path) -> list[Path]:
    return sorted(folds.glob("held-*.jsonl"))


@step(version=1)
def split_folds(out: Path, sources: Sources, count: int) -> None:
    """The whole corpus, and for each fold its labelled documents and the others'. Copies of a text share a fold."""
    write_documents(sources.read(sources.labelled), out / CORPUS)
    stated = Schema.load(sources.schema) if sources.schema else None
    findings, labelled = Findings(), list[Document]()
    for document in read_documents(out / CORPUS) if (out / CORPUS).stat().st_size else ():
        if (gold := document.gold) is None:
            findings.notice(f"document {document.id!r}", "documents without gold labels, not audited")
        else:
            document = replace(document, relations=gold, source="human")
            labelled.append(stated.completed(document) if stated else document)
    texts = [document.content_hash() for document in labelled]
    related = {text for text, document in zip(texts, labelled, strict=True) if document.relations}
    if len(related) < count:
        raise DureError(f"An audit in {count} folds needs as many texts with a gold relation, not {len(related)}.")
    folds = {text: n % count for n, text in enumerate([*sorted(related), *sorted(set(texts) - related)])}
    for fold in range(count):
        for name, inside in (("held", True), ("train", False)):
            own = (d for text, d in zip(texts, labelled, strict=True) if (folds[text] == fold) == inside)
            write_documents(own, out / f"{name}-{fold:03}.jsonl")
    write_json(out / SCHEMA, Schema.of(labelled, stated).to_record())
    sizes = Counter(folds[text] for text in texts)
    write_json(out / SUMMARY, {"folds": [sizes[fold] for fold in range(count)], "notices": findings.notices})


def scorer_settings(settings: Settings) -> Settings:
    passes = _PASSES * settings.training.epochs_at_400
    return replace(
        settings,
        model=replace(settings.model, finder=False, generator_backbone=None),
        training=replace(settings.training, generator=False, epochs_at_400=passes),
        rounds=replace(settings.rounds, rounds=0, teachers=None),
    )


def scorer_jobs(runner: Runner, folds: Path, settings: Settings) -> list[Job]:
    lexicon = runner.here(tokenising.lexicon, settings.model, folds / SCHEMA)
    trains = sorted(folds.glob("train-*.jsonl"))
    windows = [runner.here(tokenising.labelled_windows, lexicon, train, settings.model) for train in trains]
    return [runner.here(fitting.base_job, lexicon, own, settings) for own in windows]


@dataclass(frozen=True)
class Scores:
    """A row for each candidate, and for each label that lies within a window."""

    triples: Ints  # [rows, 4] document, head, tail, relation
    odds: Array
    """The log odds of being labelled."""
    labelled: NDArray[np.bool_]
    likely: NDArray[np.bool_]
    """Whether it is a candidate by its odds alone."""
    evidence: Ints

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(cls)))

    @classmethod
    def load(cls, folders: Sequence[Path]) -> Self:
        return cls.joined([cls(**load_file(folder / _SCORES)) for folder in folders])


@step(version=1)
def score_fold(out: Path, scorer: Path, held: Path, first: int, *, device: str | None = None) -> None:
    """The fold's documents are numbered from `first`."""
    model, parts = Model.load(scorer, device), list[Scores]()
    for block in document_blocks(read_documents(held), 256):
        windows, labels = model.windows(block), [set[tuple[int, ...]]() for _ in block]
        for w in windows:
            labels[w.document].update(zip(w.entities[w.heads], w.entities[w.tails], w.relations, strict=True))
        found = likeliest(model, block, windows)
        highest = np.sort(np.concatenate([own.margins for own in found]))[::-1]
        floor = highest[: _CANDIDATES_A_LABEL * max(len(block), sum(map(len, labels)))].min(initial=np.inf)
        for given, own in zip(labels, found, strict=True):
            parts.append(_scores(first + len(parts), own, given, float(floor), model.calibration))
    save_file(vars(Scores.joined(parts)), out / _SCORES)


def _scores(number: int, found: Candidates, labels: set[tuple[int, ...]], floor: float, scale: Calibration) -> Scores:
    listed = list(zip(found.heads, found.tails, found.relations, strict=True))
    unlisted = sorted(labels.difference(listed))
    margins = np.append(found.margins, np.full(len(unlisted), -np.inf))
    labelled = np.array([triple in labels for triple in listed + unlisted], bool)
    kept = labelled | (margins >= floor)
    return Scores(
        np.array([(number, *triple) for triple in listed + unlisted], np.int32).reshape(-1, 4)[kept],
        (scale.slope * margins[kept] + scale.intercept).clip(min=HOPELESS),
        labelled[kept],
        margins[kept] >= floor,
        np.pad(found.evidence, ((0, len(unlisted)), (0, 0)), constant_values=-1)[kept],
    )
