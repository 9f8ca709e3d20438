"""The suggest command."""

import json
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path

from dure_core.documents.corpus import read_documents, scan
from dure_core.documents.document import Document
from dure_core.documents.schema import Schema
from dure_core.documents.writing import output_format, write_documents
from dure_core.errors import DureError, Findings
from dure_core.extractor import Extractor
from dure_core.model.saved import SCHEMA
from dure_core.revision.suggestion import LEAST_SCORE, ranked
from dure_core.selftrain import extraction, sharding
from dure_core.selftrain.holdout import HOLDOUT, TEST, Seen, seen_files
from dure_flows.adapters import console, storage
from dure_flows.adapters.models import find_model
from dure_flows.cli.corpora import inputs_apart_from
from dure_flows.cli.extraction import in_shards

_SHOWN_RELATIONS = 3


def suggest(options: Namespace) -> None:
    files = inputs_apart_from(options.out, options.corpus) if options.out else storage.corpus(options.corpus)
    if options.out:
        output_format(storage.place(options.out).copy_path(), options.format)
    model, findings = find_model(options.model), Findings()
    schema, labelled = Schema.load(model.model / SCHEMA), _labelled_texts(model.run)
    for document in scan(files, Findings(), format=options.input_format):
        labelled |= {document.content_hash()} if document.gold is not None else set()
    pool = partial(_new, files, options.input_format, labelled)
    folders = in_shards(model.model, partial(sharding.document_shards, pool(findings)), options.device, LEAST_SCORE)
    extraction.report(folders, findings)
    findings.log()
    if not (found := extraction.extracted_files(folders)):
        findings.raise_faults()
        raise DureError("The corpus has no document without labels.")
    lessons = list(islice(ranked(chain.from_iterable(map(read_documents, found))), options.count))
    if options.out:
        ranks = {lesson.text: rank for rank, lesson in enumerate(lessons)}
        chosen = {ranks[text]: document for document in pool(Findings()) if (text := document.content_hash()) in ranks}
        in_order = (chosen[rank] for rank in sorted(chosen))
        marked = Extractor.load(model.model, options.device).stream(in_order, notices=Findings())  # told already
        with storage.output(options.out) as out:
            write_documents(marked, out, options.format, schema=schema)
    rows = [(lesson.document, round(lesson.value, 4), list(lesson.gains)[:_SHOWN_RELATIONS]) for lesson in lessons]
    if options.json:
        print(json.dumps([dict(zip(("document", "value", "relations"), row, strict=True)) for row in rows]))
    else:
        table = (
            (n, name, value, ", ".join(map(schema.name_of, kinds))) for n, (name, value, kinds) in enumerate(rows, 1)
        )
        console.print_table(["Rank", "Document", "Value", "Teaches most about"], table)
    total = extraction.totals(folders)["documents"]
    console.say(
        f"These are the best {len(rows)} of {total} documents." + f" They are in {options.out}" * bool(options.out)
    )
    findings.raise_faults()  # of the documents that could not be ranked


def _labelled_texts(run: Path) -> set[bytes]:
    """Those that a training has had labels for, as far as its folder tells."""
    texts = {text for seen in map(Seen.load, seen_files(run)) for text in seen.trained | seen.tuned}
    if (test := run / HOLDOUT / TEST).exists() and test.stat().st_size:
        texts.update(document.content_hash() for document in read_documents(test))
    return texts


def _new(files: list[Path], format: str | None, labelled: set[bytes], findings: Findings) -> Iterator[Document]:
    met = set[bytes]()
    for document in extraction.sound_inputs(files, format, findings):
        if (text := document.content_hash()) in labelled:
            findings.notice(document.place, "documents that are labelled already, not ranked")
        elif text in met:
            findings.notice(document.place, "copies of an earlier text, not ranked")
        else:
            met.add(text)
            yield document
