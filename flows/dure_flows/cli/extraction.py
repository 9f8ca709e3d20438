"""The extract command."""

import os
import sys
import tempfile
from argparse import Namespace
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from dure_core.documents.corpus import document_blocks
from dure_core.documents.document import Document, covered
from dure_core.documents.schema import Schema
from dure_core.documents.writing import join_shards, output_format, write_documents
from dure_core.errors import DureError
from dure_core.extractor import Extractor, checked_input
from dure_core.hardware import choose_device, devices, visible_as
from dure_core.model.saved import SCHEMA, load_architecture, load_calibrations
from dure_core.progress import unwatched
from dure_core.selftrain import extraction, sharding
from dure_core.selftrain.extraction import SET_ASIDE, SetAside
from dure_core.sharing import workers_per_device
from dure_core.store import Store
from dure_flows.adapters import console, storage
from dure_flows.adapters.devices import on_ray
from dure_flows.adapters.home import home
from dure_flows.adapters.models import model_folder
from dure_flows.cli.corpora import inputs_apart_from, naming

# A shorter job is not worth the seconds that shards and workers take to start.
_ALONE = {"cpu": 2048, "cuda": 16_384}
_SHOWN = 20
_ROWS = ("docred", "leaderboard")
Cutter = Callable[[Store, Path], Iterator[Path]]


def extract(options: Namespace) -> None:
    if bool(options.corpus) == bool(options.text):
        raise DureError("Name a CORPUS, or give --text, but not both.")
    if options.corpus and not options.out:
        raise DureError("Name the file to write with --out.")
    files = inputs_apart_from(options.out, options.corpus) if options.corpus else []
    folder = model_folder(options.model)
    load_calibrations(folder)[0].floor(options.min_score, options.min_precision)  # a wish that cannot be met fails now
    with tempfile.TemporaryDirectory() as scratch:
        with extraction.setting_aside(Path(scratch, SET_ASIDE)) as aside:
            given = filter(None, (checked_input(text, number, aside) for number, text in enumerate(options.text, 1)))
            read = chain(given, extraction.sound_inputs(files, options.input_format, aside))
            inputs = (_as_asked(document, options) for document in read)
            if options.out:
                _write(folder, files, inputs, options, aside)
            else:
                extractor = _extractor(folder, options)
                print_triples(extractor.stream(inputs, aside.refuse), extractor.schema)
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


def _extractor(model: Path, options: Namespace) -> Extractor:
    return Extractor.load(model, options.device, min_score=options.min_score, min_precision=options.min_precision)


def _write(model: Path, files: list[Path], inputs: Iterator[Document], options: Namespace, aside: SetAside) -> None:
    limit, counts = _ALONE[choose_device(options.device).type], Counter[str]()
    with storage.output(options.out) as out:
        format = output_format(out, "leaderboard" if options.format in _ROWS else options.format)
        names, schema, cut = naming(options), Schema.load(model / SCHEMA), None
        if format == "html":
            from dure_core.pages.documents import few_enough

            inputs, files = iter(few_enough(inputs)), []
        unchanged = not options.raw and options.format not in _ROWS and options.input_format in (None, "jsonl")
        if unchanged and files and sharding.has_lines(files, limit):
            cut = partial(sharding.line_shards, files, aside)
        else:
            first = deque(next(document_blocks(inputs, limit), ()))
            documents = chain((first.popleft() for _ in range(len(first))), inputs)  # each is let go as it is taken
            if sum(document.weight for document in first) >= limit:
                cut = partial(sharding.document_shards, documents)
        if cut:
            folders = in_shards(model, cut, options.device, options.min_score, options.min_precision)
            extraction.report(folders, aside)
            if not (counts := extraction.totals(folders)):
                aside.raise_faults()
            join_shards(extraction.extracted_files(folders), out, format, names, schema)
        else:
            found = _extractor(model, options).stream(documents, aside.refuse)
            write_documents(_watched(extraction.counted(found, counts), len(first), aside), out, format, names, schema)
    console.say(f"Wrote {counts['triples']} triples from {counts['documents']} documents to {options.out}")


def _watched(found: Iterable[Document], total: int, aside: SetAside) -> Iterator[Document]:
    done = 0
    with console.progress("Extracting") if total > 1 else nullcontext(unwatched) as progress:
        for done, document in enumerate(found, 1):
            progress(done, total)
            yield document
    if not done:  # an earlier output is worth more than an empty one
        aside.raise_faults()


def in_shards(
    model: Path, cut: Cutter, device: str | None, min_score: float | None, min_precision: float | None = None
) -> Sequence[Path]:
    """As a flow, unless this process would be its only worker and no server is there to record it."""
    if device:  # the workers take every GPU that they see
        os.environ["CUDA_VISIBLE_DEVICES"] = visible_as(device)
    store, wishes = storage.step_store(), (min_score, min_precision)
    workers = len(devices()) * workers_per_device(load_architecture(model).width)
    with tempfile.TemporaryDirectory(dir=home("scratch")) as scratch:
        shards = cut(store, Path(scratch))
        if workers > 1 or on_ray() or os.environ.get("PREFECT_API_URL"):
            from dure_flows.flows.server import orchestration

            with orchestration():
                from dure_flows.flows import extracting

                return extracting.run(model, shards, *wishes)
        with console.progress("Extracting") as progress:
            listed, stored, folders = list(shards), sharding.imported(store, model), []
            for shard in listed:
                folders.append(extraction.extract(store, stored, shard, *wishes))
                progress(len(folders), len(listed))
    return folders


def _report(aside: SetAside, file: Path, place: storage.Place) -> None:
    if not aside.fault_count:
        place.remove()  # an earlier run's
        return
    place.upload(file)
    listed = "".join(f"\n  {fault}" for fault in aside.faults[:_SHOWN])
    console.say(f"Error: some input was set aside. Its faults, {aside.fault_count} in all, are in {place}:{listed}")
    sys.exit(1)
