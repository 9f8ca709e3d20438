"""A corpus cut into stored shards. They are named by their content, so another run finds the work done on them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from dure_core.documents.corpus import document_blocks, in_blocks, named, read_documents
from dure_core.documents.document import Document
from dure_core.documents.formats import jsonl
from dure_core.documents.formats.json_files import read_lines
from dure_core.documents.reading import PEEKED, read_records
from dure_core.documents.recognition import recognise
from dure_core.documents.shapes import Record, parse_record
from dure_core.documents.source import Source
from dure_core.errors import Findings
from dure_core.files import create_text, fingerprint, json_line, read_json, write_json
from dure_core.steps import step
from dure_core.store import Store, copy_files

SHARD, _ORIGIN = "shard.jsonl", "origin.json"
_SHARD_DOCUMENTS = 512
_LINE_CHARACTERS = 16_000  # a page with its entities


@step(version=1)
def imported(out: Path, source: Path) -> None:
    """A file, or a folder's files, in the store, where every worker can reach them."""
    copy_files(source, out)


def detached(store: Store, file: Path) -> Path:
    """A stored file named by its own content, so that work on it outlasts a change to the rest of its folder."""
    return copied(store, file.name, fingerprint([file]), source=file) / file.name


@step(version=1)
def copied(out: Path, name: str, content: str, *, source: Path) -> None:
    copy_files(source, out)


def document_shards(documents: Iterable[Document], store: Store, scratch: Path) -> Iterator[Path]:
    for block in document_blocks(documents, _SHARD_DOCUMENTS):
        with create_text(scratch / SHARD) as stream:  # the store flushes its own copy
            stream.writelines(map(json_line, map(jsonl.to_record, block)))
        yield imported(store, scratch / SHARD)


def has_lines(files: Sequence[Path], least: int) -> bool:
    """Whether these are a few large files in DuRE's own JSON Lines, which can be cut without being parsed."""
    sources, wanted = named(files), max(least, _SHARD_DOCUMENTS * len(files) // 2)
    weight = 0
    for source in sources:
        if recognise(source) != "json":
            return False
        first = list(islice(read_records([source], Findings()), PEEKED))
        if not first or not all(r.shape == "jsonl" and r.origin.startswith(f"{source.place}, line") for r in first):
            return False
        weight += sum(map(_weight, islice(_lines(source, Findings()), max(0, wanted - weight))))
    return weight >= wanted


def line_shards(files: Sequence[Path], findings: Findings, store: Store, scratch: Path) -> Iterator[Path]:
    """The workers parse these, because one process could not do so as fast as a GPU reads."""
    (folder := scratch / "lines").mkdir()
    for source in named(files):
        line = record = 1
        for block in in_blocks(_lines(source, findings), _SHARD_DOCUMENTS, _weight):
            write_json(folder / _ORIGIN, {"place": source.place, "id": source.id, "line": line, "record": record})
            with create_text(folder / SHARD) as stream:
                stream.writelines(block)
            yield imported(store, folder)
            line, record = line + len(block), record + sum(not own.isspace() for own in block)


def read_shard(shard: Path, findings: Findings) -> Iterator[Document]:
    """Its sound documents. Faults are reported at their place in the user's file."""
    if not (shard / _ORIGIN).exists():
        yield from (replace(document, origin="") for document in read_documents(shard / SHARD))
        return
    origin = read_json(shard / _ORIGIN)
    with (shard / SHARD).open(encoding="utf-8") as stream:
        records = read_lines(stream, origin["place"], findings, origin["line"])
        for number, (place, content) in enumerate(records, origin["record"]):
            document = parse_record(Record(place, content, f"{origin['id']}:{number}"), findings, labels=False)
            if document and document.check(findings):
                yield document


def _lines(source: Source, findings: Findings) -> Iterator[str]:
    with source.guarded(findings), source.text() as stream:
        yield from stream


def _weight(line: str) -> int:
    return 1 + len(line) // _LINE_CHARACTERS
