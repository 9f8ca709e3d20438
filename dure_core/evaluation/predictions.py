"""Matching a file of predictions, in any format that holds offsets or indices, to gold documents."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace

from dure_core.documents.corpus import Corpus, corpus_files, named, read_documents
from dure_core.documents.document import Document, Entity, Mention, Relation
from dure_core.documents.formats import docred, triples
from dure_core.documents.formats.json_files import read_json_records
from dure_core.documents.formats.records import Malformed
from dure_core.documents.formats.sheets import as_written, sheets
from dure_core.documents.recognition import recognise
from dure_core.documents.schema import Schema
from dure_core.documents.source import Source
from dure_core.errors import DureError, Findings
from dure_core.evaluation.alignment import spans_of


def match(
    gold: Corpus, predictions: Corpus, format: str | None = None, schema: Schema | None = None
) -> Iterator[tuple[Document, Document]]:
    """Each labelled gold document with its prediction. `format` is the gold's, which `schema` completes."""
    findings = Findings()
    predicted, as_rows = _read(predictions, findings)
    findings.raise_faults()
    seen: set[str] = set()
    scored = 0
    for document in read_documents(gold, format):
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
        own = _fitted(predicted.get(document.id, Document(document.id, "")), document, findings)
        yield schema.completed(document) if schema else document, own
    for name, stranger in predicted.items():
        if name not in seen:
            findings.fault(stranger.origin, f"the gold corpus has no document {name!r}")
    if not scored:
        raise DureError("GOLD holds no labelled document. A model's output does not count as gold.")
    findings.raise_faults()
    findings.log()


def _read(predictions: Corpus, findings: Findings) -> tuple[dict[str, Document], bool]:
    """The documents, and whether they come from rows, which name only documents that have triples."""
    sources = named(corpus_files(predictions))
    format = recognise(sources[0])
    if format == "csv":
        return _from_table(sources, findings), True
    if format == "json":
        first = next(read_json_records(sources[0], Findings()), None)
        if not first or docred.is_row(first[1]):
            return _from_leaderboard(sources, findings), True
    if format == "text":
        raise DureError(f"{sources[0].place} holds no predictions that can be scored. Extract them as JSON Lines.")
    predicted: dict[str, Document] = {}
    for document in read_documents([source.path for source in sources]):
        if document.id in predicted:
            findings.fault(document.place, "an earlier prediction has the same id")
        predicted[document.id] = document
    return predicted, False


def _from_leaderboard(sources: Sequence[Source], findings: Findings) -> dict[str, Document]:
    """Without entities: heads and tails are numbers among the gold's."""
    predicted: dict[str, Document] = {}
    for place, row in (found for source in sources for found in read_json_records(source, findings)):
        try:
            title, head, tail, relation = docred.parse_row(row)
        except Malformed as error:
            findings.fault(place, str(error))
            continue
        relations = predicted.setdefault(title, Document(title, "", None, [], origin=place)).relations
        assert relations is not None
        relations.append(Relation(str(head), str(tail), relation, "model"))
    return predicted


def _from_table(sources: Sequence[Source], findings: Findings) -> dict[str, Document]:
    found: dict[str, tuple[str, dict[str, Entity], list[Relation]]] = {}
    for source in sources:
        with source.guarded(findings, TypeError):
            for sheet in sheets(source, "csv"):
                if not set(sheet.header) >= set(triples.HEADER):
                    raise DureError("it lacks the columns that `dure extract` writes, so it cannot be scored")
                for place, cells in sheet.rows:
                    row = dict(zip(sheet.header, map(as_written, cells), strict=True))
                    _, entities, relations = found.setdefault(row["document"], (place, {}, []))
                    for end in ("head", "tail"):
                        mentions = [Mention(int(a), int(b)) for a, b in json.loads(row[f"{end}_mentions"])]
                        entities[row[f"{end}_id"]] = Entity(row[f"{end}_id"], row[f"{end}_type"], mentions)
                    score = float(row["score"]) if row["score"] else None
                    relations.append(Relation(row["head_id"], row["tail_id"], row["relation"], "model", score))
    return {
        name: Document(name, "", list(entities.values()), relations, origin=place)
        for name, (place, entities, relations) in found.items()
    }


def _fitted(predicted: Document, gold: Document, findings: Findings) -> Document:
    """Rows that number the gold's entities, or list some of them, get all of them."""
    if predicted.text and predicted.text != gold.text:
        findings.fault(predicted.place, "its text differs from the gold document's, so their offsets do not compare")
    entities, relations = gold.entities or [], predicted.relations or []
    if predicted.entities is None and not relations:
        return predicted
    if predicted.entities is None:
        ids = {str(number): entity.id for number, entity in enumerate(entities)}
        if strangers := {end for r in relations for end in (r.head, r.tail)} - ids.keys():
            findings.fault(predicted.origin, f"entity number {min(strangers)} is not one of gold document {gold.id!r}")
            return replace(gold, relations=[])
        return replace(gold, relations=[replace(r, head=ids[r.head], tail=ids[r.tail]) for r in relations])
    known = {(entity.id, spans_of(entity)) for entity in entities}
    if not predicted.text and all((entity.id, spans_of(entity)) in known for entity in predicted.entities):
        return replace(gold, relations=relations)
    return predicted
