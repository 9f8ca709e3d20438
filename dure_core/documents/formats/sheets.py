"""Rows of cells from CSV files, spreadsheets and flat Parquet, and what their columns are for."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

from dure_core.documents.document import MAX_CHARACTERS
from dure_core.documents.formats import parquet
from dure_core.documents.source import Source
from dure_core.errors import DureError

_HEADINGS = {
    "id": ("document", "documentid", "docid", "doc", "textid", "pmid", "id"),
    "text": ("text", "documenttext", "content", "body", "abstract", "sentence"),
    "head": ("head", "subject", "headname", "headentity", "entity1", "arg1"),
    "tail": ("tail", "object", "tailname", "tailentity", "entity2", "arg2"),
    "type": ("relation", "predicate", "relationtype", "relationship", "type", "label"),
    "head_type": ("headtype", "subjecttype", "entity1type"),
    "tail_type": ("tailtype", "objecttype", "entity2type"),
}
_DELIMITERS, _TOP_ROWS = ",;\t|", 10
_FORMULA = re.compile(r"'*\s*[-=+@\t\r]")


@dataclass(frozen=True)
class Sheet:
    place: str
    header: list[str]
    rows: Iterator[tuple[str, list[str]]]
    """Those below the header that are not blank, each with its place."""
    skipped: int = 0
    """Rows above the header."""


def columns(header: list[str]) -> dict[str, int]:
    """Which column has which role."""
    names = [re.sub(r"[\W_]", "", name.casefold()) for name in header]
    found = {role: next((names.index(n) for n in known if n in names), None) for role, known in _HEADINGS.items()}
    if found["head"] is None or found["tail"] is None or found["type"] is None:
        found = {"id": found["id"], "text": found["text"]}
    return {role: number for role, number in found.items() if number is not None}


def delimiter_of(*lines: str) -> str:
    """The one that shows the most known headings, else the commonest."""

    def merit(sign: str) -> tuple[int, int]:
        return max((len(columns(line.split(sign))) for line in lines), default=0), "".join(lines).count(sign)

    return max(_DELIMITERS, key=merit)


def as_text(cell: str) -> str:
    """A cell that no spreadsheet takes for a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def as_written(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def sheets(source: Source, format: str) -> Iterator[Sheet]:
    tables = {"spreadsheet": _workbook, "parquet-table": _parquet}.get(format, _delimited)(source)
    for place, numbered in tables:
        rows = ((f"{place}, {number}", cells) for number, cells in numbered if any(map(str.strip, cells)))
        if top := list(islice(rows, _TOP_ROWS)):  # a title may stand above the header
            at = max(range(len(top)), key=lambda number: len(columns(top[number][1])))
            yield Sheet(*top[at], chain(top[at + 1 :], rows), at)


Table = tuple[str, Iterator[tuple[str, list[str]]]]


def _delimited(source: Source) -> Iterator[Table]:
    def rows() -> Iterator[tuple[str, list[str]]]:
        line = 1
        try:
            for cells in reader:
                yield f"line {line}", cells
                line = reader.line_num + 1
        except csv.Error as error:
            cause = f"the row of line {line} cannot be read ({error})"
            raise DureError(
                f"{cause}; put a cell with quotation marks in quotation marks, and double its own"
            ) from None

    csv.field_size_limit(2 * MAX_CHARACTERS)
    with source.text(newline="") as stream:
        top = list(islice(stream, _TOP_ROWS))
        reader = csv.reader(chain(top, stream), delimiter=delimiter_of(*top), skipinitialspace=True, strict=True)
        yield source.place, rows()


def _workbook(source: Source) -> Iterator[Table]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with source.bytes() as data, CalamineWorkbook.from_filelike(data) as book:
            for name in book.sheet_names:
                sheet = book.get_sheet_by_name(name, load_merged_cells=False)
                rows = enumerate(sheet.to_python(skip_empty_area=False), 1)
                yield f"{source.place}, sheet {name!r}", ((f"row {n}", list(map(_cell, row))) for n, row in rows)
    except CalamineError as error:
        raise ValueError(error) from None


def _parquet(source: Source) -> Iterator[Table]:
    def rows() -> Iterator[tuple[str, list[str]]]:
        for number, row in enumerate(parquet.rows(source), 1):
            if number == 1:
                yield "header", list(row)
            yield f"row {number}", list(map(_cell, row.values()))

    yield source.place, rows()


def _cell(value: object) -> str:
    """A spreadsheet holds the id 7 as 7.0."""
    return "" if value is None else str(int(value) if isinstance(value, float) and value.is_integer() else value)
