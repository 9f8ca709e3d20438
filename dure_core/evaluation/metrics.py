"""The Re-DocRED scores, overall and for each relation, and those of entities, evidence and calibration."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any, Self

from dure_core.documents.document import Document, Relation
from dure_core.evaluation.alignment import Triple, counterparts, match, spans_of

FREQUENT_COUNT = 10
_SCORE_BINS = 10


def relations_of(document: Document, gold: bool) -> dict[Triple, Relation]:
    index = {entity.id: n for n, entity in enumerate(document.entities or ())}
    return {(index[r.head], index[r.tail], r.type): r for r in (document.gold if gold else document.relations) or ()}


def triples_of(document: Document, gold: bool) -> set[Triple]:
    return set(relations_of(document, gold))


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
    documents: Iterable[tuple[Document, Document]],
    training: TrainingFacts | None = None,
    frequent: Collection[str] | None = None,
) -> dict[str, Any]:
    """Score gold documents, each with its prediction.

    The frequent relations default to the training set's ten commonest, or without one the gold's.
    """
    tally = _Tally(training or TrainingFacts())
    for gold, predicted in documents:
        tally.add(gold, predicted)
    relations, parts = tally.relations, tally.parts
    if frequent is None:
        frequent = commonest(training.counts if training else {kind: own["gold"] for kind, own in relations.items()})
    common = sum((own for kind, own in relations.items() if kind in frequent), Counter[str]())
    rare = sum((own for kind, own in relations.items() if kind not in frequent), Counter[str]())
    scores = {
        **_scores(common + rare),
        "freq_f1": _f1(common),
        "lt_f1": _f1(rare),
        "strict_f1": _f1(parts, "strict_"),
    }
    if tally.end_to_end:
        scores |= {f"{part}_f1": _f1(parts, f"{part}_") for part in ("mention", "typed_mention", "entity")}
    if parts["evidence_predicted"]:
        scores["evidence_f1"] = _f1(parts, "evidence_")
    if parts["scored"]:
        scores["calibration_error"] = sum(map(abs, tally.surplus)) / parts["scored"]
    per_relation = {kind: _scores(relations[kind]) for kind in sorted(relations)}
    return {**scores, "end_to_end": tally.end_to_end, "frequent": list(frequent), "per_relation": per_relation}


def has_long_tail(scores: Mapping[str, Any]) -> bool:
    """Without one, `lt_f1` is 0."""
    return any(kind not in scores["frequent"] for kind in scores["per_relation"])


def shown(scores: Mapping[str, Any]) -> dict[str, Any]:
    """The scores, without that of a long tail which does not exist."""
    return {key: value for key, value in scores.items() if key != "lt_f1" or has_long_tail(scores)}


def commonest(counts: Mapping[str, int]) -> list[str]:
    return sorted(counts, key=lambda kind: (-counts[kind], kind))[:FREQUENT_COUNT]


class _Tally:
    def __init__(self, training: TrainingFacts) -> None:
        self._training = training
        self.relations: dict[str, Counter[str]] = defaultdict(Counter)
        self.parts: Counter[str] = Counter()
        self.surplus = [0.0] * _SCORE_BINS
        """In each range of scores, their sum less the number of right triples."""
        self.end_to_end = False

    def add(self, gold: Document, predicted: Document) -> None:
        true, found = relations_of(gold, gold=True), relations_of(predicted, gold=False)
        ranked = sorted(found, key=lambda triple: -(found[triple].score or 0))
        entities = gold.entities or (), predicted.entities or ()
        ends = counterparts(*entities)
        right = match(set(true), ranked, ends)
        self._count("strict", len(true), len(found), len(match(set(true), ranked, counterparts(*entities, True))))
        self._entities(gold, predicted)
        starts = [start for start, _ in gold.sentence_spans()]
        self._triples(gold, predicted, set(true), ranked, right, ends, starts)
        for triple, relation in found.items():
            if relation.score is not None:
                self.parts["scored"] += 1
                place = max(0, min(_SCORE_BINS - 1, int(relation.score * _SCORE_BINS)))
                self.surplus[place] += relation.score - (triple in right)
            if triple in right and (cited := true[right[triple]].evidence):
                sides = cited, relation.evidence or ()
                self._compare("evidence", *({bisect_right(starts, start) for start, _ in side} for side in sides))

    def _count(self, part: str, gold: int, predicted: int, correct: int) -> None:
        self.parts.update({f"{part}_gold": gold, f"{part}_predicted": predicted, f"{part}_correct": correct})

    def _compare(self, part: str, gold: set[Any], predicted: set[Any]) -> None:
        self._count(part, len(gold), len(predicted), len(gold & predicted))

    def _entities(self, *documents: Document) -> None:
        sides = [[(spans_of(entity), entity.type) for entity in d.entities or ()] for d in documents]
        gold, predicted = ({spans for spans, _ in side} for side in sides)
        self.end_to_end |= documents[1].entities is not None and gold != predicted
        self._compare("entity", gold, predicted)
        self._compare("mention", *({span for spans in side for span in spans} for side in (gold, predicted)))
        self._compare("typed_mention", *({(span, kind) for spans, kind in side for span in spans} for side in sides))

    def _triples(
        self,
        gold: Document,
        predicted: Document,
        true: set[Triple],
        found: list[Triple],
        right: dict[Triple, Triple],
        ends: list[list[int]],
        starts: list[int],
    ) -> None:
        gold_sentences, own_sentences = (
            [{bisect_right(starts, m.start) for m in e.mentions} for e in d.entities or ()] for d in (gold, predicted)
        )

        def count(triple: Triple, sentences: list[set[int]], positive: bool, *outcomes: str) -> None:
            reach = "intra_" if sentences[triple[0]] & sentences[triple[1]] else "inter_"
            subsets = ["", reach, *["positive_"] * positive]
            self.relations[triple[2]].update(subset + outcome for subset in subsets for outcome in outcomes)

        gold_pairs, matched = {triple[:2] for triple in true}, set(right.values())
        predicted_pairs = {pair for head, tail, _ in found for pair in product(ends[head], ends[tail])}
        for triple in true:
            count(triple, gold_sentences, True, "gold", *["predicted", "correct"] * (triple in matched))
            own = self.relations[triple[2]]
            own["seen"] += triple in matched and not self._training.facts.isdisjoint(_facts(gold, triple))
            own["missed"] += triple[:2] not in predicted_pairs
        for triple in found:
            if triple not in right:
                positive = not gold_pairs.isdisjoint(product(ends[triple[0]], ends[triple[1]]))
                count(triple, own_sentences, positive, "predicted")
                self.relations[triple[2]]["wrong" if positive else "more"] += 1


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
