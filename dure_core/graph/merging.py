"""Each fact once, with every document that states it. The merging is done on disk, so memory stays flat."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import groupby
from typing import Any, NamedTuple

from dure_core.documents.document import Document
from dure_core.graph.nodes import Naming


class Node(NamedTuple):
    id: str
    type: str
    name: str


class Fact(NamedTuple):
    head: str
    type: str
    tail: str
    score: float | None
    """The highest of its sources'."""
    sources: list[dict[str, Any]]
    """Each with `document`, `source`, `score`, and `evidence` of `start`, `end`, `text` and perhaps `page`."""


class Graph:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.execute("create table nodes (id, type, name)")
        database.execute("create table facts (head, type, tail, source)")

    def add(self, document: Document, naming: Naming) -> None:
        """Entities without a relation are not part of the graph."""
        ends, page_of = {end for r in document.relations or () for end in (r.head, r.tail)}, document.paging()
        nodes = {
            e.id: Node(naming.id_of(document, e), e.type, " ".join(document.name_of(e).split()))
            for e in document.entities or ()
            if e.id in ends
        }
        facts = []
        for r in document.relations or ():
            evidence = [
                {"start": start, "end": end, "text": document.text[start:end]}
                | ({"page": page_of(start)} if page_of else {})
                for start, end in r.evidence or ()
            ]
            source = {"document": document.id, "source": r.source, "score": r.score, "evidence": evidence}
            facts.append((nodes[r.head].id, r.type, nodes[r.tail].id, json.dumps(source)))
        self._database.executemany("insert into nodes values (?, ?, ?)", nodes.values())
        self._database.executemany("insert into facts values (?, ?, ?, ?)", facts)

    def nodes(self) -> Iterator[Node]:
        """Each under the type and name that it has most often."""
        query = "select id, type, name from nodes group by 1, 2, 3 order by id, count(*) desc, length(name) desc, 2, 3"
        for _, rows in groupby(self._database.execute(query), lambda row: row[0]):
            yield Node(*next(rows))

    def facts(self) -> Iterator[Fact]:
        rows = self._database.execute("select * from facts order by head, type, tail, rowid")
        for (head, kind, tail), own in groupby(rows, lambda row: row[:3]):
            sources = [json.loads(row[3]) for row in own]
            scores = (source["score"] for source in sources if source["score"] is not None)
            yield Fact(head, kind, tail, max(scores, default=None), sources)


@contextmanager
def merged(documents: Iterable[Document], naming: Naming) -> Iterator[Graph]:
    with closing(sqlite3.connect("")) as database:  # a temporary file
        graph = Graph(database)
        for document in documents:
            graph.add(document, naming)
        yield graph
