"""Documents as the classifier reads them: marked tokens, in overlapping windows."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from dure_core.documents.document import Document
from dure_core.documents.schema import Schema
from dure_core.errors import DureError
from dure_core.model.vocabulary import Ints, Tokenised, Vocabulary

Floats = NDArray[np.float32]
MAX_ENTITIES = 400
"""In one window. Distinct mentions take three tokens each, so a window of 1,024 holds at most 341."""
UNREADABLE = (
    "the model's tokenizer cannot read most of its text; "
    "train on a backbone that knows the script, as with --set backbone=FacebookAI/xlm-roberta-base"
)
Refuse = Callable[[Document, str], None]
"""Hears of a document that cannot be used, and why."""


def _no_ints() -> Ints:
    return np.zeros(0, np.int32)


@dataclass(slots=True)
class Window:
    document: int
    tokens: Ints
    sentences: Ints  # [tokens] the document's sentence that holds each
    opens: Ints  # [mentions] position of the opening marker
    closes: Ints  # [mentions] position of the closing marker
    owners: Ints  # [mentions] index into `entities`
    entities: Ints  # [entities] index into the document's entities
    types: Ints  # [entities] index into the schema's entity types, or -1
    # Labels: one entry a triple. Heads and tails index `entities`.
    heads: Ints = field(default_factory=_no_ints)
    tails: Ints = field(default_factory=_no_ints)
    relations: Ints = field(default_factory=_no_ints)
    targets: Floats = field(default_factory=lambda: np.zeros(0, np.float32))
    # Evidence labels: one entry for each sentence that supports a pair.
    cited_heads: Ints = field(default_factory=_no_ints)
    cited_tails: Ints = field(default_factory=_no_ints)
    cited: Ints = field(default_factory=_no_ints)
    # Generated text only: its prompt, and the tokens of x+ and x-.
    prompt: Ints = field(default_factory=_no_ints)
    better: Ints = field(default_factory=_no_ints)
    worse: Ints = field(default_factory=_no_ints)

    @property
    def pair_count(self) -> int:
        return len(self.entities) * (len(self.entities) - 1)

    def pair_numbers(self, heads: Ints, tails: Ints) -> Ints:
        """Where each pair stands among the window's ordered pairs."""
        return heads * (len(self.entities) - 1) + tails - (tails > heads)


def raising(document: Document, cause: str) -> None:
    raise DureError(f"{document.place}: {cause}")


def to_windows(
    documents: Sequence[Document],
    vocabulary: Vocabulary,
    schema: Schema,
    size: int,
    refuse: Refuse = raising,
    texts: Sequence[Tokenised] | None = None,
) -> list[Window]:
    """Every window, labelled with the gold triples that lie inside it. `texts` saves tokenising again."""
    type_index = {kind: n for n, kind in enumerate(schema.entity_types or ())}
    windows = []
    for number, text in enumerate(texts or vocabulary.split([document.text for document in documents])):
        document = documents[number]
        if text.is_unreadable(document.text):
            refuse(document, UNREADABLE)
        elif document.entities is not None and len(text.tokens):
            marked = _labelled(_mark(number, document, *text, vocabulary.marker, type_index), document, schema)
            own = list(_cut(marked, size - 1))  # the end token takes one place
            if (most := max(len(window.entities) for window in own)) > MAX_ENTITIES:
                refuse(document, f"{most} entities lie within {size} tokens, and the limit is {MAX_ENTITIES}")
            else:
                windows += own
    return windows


def _mark(
    number: int, document: Document, tokens: Ints, spans: Ints, marker: int, type_index: dict[str, int]
) -> Window:
    entities = document.entities or []
    mentions = sorted({(m.start, m.end, n) for n, entity in enumerate(entities) for m in entity.mentions})
    starts, ends, owners = np.array(mentions, np.int32).reshape(-1, 3).T
    first = np.searchsorted(spans[:, 1], starts, "right").clip(max=len(tokens) - 1)
    after = np.maximum(np.searchsorted(spans[:, 0], ends), first + 1)
    # Each gap between tokens holds at most one closing marker and then one opening marker.
    slots, order = np.unique(np.concatenate([2 * first + 1, 2 * after]), return_inverse=True)
    gaps = slots // 2
    opens, closes = np.split((gaps + np.arange(len(slots)))[order].astype(np.int32), 2)
    sentence_starts = [start for start, _ in document.sentence_spans()]
    sentences = (np.searchsorted(sentence_starts, spans[:, 1] - 1, "right") - 1).clip(min=0).astype(np.int32)
    return Window(
        number,
        np.insert(tokens, gaps, marker),
        np.insert(sentences, gaps, sentences[gaps - 1 + slots % 2]),
        opens,
        closes,
        np.ascontiguousarray(owners),
        np.arange(len(entities), dtype=np.int32),
        np.array([type_index.get(entity.type, -1) for entity in entities], np.int32),
    )


def _labelled(window: Window, document: Document, schema: Schema) -> Window:
    if gold := document.gold:
        index = {entity.id: n for n, entity in enumerate(document.entities or ())}
        triples = {
            (index[r.head], index[r.tail], schema.index[r.type])
            for r in gold
            if r.head != r.tail and r.type in schema.index
        }
        window.heads, window.tails, window.relations = np.array(sorted(triples), np.int32).reshape(-1, 3).T
        window.targets = np.ones(len(triples), np.float32)
        starts = [start for start, _ in document.sentence_spans()]
        cited = {
            (index[r.head], index[r.tail], sentence)
            for r in gold
            if r.head != r.tail
            for start, end in r.evidence or ()
            for sentence in range(max(0, bisect_right(starts, start) - 1), bisect_left(starts, end))
        }
        window.cited_heads, window.cited_tails, window.cited = np.array(sorted(cited), np.int32).reshape(-1, 3).T
    return window


def _cut(whole: Window, size: int) -> Iterator[Window]:
    """Windows that overlap by at least half, so two mentions within size / 2 tokens always share one."""
    excess = len(whole.tokens) - size
    if excess <= 0:
        yield whole
        return
    for start in np.linspace(0, excess, math.ceil(excess / (size // 2)) + 1).astype(int).tolist():
        yield _part(whole, start, size)


def recut(windows: Sequence[Window], size: int) -> list[Window]:
    """The windows joined into one text, with no relation from one to another, and cut into even parts."""
    parts, tokens, entities, sentences = [], 0, 0, 0
    for w in windows:
        shifts = {"tokens types relations targets": 0, "opens closes": tokens}
        shifts |= {
            "owners heads tails cited_heads cited_tails": entities,
            "sentences cited": sentences - w.sentences[0],
        }
        parts.append({name: getattr(w, name) + shift for names, shift in shifts.items() for name in names.split()})
        tokens, entities, sentences = tokens + len(w.tokens), entities + len(w.entities), parts[-1]["sentences"][-1] + 1
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    whole = Window(0, entities=np.arange(entities, dtype=np.int32), **columns)
    edges = np.linspace(0, len(whole.tokens), math.ceil(len(whole.tokens) / size) + 1).astype(int).tolist()
    return [_part(whole, start, end - start) for start, end in pairwise(edges)]


def with_triples(window: Window, offered: Ints, targets: Floats) -> Window:
    """The window with those of its document's triples that lie inside it and that it does not have yet.

    `offered` is [triples, 3]: head, tail and relation.
    """
    heads, tails, relations = offered.T
    inside = np.isin(heads, window.entities) & np.isin(tails, window.entities)
    added = np.stack([*np.searchsorted(window.entities, [heads[inside], tails[inside]]), relations[inside]])
    triples = np.concatenate([[window.heads, window.tails, window.relations], added], 1, dtype=np.int32)
    size = len(window.entities)
    _, firsts = np.unique((triples[2].astype(np.int64) * size + triples[0]) * size + triples[1], return_index=True)
    heads, tails, relations = triples[:, firsts]
    targets = np.concatenate([window.targets, targets[inside]])[firsts]
    return replace(window, heads=heads, tails=tails, relations=relations, targets=targets)


def _part(whole: Window, start: int, size: int) -> Window:
    inside = slice(*np.searchsorted(whole.opens, np.array([start, start + size], whole.opens.dtype)))
    entities, owners = np.unique(whole.owners[inside], return_inverse=True)
    kept = np.isin(whole.heads, entities) & np.isin(whole.tails, entities)
    cited = np.isin(whole.cited_heads, entities) & np.isin(whole.cited_tails, entities)
    cited &= (whole.cited >= whole.sentences[start]) & (whole.cited <= whole.sentences[start + size - 1])
    return replace(
        whole,
        tokens=whole.tokens[start : start + size],
        sentences=whole.sentences[start : start + size],
        opens=whole.opens[inside] - start,
        closes=(whole.closes[inside] - start).clip(max=size),
        owners=owners.astype(np.int32),
        entities=entities,
        types=whole.types[entities],
        heads=np.searchsorted(entities, whole.heads[kept]).astype(np.int32),
        tails=np.searchsorted(entities, whole.tails[kept]).astype(np.int32),
        relations=whole.relations[kept],
        targets=whole.targets[kept],
        cited_heads=np.searchsorted(entities, whole.cited_heads[cited]).astype(np.int32),
        cited_tails=np.searchsorted(entities, whole.cited_tails[cited]).astype(np.int32),
        cited=whole.cited[cited],
    )
