"""Two models on documents whose labels neither has seen, and whether the second is surely worse."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dure_core.documents.corpus import read_documents
from dure_core.documents.document import Document
from dure_core.documents.schema import RelationType, Schema
from dure_core.errors import DureError
from dure_core.evaluation import metrics
from dure_core.evaluation.alignment import Triple
from dure_core.evaluation.significance import LEVEL, Difference, paired_bootstrap
from dure_core.extractor import Extractor
from dure_core.files import read_json, write_json
from dure_core.model.saved import SCHEMA
from dure_core.selftrain.holdout import DEV, TEST, Seen, seen_files
from dure_core.selftrain.layout import REPORT
from dure_core.steps import step
from dure_core.store import Store

LEAST_SPLIT_DOCUMENTS = 30
_TRIPLES = "triples.json"


class Incomparable(DureError):
    """No documents are left on which two models could be compared fairly."""


@dataclass(frozen=True)
class Candidate:
    label: str
    model: Path
    run: Path
    """Where its training left the report and the holdout, if they were kept."""
    created: float


@dataclass(frozen=True)
class RelationChange:
    id: str
    name: str
    gold: int
    protected: bool
    f1: Difference


@dataclass(frozen=True)
class Comparison:
    a: str
    b: str
    split: str
    documents: int
    notices: list[str]
    overall: Difference
    long_tail: Difference
    relations: list[RelationChange]
    """From the greatest gain to the greatest loss."""

    def objections(self) -> list[str]:
        """Where the whole interval lies below zero."""
        guarded = [("overall", self.overall), ("on the long tail", self.long_tail)]
        guarded += [(f"on the protected relation {r.name!r}", r.f1) for r in self.relations if r.protected]
        return [
            f"{where}, F1 falls from {100 * d.a:.2f} to {100 * d.b:.2f} "
            f"({LEVEL:.0%} interval of the change: {100 * d.low:+.2f} to {100 * d.high:+.2f})"
            for where, d in guarded
            if d.high < 0
        ]


@step(version=2)
def predict(out: Path, model: Path, files: list[Path], format: str | None) -> None:
    """A step, so that the production model is not scored again for every rival."""
    found = Extractor.load(model).stream(read_documents(files, format))
    write_json(out / _TRIPLES, [sorted(metrics.triples_of(document, gold=False)) for document in found])


def compare(
    store: Store,
    a: Candidate,
    b: Candidate,
    test: Sequence[Path] = (),
    protected: Collection[str] = (),
    frequent: Collection[str] | None = None,
    format: str | None = None,
) -> Comparison:
    """`protected` names relations by id or by name. `format` is that of `test`."""
    newest_first, notices = sorted([b, a], key=lambda candidate: -candidate.created), list[str]()
    schema = _either_schema(a, b)
    ids = {r.name: r.id for r in schema.relations} | {r.id: r.id for r in schema.relations}
    guarded = {ids.get(relation, relation) for relation in protected}
    split, files, documents = _promotion_set(newest_first, test, format := format if test else None, notices)
    stated = Schema.load(newest_first[0].model / SCHEMA)
    gold = [
        metrics.triples_of(stated.completed(document) if stated.given else document, gold=True)
        for document in documents.values()
    ]
    found = (read_json(predict(store, c.model, files, format) / _TRIPLES) for c in (a, b))
    predicted = [[set(map(tuple, own[number])) for number in documents] for own in found]
    sizes = Counter(kind for triples in gold for _, _, kind in triples)
    kinds = sorted({*sizes, *guarded, *(t[2] for model in predicted for triples in model for t in triples)})
    if frequent is None:
        reports = [read_json(c.run / REPORT) for c in newest_first if (c.run / REPORT).exists()]
        frequent = reports[0]["rounds"][0]["dev"]["frequent"] if reports else metrics.commonest(sizes)
    counts = _counts(gold, predicted, kinds)
    rare = np.array([kind not in frequent for kind in kinds], bool)
    groups = [counts.sum(1, keepdims=True), counts[:, rare].sum(1, keepdims=True), counts]
    overall, long_tail, *each = paired_bootstrap(np.concatenate(groups, 1))
    changes = [
        RelationChange(kind, schema.name_of(kind), sizes[kind], kind in guarded, difference)
        for kind, difference in zip(kinds, each, strict=True)
    ]
    if unmeasured := [r.name for r in changes if r.protected and not r.gold]:
        notices.append(f"protected relations that these documents lack, so they are not checked: {unmeasured}")
    changes.sort(key=lambda change: change.f1.a - change.f1.b)
    return Comparison(a.label, b.label, split, len(documents), notices, overall, long_tail, changes)


def _either_schema(a: Candidate, b: Candidate) -> Schema:
    relations: dict[str, RelationType] = {r.id: r for c in (a, b) for r in Schema.load(c.model / SCHEMA).relations}
    return Schema(list(relations.values()))


def _counts(gold: list[set[Triple]], predicted: list[list[set[Triple]]], kinds: list[str]) -> np.ndarray:
    counts, column = np.zeros((len(gold), len(kinds), 2, 2), np.int64), {kind: n for n, kind in enumerate(kinds)}
    for model, found in enumerate(predicted):
        for number, (true, own) in enumerate(zip(gold, found, strict=True)):
            for place, triples in enumerate([true & own, [*true, *own]]):
                for _, _, kind in triples:
                    counts[number, column[kind], model, place] += 1
    return counts


def _promotion_set(
    candidates: list[Candidate], test: Sequence[Path], format: str | None, notices: list[str]
) -> tuple[str, list[Path], dict[int, Document]]:
    """The split, its files, and the documents that count, by their position in those files."""
    records = {}
    for candidate in candidates:
        for file in seen_files(candidate.run):
            records[file.parent] = Seen.load(file)
        else:
            notices.append(f"it is not known which documents {candidate.label} was trained on")
    trained = set[bytes]().union(*(seen.trained for seen in records.values()))
    either = trained.union(*(seen.tuned for seen in records.values()))

    def choices() -> Iterator[tuple[str, Sequence[Path], set[bytes], int]]:
        if test:
            yield "test", test, either, 1
            return
        for folder, seen in records.items():
            yield "test", [folder / TEST], either, 1 if seen.test_given else LEAST_SPLIT_DOCUMENTS
        for folder in records:
            yield "dev", [folder / DEV], trained, 1

    for split, given, excluded, least in choices():
        files = [file for file in given if file.stat().st_size]
        labelled = {
            n: document for n, document in enumerate(read_documents(files, format)) if document.gold is not None
        }
        documents = {n: document for n, document in labelled.items() if document.content_hash() not in excluded}
        if len(documents) >= least and any(document.gold for document in documents.values()):
            if left_out := len(labelled) - len(documents):
                notices.append(f"documents left out because a model has seen their labels: {left_out}")
            if split == "dev":
                notices.append(
                    "there is no promotion set, so dev stands in. It tuned these models, which flatters them. "
                    "Give a test set, or label more documents."
                )
            return split, files, documents
    raise Incomparable("There are no labelled documents that neither model was trained on. Name some with --test.")
