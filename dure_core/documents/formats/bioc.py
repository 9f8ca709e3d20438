"""BioC. Its XML is turned into the records of its JSON, which are then read alike."""

from collections.abc import Iterator
from typing import Any

from dure_core.documents.document import MAX_CHARACTERS
from dure_core.documents.formats.concepts import add_relation, ids_in
from dure_core.documents.formats.records import Malformed, optional, required
from dure_core.documents.offsets import in_code_points
from dure_core.documents.source import Source
from dure_core.documents.standoff import Mark, Standoff
from dure_core.errors import Findings

_ID_KEYS = ("identifier", "mesh", "concept_id", "ncbi gene", "ncbi taxonomy", "cui", "id")
_END_KEYS = (("entity1", "entity2"), ("role1", "role2"), ("chemical", "disease"), ("gene1", "gene2"))
_TAIL_ROLES = ("arg2", "object", "tail", "target", "to", "entity2")
LABELLED = "labelled"
"""Set on every document of a file in which any has relations, so that the others count as labelled with none."""
_LISTS = ("passage", "sentence", "annotation", "location", "relation", "node")


def read_xml(source: Source, findings: Findings) -> Iterator[tuple[str, Any]]:
    from lxml import etree

    with source.guarded(findings, etree.XMLSyntaxError), source.bytes() as data:
        for _, element in etree.iterparse(data, tag="document", resolve_entities=False, no_network=True):
            yield f"{source.place}, line {element.sourceline}", {"passages": []} | _record(element)
            element.clear()
            if element.getprevious() is not None:
                element.getparent().remove(element.getprevious())


def _record(element: Any) -> dict[str, Any]:
    record: dict[str, Any] = dict(element.attrib) | {"infons": {}}
    for child in element.iterchildren("*"):
        if child.tag == "infon":
            record["infons"][child.get("key", "")] = child.text or ""
        elif child.tag in _LISTS:
            record.setdefault(f"{child.tag}s", []).append(_record(child))
        else:
            record[child.tag] = "".join(child.itertext())
    return record


def is_record(record: dict[str, Any]) -> bool:
    return "passages" in record and "text" not in record


def has_relations(record: Any) -> bool:
    try:
        return any(optional(part, "relations", list) for part in _parts(record))
    except Malformed:
        return False


def parse(record: Any, name: str) -> Standoff:
    """Passages stand at their offsets, with spaces between."""
    text, parts, marks, named = "", _parts(record), list[Mark](), dict[str | None, Mark]()
    for part in parts:
        own, offset = optional(part, "text", str) or "", optional(part, "offset", int) or 0
        if offset > MAX_CHARACTERS:
            raise Malformed(f"a passage starts at {offset}, past the limit of {MAX_CHARACTERS:,} characters")
        text = text.ljust(max(offset, len(text) + bool(text))) + own if own else text
        annotations = optional(part, "annotations", list) or []
        found = [_mark(annotation, len(marks) + number) for number, annotation in enumerate(annotations)]
        if own:  # offsets may count bytes, so a passage's mentions are placed within it
            claims = [([(a - offset, b - offset) for a, b in mark.spans], mark.stated) for mark in found]
            for mark, spans in zip(found, in_code_points(own, claims, utf16=False)[0], strict=True):
                mark.spans = [(a + len(text) - len(own), b + len(text) - len(own)) for a, b in spans]
        named |= {optional(annotation, "id", str): mark for annotation, mark in zip(annotations, found, strict=True)}
        marks += found
    relations = [relation for part in parts for relation in optional(part, "relations", list) or ()]
    labelled = bool(relations) or record.get(LABELLED) is True
    standoff = Standoff(optional(record, "id", str) or name, text, marks if marks or labelled else None, by_id=True)
    standoff.links = [] if labelled else None
    for relation in relations:
        _add(standoff, relation, named)
    return standoff


def _parts(record: Any) -> list[Any]:
    """Each passage with its sentences, and then the document."""
    passages = required(record, "passages", list)
    return [*(part for p in passages for part in (p, *(optional(p, "sentences", list) or ()))), record]


def _infons(part: Any) -> dict[str, str]:
    """PubTator 3 writes an end of a relation as an object, or as its type, a bar and its id."""
    infons = optional(part, "infons", dict) or {}
    values = {k.lower(): v.get("identifier") if isinstance(v, dict) else v for k, v in infons.items()}
    return {k: str(v).split("|", 1)[-1] if k.startswith("role") else str(v) for k, v in values.items() if v is not None}


def _mark(annotation: Any, number: int) -> Mark:
    infons, places = _infons(annotation), optional(annotation, "locations", list)
    if not places:
        raise Malformed(f"annotation {annotation.get('id')!r} has no location; give it one or delete it")
    spans = [(start := required(place, "offset", int), start + required(place, "length", int)) for place in places]
    ids = ids_in(next((infons[key] for key in _ID_KEYS if key in infons), ""))
    return Mark(f"\0{number}", spans, infons.get("type", ""), optional(annotation, "text", str), ids)


def _add(standoff: Standoff, relation: Any, named: dict[str | None, Mark]) -> None:
    infons, nodes = _infons(relation), optional(relation, "nodes", list) or []
    kind = infons.get("type") or infons.get("relation") or infons.get("relation type")
    ends = next(((infons[a], infons[b]) for a, b in _END_KEYS if a in infons and b in infons), None)
    if not kind or not (ends or len(nodes) == 2):
        standoff.notices.append("relations that have no type or do not join two entities, left out")
    elif ends:
        add_relation(standoff, ends[0], kind, ends[1], infons.get("novel") or infons.get("score"))
    else:
        nodes.sort(key=lambda node: (optional(node, "role", str) or "").lower() in _TAIL_ROLES)
        keys = [required(node, "refid", str) for node in nodes]
        if missing := [key for key in keys if key not in named]:
            standoff.faults.append(f"the {kind!r} relation names annotation {missing[0]!r}, which does not exist")
        else:
            head, tail = (",".join(named[key].ids) or named[key].key for key in keys)
            add_relation(standoff, head, kind, tail)
