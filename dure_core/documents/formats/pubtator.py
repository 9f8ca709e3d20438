"""PubTator's lines, and the JSON form that some of its corpora come in."""

import re
from collections.abc import Iterator
from typing import Any

from dure_core.documents.formats.concepts import add_relation, ids_in
from dure_core.documents.formats.records import optional, required
from dure_core.documents.formats.tables import Triples
from dure_core.documents.offsets import holds
from dure_core.documents.source import Source
from dure_core.documents.standoff import Mark, Standoff
from dure_core.errors import Findings

PASSAGE = re.compile(r"\ufeff?([^|\t\n]+)\|([ta])\|")
_RELATION = re.compile(r"[^|\t]+\t[^\t]*[^\t\d][^\t]*\t[^\t]+\t[^\t]")


def read(source: Source, triples: Triples, findings: Findings) -> Iterator[tuple[str, Standoff]]:
    """If any document of a file has relations, those without are labelled with none."""
    with source.guarded(findings):
        with source.text() as lines:
            labelled = any(_has_relations(line, triples) for line in lines)
        with source.text() as lines:
            block: list[tuple[int, str]] = []
            for number, line in enumerate(lines, 1):
                if block and (passage := PASSAGE.match(line)) and passage[2] == "t":
                    yield f"{source.place}, line {block[0][0]}", _standoff(block, labelled, triples)
                    block = []
                if not line.isspace():
                    block.append((number, line.rstrip("\n")))
            if block:
                yield f"{source.place}, line {block[0][0]}", _standoff(block, labelled, triples)


def _has_relations(line: str, triples: Triples) -> bool:
    passage = PASSAGE.match(line)
    return passage[1].strip() in triples.rows if passage else bool(_RELATION.match(line))


def _standoff(block: list[tuple[int, str]], labelled: bool, triples: Triples) -> Standoff:
    name = re.split(r"[|\t]", block[0][1], maxsplit=1)[0].lstrip("\ufeff").strip()
    passages, marks, relations, faults = [], [], [], []
    for number, line in block:
        passage, fields = PASSAGE.match(line), [field.strip() for field in line.split("\t")]
        if (passage[1].strip() if passage else fields[0]) != name and (passage or len(fields) > 3):
            faults.append(f"line {number} has another document's id; move it, or restore that document's title line")
        elif passage:
            passages.append(line[passage.end() :])
        elif len(fields) >= 5 and fields[1].isdecimal() and fields[2].isdecimal():
            span, ids = (int(fields[1]), int(fields[2])), ids_in("".join(fields[5:6]))
            marks.append(Mark(f"\0{number}", [span], fields[4], fields[3], ids, number))
        elif _RELATION.match(line) and not fields[1].lstrip("-").isdecimal():
            relations.append((fields[2], fields[1], fields[3], "".join(fields[4:5])))
        else:
            faults.append(
                f"line {number} is neither a mention (id, start, end, text, type, concept) "
                "nor a relation (id, type, concept, concept); part its fields with tabs"
            )
    relations += [(row.head, row.type, row.tail, row.note) for row in triples.take(name)]
    text, stripped = (" ".join(filter(None, own)) for own in (passages, map(str.rstrip, passages)))
    if text != stripped and not all(holds(text, mark.spans, mark.stated) for mark in marks):
        text = stripped  # an editor has left spaces after the title, which the offsets do not count
    standoff = Standoff(name, text, marks or ([] if labelled else None), [] if labelled else None, by_id=True)
    standoff.faults = faults
    for relation in relations:
        add_relation(standoff, *relation)
    return standoff


def is_record(record: dict[str, Any]) -> bool:
    return "docid" in record and "abstract" in record


def parse(record: Any, name: str) -> Standoff:
    text = " ".join(filter(None, (optional(record, key, str) for key in ("title", "abstract"))))
    parts, relations = optional(record, "entity", list), optional(record, "relation", list)
    marks = [
        Mark(
            f"\0{number}",
            [(required(part, "start", int), required(part, "end", int))],
            required(part, "type", str),
            optional(part, "mention", str),
            ids_in(optional(part, "id", str) or ""),
        )
        for number, part in enumerate(parts or ())
    ]
    links = None if relations is None else list[Any]()
    standoff = Standoff(
        optional(record, "docid", str) or name, text, None if parts is None else marks, links, by_id=True
    )
    for part in relations or ():
        add_relation(standoff, *(required(part, key, str) for key in ("subj", "type", "obj")))
    return standoff
