"""Extraction as a step, so that it fans out and resumes shard by shard."""

import shutil
from pathlib import Path

from dure_core.documents.corpus import read_inputs, write_documents
from dure_core.extractor import Extractor
from dure_core.files import files_under
from dure_core.selftrain.resident import resident_model
from dure_core.steps import step

EXTRACTED = "documents.jsonl"


@step(version=1)
def imported(out: Path, source: Path) -> None:
    """A file, or a folder's files, in the store, where every worker can reach them."""
    for file in files_under(source):
        shutil.copyfile(file, out / file.name)


@step(version=1)
def extract(out: Path, model: Path, documents: Path, *, device: str | None = None) -> None:
    with resident_model(model, device) as resident:
        write_documents(Extractor(resident).stream(read_inputs(documents, quiet=True)), out / EXTRACTED)
