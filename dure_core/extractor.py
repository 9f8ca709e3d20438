"""A saved model put to use."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

from dure_core.documents.corpus import document_blocks
from dure_core.documents.document import Document, Entity
from dure_core.documents.schema import Schema
from dure_core.documents.shapes import Record, parse_record
from dure_core.errors import DureError, Findings
from dure_core.model.finding import with_entities
from dure_core.model.saved import Model
from dure_core.model.scoring import score, to_relations
from dure_core.model.windows import Refuse, raising

Input = Document | Mapping[str, Any] | str
NO_FINDER = 'it has no "entities", and this model was trained with finder=false, so it cannot find them'
_BLOCK_DOCUMENTS = {"cpu": 256, "cuda": 2048}


class Extracted(list[Document]):
    """A list that shows itself in a notebook."""

    schema: Schema | None = None

    def _repr_html_(self) -> str:
        from dure_core.pages.documents import in_notebook

        return in_notebook(self, self.schema)


class Extractor:
    def __init__(self, model: Model, min_score: float | None = None, min_precision: float | None = None) -> None:
        self._model, self._wishes = model, (min_score, min_precision)

    @classmethod
    def load(
        cls,
        path: str | PathLike[str],
        device: str | None = None,
        precision: str = "auto",
        *,
        min_score: float | None = None,
        min_precision: float | None = None,
        compile: bool = True,
    ) -> Self:
        """Load a model folder. It needs no network and runs no pickle.

        It keeps the triples that give the best F1 on dev, unless `min_score` or `min_precision` asks for others.
        Without `compile`, it never pauses to compile for a GPU, however much it reads.
        """
        if precision not in ("auto", "bf16", "fp32"):
            raise DureError(f"precision must be auto, bf16 or fp32, not {precision!r}.")
        model = Model.load(Path(path), device, precision)
        model.compiles = compile
        model.calibration.floor(min_score, min_precision)  # a wish that cannot be met fails now
        return cls(model, min_score, min_precision)

    @property
    def schema(self) -> Schema:
        return self._model.schema

    def extract(self, documents: Iterable[Input] | str) -> list[Document]:
        """A copy of each document or text, in order, with the model's relations, and its entities if none are given."""
        found = Extracted(self.stream(documents))
        found.schema = self.schema
        return found

    def stream(
        self, documents: Iterable[Input] | str, refuse: Refuse = raising, notices: Findings | None = None
    ) -> Iterator[Document]:
        """Like `extract`, for a corpus that does not fit in memory.

        `refuse` gets what the model cannot read, and `notices` what would otherwise be logged.
        """
        findings = Findings()
        inputs = _sound([documents] if isinstance(documents, str) else documents, findings)
        for block in document_blocks(inputs, _BLOCK_DOCUMENTS[self._model.device.type]):
            yield from self._extracted(block, refuse, notices or findings)
        findings.log()

    def _extracted(self, block: list[Document], refuse: Refuse, findings: Findings) -> Iterator[Document]:
        model, refused = self._model, set[int]()

        def set_aside(document: Document, cause: str) -> None:
            refuse(document, cause)
            refused.add(id(document))

        texts = list(model.vocabulary.split([document.text for document in block]))
        raw = [n for n, document in enumerate(block) if document.entities is None]
        calibrations = [model.raw_calibration if d.entities is None else model.calibration for d in block]
        floors = [calibration.floor(*self._wishes) for calibration in calibrations]
        if model.finds_entities:
            for n, found in zip(
                raw, with_entities(model, [block[n] for n in raw], [texts[n] for n in raw]), strict=True
            ):
                block[n] = found
        else:
            for n in raw:
                set_aside(block[n], NO_FINDER)
        windows, size = model.windows(block, set_aside, texts), model.network.architecture.window
        for number in sorted({w.document for w in windows if len(w.tokens) == size - 1}):
            what = f"long documents, in which entities over {size // 2} tokens apart may not be paired"
            findings.notice(block[number].place, what)
        candidates = score(model, windows, min(floors)).by_document(windows).split(len(block))
        for document, own, calibration, floor in zip(block, candidates, calibrations, floors, strict=True):
            if id(document) not in refused:
                entities = [
                    Entity(e.id, e.type, e.mentions, e.kb_id, document.name_of(e)) for e in document.entities or ()
                ]
                relations = to_relations(model.schema, calibration, document, own[own.margins > floor], "model")
                yield replace(document, entities=entities, relations=relations, source="model")


def checked_input(given: Input, number: int, findings: Findings) -> Document | None:
    """The document without its relations, which extraction ignores. Its faults go to `findings`."""
    record = Record(f"input {number}", {"text": given} if isinstance(given, str) else given, str(number))
    document = given if isinstance(given, Document) else parse_record(record, findings, labels=False)
    if document := document and replace(document, relations=None, reviews=None):
        document.check(findings)
    return document


def _sound(documents: Iterable[Input], findings: Findings) -> Iterator[Document]:
    for number, given in enumerate(documents, 1):
        document = checked_input(given, number, findings)
        findings.raise_faults()
        assert document
        yield document
