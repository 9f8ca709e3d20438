"""Matching a file of predictions, in either output format, to gold documents."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing

from dure_core.documents.corpus import Corpus, corpus_files, read_documents
from dure_core.documents.document import Document
from dure_core.documents.formats import docred
from dure_core.documents.formats.records import Malformed, read_records
from dure_core.errors import DureError, Findings
from dure_core.evaluation.metrics import Triple, triples_of

Spans = frozenset[tuple[int, int]]
Predicted = tuple[str, set[Triple], list[tuple[str, Spans]] | None]
"""Where a document's predictions stand, its triples, and the entities that they index, if it has its own."""


def match(gold: Corpus, predictions: Corpus) -> Iterator[tuple[Document, set[Triple]]]:
    """Each labelled gold document with the triples predicted for it."""
    findings = Findings()
    predicted, as_rows = _read(predictions, findings)
    findings.raise_faults()
    seen: set[str] = set()
    scored = 0
    for document in read_documents(gold):
        if document.id in seen:
            findings.fault(document.place, "an earlier gold document has the same id")
        seen.add(document.id)
        if document.gold is None:
            findings.notice(document.place, "gold documents without gold labels, not scored")
            continue
        ignored = len(document.relations or ()) - len(document.gold)
        findings.notice(document.place, "relations made by a model, not counted as gold", ignored)
        if document.id not in predicted and not as_rows:
            findings.notice(document.place, "gold documents without predictions, whose triples are missed")
        scored += 1
        yield document, _renumbered(predicted.get(document.id, ("", set(), None)), document, findings)
    for name, (place, _, _) in predicted.items():
        if name not in seen:
            findings.fault(place, f"the gold corpus has no document {name!r}")
    if not scored:
        raise DureError("GOLD holds no labelled document. A model's output does not count as gold.")
    findings.raise_faults()
    findings.log()


def _entities(document: Document) -> list[tuple[str, Spans]]:
    return [(e.id, frozenset((m.start, m.end) for m in e.mentions)) for e in document.entities or ()]


def _read(predictions: Corpus, findings: Findings) -> tuple[dict[str, Predicted], bool]:
    files = corpus_files(predictions)
    records = (found for file in files for found in read_records(file, Findings()))
    with closing(records):
        first = next(records, None)
    predicted: dict[str, Predicted] = {}
    if first and not docred.is_row(first[1]):
        for document in read_documents(files):
            if document.id in predicted:
                findings.fault(document.place, "an earlier prediction has the same id")
            predicted[document.id] = document.origin, triples_of(document, gold=False), _entities(document)
        return predicted, False
    for place, row in (found for file in files for found in read_records(file, findings)):
        try:
            title, head, tail, relation = docred.parse_row(row)
            predicted.setdefault(title, (place, set(), None))[1].add((head, tail, relation))
        except Malformed as error:
            findings.fault(place, str(error))
    return predicted, True


def _renumbered(predicted: Predicted, gold: Document, findings: Findings) -> set[Triple]:
    """The triples in the gold document's numbering. Entities are matched by their mentions, then by id."""
    place, triples, entities = predicted
    numbers = {n: n for n in range(len(gold.entities or ()))}
    if entities is not None:
        by_spans: dict[Spans, dict[str, int]] = defaultdict(dict)
        for n, (name, spans) in enumerate(_entities(gold)):
            by_spans[spans][name] = n
        numbers = {
            n: same.get(name, min(same.values()))
            for n, (name, spans) in enumerate(entities)
            if (same := by_spans.get(spans))
        }
    if strangers := {end for triple in triples for end in triple[:2]} - numbers.keys():
        findings.fault(place, f"entity number {min(strangers)} is not an entity of gold document {gold.id!r}")
        return set()
    return {(numbers[head], numbers[tail], relation) for head, tail, relation in triples}
