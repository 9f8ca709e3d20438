"""Generated sentences put together as a document would have them: most of what it says of its subject is said in
sentences that do not name it.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dure_core.documents.document import Document, Entity, Mention, Relation, squeeze
from dure_core.documents.names import is_person_type

_NAMED_SHARE = 0.2  # of the texts after a subject's first
_PERSONAL, _IMPERSONAL = (("he", "him", "his"), ("she", "her", "her")), (("it", "it", "its"),)
_ARTICLE, _GENITIVE = re.compile(r"\b[Tt]he $"), re.compile(r" ?['\u2019]s\b")


def article(texts: Sequence[tuple[int, Document]], rng: np.random.Generator) -> Document:
    """One document of the texts, each after its subject's number. A text's first entity is its head.

    The texts of one subject take the head of the first, by its name or by a pronoun. Entities of one name and type
    become one.
    """
    leads, parts = dict[int, tuple[str, Sequence[str]]](), list[tuple[Document, list[tuple[str, str]]]]()
    for number in [0, *1 + rng.permutation(len(texts) - 1)]:
        subject, text = texts[number]
        head, *tails = text.entities or []
        if subject not in leads:
            kinds = _PERSONAL if is_person_type(head.type) else _IMPERSONAL
            leads[subject] = text.name_of(head), kinds[rng.integers(len(kinds))]
            called = text
        else:
            name, pronouns = leads[subject]
            called = _called(text, name, None if rng.random() < _NAMED_SHARE else pronouns)
        names = [(leads[subject][0], head.type), *((text.name_of(tail), tail.type) for tail in tails)]
        parts.append((called, [(squeeze(name), kind) for name, kind in names]))
    return _joined(parts)


def _called(text: Document, name: str, pronouns: Sequence[str] | None) -> Document:
    """The text with another name for its head, or with pronouns, which are not marked."""
    entities = text.entities or []
    written, read, moved = "", 0, defaultdict[int, list[Mention]](list)
    for start, end, owner in sorted((m.start, m.end, n) for n, e in enumerate(entities) for m in e.mentions):
        if start < read:  # it overlaps the mention before
            continue
        written, read = written + text.text[read:start], end
        if owner or not pronouns:
            words = text.text[start:end] if owner else name
            moved[owner].append(Mention(len(written), len(written) + len(words)))
        else:
            written, genitive = _ARTICLE.sub("", written), _GENITIVE.match(text.text, end)
            words = pronouns[2 if genitive else bool(written)]
            words, read = words if written else words.capitalize(), genitive.end() if genitive else end
        written += words
    own = [replace(entity, mentions=moved[n]) for n, entity in enumerate(entities)]
    return replace(text, text=written + text.text[read:], entities=own)


def _joined(parts: Sequence[tuple[Document, Sequence[tuple[str, str]]]]) -> Document:
    """Each text comes with the name and type of each of its entities."""
    whole, entities, sentences, triples = "", dict[tuple[str, str], Entity](), [], set[tuple[str, str, str]]()
    for text, keys in parts:
        ids = {}
        for entity, key in zip(text.entities or (), keys, strict=True):
            if entity.mentions or key in entities:
                own = entities.setdefault(key, Entity(f"e{len(entities)}", entity.type, []))
                own.mentions += [Mention(len(whole) + m.start, len(whole) + m.end) for m in entity.mentions]
                ids[entity.id] = own.id
        triples |= {(ids[r.head], ids[r.tail], r.type) for r in text.relations or () if {r.head, r.tail} <= ids.keys()}
        sentences += [(len(whole) + start, len(whole) + end) for start, end in text.sentence_spans()]
        whole += text.text + " "
    relations = [Relation(head, tail, kind, "synthetic") for head, tail, kind in sorted(triples) if head != tail]
    return Document("", whole, list(entities.values()), relations, sentences, source="synthetic")
