"""The records in a corpus's files, some of which belong together."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import PurePosixPath
from typing import Any

from dure_core.documents.formats import bioc, brat, docbin, parquet, prodigy, prose, pubtator, tables
from dure_core.documents.formats.json_files import read_json_records
from dure_core.documents.formats.records import Malformed, optional
from dure_core.documents.recognition import INPUT_FORMATS, JSON_FORMATS, TABLE_FORMATS, recognise
from dure_core.documents.shapes import ANNOTATORS, Record, shape_of
from dure_core.documents.source import Source
from dure_core.errors import DureError, Findings, nearest

PEEKED = 100
_BY_ANNOTATOR = ("json", "doccano", "prodigy", "brat")
"""These files can hold one of several annotators' copies of a text."""


def read_records(sources: Sequence[Source], findings: Findings, format: str | None = None) -> Iterator[Record]:
    """In the order of the files. `format` overrides what they are recognised as."""
    if format not in (None, *INPUT_FORMATS):
        raise DureError(f"There is no input format {format!r}.{nearest(format or '', INPUT_FORMATS)}")
    return _Corpus(sources, format, findings).records()


class _Corpus:
    def __init__(self, sources: Sequence[Source], format: str | None, findings: Findings) -> None:
        self._findings, self._shape = findings, format if format in JSON_FORMATS else None
        self._formats = {source: _format(source, format) for source in sources}
        annotated = {s.id for s, own in self._formats.items() if own == "brat" and s.suffix == ".ann"}
        self._texts = {s.id: s for s in sources if s.suffix == ".txt" and s.id in annotated}
        self._symmetric = {
            PurePosixPath(s.name).parent: brat.symmetric_types(s, findings)
            for s, own in self._formats.items()
            if own == "brat" and s.suffix == ".conf"
        }
        self._triples = tables.Triples()

    def records(self) -> Iterator[Record]:
        for source, format in self._formats.items():
            if format and format in TABLE_FORMATS:
                self._triples.add(source, format, self._findings)
        yield from self._by_text(record for source in self._formats for record in self._of_file(source, self._findings))
        self._triples.report_untaken(self._findings, by_id="pubtator" in self._formats.values())

    def _of_file(self, source: Source, findings: Findings) -> Iterator[Record]:
        format = self._formats[source]
        if self._texts.get(source.id) == source or (format == "brat" and source.suffix == ".conf"):
            return
        faults, contents = findings.fault_count, self._contents(source, format, findings)
        first = list(islice(contents, PEEKED))
        if not first and faults == findings.fault_count and format not in TABLE_FORMATS:
            findings.notice(source.place, "files without documents")
        # A record in which nothing is marked may not show its format, so the file's other records tell.
        usual = next(filter(None, (shape_of(content) for _, content in first)), None)
        labelled = usual == "bioc-json" and any(
            bioc.has_relations(content) for _, content in self._contents(source, format, Findings())
        )
        for number, (origin, content) in enumerate(chain(first, contents), 1):
            shape = self._shape or shape_of(content) or (usual if _is_unmarked(content) else None)
            shape = "brat" if format == "brat" else shape
            if labelled and shape == "bioc-json":
                content[bioc.LABELLED] = True
            yield Record(origin, content, f"{source.id}:{number}", shape, source.place)

    def _contents(self, source: Source, format: str | None, findings: Findings) -> Iterator[tuple[str, Any]]:
        if format in ("json", *JSON_FORMATS):
            return read_json_records(source, findings)
        if format and format in TABLE_FORMATS:
            return tables.read_texts(source, format, self._triples, findings)
        if format and format in prose.READERS:
            return prose.read(source, format, findings)
        if format == "pubtator":
            return pubtator.read(source, self._triples, findings)
        if format == "brat":
            folders = (folder for folder in PurePosixPath(source.name).parents if folder in self._symmetric)
            symmetric = next(map(self._symmetric.__getitem__, folders), set())
            return brat.read(source, self._texts.get(source.id), symmetric, findings)
        if format:
            return {"bioc-xml": bioc.read_xml, "docbin": docbin.read, "parquet": parquet.read}[format](source, findings)
        findings.fault(source.place, f"it is in no format that DuRE reads, which are: {', '.join(INPUT_FORMATS)}")
        return iter(())

    def _by_text(self, records: Iterable[Record]) -> Iterator[Record]:
        """The annotators' copies of a text as one record, where the last of them stands."""
        held: dict[int, list[Record]] = defaultdict(list)
        counts: Counter[int | None] | None = None
        for record in records:
            if (key := _text_key(record)) is None:
                yield record
                continue
            if counts is None:
                files = (source for source, format in self._formats.items() if format in _BY_ANNOTATOR)
                counts = Counter(_text_key(own) for source in files for own in self._of_file(source, Findings()))
            held[key].append(record)
            if len(held[key]) >= counts[key]:
                first, *others = copies = held.pop(key)
                yield replace(first, content={ANNOTATORS: [copy.content for copy in copies]}) if others else first
        yield from chain.from_iterable(held.values())


def _format(source: Source, given: str | None) -> str | None:
    """A given format does not reach the files that only accompany it."""
    found = recognise(source)
    if given == "brat":
        return found if found == "brat" else "text"
    accompanies = given in ("pubtator", "parquet", *TABLE_FORMATS) and found in TABLE_FORMATS
    return found if accompanies or not given else given


def _is_unmarked(content: Any) -> bool:
    return isinstance(content, dict) and "text" in content and not content.get("entities")


def _text_key(record: Record) -> int | None:
    if record.shape == "brat":
        return hash((PurePosixPath(record.content.id).name, record.content.text))
    with suppress(Malformed):
        if record.shape in _BY_ANNOTATOR:
            content = record.content
            name = prodigy.id_of(content) if record.shape == "prodigy" else optional(content, "id", str)
            return hash((name, optional(content, "text", str)))
    return None
