"""The generator's language: triples in, text with marked mentions out.

Prompts are assembled from tokens, so a name that holds `*` or `</s>` stays a name.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from dure_core.documents.document import UNTYPED, Document, Entity, Mention, squeeze
from dure_core.documents.schema import Schema
from dure_core.model.vocabulary import UNKNOWN, T5Vocabulary, Vocabulary
from dure_core.model.windows import Window

INSTRUCTION = "Generate text given the following relation triples."
Tokens = list[int]


class Prompts:
    def __init__(self, vocabulary: T5Vocabulary, schema: Schema, classifier: Vocabulary | None = None) -> None:
        """Windows come in the `classifier`'s tokens, which differ from those of a separate generator."""
        self.vocabulary, self._classifier = vocabulary, classifier or vocabulary
        self._instruction = vocabulary.tokens(INSTRUCTION)
        self._relations = [vocabulary.tokens(f", {relation.name},") for relation in schema.relations]

    def prompt(self, triples: Sequence[tuple[Tokens, int, Tokens]]) -> Tokens:
        """The instruction, then `* head *, relation, * tail *` for each triple."""
        star, tokens = self.vocabulary.marker, list(self._instruction)
        for head, relation, tail in triples:
            tokens += [star, *head, star, *self._relations[relation], star, *tail, star]
        return tokens

    def example(self, window: Window, target: str, limit: int, rng: np.random.Generator) -> tuple[Tokens, Tokens]:
        """A prompt and the text that the generator should write for it, from a window that has a triple.

        For `document`: the window and as many of its triples as fit in `limit` tokens. For `sentences`:
        one triple, each relation being as likely, and the one or two sentences that hold it.
        """
        true = np.flatnonzero(window.targets > 0.5)
        if target == "document":
            triples, mentions = rng.permutation(true), np.arange(len(window.opens))
            shown = np.ones(len(window.tokens), bool)
        else:
            relation = rng.choice(np.unique(window.relations[true]))
            triples = rng.choice(true[window.relations[true] == relation], 1)
            heads, tails = (np.flatnonzero(window.owners == end[triples]) for end in (window.heads, window.tails))
            sentences = window.sentences[window.opens]
            apart = np.abs(sentences[heads, None] - sentences[tails])
            head, tail = np.unravel_index(apart.argmin(), apart.shape)
            ends = np.array([heads[head], tails[tail]])
            shown = np.isin(window.sentences, sentences[ends])
            mentions = np.concatenate([ends, np.flatnonzero(shown[window.opens])])
        plain = (window.tokens != self._classifier.marker) & (window.tokens != UNKNOWN)

        def name(entity: int) -> Tokens:
            mention = mentions[np.argmax(window.owners[mentions] == entity)]
            inside = slice(window.opens[mention], window.closes[mention])
            return self._respelled(window.tokens[inside][plain[inside]])

        columns = (column[triples].tolist() for column in (window.heads, window.relations, window.tails))
        named = [(name(head), relation, name(tail)) for head, relation, tail in zip(*columns, strict=True)]
        sizes = np.cumsum([len(h) + len(self._relations[r]) + len(t) + 4 for h, r, t in named])
        fitting = max(1, int(np.searchsorted(sizes, limit - len(self._instruction))))
        return self.prompt(named[:fitting]), self._respelled(
            window.tokens[(plain & shown) | _markers(window, mentions)]
        )

    def _respelled(self, tokens: np.ndarray) -> Tokens:
        if self._classifier is self.vocabulary:
            return list(tokens)
        stars, respelled = np.flatnonzero(tokens == self._classifier.marker).tolist(), []
        for before, after in pairwise([-1, *stars, len(tokens)]):
            words = self.vocabulary.tokens(self._classifier.text(tokens[before + 1 : after]))
            respelled += [*words, self.vocabulary.marker]
        return respelled[:-1]

    def read(self, tokens: Tokens) -> Document | None:
        """The text and entities of a sample, or None if its markers do not pair up around words."""
        stars = [n for n, token in enumerate(tokens) if token == self.vocabulary.marker]
        if len(stars) % 2:
            return None
        text, entities = "", dict[str, Entity]()
        for number, (before, after) in enumerate(pairwise([-1, *stars, len(tokens)])):
            piece = self.vocabulary.text(tokens[before + 1 : after])
            text += piece if text else piece.lstrip()
            if number % 2:
                if not piece.strip():
                    return None
                entity = entities.setdefault(squeeze(piece), Entity(f"e{len(entities)}", UNTYPED, []))
                entity.mentions.append(Mention(len(text) - len(piece.lstrip()), len(text.rstrip())))
        return Document("", text, list(entities.values()), source="synthetic")

    def find(self, document: Document, name: Tokens) -> int | None:
        """The index of the sample's entity that is spelled like a name in its prompt."""
        wanted = squeeze(self.vocabulary.text(name))
        names = [squeeze(document.name_of(entity)) for entity in document.entities or ()]
        return names.index(wanted) if wanted in names else None


def _markers(window: Window, mentions: np.ndarray) -> np.ndarray:
    """[tokens] the markers of the first mentions that do not overlap: `*` cannot show nesting."""
    taken, markers = np.zeros((2, len(window.tokens)), bool)
    for start, end in zip(window.opens[mentions], window.closes[mentions], strict=True):
        if end < len(taken) and not taken[start : end + 1].any():
            taken[start : end + 1] = markers[[start, end]] = True
    return markers
