"""Fitting a model's thresholds, calibrations, rules and offsets on dev."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dure_core.documents.corpus import document_blocks, read_documents
from dure_core.documents.document import Document
from dure_core.evaluation import alignment, metrics
from dure_core.evaluation.calibration import Array, Calibration
from dure_core.evaluation.rule_mining import Fact, gainful
from dure_core.model.adjustment import Adjustment, Rule
from dure_core.model.finding import with_entities
from dure_core.model.saved import Model
from dure_core.model.scoring import Candidates, score
from dure_core.model.vocabulary import Ints
from dure_core.model.windows import Window

# A threshold that passes more than this many times the gold triples cannot reach an F1 of 0.1.
_CANDIDATES_A_TRIPLE = 20


def calibrate(model: Model, dev: Path) -> tuple[Calibration, Calibration]:
    """With the entities given, and with those that the model finds."""
    return _judged(model, dev, False).calibration(), _of_raw_text(model, dev)


def adjust(model: Model, dev: Path) -> Model:
    """A calibrated model with the rules that gain on dev, with offsets, and calibrated anew."""
    model = replace(model, adjustment=Adjustment(_rules(model, dev)))
    judged, schema = _judged(model, dev, False), model.schema
    # A relation and its mirror image keep one margin.
    groups = np.array([min(n, schema.index[r.mirror or r.id]) for n, r in enumerate(schema.relations)])
    offsets = judged.calibration().offsets(judged.margins, judged.correct, groups[judged.relations], len(groups))[
        groups
    ]
    given = replace(judged, margins=judged.margins + offsets[judged.relations]).calibration()
    model = replace(model, adjustment=replace(model.adjustment, offsets=offsets.tolist()))
    return replace(model, calibration=given, raw_calibration=_of_raw_text(model, dev))


def _rules(model: Model, dev: Path) -> list[Rule]:
    """They hold within a window, so that is where they are judged."""
    gold, predicted, first = set[Fact](), set[Fact](), 0
    kinds, calibration = list(model.schema.index), model.calibration

    def facts(texts: Ints, heads: Ints, tails: Ints, relations: Ints) -> Iterator[Fact]:
        return zip(texts.tolist(), heads.tolist(), tails.tolist(), (kinds[r] for r in relations), strict=True)

    for block in document_blocks(read_documents(dev), 256):
        windows = model.windows(block, lambda document, cause: None)
        found = score(model, windows, calibration.threshold, _worth_judging(block))
        predicted.update(facts(first + found.groups, found.heads, found.tails, found.relations))
        for number, w in enumerate(windows, first):
            gold.update(facts(np.full_like(w.heads, number), w.heads, w.tails, w.relations))
        first += len(windows)
    least = calibration.threshold + 1 / calibration.slope  # clear of the threshold, which offsets will move
    rules = gainful(gold, predicted).items()
    return [replace(rule, cap=max(least, calibration.floor(max(0.01, precision)))) for rule, precision in rules]


@dataclass(frozen=True)
class _Judged:
    """Dev's likeliest triples."""

    margins: Array
    correct: NDArray[np.bool_]
    relations: Ints
    gold_count: int

    def calibration(self) -> Calibration:
        return Calibration.fit(self.margins, self.correct, self.gold_count)


def _of_raw_text(model: Model, dev: Path) -> Calibration:
    return _judged(model, dev, True).calibration() if model.finds_entities else Calibration()


def _worth_judging(block: Sequence[Document]) -> int:
    """How many candidates. Each document counts as having a triple."""
    return _CANDIDATES_A_TRIPLE * max(len(block), sum(len(metrics.triples_of(d, gold=True)) for d in block))


def likeliest(model: Model, gold: Sequence[Document], windows: Sequence[Window]) -> list[Candidates]:
    """Each labelled document's candidates to far below any threshold, the likeliest first."""
    found = score(model, windows, -np.inf, _worth_judging(gold)).by_document(windows)
    return found[np.argsort(-found.margins)].split(len(gold))


def _judged(model: Model, dev: Path, raw: bool) -> _Judged:
    margins, correct, relations, gold_count = [], [], [], 0
    for block in document_blocks(read_documents(dev), 256):
        texts = list(model.vocabulary.split([document.text for document in block]))
        inputs: Sequence[Document] = with_entities(model, block, texts) if raw else block
        windows = model.windows(inputs, lambda document, cause: None, texts)  # their triples count as missed
        gold = [metrics.triples_of(document, gold=True) for document in block]
        for document, read, true, own in zip(block, inputs, gold, likeliest(model, block, windows), strict=True):
            triples = own.triples(model.schema)
            right = alignment.match(true, triples, alignment.counterparts(document.entities or (), read.entities or ()))
            correct.append(np.array([triple in right for triple in triples], bool))
            margins.append(own.margins)
            relations.append(own.relations)
            gold_count += len(true)
    return _Judged(np.concatenate(margins), np.concatenate(correct), np.concatenate(relations), gold_count)
