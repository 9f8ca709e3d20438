"""A table of texts, and a table of triples that gives entities by name or, for PubTator, by id."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from dure_core.documents.document import GOLD_SOURCES, SOURCES
from dure_core.documents.formats.sheets import Sheet, as_written, columns, sheets
from dure_core.documents.sentences import Span
from dure_core.documents.source import Source
from dure_core.documents.standoff import Link, Mark, Standoff
from dure_core.errors import Findings, nearest

_HEADERLESS = {"id": 0, "type": 1, "head": 2, "tail": 3}
_LATIN = "0-9A-Za-z\u00c0-\u052f"  # and Greek and Cyrillic: scripts that part their words with spaces
_NEEDED = (
    "its first row must name a column `text`, or the columns `document`, `head`, `relation` and `tail`; "
    "for a file of prose, use --input-format text"
)


class Row(NamedTuple):
    head: str
    type: str
    tail: str
    head_type: str
    tail_type: str
    note: str
    place: str


class Triples:
    """The rows of a corpus's tables of triples, by document."""

    def __init__(self) -> None:
        self.rows: dict[str, list[Row]] = defaultdict(list)
        self.unreadable: set[Source] = set()
        self._taken: set[str] = set()

    def add(self, source: Source, format: str, findings: Findings) -> None:
        self.unreadable.add(source)
        with source.guarded(findings):
            for sheet in sheets(source, format):
                findings.notice(sheet.place, "rows above a table's header, left out", sheet.skipped)
                if "head" in (roles := columns(sheet.header)) and ("id" in roles or "text" in roles):
                    self._add(sheet, roles, findings)
                elif is_headerless(sheet.header):
                    whole = Sheet(sheet.place, sheet.header, chain([(sheet.place, sheet.header)], sheet.rows))
                    self._add(whole, _HEADERLESS, findings)
                elif "text" in roles:
                    continue
                elif format == "spreadsheet" and "head" not in roles:
                    findings.notice(sheet.place, f"sheets left out, as {_NEEDED.partition(';')[0]}")
                else:
                    findings.fault(sheet.place, _NEEDED)
            self.unreadable.remove(source)

    def take(self, document: str) -> list[Row]:
        if document in self.rows:
            self._taken.add(document)
        return self.rows.get(document, [])

    def report_untaken(self, findings: Findings, by_id: bool) -> None:
        """PubTator's tables often cover more abstracts than are at hand."""
        for document, rows in self.rows.items():
            if document in self._taken or not rows:
                continue
            if by_id and self._taken:
                findings.notice(rows[0].place, "rows of triples whose document is absent, left out", len(rows))
            else:
                findings.fault(rows[0].place, f"no text has the id {document!r}; mend it, or name the texts' file too")

    def _add(self, sheet: Sheet, roles: dict[str, int], findings: Findings) -> None:
        header = [name.strip().casefold() for name in sheet.header]
        for place, cells in _full(sheet, findings):
            own = {role: as_written(cells[number].strip()) for role, number in roles.items()}
            others = dict(zip(header, cells, strict=True))
            triple, key = [own[role] for role in ("head", "type", "tail")], own.get("id") or own.get("text", "")
            source = others.get("source", "")
            if source not in GOLD_SOURCES and (source in SOURCES or others.get("score")):
                findings.notice(place, 'triples with a score, left out as a model\'s unless their source is "human"')
            elif all(triple) and key:
                note = "".join(cells[4:5]) if roles is _HEADERLESS else ""
                head, kind, tail = triple
                types = own.get("head_type", ""), own.get("tail_type", "")
                self.rows[key].append(Row(head, kind, tail, *types, note, place))
            elif key and not any(triple):
                self.rows.setdefault(key, [])
            else:
                findings.fault(place, "a triple needs a document, a head, a relation and a tail; fill the empty cell")


def is_headerless(cells: list[str]) -> bool:
    """Whether a row reads like PubTator's relations: document, type and two ids."""
    return 4 <= len(cells) <= 6 and cells[0].strip().removeprefix("PMC").isdecimal() and " " not in cells[2] + cells[3]


def read_texts(source: Source, format: str, triples: Triples, findings: Findings) -> Iterator[tuple[str, Standoff]]:
    """If triples name any text of a file, the texts that they do not name are labelled with none."""
    if source in triples.unreadable:
        return
    labelled = False
    with source.guarded(Findings()):  # the next pass reports it
        labelled = bool(triples.rows) and any(key in triples.rows for _, key, _ in _texts(source, format, Findings()))
    with source.guarded(findings):
        for place, key, standoff in _texts(source, format, findings):
            if labelled:
                _annotate(standoff, triples.take(key))
            yield place, standoff


def _texts(source: Source, format: str, findings: Findings) -> Iterator[tuple[str, str, Standoff]]:
    """Each with its place, and the key by which triples name it."""
    count = 0
    for sheet in sheets(source, format):
        if "text" not in (roles := columns(sheet.header)):
            continue
        seen: dict[str, str] = {}
        for place, cells in _full(sheet, Findings() if "head" in roles else findings):
            text, name = cells[roles["text"]], cells[roles["id"]].strip() if "id" in roles else ""
            key = as_written(name or text.strip())
            if "head" in roles:  # a row for each triple, so the text repeats
                if key in seen and text.strip() in ("", seen[key]):
                    continue
                seen[key] = text.strip()
            count += 1
            meta = {sheet.header[n]: cell for n, cell in enumerate(cells) if n not in roles.values() and cell}
            yield place, key, Standoff(name or f"{source.id}:{count}", text, meta=meta)


def _full(sheet: Sheet, findings: Findings) -> Iterator[tuple[str, list[str]]]:
    width = len(sheet.header)
    for place, cells in sheet.rows:
        if any(cells[width:]):
            findings.fault(place, f"it has {len(cells)} cells under {width} headings; put its text in quotation marks")
        else:
            yield place, (cells + [""] * width)[:width]


def _annotate(standoff: Standoff, rows: list[Row]) -> None:
    """Each occurrence of a name is a mention, unless it lies inside a longer name and there are others."""
    types: dict[str, str] = {}
    places: dict[str, list[Span]] = {}
    for row in rows:
        for name, kind in ((row.head, row.head_type), (row.tail, row.tail_type)):
            types[name] = types.get(name) or kind
            if name not in places:
                places[name] = _occurrences(name, standoff.text)
                if not places[name]:
                    size, words = len(name.split()), re.findall(r"\w[\w'-]*", standoff.text[:20_000])
                    hint = nearest(name, (" ".join(words[n : n + size]) for n in range(len(words))))
                    standoff.faults.append(
                        f"{name!r} ({row.place}) is not in the text; spell it as the text does.{hint}"
                    )
    outermost, reach = set(), -1
    for start, end in sorted({span for own in places.values() for span in own}, key=lambda s: (s[0], -s[1])):
        if end > reach:
            outermost.add((start, end))
            reach = end
    standoff.marks = []
    for name, spans in places.items():
        own = [span for span in spans if span in outermost] or spans
        keys = [name, *(f"{name}\0{n}" for n in range(1, len(own)))]
        standoff.marks += [
            Mark(key, [(a, b)], types[name], standoff.text[a:b]) for key, (a, b) in zip(keys, own, strict=False)
        ]
        standoff.same.append(keys)
    standoff.links = [Link(row.head, row.tail, row.type) for row in rows if places[row.head] and places[row.tail]]


def _occurrences(name: str, text: str) -> list[Span]:
    """As whole words. Case counts, unless the name then occurs nowhere."""
    spelled = r"\s+".join(map(re.escape, name.replace("\u2019", "'").split())).replace("'", "['\u2019]")
    letter = f"[{_LATIN}]"
    pattern = (
        f"(?<!{letter})" * bool(re.match(letter, name)) + spelled + f"(?!{letter})" * bool(re.match(letter, name[-1]))
    )
    found = ([match.span() for match in re.finditer(pattern, text, flags)] for flags in (0, re.IGNORECASE))
    return next(filter(None, found), [])
