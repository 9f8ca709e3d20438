"""Reading corpora: a file, a folder or a glob."""

import glob
import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path

from dure_core.documents.document import Document
from dure_core.documents.formats import brat, prose
from dure_core.documents.reading import read_records
from dure_core.documents.recognition import is_wanted, only_accompanies, recognise
from dure_core.documents.shapes import parse_record, tell_apart
from dure_core.documents.source import Source
from dure_core.errors import DureError, Findings
from dure_core.files import files_under

Corpus = str | PathLike[str] | Sequence[str | PathLike[str]]
log = logging.getLogger(__name__)


def corpus_files(corpus: Corpus) -> list[Path]:
    """The files of a corpus, in order of name. Of a folder, those in a known format are taken."""
    files: list[Path] = []
    for source in map(str, [corpus] if isinstance(corpus, str | PathLike) else corpus):
        path = Path(source).expanduser()
        matches = [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
        found = [file for match in matches for file in (_in_folder(match) if match.is_dir() else _with_text(match))]
        if not found:
            raise DureError(f"{source}: no such file, and no documents under that name")
        if streams := [file for file in found if not file.is_file()]:
            raise DureError(f"{streams[0]}: a corpus is read more than once, so it cannot be a pipe; save it first")
        files += found
    return list(dict.fromkeys(files))


def _in_folder(folder: Path) -> list[Path]:
    visible = (f for f in files_under(folder) if not any(p[0] == "." for p in f.relative_to(folder).parts))
    wanted = {file: is_wanted(Source.at(file)) for file in visible}
    if others := [file for file, taken in wanted.items() if not taken]:
        log.warning("files that are not documents, skipped: %d (first: %s)", len(others), others[0])
    return [file for file, taken in wanted.items() if taken]


def _with_text(file: Path) -> list[Path]:
    """brat's annotations bring their text and their configuration."""
    beside = (file.with_suffix(".txt"), file.with_name(brat.CONFIGURATION)) if file.suffix == ".ann" else ()
    return [file, *filter(Path.exists, beside)]


def separate(corpora: Mapping[str, list[Path]]) -> dict[str, list[Path]]:
    """The corpora among a command's arguments. Tables of triples, and files of one document, join their neighbours."""
    found: list[tuple[str, list[Path], bool]] = []
    waiting: list[Path] = []
    for name, files in corpora.items():
        loose = len(files) <= 3 and all(recognise(Source.at(file)) in ("brat", *prose.READERS) for file in files)
        loose = loose and not Path(name).is_dir()
        if all(only_accompanies(Source.at(file)) for file in files) or (loose and found and found[-1][2]):
            (found[-1][1] if found else waiting).extend(files)
        else:
            found.append((name, [*files, *waiting], loose))
            waiting = []
    return {name: files for name, files, _ in found} or dict(corpora)


def named(files: Sequence[Path]) -> list[Source]:
    """Each file under its path from the deepest folder that holds them all."""
    paths = [Path(os.path.abspath(file)) for file in files]  # noqa: PTH100
    root = os.path.commonpath([path.parent for path in paths]) if paths else ""
    return [Source(file, path.relative_to(root).as_posix(), str(file)) for file, path in zip(files, paths, strict=True)]


def scan(corpus: Corpus, findings: Findings, labels: bool = True, format: str | None = None) -> Iterator[Document]:
    """Every document that has its format's shape. `Document.faults` is not asked."""
    titles: Counter[str] = Counter()
    for record in read_records(named(corpus_files(corpus)), findings, format):
        if document := parse_record(record, findings, labels):
            tell_apart(document, record, titles, findings)
            yield document


def read_documents(corpus: Corpus, format: str | None = None) -> Iterator[Document]:
    """Stream a corpus. At the first fault the stream stops, and the error lists every fault."""
    findings = Findings()
    for document in scan(corpus, findings, format=format):
        if document.check(findings) and not findings.fault_count:
            yield document
    findings.raise_faults()
    findings.log()


def in_blocks[T](items: Iterable[T], size: int, weigh: Callable[[T], int] = lambda item: 1) -> Iterator[list[T]]:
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
    return in_blocks(documents, size, lambda document: document.weight)
