"""Corpora of any size and several shapes, made from one labelled corpus."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

from dure_core import Document, Entity, Mention, Relation, read_documents, write_documents


def joined(documents: Sequence[Document], gap: str) -> Document:
    """One text, in which each document keeps its own entities."""
    whole = Document(documents[0].id, "", [], [])
    for number, document in enumerate(documents):
        at = len(whole.text)
        whole.text += document.text + gap
        for e in document.entities:
            mentions = [Mention(at + m.start, at + m.end) for m in e.mentions]
            whole.entities.append(Entity(f"{number}.{e.id}", e.type, mentions))
        whole.relations += [Relation(f"{number}.{r.head}", f"{number}.{r.tail}", r.type) for r in document.relations]
    return whole


def _with(document: Document, text: str, entities: list[Entity]) -> Document:
    ids = {entity.id for entity in entities}
    relations = [Relation(r.head, r.tail, r.type) for r in document.relations if {r.head, r.tail} <= ids]
    return Document(document.id, text, entities, relations)


def _first_sentence(document: Document) -> Document:
    end = document.sentence_spans()[0][1]
    entities = (replace(e, mentions=[m for m in e.mentions if m.end <= end]) for e in document.entities)
    return _with(document, document.text[:end], [entity for entity in entities if entity.mentions])


def _crowded(document: Document) -> Document:
    words = enumerate(re.finditer(r"\w{7,}", document.text))
    more = [Entity(f"word {n}", document.entities[0].type, [Mention(*word.span())]) for n, word in words]
    return _with(document, document.text, document.entities + more)


SHAPES = {
    "given": lambda documents: next(documents),
    "short": lambda documents: _first_sentence(next(documents)),
    "long": lambda documents: joined(list(islice(documents, 10)), "\n\n"),
    "few": lambda documents: _with(own := next(documents), own.text, own.entities[:3]),
    "many": lambda documents: _crowded(next(documents)),
    "raw": lambda documents: replace(next(documents), entities=None, relations=None, sentences=None),
}


def write_copies(corpus: str | Path, shape: str, count: int, path: Path) -> None:
    """No two texts are the same, so no cache and no check for duplicates can spare any work."""
    source = cycle(read_documents(corpus))
    shaped = (SHAPES[shape](source) for _ in range(count))
    write_documents((replace(d, id=str(n), text=f"{d.text} {n}") for n, d in enumerate(shaped)), path)
