"""The Re-DocRED scores, overall and for each relation."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any, Self

from dure_core.documents.document import Document

Triple = tuple[int, int, str]
"""The head's and the tail's index among a document's entities, and the relation."""
FREQUENT_COUNT = 10


def triples_of(document: Document, gold: bool) -> set[Triple]:
    index = {entity.id: n for n, entity in enumerate(document.entities or ())}
    return {(index[r.head], index[r.tail], r.type) for r in (document.gold if gold else document.relations) or ()}


def _facts(document: Document, triple: Triple) -> Iterator[tuple[str, ...]]:
    """The triple under every pair of its entities' mention names."""
    entities = document.entities or []
    heads, tails = ({m.name or document.quote(m) for m in entities[end].mentions} for end in triple[:2])
    return product(heads, tails, [triple[2]])


@dataclass
class TrainingFacts:
    """What the scores need to know about the training set."""

    facts: set[tuple[str, ...]] = field(default_factory=set)
    counts: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of(cls, documents: Iterable[Document]) -> Self:
        known = cls()
        for document in documents:
            for triple in triples_of(document, gold=True):
                known.facts.update(_facts(document, triple))
                known.counts[triple[2]] += 1
        return known


def evaluate(
    documents: Iterable[tuple[Document, set[Triple]]],
    training: TrainingFacts | None = None,
    frequent: Collection[str] | None = None,
) -> dict[str, Any]:
    """Score gold documents, each with the triples predicted for it.

    The frequent relations default to the training set's ten commonest, or without one the gold's.
    """
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    for document, predicted in documents:
        _tally(document, predicted, training or TrainingFacts(), tallies)
    if frequent is None:
        counts = training.counts if training else {kind: tally["gold"] for kind, tally in tallies.items()}
        frequent = commonest(counts)
    common = sum((tally for kind, tally in tallies.items() if kind in frequent), Counter[str]())
    rare = sum((tally for kind, tally in tallies.items() if kind not in frequent), Counter[str]())
    return {
        **_scores(common + rare),
        "freq_f1": _f1(common),
        "lt_f1": _f1(rare),
        "frequent": list(frequent),
        "per_relation": {kind: _scores(tallies[kind]) for kind in sorted(tallies)},
    }


def commonest(counts: Mapping[str, int]) -> list[str]:
    return sorted(counts, key=lambda kind: (-counts[kind], kind))[:FREQUENT_COUNT]


def _tally(
    document: Document, predicted: set[Triple], training: TrainingFacts, tallies: dict[str, Counter[str]]
) -> None:
    gold = triples_of(document, gold=True)
    starts = [start for start, _ in document.sentence_spans()]
    sentences = [{bisect_right(starts, m.start) for m in e.mentions} for e in document.entities or ()]
    gold_pairs, predicted_pairs = ({triple[:2] for triple in side} for side in (gold, predicted))
    for triple in gold | predicted:
        head, tail, kind = triple
        outcomes = ["gold"] * (triple in gold) + ["predicted"] * (triple in predicted)
        if len(outcomes) == 2:
            outcomes.append("correct")
            tallies[kind]["seen"] += not training.facts.isdisjoint(_facts(document, triple))
        elif triple in predicted:
            tallies[kind]["wrong" if (head, tail) in gold_pairs else "more"] += 1
        elif (head, tail) not in predicted_pairs:
            tallies[kind]["missed"] += 1
        reach = "intra_" if sentences[head] & sentences[tail] else "inter_"
        subsets = ["", reach, *["positive_"] * ((head, tail) in gold_pairs)]
        tallies[kind].update(subset + outcome for subset in subsets for outcome in outcomes)


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


def _f1(tally: Counter[str], subset: str = "") -> float:
    return _ratio(2 * tally[subset + "correct"], tally[subset + "gold"] + tally[subset + "predicted"])


def _scores(tally: Counter[str]) -> dict[str, float]:
    recall = _ratio(tally["correct"], tally["gold"])
    unseen = _ratio(tally["correct"] - tally["seen"], tally["predicted"] - tally["seen"])
    return {
        "precision": _ratio(tally["correct"], tally["predicted"]),
        "recall": recall,
        "f1": _f1(tally),
        "ign_f1": _ratio(2 * unseen * recall, unseen + recall),
        **{f"{subset}_f1": _f1(tally, f"{subset}_") for subset in ("intra", "inter", "positive")},
        **{count: tally[count] for count in ("gold", "predicted", "correct", "wrong", "missed", "more")},
    }
