"""Writing documents, their triples or their graph. An output appears whole."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from os import PathLike
from pathlib import Path

from dure_core.documents.corpus import document_blocks, read_documents
from dure_core.documents.document import Document
from dure_core.documents.formats import docred, jsonl, label_studio, parquet, triples
from dure_core.documents.schema import Schema
from dure_core.errors import DureError, Findings
from dure_core.files import create_text, json_array, json_line, whole
from dure_core.graph import neo4j, rdf
from dure_core.graph.merging import merged
from dure_core.graph.nodes import Naming

OUTPUT_FORMATS = ("jsonl", "csv", "parquet", "docred", "leaderboard", "label-studio", "neo4j", "rdf", "html")
_BY_SUFFIX = {".csv": "csv", ".parquet": "parquet", ".ttl": "rdf", ".nt": "rdf", ".html": "html"}


def output_format(path: Path, format: str | None) -> str:
    """The format that is asked for, else the one that the name shows. It refuses a place that cannot take it."""
    format = format or _BY_SUFFIX.get(Path(path.name.lower().removesuffix(".gz")).suffix, "jsonl")
    if format not in OUTPUT_FORMATS:
        raise DureError(f"There is no output format {format!r}. Choose from: {', '.join(OUTPUT_FORMATS)}.")
    if format == "neo4j":
        if path.exists() and not (path.is_dir() and {file.name for file in path.iterdir()} <= set(neo4j.FILES)):
            raise DureError(f"{path} exists and would be replaced. Name a new folder for Neo4j's files.")
    elif path.exists() and not path.is_file():
        raise DureError(f"{path} is not a regular file; name a file to write")
    return format


def write_documents(
    documents: Iterable[Document],
    path: str | PathLike[str],
    format: str | None = None,
    naming: Naming | None = None,
    schema: Schema | None = None,
) -> None:
    """Write one of `OUTPUT_FORMATS`. `naming` gives a graph's nodes their ids. `schema` names a page's relations."""
    findings, format = Findings(), output_format(Path(path), format)
    if format in ("docred", "label-studio"):
        documents = _noting_reviews(documents, findings)
    records = {
        "jsonl": map(jsonl.to_record, documents),
        "docred": (docred.to_record(d, partial(findings.notice, d.place)) for d in documents),
        "label-studio": (label_studio.to_record(d, partial(findings.notice, d.place)) for d in documents),
        "leaderboard": (row for document in documents for row in docred.to_rows(document)),
    }
    with _encodable(), whole(Path(path).resolve()) as scratch:
        text = partial(create_text, scratch, Path(path).suffix == ".gz")
        if format == "parquet":
            parquet.write(document_blocks(documents, 2048), scratch)
        elif format == "neo4j":
            with merged(documents, naming or Naming()) as graph:
                neo4j.write(graph, scratch)
        elif format == "rdf":
            with merged(documents, naming or Naming()) as graph, text() as stream:
                rdf.write(graph, stream)
        elif format == "html":
            from dure_core.pages.documents import as_page

            with text() as stream:
                stream.write(as_page(documents, schema))
        elif format == "csv":
            with text() as stream:
                triples.write(documents, stream)
        else:
            with text() as stream:
                stream.writelines(map(json_line, records[format]) if format == "jsonl" else json_array(records[format]))
    findings.log()


def _noting_reviews(documents: Iterable[Document], findings: Findings) -> Iterator[Document]:
    for document in documents:
        findings.notice(
            document.place, "records of reviews, which this format cannot hold", len(document.reviews or ())
        )
        yield document


def join_shards(
    files: Sequence[Path],
    path: Path,
    format: str | None = None,
    naming: Naming | None = None,
    schema: Schema | None = None,
) -> None:
    """Write what DuRE's own JSON Lines files hold as one output. If that is JSON Lines too, they are not parsed."""
    if output_format(path, format) != "jsonl":
        write_documents(chain.from_iterable(map(read_documents, files)), path, format, naming, schema)
        return
    with whole(path.resolve()) as scratch, create_text(scratch, path.suffix == ".gz") as stream:
        for file in files:
            stream.buffer.write(file.read_bytes())


@contextmanager
def _encodable() -> Iterator[None]:
    try:
        yield
    except UnicodeEncodeError as error:
        raise DureError(f"{error.object[:80]!r} has half of a UTF-16 character, which only JSON can hold.") from None
