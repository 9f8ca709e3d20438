"""Entities for raw text: the finder run over windows, and its spans made into one document's entities."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from dure_core.documents.document import Document, Entity, Mention
from dure_core.model import linking
from dure_core.model.batch import ended
from dure_core.model.finder import LONGEST_MENTION
from dure_core.model.saved import Model
from dure_core.model.vocabulary import Tokenised

_WINDOW, _MARGIN = 448, LONGEST_MENTION
_LEAST, _LEAST_NESTED = 0.0, 1.0  # logits
_LINKS_AT_ONCE = 16_384
Piece = tuple[int, int, int, int]
"""A document, a window's first token, and the range of tokens at which its mentions may start."""


def with_entities(model: Model, documents: Sequence[Document], texts: Sequence[Tokenised]) -> list[Document]:
    """Unlabelled copies of the documents, with the entities that the model finds."""
    size = min(_WINDOW, model.network.architecture.window - 1)
    pieces = [piece for number, text in enumerate(texts) for piece in _pieces(number, len(text.tokens), size)]
    pieces.sort(key=lambda piece: -len(texts[piece[0]].tokens))
    found: list[list[Tensor]] = [[] for _ in documents]

    def spans(chosen: Sequence[Piece]) -> list[tuple[int, Tensor]]:
        """For each window, rows of first token, last token, logit, type logits and identity."""
        tokens = ended([texts[number].tokens[start : start + size] for number, start, _, _ in chosen], model.device)
        hidden, logits = model.network.find(tokens)
        _, starts, lows, highs = tokens.new_tensor(chosen).T[..., None]
        places = starts + torch.arange(tokens.shape[1], device=model.device)
        own = logits.masked_fill(((places < lows) | (places >= highs))[..., None], -torch.inf)
        best, cells = own.flatten(1).topk(tokens.shape[1])
        window, rank = torch.where(best > _LEAST)
        first, more = cells[window, rank] // LONGEST_MENTION, cells[window, rank] % LONGEST_MENTION
        described = model.network.finder.describe(hidden, torch.stack([window, first, first + more]))
        first = first + starts[window, 0]
        rows = torch.cat([torch.stack([first, first + more, best[window, rank]], 1), *described], 1).cpu()
        parts = rows.split(window.bincount(minlength=len(chosen)).tolist())
        return [(piece[0], part) for piece, part in zip(chosen, parts, strict=True)]

    batches, done = [], 0
    while done < len(pieces):
        count = max(1, model.batch_tokens // min(size, len(texts[pieces[done][0]].tokens)))
        batches.append(pieces[done : done + count])
        done += count
    for number, rows in chain.from_iterable(model.run(spans, batches)):
        found[number].append(rows)
    with model.inference():
        entities = [
            _entities(model, document.text, text, torch.cat(rows)) if rows else []
            for document, text, rows in zip(documents, texts, found, strict=True)
        ]
    return [replace(d, entities=own, relations=None) for d, own in zip(documents, entities, strict=True)]


def _pieces(document: int, length: int, size: int) -> list[Piece]:
    """Windows in which every token has a margin of context on each side, unless the text ends there."""
    margin = min(_MARGIN, size // 4)
    stride = length if length <= size else size - 2 * margin
    lows = range(0, length, max(1, stride))
    return [(document, max(0, min(low - margin, length - size)), low, low + stride) for low in lows]


def _entities(model: Model, text: str, tokenised: Tokenised, rows: Tensor) -> list[Entity]:
    kinds = model.schema.entity_types or []
    mentions = _compatible(rows[:, :3].tolist(), text, tokenised)
    spans, _, types, identities = rows[list(mentions)].split([2, 1, len(kinds), rows.shape[1] - 3 - len(kinds)], 1)
    listed = list(mentions.values())
    pairs, features = linking.candidates([text[m.start : m.end] for m in listed], spans.long().numpy())
    blocks = torch.from_numpy(pairs).split(_LINKS_AT_ONCE, 1), torch.from_numpy(features).split(_LINKS_AT_ONCE)
    links = (
        model.network.finder.links(*(part.to(model.device) for part in (identities, *block)))
        for block in zip(*blocks, strict=True)
    )
    groups = linking.cluster(len(listed), pairs, torch.cat(list(links)).sigmoid().cpu().numpy())
    votes = types.log_softmax(1).numpy()
    return [
        Entity(f"e{n}", kinds[votes[group].sum(0).argmax()], [listed[m] for m in group])
        for n, group in enumerate(groups)
    ]


def _compatible(spans: list[list[float]], text: str, tokenised: Tokenised) -> dict[int, Mention]:
    """The spans that stand, in the text's order. The likelier of two that overlap wins, unless both are sure."""
    taken = np.zeros(len(tokenised.tokens), bool)
    kept: dict[tuple[int, int], int] = {}
    for number in sorted(range(len(spans)), key=lambda n: -spans[n][2]):
        first, last, logit = int(spans[number][0]), int(spans[number][1]), spans[number][2]
        start, end = int(tokenised.spans[first, 0]), int(tokenised.spans[last, 1])
        if (quoted := text[start:end]).strip() and (logit > _LEAST_NESTED or not taken[first : last + 1].any()):
            taken[first : last + 1] = True
            kept.setdefault((end - len(quoted.lstrip()), start + len(quoted.rstrip())), number)
    return {kept[span]: Mention(*span) for span in sorted(kept)}
