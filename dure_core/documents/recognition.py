"""Telling a file's format from its content. Its name only settles what the content leaves open."""

import json
import re
import zipfile
import zlib
from pathlib import PurePosixPath

from dure_core.documents.formats import brat, parquet, pubtator, sheets, tables
from dure_core.documents.source import Source
from dure_core.errors import Findings

JSON_FORMATS = ("jsonl", "docred", "bioc-json", "label-studio", "doccano", "prodigy")
TABLE_FORMATS = ("csv", "spreadsheet", "parquet-table")
INPUT_FORMATS = (
    *JSON_FORMATS,
    *("pubtator", "bioc-xml", "brat", "docbin", "parquet", "csv", "spreadsheet", "text", "pdf", "word", "html"),
)
_BY_SUFFIX = {
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".csv", ".tsv"), "csv"),
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html"),
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "spreadsheet"),
    ".pdf": "pdf",
    ".docx": "word",
    ".parquet": "parquet",
    ".spacy": "docbin",
    ".pubtator": "pubtator",
}
_TEXT_SUFFIXES = (".txt", ".text", ".md")
_JSON = re.compile(r'\[\s*(\{|\]\s*$|$)|\{\s*["}]')
_HTML = re.compile(r"<(!doctype html|html|head|body|p|div|h1|meta|title)\b", re.IGNORECASE)
_NOT_DOCUMENTS = re.compile(r"(readme|licen[cs]e|copying)(\.\w+)?|~\$.*|.*(~|\.(part|partial|tmp|crdownload))", re.I)


def recognise(source: Source) -> str | None:
    """`json` stands for all of `JSON_FORMATS`, which are told apart record by record."""
    if source.suffix == ".ann" or PurePosixPath(source.name).name == brat.CONFIGURATION:
        return "brat"
    try:
        with source.bytes() as data:
            head = data.read(8192)
        text = head.decode(json.detect_encoding(head[:4]), "replace").lstrip()
        found = _binary(source, head) or ("\0" not in text and _textual(text, source.suffix))
    except (OSError, EOFError, ValueError, zlib.error, zipfile.BadZipFile):
        return _BY_SUFFIX.get(source.suffix, "json")  # the reader will say what ails it
    return found or _BY_SUFFIX.get(source.suffix)


def is_named_like_a_document(name: str) -> bool:
    """Not a folder's README or licence, nor a file that a program is still writing."""
    return not _NOT_DOCUMENTS.fullmatch(PurePosixPath(name).name)


def is_wanted(source: Source) -> bool:
    """Whether to read a file that merely lies in a folder. Any file could pass for plain text."""
    found = is_named_like_a_document(source.name) and recognise(source)
    return bool(found) and (found != "text" or source.suffix in _TEXT_SUFFIXES)


def only_accompanies(source: Source) -> bool:
    """Whether it is a table of triples, whose texts are elsewhere."""
    if (found := recognise(source)) and found in TABLE_FORMATS:
        with source.guarded(Findings()):
            return not any("text" in sheets.columns(sheet.header) for sheet in sheets.sheets(source, found))
    return False


def _binary(source: Source, head: bytes) -> str | None:
    if head.startswith(b"%PDF-"):
        return "pdf"
    if head.startswith(b"PAR1"):
        return "parquet-table" if parquet.is_flat(source) else "parquet"
    if head.startswith(b"PK\x03\x04"):
        with source.bytes() as data:
            parts = zipfile.ZipFile(data).namelist()
        if "xl/workbook.xml" in parts or b"opendocument.spreadsheet" in head:
            return "spreadsheet"
        return "word" if any(part.startswith("word/") for part in parts) else None
    if head.startswith(b"x\x9c") and b"\xa7version" in zlib.decompressobj().decompress(head, 64):
        return "docbin"
    return None


def _textual(text: str, suffix: str) -> str | None:
    first = text.partition("\n")[0].rstrip()
    if _JSON.match(text):
        return "json"
    if pubtator.PASSAGE.match(text):
        return "pubtator"
    if text.startswith("<") and re.search(r"<collection\b", text):
        return "bioc-xml"
    if text.startswith("<") and _HTML.search(text):
        return "html"
    top = text.split("\n", 10)[: 1 if suffix in _TEXT_SUFFIXES else 10]  # a title may stand above the header
    roles = [sheets.columns(line.split(sheets.delimiter_of(line))) for line in top]
    only_texts = "text" in roles[0] and suffix not in _TEXT_SUFFIXES
    if only_texts or max(map(len, roles)) > 1 or tables.is_headerless(first.split("\t")):
        return "csv"
    return None if text.startswith("<?xml") else _BY_SUFFIX.get(suffix, "text")
