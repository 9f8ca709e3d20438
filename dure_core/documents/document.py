"""A document with its entities and relations. Offsets count code points, end exclusive."""

import hashlib
import re
import unicodedata
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from dure_core.documents.names import is_vague
from dure_core.documents.sentences import Span, find_sentences
from dure_core.errors import Findings

GOLD_SOURCES = ("human", "rule")
SOURCES = (*GOLD_SOURCES, "model", "synthetic")
MAX_CHARACTERS = 2_000_000
PAGE_END = "\f"
UNTYPED = "unknown"
_PAGE_CHARACTERS = 4000
CAUSES = {
    "no entities": 'it has "relations" and no "entities"; list the entities, or remove both to make it raw text',
    "repeated entity": "entity id {entity!r} is used more than once",
    "no mentions": "entity {entity!r} has no mentions",
    "bad span": "entity {entity!r} has a mention at {start} to {end}, "
    "which is empty or outside the text's {length} characters",
    "no head": "the head of a {type!r} relation is {head!r}, which is not among the entities",
    "no tail": "the tail of a {type!r} relation is {tail!r}, which is not among the entities",
}


@dataclass(slots=True)
class Mention:
    start: int
    end: int
    fragments: list[Span] | None = None
    name: str | None = None
    """The corpus's own spelling, where it differs from the text."""


@dataclass(slots=True)
class Entity:
    id: str
    type: str
    mentions: list[Mention]
    kb_id: str | None = None
    name: str | None = None


@dataclass(slots=True)
class Relation:
    head: str
    tail: str
    type: str
    source: str = "human"
    score: float | None = None
    evidence: list[Span] | None = None
    found_by: str | None = None
    """What proposed it, if it came by a review."""


@dataclass(slots=True)
class Review:
    """What reviewers decided about a triple or, without `type`, about two entities being one."""

    head: str
    tail: str
    type: str | None
    accepted: bool
    reviewers: list[str]


@dataclass(slots=True)
class Document:
    id: str
    text: str
    entities: list[Entity] | None = None
    relations: list[Relation] | None = None
    sentences: list[Span] | None = None
    meta: Any = None
    source: str = "human"
    """Who labelled it. It tells a model's "no relations" from a person's."""
    origin: str = field(default="", compare=False, repr=False)
    reviews: list[Review] | None = None

    @property
    def place(self) -> str:
        """The file, line and document, for messages."""
        return f"{self.origin}, document {self.id!r}" if self.origin else f"document {self.id!r}"

    @property
    def weight(self) -> int:
        """How many ordinary documents it weighs as."""
        return 1 + len(self.text) // _PAGE_CHARACTERS

    @property
    def gold(self) -> list[Relation] | None:
        """The relations that no model made, or None if the document counts as unlabelled."""
        gold = [relation for relation in self.relations or () if relation.source in GOLD_SOURCES]
        labelled_with_none = self.relations == [] and self.source in GOLD_SOURCES
        return gold if gold or labelled_with_none else None

    def trusted(self) -> Self:
        """A copy to train on, whose relations all count as gold, whatever made them."""
        return replace(self, relations=[replace(r, source="rule") for r in self.relations or ()], source="rule")

    def sentence_spans(self) -> list[Span]:
        return sorted(self.sentences) if self.sentences else find_sentences(self.text)

    def quote(self, mention: Mention) -> str:
        return covered(self.text, mention.fragments or [(mention.start, mention.end)])

    def name_of(self, entity: Entity) -> str:
        """The entity's given name, else its longest mention that is a name."""
        if entity.name or len(entity.mentions) == 1:
            return entity.name or self.quote(entity.mentions[0])
        return max(map(self.quote, entity.mentions), key=lambda words: (not is_vague(words), len(words)))

    def paging(self) -> Callable[[int], int] | None:
        """From an offset to its page, if the text has pages."""
        ends = [found.start() for found in re.finditer(PAGE_END, self.text)]
        return (lambda offset: 1 + bisect_left(ends, offset)) if ends else None

    def content_hash(self) -> bytes:
        """The same for two copies of a text, whatever their ids, labels, case and spacing."""
        return hashlib.blake2b(squeeze(self.text).encode(), digest_size=12).digest()

    def _repr_html_(self) -> str:
        from dure_core.pages.documents import in_notebook

        return in_notebook([self], None)

    def check(self, findings: Findings) -> bool:
        """Whether it is sound. Its faults go to `findings`."""
        causes = list(self.faults())
        for cause in causes:
            findings.fault(self.place, cause)
        return not causes

    def faults(self) -> Iterator[str]:
        """What would make a model or a scorer misread the document."""
        if self.entities is None and self.relations is not None:
            yield CAUSES["no entities"]
        ids = Counter([entity.id for entity in self.entities or ()])
        if len(ids) < len(self.entities or ()):
            yield from (CAUSES["repeated entity"].format(entity=name) for name, n in ids.items() if n > 1)
        for entity in self.entities or ():
            if not entity.mentions:
                yield CAUSES["no mentions"].format(entity=entity.id)
            for m in entity.mentions:
                if not 0 <= m.start < m.end <= len(self.text):
                    yield CAUSES["bad span"].format(entity=entity.id, start=m.start, end=m.end, length=len(self.text))
        for r in self.relations or ():
            if r.head not in ids:
                yield CAUSES["no head"].format(type=r.type, head=r.head)
            if r.tail not in ids:
                yield CAUSES["no tail"].format(type=r.type, tail=r.tail)


def covered(text: str, spans: Sequence[Span]) -> str:
    return " ".join([text[start:end] for start, end in spans])


def squeeze(text: str) -> str:
    """The text without differences of case, spacing and Unicode form."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())
