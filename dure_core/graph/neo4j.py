"""The two CSV files that `neo4j-admin database import` takes."""

import csv
import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from dure_core.files import create_text
from dure_core.graph.merging import Graph

FILES = NODES, RELATIONSHIPS = "nodes.csv", "relationships.csv"


def write(graph: Graph, folder: Path) -> None:
    folder.mkdir()
    # A semicolon would start another label.
    nodes = ((n.id, n.name, n.type, f"Entity;{n.type.replace(';', ',')}") for n in graph.nodes())
    _table(folder / NODES, ["id:ID", "name", "type", ":LABEL"], nodes)
    facts = (
        (
            f.head,
            f.tail,
            f.type,
            f.score,
            len({s["document"] for s in f.sources}),
            json.dumps(f.sources, ensure_ascii=False),
        )
        for f in graph.facts()
    )
    _table(folder / RELATIONSHIPS, [":START_ID", ":END_ID", ":TYPE", "score:double", "documents:int", "sources"], facts)


def _table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """By default the import takes no field of several lines."""
    with create_text(path) as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(header)
        for row in rows:
            writer.writerow(c.replace("\r", "\\r").replace("\n", "\\n") if isinstance(c, str) else c for c in row)
