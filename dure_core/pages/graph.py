"""Where a document's entities and triples stand in its picture."""

import math
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import networkx
import numpy as np

_MOST_NODES, _MOST_LABELS = 30, 16
_CELL, _HALF_HEIGHT = 190 + 84j, 12
_LETTER, _LONGEST = 7, 20  # pixels a narrow letter, and letters a name


@dataclass(frozen=True)
class Node:
    number: int
    label: str
    x: int
    y: int
    width: int


@dataclass(frozen=True)
class Edge:
    head: int
    tail: int
    label: str
    path: str
    arrow: str
    x: int
    y: int


@dataclass(frozen=True)
class Graph:
    nodes: list[Node]
    edges: list[Edge]
    width: int
    height: int
    left_out: int

    @property
    def crowded(self) -> bool:
        """Whether the edges' labels would cover each other."""
        return len(self.edges) > _MOST_LABELS


def laid_out(names: Sequence[str], triples: Sequence[tuple[int, int, str]]) -> Graph:
    """`triples` come with the likeliest first."""
    shown, labels = set[int](), defaultdict[tuple[int, int], list[str]](list)
    for head, tail, name in triples:
        if len(shown | {head, tail}) <= _MOST_NODES:
            shown |= {head, tail}
            labels[head, tail].append(name)
    nodes = {number: _node(number, names[number], place) for number, place in _places(list(labels)).items()}
    edges = [_edge(nodes[head], nodes[tail], ", ".join(own)) for (head, tail), own in labels.items()]
    width = max((node.x for node in nodes.values()), default=0) + int(_CELL.real) // 2
    height = max((node.y for node in nodes.values()), default=0) + int(_CELL.imag) // 2
    return Graph(list(nodes.values()), edges, width, height, len(triples) - sum(map(len, labels.values())))


def _places(pairs: Sequence[tuple[int, int]]) -> dict[int, complex]:
    """A spring layout, with each node moved to the nearest free cell of a grid so that no names overlap."""
    if not pairs:
        return {}
    graph = networkx.Graph(pairs)
    sprung = networkx.spring_layout(graph, seed=0, iterations=30)
    columns = min(5, math.ceil(math.sqrt(len(graph))) + 1)
    rows = math.ceil(1.8 * len(graph) / columns)
    ranks = np.array(list(sprung.values())).argsort(0).argsort(0) / max(1, len(graph) - 1)
    wanted = dict(zip(sprung, ranks @ [columns - 1, (rows - 1) * 1j], strict=True))
    free, cells = [complex(x + y % 2 / 3, y) for y in range(rows) for x in range(columns)], dict[int, complex]()
    for node in sorted(graph, key=graph.degree, reverse=True):
        cells[node] = free.pop(int(np.abs(np.array(free) - wanted[node]).argmin()))
    left, used = min(cell.real for cell in cells.values()), sorted({cell.imag for cell in cells.values()})
    return {
        node: complex((cell.real - left) * _CELL.real, used.index(cell.imag) * _CELL.imag) + _CELL / 2
        for node, cell in cells.items()
    }


def _node(number: int, name: str, place: complex) -> Node:
    widths = np.cumsum([1 + (unicodedata.east_asian_width(letter) in "WF") for letter in name[: _LONGEST + 1]])
    label = name if (fitting := int((widths <= _LONGEST).sum())) == len(name) else name[: fitting - 1] + "…"
    return Node(
        number, label, round(place.real), round(place.imag), 16 + _LETTER * min(_LONGEST, widths.max(initial=0))
    )


def _edge(head: Node, tail: Node, label: str) -> Edge:
    """It bends to one side, so that it is clear of its reverse and of a node in between."""
    start, end = complex(head.x, head.y), complex(tail.x, tail.y)
    along = end - start
    bend = (start + end) / 2 + (along / abs(along) * 1j * min(60, 16 + abs(along) / 8) if along else -70j)
    back = (bend - end) / abs(bend - end)
    tip = end + back * min(tail.width / 2 / max(abs(back.real), 1e-6), _HALF_HEIGHT / max(abs(back.imag), 1e-6))
    middle = (start + end) / 4 + bend / 2
    path = f"M{_point(start)} Q{_point(bend)} {_point(tip)}"
    arrow = " ".join(_point(tip + back * corner) for corner in (0, 9 + 4j, 9 - 4j))
    return Edge(head.number, tail.number, label, path, arrow, round(middle.real), round(middle.imag))


def _point(place: complex) -> str:
    return f"{place.real:.0f},{place.imag:.0f}"
