"""doccano's JSON Lines, with relations or with spans alone."""

from typing import Any

from dure_core.documents.formats.records import Malformed, optional, required
from dure_core.documents.standoff import Link, Mark, Standoff

_SPANS = ("entities", "label", "labels", "annotations")
_KEYS = {"id", "text", "data", "relations", "Comments", *_SPANS}


def is_record(record: dict[str, Any]) -> bool:
    spans = next((record[key] for key in _SPANS if record.get(key) and isinstance(record[key], list)), [None])
    listed = isinstance(spans[0], list) or (isinstance(spans[0], dict) and "start_offset" in spans[0])
    return listed or "Comments" in record or "annotation_id" in record


def parse(record: Any, name: str) -> Standoff:
    """A text without marks counts as not yet labelled: doccano exports those too."""
    if "annotation_id" in record:
        raise Malformed("this is Label Studio's JSON-MIN, which drops relations; export the project as JSON")
    text = optional(record, "text", str) or required(record, "data" if "data" in record else "text", str)
    meta = {key: value for key, value in record.items() if key not in _KEYS}
    standoff = Standoff(optional(record, "id", str) or name, text, utf16=True, meta=meta)
    standoff.notices += ["annotators' notes, left out"] * len(optional(record, "Comments", list) or ())
    spans = next(filter(None, (optional(record, key, list) for key in _SPANS)), [])
    relations = optional(record, "relations", list)
    if not spans and not relations:
        standoff.notices.append("texts in which nothing is marked, taken as unlabelled")
        return standoff
    standoff.marks = [_mark(part, number) for number, part in enumerate(spans)]
    if relations is not None:
        standoff.links = [
            Link(required(r, "from_id", str), required(r, "to_id", str), required(r, "type", str)) for r in relations
        ]
    return standoff


def _mark(part: Any, number: int) -> Mark:
    if isinstance(part, list):
        part = dict(zip(("start_offset", "end_offset", "label"), part, strict=False))
    span = required(part, "start_offset", int), required(part, "end_offset", int)
    stated = optional(part, "text", str) or optional(part, "token", str)
    return Mark(optional(part, "id", str) or f"\0{number}", [span], required(part, "label", str), stated)
