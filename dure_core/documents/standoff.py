"""What labelling tools have in common: marked spans and links between them, made into a document."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from dure_core.documents.document import UNTYPED, Document, Entity, Mention, Relation, covered
from dure_core.documents.formats.records import Malformed
from dure_core.documents.offsets import BOM, holds, in_code_points
from dure_core.documents.sentences import Span

Notice = Callable[[str], None]


@dataclass(slots=True)
class Mark:
    key: str
    spans: list[Span]
    type: str
    stated: str | None = None
    ids: list[str] = field(default_factory=list)
    """Marks with one id are one entity. A mark with several is a mention of each."""
    line: int | None = None


@dataclass(slots=True)
class Link:
    head: str
    """A mark's key or, with `Standoff.by_id`, an id, which no key may then equal."""
    tail: str
    type: str
    undirected: bool = False
    line: int | None = None
    score: float | None = None


@dataclass
class Standoff:
    id: str
    text: str
    marks: list[Mark] | None = None
    links: list[Link] | None = None
    same: list[list[str]] = field(default_factory=list)
    """Keys of marks that are one entity."""
    by_id: bool = False
    utf16: bool = False
    """Whether the tool is known to count so."""
    source: str = "human"
    meta: Any = None
    faults: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)

    def document(self, notice: Notice, labels: bool) -> Document:
        """Raises `Malformed` with every fault. Without `labels`, the links are not read."""
        faults, text = list(self.faults), self.text.removeprefix(BOM)
        for what in self.notices:
            notice(what)
        mentions = self._mentions(faults, notice)
        entities, owners = self._entities(mentions, notice)
        relations = self._relations(owners, faults, notice) if labels and self.links is not None else None
        if faults:
            raise Malformed(*faults)
        given = None if self.marks is None else entities
        return Document(self.id, text, given, relations, meta=self.meta or None, source=self.source)

    def _mentions(self, faults: list[str], notice: Notice) -> list[tuple[Mark, Mention]]:
        marks, text, shift = self.marks or [], self.text, self.text.startswith(BOM)
        placed, unit = in_code_points(text, [(mark.spans, mark.stated) for mark in marks], self.utf16)
        if unit:
            notice(f"documents whose offsets count {unit}, converted")
        mentions = []
        for mark, spans in zip(marks, placed, strict=True):
            if not holds(text, spans, mark.stated):
                place = f"the mention{_at(mark.line)} at {' and '.join(f'{a} to {b}' for a, b in mark.spans)}"
                if holds(text, spans, None):
                    faults.append(
                        f"{place} says {mark.stated!r} but covers {covered(text, spans)!r}; {_mend(mark, text)}"
                    )
                else:
                    faults.append(f"{place} lies outside the text's {len(text)} characters; {_mend(mark, text)}")
            elif trimmed := sorted(_trimmed(text, spans, shift)):
                fragments = trimmed if len(trimmed) > 1 else None
                mentions.append((mark, Mention(trimmed[0][0], max(end for _, end in trimmed), fragments)))
            else:
                notice("empty mentions, left out")
        return sorted(mentions, key=lambda pair: (pair[1].start, pair[1].end))

    def _entities(
        self, mentions: list[tuple[Mark, Mention]], notice: Notice
    ) -> tuple[list[Entity], dict[str, list[str]]]:
        """The entities in the text's order, and which of them each key or id names."""
        # Marks without an id are one entity only if they repeat each other.
        nodes: dict[str, Sequence[object]] = {
            m.key: m.ids or [(own.start, own.end, m.type, str(own.fragments))] for m, own in mentions
        }
        parents: dict[object, object] = {}

        def root(node: object) -> object:
            while node in parents:
                node = parents[node]
            return node

        for keys in self.same:
            roots = list(dict.fromkeys(root(node) for key in keys for node in nodes.get(key, ())))
            parents |= dict.fromkeys(roots[1:], roots[0]) if roots else {}
        groups: dict[object, list[tuple[Mark, Mention, object]]] = defaultdict(list)
        for mark, mention in mentions:
            for node in nodes[mark.key]:
                groups[root(node)].append((mark, mention, node))
        entities, owners = list[Entity](), {mark.key: list[str]() for mark in self.marks or ()}
        for members in groups.values():
            types = Counter(" ".join(mark.type.split()) or UNTYPED for mark, _, _ in members)
            if len(types) > 1:
                notice("entities whose mentions differ in type, given the commonest")
            ids = [node for _, _, node in members if isinstance(node, str)]
            own = {(m.start, m.end): m for _, m, _ in members}
            entity = Entity(f"e{len(entities)}", types.most_common(1)[0][0], list(own.values()), next(iter(ids), None))
            entities.append(entity)
            for key in dict.fromkeys([*(mark.key for mark, _, _ in members), *(ids if self.by_id else ())]):
                owners.setdefault(key, []).append(entity.id)
        return entities, owners

    def _relations(self, owners: dict[str, list[str]], faults: list[str], notice: Notice) -> list[Relation]:
        relations: dict[tuple[str, str, str], Relation] = {}
        for link in self.links or ():
            missing = [end for end in (link.head, link.tail) if end not in owners]
            if missing and not self.by_id:
                cause = f"the {link.type!r} relation{_at(link.line)} names {missing[0]!r}, which is no mention"
                faults.append(f"{cause}; restore that mention or delete the relation")
            elif missing or not (owners[link.head] and owners[link.tail]):
                notice("relations with an end that the text never mentions, left out")
            else:
                for pair in product(owners[link.head], owners[link.tail]):
                    for head, tail in (pair, pair[::-1])[: 1 + link.undirected]:
                        kind = " ".join(link.type.split())
                        relations[head, tail, kind] = Relation(head, tail, kind, self.source, link.score)
        return list(relations.values())


def _trimmed(text: str, spans: Iterable[Span], shift: int) -> Iterable[Span]:
    for start, end in spans:
        if (own := text[max(start, shift) : end]).strip():
            yield end - len(own.lstrip()) - shift, end - len(own) + len(own.rstrip()) - shift


def _at(line: int | None) -> str:
    return f" of line {line}" if line else ""


def _mend(mark: Mark, text: str) -> str:
    start, stated = mark.spans[0][0], mark.stated or ""
    near = [place for place in (text.rfind(stated, 0, start + len(stated)), text.find(stated, start)) if place >= 0]
    if stated and near:
        return f"those words start at {min(near, key=lambda place: abs(place - start))}, so mend the offsets"
    return "mend the offsets, or restore the text that was labelled"
