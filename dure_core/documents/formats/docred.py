"""DocRED's documents, whose positions count tokens, and its leaderboard rows."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise
from typing import Any

from dure_core.documents.document import Document, Entity, Mention, Relation
from dure_core.documents.formats.records import Malformed, optional, read_source, required
from dure_core.documents.sentences import Span

_TOKEN = re.compile(r"\S+")
_KEYS = {"title", "sents", "vertexSet", "labels", "labelled_by"}


def is_document(record: Any) -> bool:
    return isinstance(record, dict) and ("sents" in record or "vertexSet" in record)


def is_row(record: Any) -> bool:
    return isinstance(record, dict) and "h_idx" in record


def parse(record: Any, notice: Callable[[str], None]) -> Document:
    """The text is the tokens joined by spaces, and entity number n gets the id `en`.

    Where `sent_id` is null, positions count the characters of the tokens joined by nothing, or else by spaces.
    """
    sentences = required(record, "sents", list)
    if not all(type(s) is list and set(map(type, s)) <= {str} for s in sentences):
        raise Malformed('"sents" must be a list of lists of strings')
    tokens = [token for sentence in sentences for token in sentence]
    vertices, labels = optional(record, "vertexSet", list), optional(record, "labels", list)
    loose = [m for parts in vertices or () if type(parts) is list for m in parts if optional(m, "sent_id", int) is None]
    gap = _gap(tokens, loose) if loose else " "
    text = gap.join(tokens)
    starts = list(accumulate((len(token) + len(gap) for token in tokens), initial=0))
    firsts = list(accumulate(map(len, sentences), initial=0))

    def span(sentence: int, first: int, last: int) -> Span:
        return starts[firsts[sentence] + first], starts[firsts[sentence] + last] - len(gap)

    def exists(sentence: object) -> bool:
        return type(sentence) is int and 0 <= sentence < len(sentences) and bool(sentences[sentence])

    def entity(number: int, parts: Any) -> Entity:
        if not isinstance(parts, list):
            raise Malformed(f'entity {number} of "vertexSet" must be a list of mentions')
        mentions: dict[tuple[Span, str | None], Mention] = {}
        for part in parts:
            sentence, position = optional(part, "sent_id", int), required(part, "pos", list)
            if sentence is None:
                mentions[(position[0], position[1]), None] = Mention(*position)
                continue
            if not (
                exists(sentence)
                and list(map(type, position)) == [int, int]
                and 0 <= position[0] <= position[1] <= len(sentences[sentence])
            ):
                raise Malformed(f"entity {number} has a mention at {position}, outside sentence {sentence}")
            if position[0] == position[1]:
                notice("empty mentions, left out")
                continue
            (start, end), name = span(sentence, *position), optional(part, "name", str)
            differs = name is not None and name != text[start:end]
            if differs and "".join(str(name).split()) != "".join(text[start:end].split()):
                notice("mentions whose name differs from their tokens, which win")
            mentions[(start, end), name] = Mention(start, end, name=name if differs else None)
        types = Counter(required(part, "type", str) for part in parts)
        return Entity(f"e{number}", max(types, key=types.__getitem__, default=""), list(mentions.values()))

    def relation(label: Any) -> Relation:
        head, tail = required(label, "h", int), required(label, "t", int)
        cited = optional(label, "evidence", list) or []
        evidence = [span(n, 0, len(sentences[n])) for n in cited if exists(n)]
        if len(evidence) < len(cited):
            notice("triples whose evidence names a sentence that does not exist, which is left out")
        kind, source = required(label, "r", str), read_source(label, "labelled_by")
        return Relation(f"e{head}", f"e{tail}", kind, source, optional(label, "score", float), evidence or None)

    document = Document(
        required(record, "title", str),
        text,
        None if vertices is None else [entity(*numbered) for numbered in enumerate(vertices)],
        None if labels is None else list(map(relation, labels)),
        [span(n, 0, len(sentence)) for n, sentence in enumerate(sentences) if sentence],
        {key: value for key, value in record.items() if key not in _KEYS} or None,
        read_source(record, "labelled_by"),
    )
    if empty := {
        e.id for e, parts in zip(document.entities or (), vertices or (), strict=True) if parts and not e.mentions
    }:
        document.entities = [e for e in document.entities or () if e.id not in empty]
        kept = [r for r in document.relations or () if empty.isdisjoint((r.head, r.tail))]
        for _ in range(len(document.relations or ()) - len(kept)):
            notice("triples of entities whose only mentions are empty, left out")
        document.relations = document.relations and kept
    return document


def _gap(tokens: list[str], mentions: list[Any]) -> str:
    """What to join tokens with so that each mention's characters spell its name."""

    def faults(text: str) -> Iterator[str]:
        for mention in mentions:
            position, name = required(mention, "pos", list), required(mention, "name", str)
            if list(map(type, position)) != [int, int]:
                raise Malformed(f'"pos" must be a start and an end, not {position}')
            if name != (own := text[position[0] : position[1]]):
                yield f"the mention at {position} says {name!r} but covers {own!r}; mend the offsets"

    found = {gap: list(faults(gap.join(tokens))) for gap in ("", " ")}
    gap = min(found, key=lambda gap: len(found[gap]))
    if found[gap]:
        raise Malformed(*found[gap])
    return gap


def to_record(document: Document, notice: Callable[[str], None]) -> dict[str, Any]:
    """Tokens end at white space and at the edges of mentions. The extra key `labelled_by` holds a source."""
    entities, text = document.entities or [], document.text
    firsts = [start for start, _ in document.sentence_spans()]
    mentions = [m for entity in entities for m in entity.mentions]
    # A DocRED mention lies in one sentence, so sentences that share a mention are joined.
    inner = {n for m in mentions for n in range(bisect_right(firsts, m.start), bisect_left(firsts, m.end))}
    firsts = [0, *(start for n, start in enumerate(firsts) if n and n not in inner)]
    cuts = sorted({len(text), *firsts, *(edge for m in mentions for edge in (m.start, m.end))})
    tokens = [token for start, end in pairwise(cuts) for token in _TOKEN.finditer(text, start, end)]
    starts = [token.start() for token in tokens]
    bounds = [*(bisect_left(starts, first) for first in firsts), len(tokens)]
    index = {entity.id: n for n, entity in enumerate(entities)}
    if any(e.kb_id or e.id != f"e{n}" for n, e in enumerate(entities)) or any(m.fragments for m in mentions):
        notice("documents whose entity ids, kb_id or fragments DocRED cannot hold")

    def mention(m: Mention, kind: str) -> dict[str, Any]:
        sentence = bisect_right(firsts, m.start) - 1
        position = [bisect_left(starts, edge) - bounds[sentence] for edge in (m.start, m.end)]
        return {"name": m.name or text[m.start : m.end], "sent_id": sentence, "pos": position, "type": kind}

    def label(r: Relation) -> dict[str, Any]:
        evidence = [bisect_right(firsts, start) - 1 for start, _ in r.evidence or ()]
        extras = {} if r.score is None else {"score": r.score}
        return {"h": index[r.head], "t": index[r.tail], "r": r.type, "evidence": evidence} | made(r.source) | extras

    def made(source: str) -> dict[str, Any]:
        return {} if source == "human" else {"labelled_by": source}

    sentences = [[token[0] for token in tokens[first:last]] for first, last in pairwise(bounds)]
    record = {"title": document.id, "sents": sentences} | made(document.source)
    if document.entities is not None:
        record["vertexSet"] = [[mention(m, entity.type) for m in entity.mentions] for entity in entities]
    if document.relations is not None:
        record["labels"] = list(map(label, document.relations))
    if isinstance(document.meta, dict) and _KEYS.isdisjoint(document.meta):
        return record | document.meta
    return record if document.meta is None else record | {"meta": document.meta}


def to_rows(document: Document) -> Iterator[dict[str, Any]]:
    index = {entity.id: n for n, entity in enumerate(document.entities or ())}
    for r in document.relations or ():
        yield {"title": document.id, "h_idx": index[r.head], "t_idx": index[r.tail], "r": r.type}


def parse_row(row: Any) -> tuple[str, int, int, str]:
    head, tail = required(row, "h_idx", int), required(row, "t_idx", int)
    return required(row, "title", str), head, tail, required(row, "r", str)
