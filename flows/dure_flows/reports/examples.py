"""The sentences that the report shows: dev's outcomes, and generated texts."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from markupsafe import Markup

from dure_core.documents.corpus import read_documents
from dure_core.documents.document import Document
from dure_core.pages.marking import marked_pair
from dure_flows.reports.outcome import Outcome

OUTCOMES = {
    "correct": "The triple is labelled.",
    "wrong": "The pair is labelled with another relation.",
    "missed": "Nothing was predicted for a labelled pair.",
    "more": "The pair has no label. If these read as true, labels are missing.",
}
_LONGEST_SENTENCE = 600


@dataclass(frozen=True)
class Example:
    head: str
    relation: str
    tail: str
    passage: Markup
    score: float | None
    labels: list[str]
    document: str
    count: int
    """Of this outcome for this relation."""


def dev_examples(outcome: Outcome, found: Sequence[Mapping[str, Any]], dev: Path) -> dict[str, list[Example]]:
    """For each outcome, those of the relations that have it most come first."""
    wanted, examples = defaultdict(list), {name: list[Example]() for name in OUTCOMES}
    for example in found:
        wanted[example["number"]].append(example)
    counts, name_of = outcome.chosen["dev"]["per_relation"], outcome.schema.name_of
    for number, document in enumerate(read_documents(dev)):
        for own in wanted[number]:
            head, tail = ((document.entities or [])[own[end]] for end in ("head", "tail"))
            evidence = [(start, end) for start, end in own["evidence"] if end - start <= _LONGEST_SENTENCE]
            passage = marked_pair(document, head, tail, evidence, 0 if evidence else 80)
            triple = document.name_of(head), name_of(own["type"]), document.name_of(tail)
            count = counts.get(own["type"], {}).get(own["outcome"], 1)
            labels = list(map(name_of, own["labels"]))
            examples[own["outcome"]].append(Example(*triple, passage, own["score"], labels, document.id, count))
    return {name: sorted(own, key=lambda example: -example.count) for name, own in examples.items()}


def generated_pairs(outcome: Outcome, texts: Path) -> Iterator[tuple[Document, Document | None]]:
    """For each relation, the rarest first, its best x+ with its x-, or else with the relation's worst other text."""
    by_relation, negatives = defaultdict(list), {}
    for text in read_documents(texts):
        by_relation[text.meta["request"]["relation"]].append(text)
        if text.meta["role"] == "x-":
            negatives[_request_of(text)] = text
    for relation in sorted(by_relation, key=lambda relation: outcome.trained[relation]):
        ranked = sorted(by_relation[relation], key=lambda text: -1 if text.meta["fault"] else text.meta["score"])
        if best := next((text for text in reversed(ranked) if text.meta["role"] == "x+"), None):
            yield best, negatives.get(_request_of(best)) or next((t for t in ranked if t.text != best.text), None)


def _request_of(text: Document) -> str:
    return text.id.rpartition("-")[0]
