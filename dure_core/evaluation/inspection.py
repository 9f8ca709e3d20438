"""A closer look at a model on labelled documents: its curves, and an example of each outcome for each relation."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from dure_core.documents.corpus import document_blocks, read_documents
from dure_core.documents.document import Document
from dure_core.documents.sentences import mentioning
from dure_core.evaluation import metrics
from dure_core.evaluation.calibration import Array
from dure_core.evaluation.threshold import likeliest
from dure_core.files import write_json
from dure_core.model.saved import Model
from dure_core.model.scoring import Candidates, to_relations
from dure_core.steps import step

INSPECTION = "inspection.json"
Example = dict[str, Any]
_POINTS, _BINS, _LEAST_SCORE = 200, 10, 0.05


@step(version=1)
def inspect(out: Path, model: Path, gold: Path, *, device: str | None = None) -> None:
    loaded, examples = Model.load(model, device), dict[tuple[str, str], Example]()
    margins, correct, total = list[Array](), list[bool](), 0
    for block in document_blocks(read_documents(gold), 256):
        found = likeliest(loaded, block, loaded.windows(block, lambda document, cause: None))
        for document, own in zip(block, found, strict=True):
            total += len(true := metrics.triples_of(document, gold=True))
            correct += [triple in true for triple in own.triples(loaded.schema)]
            for example in _examples(loaded, document, own):
                key, example["number"] = (example["outcome"], example["type"]), len(margins)
                examples[key] = max(examples.get(key, example), example, key=_telling)
            margins.append(own.margins)
    order = np.argsort(-(joined := np.concatenate(margins)))
    right, scores = np.array(correct, bool)[order], loaded.calibration.probability(joined[order])
    counts = np.unique(np.geomspace(min(20, len(right)), len(right), _POINTS).astype(int)) if len(right) else order
    hits, bins = (
        right.cumsum()[counts - 1],
        np.where(scores < _LEAST_SCORE, -1, np.minimum(scores * _BINS, _BINS - 1) // 1),
    )
    filled = np.unique(bins[bins >= 0])
    content = {
        "recall": (hits / max(1, total)).tolist(),
        "precision": (hits / counts).tolist(),
        "bins": [[scores[bins == n].mean(), right[bins == n].mean(), int((bins == n).sum())] for n in filled],
        "examples": list(examples.values()),
    }
    write_json(out / INSPECTION, content)


def _telling(example: Example) -> tuple[float, int]:
    """The model is sure of it, or else it is quick to read."""
    return example["score"] or 0, -sum(end - start for start, end in example["evidence"])


def _examples(model: Model, document: Document, found: Candidates) -> Iterator[Example]:
    """The outcomes are those that `metrics` counts."""
    kept = found[found.margins > model.calibration.threshold]
    relations = to_relations(model.schema, model.calibration, document, kept, "model")
    predicted = dict(zip(kept.triples(model.schema), relations, strict=True))
    true, entities = metrics.relations_of(document, gold=True), document.entities or []
    labels: dict[tuple[int, int], list[str]] = {}
    for head, tail, kind in true:
        labels.setdefault((head, tail), []).append(kind)
    answered, sentences = {triple[:2] for triple in predicted}, document.sentence_spans()
    for triple, relation in ({t: r for t, r in true.items() if t[:2] not in answered} | predicted).items():
        head, tail, kind = triple
        if triple in predicted:
            outcome = "correct" if triple in true else "wrong" if (head, tail) in labels else "more"
        else:
            outcome = "missed"
        starts = ([mention.start for mention in entities[end].mentions] for end in (head, tail))
        yield {
            "outcome": outcome,
            "head": head,
            "tail": tail,
            "type": kind,
            "score": relation.score if triple in predicted else None,
            "labels": labels.get((head, tail), []),
            "evidence": relation.evidence or mentioning(sentences, *starts),
        }
