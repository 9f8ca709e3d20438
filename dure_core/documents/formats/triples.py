"""A CSV file with a row for each triple, for people and their spreadsheets."""

import csv
import json
from collections.abc import Iterable, Iterator
from typing import TextIO

from dure_core.documents.document import Document, Entity, covered
from dure_core.documents.formats.sheets import as_text

_END = ("type", "id", "kb_id", "start", "end", "mentions")
HEADER = [
    *("document", "head", "relation", "tail", "score", "evidence", "pages", "source"),
    *(f"{end}_{column}" for end in ("head", "tail") for column in _END),
]


def write(documents: Iterable[Document], stream: TextIO) -> None:
    writer = csv.writer(stream, lineterminator="\r\n")
    writer.writerow(HEADER)
    for document in documents:
        writer.writerows([as_text(c) if isinstance(c, str) else c for c in row] for row in _rows(document))


def _rows(document: Document) -> Iterator[list[object]]:
    def described(entity: Entity) -> tuple[str, list[object]]:
        name = document.name_of(entity)
        named = next((m for m in entity.mentions if document.quote(m) == name), entity.mentions[0])
        spans = json.dumps([[m.start, m.end] for m in entity.mentions])
        return name, [entity.type, entity.id, entity.kb_id, named.start, named.end, spans]

    entities, page_of = {entity.id: described(entity) for entity in document.entities or ()}, document.paging()
    for r in document.relations or ():
        (head, first), (tail, second) = entities[r.head], entities[r.tail]
        evidence = covered(document.text, r.evidence or ())
        pages = " ".join(map(str, sorted({page_of(start) for start, _ in r.evidence or ()}))) if page_of else ""
        yield [document.id, head, r.type, tail, r.score, evidence, pages, r.source, *first, *second]
