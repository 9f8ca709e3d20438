"""Reading and writing corpora: a file, a folder or a glob."""

import glob
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from dure_core.documents.document import MAX_CHARACTERS, Document
from dure_core.documents.formats import docred, jsonl
from dure_core.documents.formats.records import Malformed, read_records
from dure_core.errors import DureError, Findings
from dure_core.files import create_text, files_under, json_line, whole

T = TypeVar("T")
Corpus = str | PathLike[str] | Sequence[str | PathLike[str]]
log = logging.getLogger(__name__)
JSON_NAME = re.compile(r"\.(json|jsonl|ndjson)(\.gz)?$", re.IGNORECASE)
_SURROGATE = re.compile("[\ud800-\udfff]")


def corpus_files(corpus: Corpus) -> list[Path]:
    """The files of a corpus, in order of name. Of a folder, those named like JSON are taken."""
    files: list[Path] = []
    for source in map(str, [corpus] if isinstance(corpus, str | PathLike) else corpus):
        path = Path(source).expanduser()
        matches = [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
        found = [file for match in matches for file in (_in_folder(match) if match.is_dir() else [match])]
        if not found:
            raise DureError(f"{source}: no such file, and no JSON or JSON Lines files under that name")
        if streams := [file for file in found if not file.is_file()]:
            raise DureError(f"{streams[0]}: a corpus is read more than once, so it cannot be a pipe; save it first")
        files += found
    return list(dict.fromkeys(files))


def _in_folder(folder: Path) -> list[Path]:
    visible = [f for f in files_under(folder) if not any(p[0] == "." for p in f.relative_to(folder).parts)]
    if others := [file for file in visible if not JSON_NAME.search(file.name)]:
        log.warning("files not named .json or .jsonl, skipped: %d (first: %s)", len(others), others[0])
    return [file for file in visible if JSON_NAME.search(file.name)]


def parse_record(record: Any, origin: str, findings: Findings, labels: bool = True) -> Document | None:
    """The document in a record of either format, or None after noting its fault."""
    parse = docred.parse if docred.is_document(record) else jsonl.parse
    if not labels and isinstance(record, dict):
        record = {key: value for key, value in record.items() if key not in ("relations", "labels")}
    try:
        if docred.is_row(record):
            raise Malformed("this is a leaderboard row, not a document")
        document = parse(record, partial(findings.notice, origin))
        if len(document.text) > MAX_CHARACTERS:
            raise Malformed(f"its text is longer than the limit of {MAX_CHARACTERS:,} characters; split it")
        if half := _SURROGATE.search(document.text):
            raise Malformed(f"its text has half of a UTF-16 character at offset {half.start()}")
    except Malformed as error:
        name = record.get("id", record.get("title")) if isinstance(record, dict) else None
        findings.fault(origin if name is None else f"{origin}, document {name!r}", str(error))
        return None
    document.origin = origin
    return document


def scan(corpus: Corpus, findings: Findings, labels: bool = True) -> Iterator[Document]:
    """Every document that has its format's shape. Spans and relation ends are not checked."""
    titles: Counter[str] = Counter()
    for path in corpus_files(corpus):
        origin = ""
        for origin, record in read_records(path, findings):
            if document := parse_record(record, origin, findings, labels):
                tell_apart(document, record, titles, findings)
                yield document
        if not origin:
            findings.notice(str(path), "files without documents")


def tell_apart(document: Document, record: Any, titles: Counter[str], findings: Findings) -> None:
    """A DocRED title is not an id, and may repeat."""
    if docred.is_document(record):
        titles[document.id] += 1
        if titles[document.id] > 1:
            findings.notice(document.place, 'repeated titles, told apart as "title #2"')
            document.id += f" #{titles[document.id]}"


def read_documents(corpus: Corpus) -> Iterator[Document]:
    """Stream a corpus. At the first fault the stream stops, and the error lists every fault."""
    return _checked(corpus, labels=True, quiet=False)


def read_inputs(corpus: Corpus, quiet: bool = False) -> Iterator[Document]:
    """Stream documents to extract from: they need entities, and their relations are not read."""
    return _checked(corpus, labels=False, quiet=quiet)


def _checked(corpus: Corpus, labels: bool, quiet: bool) -> Iterator[Document]:
    findings = Findings()
    for document in scan(corpus, findings, labels):
        for cause in document.faults() if labels else document.input_faults():
            findings.fault(document.place, cause)
        if not findings.fault_count:
            yield document
    findings.raise_faults()
    if not quiet:
        findings.log()


def write_documents(documents: Iterable[Document], path: str | PathLike[str], format: str = "jsonl") -> None:
    """Write `jsonl`, `docred` documents or `leaderboard` rows. The file appears whole."""
    findings = Findings()
    records = {
        "jsonl": map(jsonl.to_record, documents),
        "docred": (docred.to_record(d, partial(findings.notice, d.place)) for d in documents),
        "leaderboard": (row for document in documents for row in docred.to_rows(document)),
    }
    if format not in records:
        raise DureError(f"There is no output format {format!r}. Choose from: {', '.join(records)}.")
    if Path(path).exists() and not Path(path).is_file():
        raise DureError(f"{path} is not a regular file; name a file to write")
    with whole(Path(path).resolve()) as scratch, create_text(scratch, Path(path).suffix == ".gz") as stream:
        lines: Iterable[str] = map(json_line, records[format])
        if format != "jsonl":
            lines = chain("[", ("," * (n > 0) + line for n, line in enumerate(lines)), ["]\n"])
        stream.writelines(lines)
    findings.log()


def in_blocks(items: Iterable[T], size: int, weigh: Callable[[T], int] = lambda item: 1) -> Iterator[list[T]]:
    block, weight = list[T](), 0
    for item in items:
        block.append(item)
        weight += weigh(item)
        if weight >= size:
            yield block
            block, weight = [], 0
    if block:
        yield block


def document_blocks(documents: Iterable[Document], size: int) -> Iterator[list[Document]]:
    """Blocks of `size` documents, or fewer if they are long, so that a block's memory is bounded."""
    return in_blocks(documents, size, lambda document: document.pages)
