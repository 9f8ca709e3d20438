"""Label Studio's tasks, as its JSON export has them and as its import takes them."""

from typing import Any

from dure_core.documents.document import Document
from dure_core.documents.formats.records import Malformed, optional, required
from dure_core.documents.standoff import Link, Mark, Notice, Standoff

_ID, _META = "document", "meta"
_UNNAMED = "related to"


def is_record(record: dict[str, Any]) -> bool:
    return isinstance(record.get("data"), dict) and "text" not in record


def parse(record: Any, name: str) -> list[Standoff]:
    """One version for each annotator. Predictions count only where no one has annotated, and never as gold."""
    data = required(record, "data", dict)
    every = optional(record, "annotations", list) or optional(record, "completions", list) or []
    done = [a for a in every if not (optional(a, "was_cancelled", bool) or optional(a, "skipped", bool))]
    notices = ["cancelled annotations, left out"] * (len(every) - len(done))
    notices += ["drafts, left out"] * len(optional(record, "drafts", list) or ())
    chosen = [a for a in done if optional(a, "ground_truth", bool)] or done
    notices += ["annotations that give way to a ground truth"] * (len(done) - len(chosen))
    predictions = [p for p in optional(record, "predictions", list) or () if isinstance(p, dict)]
    used = chosen or predictions[-1:]
    notices += ["predictions, left out"] * (len(predictions) - (0 if chosen else len(used)))
    results = [optional(annotation, "result", list) or [] for annotation in used]
    key = _text_key(data, [part for result in results for part in result])
    others = {k: v for k, v in data.items() if k not in (key, _ID)}
    meta = others[_META] if others.keys() == {_META} else others
    name = (key != _ID and optional(data, _ID, str)) or optional(record, "id", str) or name
    versions = [Standoff(name, data[key], meta=meta) for _ in used or [None]]
    versions[0].notices = notices
    for version, result in zip(versions, results, strict=False):
        version.source = "human" if chosen else "model"
        _annotate(version, result)
    return versions


def _text_key(data: dict[str, Any], parts: list[Any]) -> str:
    texts = [key for key, value in data.items() if isinstance(value, str)]
    named = [key for key in (*(optional(part, "to_name", str) for part in parts), "text") if key in texts]
    if not texts:
        raise Malformed('its "data" holds no text')
    key: str = named[0] if named else max(texts, key=lambda key: len(data[key]))
    if data[key].startswith(("/data/upload/", "http://", "https://", "s3://", "gs://")) and " " not in data[key]:
        raise Malformed(f"its text is only an address, {data[key]!r}; import the texts themselves into the project")
    return key


def _annotate(standoff: Standoff, result: list[Any]) -> None:
    marks, links, parents = dict[str, Mark](), list[Link](), list[tuple[str, str]]()
    for number, part in enumerate(result):
        kind, value = optional(part, "type", str), optional(part, "value", dict) or {}
        if kind == "relation":
            ends, direction = [required(part, key, str) for key in ("from_id", "to_id")], part.get("direction")
            head, tail = ends[:: -1 if direction == "left" else 1]
            if not (names := optional(part, "labels", list)):
                standoff.notices.append(f"relations without a label, read as {_UNNAMED!r}")
            score = optional(part, "score", float)
            links += [Link(head, tail, str(label), direction == "bi", score=score) for label in names or [_UNNAMED]]
        elif kind == "labels":
            span = required(value, "start", int), required(value, "end", int)
            key, labels = optional(part, "id", str) or f"\0{number}", optional(value, "labels", list) or [""]
            ids = (optional(optional(part, "meta", dict) or {}, "text", list) or [])[:1]
            standoff.notices += ["further labels of one span, left out"] * (len(labels) - 1 + (key in marks))
            marks.setdefault(key, Mark(key, [span], str(labels[0]), optional(value, "text", str), list(map(str, ids))))
            parents += [(key, parent)] if (parent := optional(part, "parentID", str)) else []
        else:
            standoff.notices.append(f"results of the type {kind!r}, left out")
    standoff.marks, standoff.links = list(marks.values()), links
    standoff.same = [
        [key, parent] for key, parent in parents if parent in marks and marks[parent].type == marks[key].type
    ]


def to_record(document: Document, notice: Notice) -> dict[str, Any]:
    """An entity's later mentions are grouped under its first, which holds its relations."""
    result: list[dict[str, Any]] = []
    firsts = {entity.id: f"e{number}m0" for number, entity in enumerate(document.entities or ())}
    for number, entity in enumerate(document.entities or ()):
        for place, m in enumerate(entity.mentions):
            if m.fragments:
                notice("discontinuous mentions, written from their start to their end")
            value = {"start": m.start, "end": m.end, "text": document.text[m.start : m.end], "labels": [entity.type]}
            region = {"id": f"e{number}m{place}", "from_name": "label", "to_name": "text", "type": "labels"}
            region |= {"parentID": firsts[entity.id]} if place else {}
            result.append(region | {"value": value} | ({"meta": {"text": [entity.kb_id]}} if entity.kb_id else {}))
    gold = document.gold
    if gold is not None and len(gold) < len(document.relations or ()):
        notice("documents whose relations by a model are left out, as they stand beside gold ones")
    relations = {(r.head, r.tail, r.type): r for r in (document.relations if gold is None else gold) or ()}
    for (head, tail, kind), r in relations.items():
        both = (tail, head, kind) in relations
        if not both or head <= tail:
            link = {"type": "relation", "from_id": firsts[head], "to_id": firsts[tail], "labels": [kind]}
            result.append(link | {"direction": "bi" if both else "right"} | ({"score": r.score} if r.score else {}))
    data = {"text": document.text, _ID: document.id} | ({} if document.meta is None else {_META: document.meta})
    if document.entities is None:
        return {"data": data}
    if gold is not None:
        return {"data": data, "annotations": [{"result": result}]}
    return {"data": data, "predictions": [{"model_version": "dure", "result": result}]}
