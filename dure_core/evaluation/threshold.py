"""Fitting a model's thresholds and calibrations on dev."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dure_core.documents.corpus import document_blocks, read_documents
from dure_core.documents.document import Document
from dure_core.evaluation import alignment, metrics
from dure_core.evaluation.calibration import Calibration
from dure_core.model.finding import with_entities
from dure_core.model.saved import Model
from dure_core.model.scoring import score

# A threshold that passes more than this many times the gold triples cannot reach an F1 of 0.1.
_CANDIDATES_A_TRIPLE = 20


def calibrate(model: Model, dev: Path) -> tuple[Calibration, Calibration]:
    """With the entities given, and with those that the model finds."""
    return _fitted(model, dev, False), _fitted(model, dev, True) if model.finds_entities else Calibration()


def _fitted(model: Model, dev: Path, raw: bool) -> Calibration:
    margins, correct, gold_count = [], [], 0
    kinds = [relation.id for relation in model.schema.relations]
    for block in document_blocks(read_documents(dev), 256):
        texts = list(model.vocabulary.split([document.text for document in block]))
        inputs: Sequence[Document] = with_entities(model, block, texts) if raw else block
        windows = model.windows(inputs, lambda document, cause: None, texts)  # their triples count as missed
        gold = [metrics.triples_of(document, gold=True) for document in block]
        most = _CANDIDATES_A_TRIPLE * max(len(block), sum(map(len, gold)))
        found = score(model, windows, -np.inf, most).by_document(windows)
        ranked = found[np.argsort(-found.margins)].split(len(block))
        for document, read, true, own in zip(block, inputs, gold, ranked, strict=True):
            triples = list(zip(own.heads.tolist(), own.tails.tolist(), (kinds[r] for r in own.relations), strict=True))
            right = alignment.match(true, triples, alignment.counterparts(document.entities or (), read.entities or ()))
            correct.append(np.array([triple in right for triple in triples], bool))
            margins.append(own.margins)
            gold_count += len(true)
    return Calibration.fit(np.concatenate(margins), np.concatenate(correct), gold_count)
