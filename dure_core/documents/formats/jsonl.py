"""DuRE's own format: one JSON object a document."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from dure_core.documents.document import Document, Entity, Mention, Relation, Review, covered
from dure_core.documents.formats.records import Malformed, optional, read_source, required
from dure_core.documents.sentences import Span

VERSION = 1
_DOCUMENT_KEYS = {"version", "id", "text", "entities", "relations", "sentences", "meta", "source", "reviews"}
_ENTITY_KEYS = {"id", "type", "mentions", "kb_id", "name"}
_MENTION_KEYS = {"start", "end", "fragments", "name", "text"}
_RELATION_KEYS = {"head", "tail", "type", "source", "score", "evidence", "found_by"}


def is_record(record: dict[str, Any]) -> bool:
    entities = record.get("entities")
    return isinstance(entities, list) and any(isinstance(first, dict) and "mentions" in first for first in entities[:1])


def parse(record: Any, name: str, notice: Callable[[str], None]) -> Document:
    def known(part: Any, keys: set[str]) -> Any:
        if isinstance(part, dict) and not keys.issuperset(part):
            for key in sorted(part.keys() - keys):
                notice(f'values of the unknown key "{key}", ignored (a document\'s "meta" is kept)')
        return part

    def mention(part: Any) -> Mention:
        if type(part) is dict and len(part) == 2 and type(part.get("start")) is type(part.get("end")) is int:
            return Mention(part["start"], part["end"])
        known(part, _MENTION_KEYS)
        start, end = required(part, "start", int), required(part, "end", int)
        found = Mention(start, end, _spans(part, "fragments", text), optional(part, "name", str))
        stated = optional(part, "text", str)
        spans = found.fragments or [(start, end)]
        if stated is not None and stated not in (text[start:end], covered(text, spans)):
            cause = f"the mention at {start} to {end} says {stated!r} but covers {covered(text, spans)!r}"
            shifted.append(f"{cause}; mend the offsets, which count code points")
        return found

    def entity(part: Any) -> Entity:
        if type(part) is dict and len(part) == 3:  # the usual shape, which sets the speed of reading
            own, kind, listed = part.get("id"), part.get("type"), part.get("mentions")
            if type(own) is str and type(kind) is str and type(listed) is list:
                return Entity(own, kind.strip(), list(map(mention, listed)))
        known(part, _ENTITY_KEYS)
        mentions = list(map(mention, optional(part, "mentions", list) or ()))
        names = optional(part, "kb_id", str), optional(part, "name", str)
        return Entity(required(part, "id", str), required(part, "type", str).strip(), mentions, *names)

    def relation(part: Any) -> Relation:
        head, tail, kind = required(part, "head", str), required(part, "tail", str), required(part, "type", str)
        score, evidence = optional(part, "score", float), _spans(part, "evidence", text)
        source, found_by = read_source(part, "source"), optional(part, "found_by", str)
        return Relation(head, tail, kind.strip(), source, score, evidence, found_by)

    if (optional(record, "version", int) or VERSION) > VERSION:
        raise Malformed(f"its format version is {record['version']}, and this DuRE reads {VERSION}; upgrade")
    text = required(known(record, _DOCUMENT_KEYS), "text", str)
    entities, relations = optional(record, "entities", list), optional(record, "relations", list)
    shifted: list[str] = []
    document = Document(
        optional(record, "id", str) or name,
        text,
        None if entities is None else list(map(entity, entities)),
        None if relations is None else [relation(known(part, _RELATION_KEYS)) for part in relations],
        _spans(record, "sentences", text),
        record.get("meta"),
        read_source(record, "source"),
        reviews=list(map(_review, optional(record, "reviews", list) or ())) or None,
    )
    if shifted:
        raise Malformed(*shifted)
    return document


def _review(part: Any) -> Review:
    head, tail, kind = required(part, "head", str), required(part, "tail", str), optional(part, "type", str)
    return Review(head, tail, kind, required(part, "accepted", bool), list(map(str, required(part, "reviewers", list))))


def _spans(part: Any, key: str, text: str) -> list[Span] | None:
    given = optional(part, key, list)
    if given is None:
        return None
    spans = []
    for span in given:
        named = dict(zip(("start", "end"), span, strict=False)) if type(span) is list else span
        spans.append((start := required(named, "start", int), end := required(named, "end", int)))
        if not 0 <= start <= end <= len(text):
            raise Malformed(f'"{key}" has a span {start} to {end}, outside the {len(text)} characters of text')
    return spans


def to_record(document: Document) -> dict[str, Any]:
    def entity(e: Entity) -> dict[str, Any]:
        record: dict[str, Any] = {"id": e.id, "type": e.type}
        if e.name is not None:
            record["name"] = e.name
        if e.kb_id is not None:
            record["kb_id"] = e.kb_id
        record["mentions"] = [
            {"start": m.start, "end": m.end}
            if m.fragments is None and m.name is None
            else _present(start=m.start, end=m.end, fragments=_span_records(m.fragments), name=m.name)
            for m in e.mentions
        ]
        return record

    def relation(r: Relation) -> dict[str, Any]:
        evidence = _span_records(r.evidence)
        if page_of:
            for span in evidence or ():
                span["page"] = page_of(span["start"])
        source = None if r.source == "human" else r.source
        return _present(
            head=r.head, tail=r.tail, type=r.type, source=source, found_by=r.found_by, score=r.score, evidence=evidence
        )

    page_of = document.paging()
    return _present(
        id=document.id,
        source=None if document.source == "human" else document.source,
        text=document.text,
        entities=None if document.entities is None else list(map(entity, document.entities)),
        relations=None if document.relations is None else list(map(relation, document.relations)),
        sentences=_span_records(document.sentences),
        meta=document.meta,
        reviews=document.reviews and [_present(**asdict(review)) for review in document.reviews],
    )


def _present(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def _span_records(spans: list[Span] | None) -> list[dict[str, int]] | None:
    return None if spans is None else [{"start": start, "end": end} for start, end in spans]
