"""Shards of documents turned into windows, once for all rounds."""

import logging
import math
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dure_core.documents.corpus import document_blocks, read_documents
from dure_core.documents.document import Document
from dure_core.documents.schema import Schema
from dure_core.errors import Findings
from dure_core.evaluation.metrics import triples_of
from dure_core.files import read_json, write_json
from dure_core.model.pretrained import longest_window, pretrained_vocabularies
from dure_core.model.saved import SCHEMA
from dure_core.model.vocabulary import load_vocabulary
from dure_core.model.windows import Window, to_windows
from dure_core.settings import ModelSettings
from dure_core.steps import step
from dure_core.store import Store
from dure_core.training.shards import Shards, write_windows

NOTICES = "notices.json"
_BLOCK_DOCUMENTS = 512
_SHORTEST_WINDOW = 128


def lexicon(store: Store, settings: ModelSettings, schema: Path) -> Path:
    """The tokenizer and the schema, which every model of a run shares."""
    names = filter(None, (settings.backbone, settings.generator_backbone))
    return write_lexicon(store, list(map(by_content, names)), schema)


def by_content(backbone: str) -> str | Path:
    """A backbone in a folder names a step by its content, so that new weights there are never taken for the old."""
    return Path(backbone) if Path(backbone).is_dir() else backbone


@step(version=2)
def write_lexicon(out: Path, backbones: list[str | Path], schema: Path) -> None:
    for vocabulary in pretrained_vocabularies(*backbones):
        vocabulary.save(out)
    shutil.copyfile(schema, out / SCHEMA)


def labelled_windows(store: Store, lexicon: Path, documents: Path, settings: ModelSettings) -> Path:
    return tokenise(store, lexicon, documents, longest_window(settings))


def unlabelled_windows(store: Store, lexicon: Path, documents: Path, size: int) -> Path:
    windows = tokenise(store, lexicon, documents, size, False)
    for notice in read_json(windows / NOTICES):
        logging.getLogger("dure_core").warning("%s", notice)
    return windows


def fitted_window(labelled: Path, settings: ModelSettings) -> int:
    """By default as long as nearly every labelled document: of entities further apart, a model has learnt nothing."""
    lengths = windows.sizes("tokens") if (windows := Shards([labelled])) else [0]
    usual = max(_SHORTEST_WINDOW, 32 * math.ceil((np.quantile(lengths, 0.95) + 1) / 32))
    return settings.window or min(usual, longest_window(settings))


@step(version=2)
def tokenise(out: Path, lexicon: Path, documents: Path, size: int, labelled: bool = True) -> None:
    """A document that cannot be read stops the run if it is labelled, and is otherwise counted and left out."""
    vocabulary, schema, findings = load_vocabulary(lexicon), Schema.load(lexicon / SCHEMA), Findings()

    def refuse(document: Document, cause: str) -> None:
        if labelled:
            findings.fault(f"document {document.id!r}", cause)
        else:
            findings.notice(f"document {document.id!r}", f"unlabelled documents left out, because {cause}")

    def blocks() -> Iterator[list[Window]]:
        first = 0
        for block in document_blocks(read_documents(documents), _BLOCK_DOCUMENTS):
            windows = to_windows(block, vocabulary, schema, size, refuse)
            reached: list[set[tuple[int, int, int]]] = [set() for _ in block]
            for w in windows:
                reached[w.document].update(zip(w.entities[w.heads], w.entities[w.tails], w.relations, strict=True))
                w.document += first
            for document, triples in zip(block, reached, strict=True):
                findings.notice(
                    f"document {document.id!r}",
                    "triples that cannot be learnt, as they join an entity to itself, span more than a window, "
                    "or are of a relation that the training set lacks",
                    len(triples_of(document, gold=True)) - len(triples),
                )
            first += len(block)
            yield [window for window in windows if labelled or window.pair_count]

    write_windows(out, blocks())
    findings.raise_faults()
    write_json(out / NOTICES, findings.notices)
