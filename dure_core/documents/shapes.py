"""From a record of any format to a document."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from dure_core.documents.consensus import agree
from dure_core.documents.document import MAX_CHARACTERS, Document
from dure_core.documents.formats import bioc, doccano, docred, jsonl, label_studio, prodigy, pubtator
from dure_core.documents.formats.records import Malformed
from dure_core.documents.standoff import Notice, Standoff
from dure_core.errors import Findings

ANNOTATORS = "annotators"
"""The only key of a record that lists several annotators' records of one text."""
_SURROGATE = re.compile("[\ud800-\udfff]")
_TOOLS: dict[str, tuple[Callable[[dict[str, Any]], bool], Callable[[Any, str], Standoff | list[Standoff]]]] = {
    "bioc-json": (bioc.is_record, bioc.parse),
    "pubtator": (pubtator.is_record, pubtator.parse),
    "label-studio": (label_studio.is_record, label_studio.parse),
    "prodigy": (prodigy.is_record, prodigy.parse),
    "doccano": (doccano.is_record, doccano.parse),
}


@dataclass(slots=True)
class Record:
    origin: str
    content: Any
    """JSON, or a `Standoff` from a file that is not."""
    name: str
    """The id of a document that has none."""
    shape: str | None = None
    """Its format. Without it, the content tells."""
    file: str = ""


def shape_of(content: Any) -> str | None:
    """The format that a JSON record shows itself to be of, if it does."""
    if not isinstance(content, dict):
        return None
    if docred.is_document(content):
        return "docred"
    if jsonl.is_record(content):
        return "jsonl"
    return next((name for name, (is_record, _) in _TOOLS.items() if is_record(content)), None)


def parse_record(record: Record, findings: Findings, labels: bool = True) -> Document | None:
    """The document, or None after noting its faults. Without `labels`, its relations are not read."""
    content = record.content
    try:
        document = _parse(content, record.name, record.shape, partial(findings.notice, record.origin), labels)
        if len(document.text) > MAX_CHARACTERS:
            raise Malformed(f"its text is longer than the limit of {MAX_CHARACTERS:,} characters; split it")
        if not document.text.isascii() and (half := _SURROGATE.search(document.text)):
            raise Malformed(f"its text has half of a UTF-16 character at offset {half.start()}")
    except Malformed as error:
        known = content if isinstance(content, dict) else vars(content) if isinstance(content, Standoff) else {}
        name = known.get("id", known.get("docid", known.get("title")))
        for cause in error.args:
            findings.fault(record.origin if name is None else f"{record.origin}, document {name!r}", cause)
        return None
    document.origin = record.origin
    return document


def tell_apart(document: Document, record: Record, titles: Counter[str], findings: Findings) -> None:
    """A DocRED title is not an id, and may repeat."""
    if docred.is_document(record.content):
        titles[document.id] += 1
        if titles[document.id] > 1:
            findings.notice(document.place, 'repeated titles, told apart as "title #2"')
            document.id += f" #{titles[document.id]}"


def _parse(content: Any, name: str, shape: str | None, notice: Notice, labels: bool) -> Document:
    if isinstance(content, Standoff):
        return content.document(notice, labels)
    if docred.is_row(content):
        raise Malformed("this is a leaderboard row, not a document")
    if isinstance(content, dict):
        if content.keys() == {ANNOTATORS} and isinstance(content[ANNOTATORS], list) and content[ANNOTATORS]:
            return agree([_parse(copy, name, shape, notice, labels) for copy in content[ANNOTATORS]], notice)
        shape = shape or shape_of(content)
        if not labels:
            ignored = ("labels",) if shape == "docred" else ("relations", "relation", "reviews")
            content = {key: value for key, value in content.items() if key not in ignored}
        if shape in _TOOLS:
            found = _TOOLS[shape][1](content, name)
            return agree([v.document(notice, labels) for v in (found if isinstance(found, list) else [found])], notice)
    return docred.parse(content, notice) if shape == "docred" else jsonl.parse(content, name, notice)
