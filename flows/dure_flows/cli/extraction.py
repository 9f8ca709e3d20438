"""The extract command."""

import os
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain
from pathlib import Path

import torch

from dure_core.documents.corpus import document_blocks, read_documents
from dure_core.documents.document import Document, covered
from dure_core.documents.schema import Schema
from dure_core.documents.writing import write_documents
from dure_core.errors import DureError
from dure_core.extractor import Extractor, checked_input
from dure_core.hardware import visible_as
from dure_core.progress import unwatched
from dure_core.selftrain import extraction
from dure_core.selftrain.extraction import SET_ASIDE, SetAside
from dure_flows.adapters import console, storage
from dure_flows.adapters.home import home
from dure_flows.cli.corpora import inputs_apart_from, naming
from dure_flows.cli.models import model_folder

# Starting the flow costs ten seconds, which is worth it for a minute or more of work.
_ALONE = {False: 2048, True: 16_384}
_SHOWN = 20
_ROWS = ("docred", "leaderboard")


def extract(options: Namespace) -> None:
    if bool(options.corpus) == bool(options.text):
        raise DureError("Name a CORPUS, or give --text, but not both.")
    if options.corpus and not options.out:
        raise DureError("Name the file to write with --out.")
    files = inputs_apart_from(options.out, options.corpus) if options.corpus else []
    folder = model_folder(options.model)
    extractor = Extractor.load(folder, options.device, min_score=options.min_score, min_precision=options.min_precision)
    with tempfile.TemporaryDirectory() as scratch:
        with extraction.setting_aside(Path(scratch, SET_ASIDE)) as aside:
            given = filter(None, (checked_input(text, number, aside) for number, text in enumerate(options.text, 1)))
            read = chain(given, extraction.sound_inputs(files, options.input_format, aside))
            found = _extracted(extractor, folder, (_as_asked(d, options) for d in read), options, aside)
            if options.out:
                _write(found, options, aside)
            else:
                print_triples(found, extractor.schema)
                aside.raise_faults()
        aside.log()
        if options.out:
            _report(aside, Path(scratch, SET_ASIDE), storage.place(f"{options.out.rstrip('/')}.{SET_ASIDE}"))


def print_triples(documents: Iterable[Document], schema: Schema) -> None:
    for document in documents:
        names = {entity.id: f"{entity.name} ({entity.type})" for entity in document.entities or ()}
        rows = [
            (
                *(names[r.head], schema.name_of(r.type), names[r.tail], f"{r.score:.2f}"),
                " ".join(covered(document.text, r.evidence or ()).split()),
            )
            for r in sorted(document.relations or (), key=lambda r: -(r.score or 0))
        ]
        if rows:
            console.print_table(["Head", "Relation", "Tail", "Score", "Evidence"], rows)
        else:
            print(console.printable(f"No triples. Entities: {', '.join(names.values()) or 'none'}."))


def _as_asked(document: Document, options: Namespace) -> Document:
    document = replace(document, entities=None) if options.raw else document
    if document.entities is None and options.format in _ROWS:
        raise DureError(f"{document.place}: leaderboard rows number given entities, and it has none; use --format csv")
    return document


def _extracted(
    extractor: Extractor, model: Path, inputs: Iterator[Document], options: Namespace, aside: SetAside
) -> Iterator[Document]:
    """In this process if there are few, and otherwise as a flow."""
    first = next(document_blocks(inputs, limit := _ALONE[torch.cuda.is_available()]), [])
    if sum(document.weight for document in first) < limit:
        with console.progress("Extracting") if len(first) > 1 else nullcontext(unwatched) as progress:
            for done, document in enumerate(extractor.stream(first, aside.refuse), 1):
                progress(done, len(first))
                yield document
        return
    from dure_flows.flows.server import orchestration

    if options.device:  # the workers take every GPU that they see
        os.environ["CUDA_VISIBLE_DEVICES"] = visible_as(options.device)
    with console.progress("Reading"), tempfile.TemporaryDirectory(dir=home("scratch")) as scratch:
        shards = list(extraction.stored_shards(storage.step_store(), chain(first, inputs), Path(scratch)))
    with orchestration():
        from dure_flows.flows import extracting

        folders = extracting.run(model, shards, options.min_score, options.min_precision)
    extraction.report_set_aside(folders, aside)
    for folder in folders:
        if (folder / extraction.EXTRACTED).stat().st_size:
            yield from read_documents(folder / extraction.EXTRACTED)


def _write(found: Iterable[Document], options: Namespace, aside: SetAside) -> None:
    documents = triples = 0

    def counted() -> Iterator[Document]:
        nonlocal documents, triples
        for document in found:
            documents, triples = documents + 1, triples + len(document.relations or ())
            yield document
        if not documents:  # an earlier output is worth more than an empty one
            aside.raise_faults()

    with storage.output(options.out) as out:
        write_documents(counted(), out, "leaderboard" if options.format in _ROWS else options.format, naming(options))
    console.say(f"Wrote {triples} triples from {documents} documents to {options.out}")


def _report(aside: SetAside, file: Path, place: storage.Place) -> None:
    if not aside.fault_count:
        place.remove()  # an earlier run's
        return
    place.upload(file)
    listed = "".join(f"\n  {fault}" for fault in aside.faults[:_SHOWN])
    console.say(f"Error: some input was set aside. Its faults, {aside.fault_count} in all, are in {place}:{listed}")
    sys.exit(1)
