"""An audit's lists as questions for reviewers. Each asks whether something is true, whichever list it is from."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dure_core.documents.corpus import read_documents
from dure_core.documents.document import Document
from dure_core.documents.formats.json_files import read_json_records
from dure_core.documents.formats.records import Malformed, optional, required
from dure_core.documents.schema import Schema
from dure_core.documents.source import Source
from dure_core.errors import Findings
from dure_core.revision import layout

Claim = tuple[str, str, str | None]
"""Head, tail and relation. Without a relation, it says that the two are one entity."""


@dataclass(frozen=True)
class Question:
    kind: str
    document: str
    """Its `document_key`."""
    claims: list[Claim]
    """The first is shown. A second is its mirror image, which shares its fate."""
    score: float
    evidence: list[tuple[int, int]]
    rule: str | None = None
    instead: Claim | None = None

    @property
    def key(self) -> str:
        """The same in every audit."""
        return _hash([self.document, sorted(self.claims)])

    def to_json(self) -> str:
        return json.dumps(vars(self))

    @staticmethod
    def from_json(text: str) -> "Question":
        record = json.loads(text)
        return Question(**record | {key: list(map(tuple, record[key])) for key in ("claims", "evidence")})


def document_key(document: Document) -> str:
    """An answer holds for as long as the text and the entities stay as they were."""
    entities = [(e.id, [(m.start, m.end) for m in e.mentions]) for e in document.entities or ()]
    return _hash([document.id, document.text, entities])


def _hash(value: object) -> str:
    return hashlib.blake2b(json.dumps(value).encode(), digest_size=12).hexdigest()


@dataclass(frozen=True)
class _Known:
    key: str
    entities: set[str]
    labels: set[Claim]


def read_questions(folder: Path, schema: Schema) -> tuple[list[Question], dict[str, Document]]:
    """In the lists' order and each once, and the documents by their keys."""
    documents = {document_key(d): d for d in read_documents(folder / layout.CORPUS) if d.gold is not None}
    known = {
        d.id: _Known(key, {e.id for e in d.entities or ()}, {(r.head, r.tail, r.type) for r in d.gold or ()})
        for key, d in documents.items()
    }
    questions, findings = dict[str, Question](), Findings()
    for kind in layout.LISTS:
        for question in _listed(folder, kind, known, schema, findings):
            if (earlier := questions.setdefault(key := question.key, question)).rule is None and question.rule:
                questions[key] = replace(earlier, rule=question.rule)
    findings.raise_faults()
    return list(questions.values()), documents


def _listed(
    folder: Path, kind: str, known: Mapping[str, _Known], schema: Schema, findings: Findings
) -> Iterator[Question]:
    for place, record in read_json_records(Source.at(folder / layout.LISTS[kind]), findings):
        try:
            yield _question(record, kind, known, schema)
        except Malformed as error:
            findings.fault(place, str(error))


def _question(record: Any, kind: str, known: Mapping[str, _Known], schema: Schema) -> Question:
    if not (document := known.get(name := required(record, "document", str))):
        raise Malformed(f"the audit has no labelled document {name!r}")

    def claim(part: Any) -> Claim:
        head, tail, relation = (required(part, key, str) for key in ("head", "tail", "type"))
        if strangers := {head, tail} - document.entities:
            raise Malformed(f"document {name!r} has no entity {min(strangers)!r}")
        if kind != layout.DUPLICATES and relation not in schema.index:
            raise Malformed(f"the audit has no relation {relation!r}")
        return head, tail, None if kind == layout.DUPLICATES else relation

    claims = [first := claim(record)]
    if first[2] and (mirror := schema.relations[schema.index[first[2]]].mirror):
        image = first[1], first[0], mirror
        claims += [image] * ((image in document.labels) == (first in document.labels) and image != first)
    evidence = [(required(s, "start", int), required(s, "end", int)) for s in optional(record, "evidence", list) or ()]
    score, instead = optional(record, "score", float) or 0.0, optional(record, "instead", dict)
    return Question(
        kind, document.key, claims, score, evidence, optional(record, "rule", str), claim(instead) if instead else None
    )
