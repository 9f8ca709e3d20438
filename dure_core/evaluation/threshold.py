"""Fitting a model's threshold and calibration on dev."""

from pathlib import Path

import numpy as np

from dure_core.documents.corpus import document_blocks, read_documents
from dure_core.evaluation import metrics
from dure_core.evaluation.calibration import Calibration
from dure_core.model.saved import Model
from dure_core.model.scoring import score

# A threshold that passes more than this many times the gold triples cannot reach an F1 of 0.1.
_CANDIDATES_A_TRIPLE = 20


def calibrate(model: Model, dev: Path) -> Calibration:
    margins, correct, gold_count = [], [], 0
    kinds = [relation.id for relation in model.schema.relations]
    for block in document_blocks(read_documents(dev), 256):
        windows = model.windows(block)
        gold = [metrics.triples_of(document, gold=True) for document in block]
        most = _CANDIDATES_A_TRIPLE * max(len(block), sum(map(len, gold)))
        found = score(model, windows, -np.inf, most).by_document(windows)
        columns = (column.tolist() for column in (found.groups, found.heads, found.tails, found.relations))
        correct.append(np.fromiter(((h, t, kinds[r]) in gold[d] for d, h, t, r in zip(*columns, strict=True)), bool))
        margins.append(found.margins)
        gold_count += sum(map(len, gold))
    return Calibration.fit(np.concatenate(margins), np.concatenate(correct), gold_count)
