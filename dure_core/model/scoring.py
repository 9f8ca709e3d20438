"""Running the classifier over windows, and merging what overlapping windows say."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from dure_core.documents.document import Document, Relation
from dure_core.documents.schema import Schema
from dure_core.evaluation.calibration import Calibration
from dure_core.hardware import sent
from dure_core.model.batch import Batch, by_length, padded
from dure_core.model.losses import margins
from dure_core.model.saved import Model
from dure_core.model.vocabulary import Ints
from dure_core.model.windows import Floats, Window

EVIDENCE_SENTENCES = 4


@dataclass(frozen=True)
class Candidates:
    """Scored triples, one entry each. `groups` numbers windows, or documents after `by_document`."""

    groups: Ints
    heads: Ints
    tails: Ints
    relations: Ints
    margins: Floats
    evidence: Ints  # [candidates, EVIDENCE_SENTENCES] sentence numbers, -1 where there are fewer

    def __getitem__(self, which: NDArray[Any] | slice) -> Self:
        return type(self)(*(getattr(self, f.name)[which] for f in fields(self)))

    def split(self, count: int) -> list[Self]:
        """The candidates of each of `count` groups."""
        ordered = self[np.argsort(self.groups, kind="stable")]
        bounds = np.searchsorted(ordered.groups, np.arange(count + 1))
        return [ordered[bounds[n] : bounds[n + 1]] for n in range(count)]

    def triples(self, schema: Schema) -> list[tuple[int, int, str]]:
        kinds = (schema.relations[number].id for number in self.relations.tolist())
        return list(zip(self.heads.tolist(), self.tails.tolist(), kinds, strict=True))

    def by_document(self, windows: Sequence[Window]) -> Self:
        """Each triple once, in its document's own numbering, with its highest margin in any window."""
        if not len(self.groups):
            return self
        entities = np.concatenate([window.entities for window in windows])
        first = np.cumsum([0, *(len(window.entities) for window in windows)])[self.groups]
        documents = np.array([window.document for window in windows], np.int32)[self.groups]
        heads, tails = entities[first + self.heads], entities[first + self.tails]
        order = np.lexsort((-self.margins, self.relations, tails, heads, documents))
        keys = np.stack([documents, heads, tails, self.relations])[:, order]
        best = order[np.diff(keys, prepend=-1).any(0)]
        return type(self)(documents, heads, tails, self.relations, self.margins, self.evidence)[best]


def score(
    model: Model,
    windows: Sequence[Window],
    floor: float,
    most: int | None = None,
    constrained: bool = True,
) -> Candidates:
    """Every triple whose margin exceeds `floor`, or only the `most` highest of them.

    A triple and its mirror image share one margin. With `constrained`, the schema's head and tail types hold.
    """
    # Columns: window, head, tail, relation, evidence sentences.
    found = [np.zeros((0, 4 + EVIDENCE_SENTENCES), np.int32)]
    found_margins = [np.zeros(0, np.float32)]

    def scored(indices: Sequence[int]) -> tuple[Ints, Floats]:
        chosen = [windows[index] for index in indices]
        batch = Batch.of(chosen, model.device)
        logits, weights = model.network.classify(batch)
        over = _final_margins(model, margins(logits), batch, chosen, constrained)
        kept = over > floor
        if most is not None and over.numel() > most:
            kept &= over >= over.flatten().topk(most + 1, sorted=False).values.min()
        pairs, relations = torch.where(kept)
        distinct, repeats = pairs.unique_consecutive(return_inverse=True)
        evidence = _evidence(model.network.evidence(weights, batch, chosen, distinct))[repeats]
        rows = torch.cat([batch.pairs[:, pairs].T, relations[:, None], evidence], 1).int().cpu().numpy()
        firsts = np.array([window.sentences[0] for window in chosen])[rows[:, :1]]
        rows[:, 4:] = np.where(rows[:, 4:] < 0, -1, rows[:, 4:] + firsts)
        rows[:, 0] = np.array(indices)[rows[:, 0]]
        return rows, over[pairs, relations].cpu().numpy()

    highest = found_margins[0]
    for rows, values in model.run(scored, list(by_length(windows, model.batch_tokens))):
        found.append(rows)
        found_margins.append(values)
        if most is not None and len(highest := np.concatenate([highest, values])) > most:
            highest = np.partition(highest, -most - 1)[-most - 1 :]
            floor = float(highest[0])  # later batches need not return what lies below
    table, over_all = np.concatenate(found), np.concatenate(found_margins)
    return Candidates(table[:, 0], table[:, 1], table[:, 2], table[:, 3], over_all, table[:, 4:])[over_all > floor]


def _final_margins(model: Model, over: Tensor, batch: Batch, windows: Sequence[Window], constrained: bool) -> Tensor:
    schema, adjustment = model.schema, model.adjustment
    forbidden = None
    if constrained and model.allowed is not None:
        types = sent(padded([w.types for w in windows], -1), model.device)
        forbidden = ~model.allowed[tuple(types[batch.pairs[0], batch.pairs[1:]])]

    def consistent(over: Tensor) -> Tensor:
        over = over if forbidden is None else over.masked_fill(forbidden, -torch.inf)
        if schema.mirrors:
            own, other = sent(schema.mirrors, model.device).T
            over[:, own] = (over[:, own] + over[:, other][_reversed(batch)]) / 2
        return over

    over = consistent(over)
    if adjustment.rules:
        over = consistent(adjustment.implied(over, batch, schema))
    return over + sent(adjustment.offsets, model.device) if adjustment.offsets else over


def to_relations(
    schema: Schema, calibration: Calibration, document: Document, found: Candidates, source: str
) -> list[Relation]:
    """One document's candidates, with calibrated scores and evidence spans."""
    entities, sentences, kinds = document.entities or [], document.sentence_spans(), schema.relations
    scores = calibration.probability(found.margins).round(4)
    columns = (c.tolist() for c in (found.heads, found.tails, found.relations, scores, np.sort(found.evidence)))
    relations = []
    for head, tail, kind, probability, evidence in zip(*columns, strict=True):
        spans = [sentences[number] for number in evidence if number >= 0]
        relations.append(Relation(entities[head].id, entities[tail].id, kinds[kind].id, source, probability, spans))
    return relations


def _reversed(batch: Batch) -> Tensor:
    """[pairs] where each pair's reverse stands."""
    window, head, tail = batch.pairs
    order: Tensor = ((window * batch.entity_count + tail) * batch.entity_count + head).argsort()
    return order


def _evidence(logits: Tensor) -> Tensor:
    """[pairs, EVIDENCE_SENTENCES] the likeliest sentence and all others that are likely, then -1."""
    best = functional.pad(logits, (0, EVIDENCE_SENTENCES), value=-torch.inf).topk(EVIDENCE_SENTENCES)
    return best.indices.where((best.values > 0) | (best.values == best.values[:, :1]), -1)
