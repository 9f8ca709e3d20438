"""A saved model put to use."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

from dure_core.documents.corpus import document_blocks, parse_record
from dure_core.documents.document import Document
from dure_core.documents.schema import Schema
from dure_core.errors import Findings
from dure_core.model.saved import Model
from dure_core.model.scoring import Candidates, score, to_relations

_BLOCK_DOCUMENTS = {"cpu": 256, "cuda": 2048}


class Extractor:
    def __init__(self, model: Model) -> None:
        self._model = model

    @classmethod
    def load(cls, path: str | PathLike[str], device: str | None = None, precision: str = "auto") -> Self:
        """Load a model folder. It needs no network and runs no pickle."""
        return cls(Model.load(Path(path), device, precision))

    @property
    def schema(self) -> Schema:
        return self._model.schema

    def extract(self, documents: Iterable[Document | Mapping[str, Any]]) -> list[Document]:
        """A copy of each document, in order, whose relations are the model's."""
        return list(self.stream(documents))

    def stream(self, documents: Iterable[Document | Mapping[str, Any]]) -> Iterator[Document]:
        """Like `extract`, for a corpus that does not fit in memory."""
        model, findings = self._model, Findings()
        size = model.network.architecture.window
        for block in document_blocks(_sound(documents, findings), _BLOCK_DOCUMENTS[model.device.type]):
            windows = model.windows(block)
            for number in sorted({w.document for w in windows if len(w.tokens) == size - 1}):
                findings.notice(
                    block[number].place,
                    f"long documents, in which entities over {size // 2} tokens apart may not be paired",
                )
            found = score(model, windows, model.calibration.threshold).by_document(windows)
            yield from map(self._with_relations, block, found.split(len(block)))
        findings.log()

    def _with_relations(self, document: Document, found: Candidates) -> Document:
        entities = [replace(entity, name=document.name_of(entity)) for entity in document.entities or ()]
        relations = to_relations(self._model, document, found, "model")
        return replace(document, entities=entities, relations=relations, source="model")


def checked_input(given: Document | Mapping[str, Any], number: int, findings: Findings) -> Document | None:
    """The document without its relations, which extraction ignores. Its faults go to `findings`."""
    document = given if isinstance(given, Document) else parse_record(given, f"input {number}", findings, False)
    if document:
        for cause in document.input_faults():
            findings.fault(document.place, cause)
    return document and replace(document, relations=None)


def _sound(documents: Iterable[Document | Mapping[str, Any]], findings: Findings) -> Iterator[Document]:
    for number, given in enumerate(documents, 1):
        document = checked_input(given, number, findings)
        findings.raise_faults()
        assert document
        yield document
