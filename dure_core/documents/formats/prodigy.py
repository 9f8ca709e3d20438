"""Prodigy's JSON Lines, from its span and relation recipes."""

import hashlib
from itertools import pairwise
from typing import Any

from dure_core.documents.formats.records import optional, required
from dure_core.documents.standoff import Link, Mark, Standoff


def is_record(record: dict[str, Any]) -> bool:
    return "text" in record and not {"spans", "answer", "_input_hash"}.isdisjoint(record)


def id_of(record: Any) -> str:
    """The same for every annotator's copy of a text."""
    given = optional(record, "id", str) or optional(record, "_input_hash", str)
    text = required(record, "text", str).encode(errors="replace")
    return given or hashlib.blake2b(text, digest_size=8).hexdigest()


def parse(record: Any, name: str) -> Standoff:
    standoff = Standoff(id_of(record), required(record, "text", str), meta=record.get("meta"))
    spans, relations = optional(record, "spans", list), optional(record, "relations", list)
    if not _is_accepted(record):
        standoff.notices.append("answers that reject or ignore a task, whose annotations are left out")
        return standoff
    if spans is None and relations is None:
        return standoff
    tokens = optional(record, "tokens", list) or []
    marks: dict[str, Mark] = {}

    def marked(span: Any) -> str:
        """A relation may end at a bare token, which is then a mention without a type."""
        start, end, label = required(span, "start", int), required(span, "end", int), optional(span, "label", str)
        key, ids = f"{start}-{end}", [kb_id] if (kb_id := optional(span, "kb_id", str)) else []
        key += f" {label}" if label and key in marks and marks[key].type != label else ""
        stated = optional(span, "text", str) or _words(span, tokens)
        marks.setdefault(key, Mark(key, [(start, end)], label or "", stated, ids))
        return key

    for span in filter(_is_accepted, spans or ()):
        marked(span)
    if relations is not None:
        standoff.links = []
        for relation in filter(_is_accepted, relations):
            head, tail = (marked(required(relation, end, dict)) for end in ("head_span", "child_span"))
            standoff.links.append(Link(head, tail, required(relation, "label", str)))
    refused = sum(not _is_accepted(part) for part in (*(spans or ()), *(relations or ())))
    standoff.notices += ["rejected spans and relations, left out"] * refused
    standoff.marks = list(marks.values())
    return standoff


def _is_accepted(part: Any) -> bool:
    return optional(part, "answer", str) in (None, "accept")


def _words(span: Any, tokens: list[Any]) -> str | None:
    """What the span's tokens say, against which its offsets are checked."""
    first, last = optional(span, "token_start", int), optional(span, "token_end", int)
    if first is None or last is None or not 0 <= first <= last < len(tokens):
        return None
    own = tokens[first : last + 1]
    gaps = [" " * (optional(a, "end", int) != optional(b, "start", int)) for a, b in pairwise(own)]
    return "".join(required(token, "text", str) + gap for token, gap in zip(own, [*gaps, ""], strict=True))
