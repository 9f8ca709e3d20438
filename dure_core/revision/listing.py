"""An audit's lists, from the scorers' verdicts and the labels themselves."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from dure_core.documents.corpus import read_documents
from dure_core.documents.document import Document, Entity
from dure_core.documents.schema import Schema
from dure_core.documents.sentences import Span, mentioning
from dure_core.evaluation.calibration import Array, sigmoid
from dure_core.evaluation.metrics import triples_of
from dure_core.evaluation.rule_mining import Fact, applied
from dure_core.files import create_text, json_line, read_json, write_json
from dure_core.model.adjustment import Rule
from dure_core.revision import layout
from dure_core.revision.duplicates import namesakes
from dure_core.revision.omission import Omission, estimate, track_record
from dure_core.revision.rules import confidences, mirror_rules
from dure_core.revision.scorers import HOPELESS, Scores, held_out
from dure_core.steps import step

Record = dict[str, Any]
_LEAST_TRUE = 0.2  # the loosened threshold
_LEAST_CONFIDENCE = 0.5
_LEAST_DOUBT = 0.25
_FOUND = -2.0  # the log odds from which a scorer counts as knowing a label
_KNOWN_LABELS, _RARITY = 10, 0.25


@step(version=4)
def list_findings(out: Path, folds: Path, scored: Sequence[Path], given: Sequence[Rule]) -> None:
    audit = _Audit(folds, Scores.load(scored), given)
    lists = {
        layout.MISSING: audit.missing(),
        layout.IMPLIED: audit.implied(),
        layout.WRONG: audit.wrong(),
        layout.DUPLICATES: audit.duplicates(),
    }
    counts = {}
    for kind, records in lists.items():
        worth = audit.worth if kind == layout.MISSING else itemgetter("score")
        ranked = sorted(records, key=lambda r: (-worth(r), r["document"], r["head"], r["tail"], r["type"]))
        counts[kind] = len(ranked)
        with create_text(out / layout.LISTS[kind]) as stream:
            stream.writelines(json_line(record | {"score": round(record["score"], 4)}) for record in ranked)
    write_json(out / layout.SUMMARY, read_json(folds / layout.SUMMARY) | {"listed": counts} | audit.summary())


class _Audit:
    """Documents are numbered fold by fold, as in the scores."""

    def __init__(self, folds: Path, scores: Scores, given: Sequence[Rule]) -> None:
        self._schema, self._scores = Schema.load(folds / layout.SCHEMA), scores
        self._documents = [document for fold in held_out(folds) for document in read_documents(fold)]
        self._sentences = cache(lambda number: self._documents[number].sentence_spans())
        self._labels = _labels(self._documents)
        self._reviewed = set(_reviewed(self._documents))
        # The folds also hold what a given schema implies.
        numbers = {document.id: n for n, document in enumerate(self._documents)}
        corpus = (d for d in read_documents(folds / layout.CORPUS) if d.gold)
        self._written = {(numbers[d.id], *triple) for d in corpus for triple in triples_of(d, gold=True)}
        self._rules = confidences(self._labels) | dict.fromkeys([*mirror_rules(self._schema), *given], 1.0)
        kinds = list(self._schema.index)
        self._facts: list[Fact] = [(d, head, tail, kinds[r]) for d, head, tail, r in scores.triples.tolist()]
        self._likely, counts = np.flatnonzero(scores.likely), Counter(fact[3] for fact in self._labels)
        self._counts = np.array([counts[kind] for kind in kinds], np.int32)
        self._omission = self._estimated()

    def missing(self) -> Iterator[Record]:
        for row, true, chance in zip(self._likely, self._omission.true, self._omission.if_unlabelled, strict=True):
            if (
                true >= _LEAST_TRUE
                and not self._scores.labelled[row]
                and (fact := self._facts[row]) not in self._reviewed
            ):
                sentences = self._sentences(fact[0])
                yield self._record(fact, chance, [sentences[n] for n in sorted(self._scores.evidence[row]) if n >= 0])

    def worth(self, missing: Record) -> float:
        """What asking is likely to teach: one more label counts for less, the more its relation has."""
        labels = self._counts[self._schema.index[missing["type"]]]
        return float(missing["score"] / (labels + _KNOWN_LABELS) ** _RARITY)

    def implied(self) -> Iterator[Record]:
        best: dict[Fact, Rule] = {}
        for rule, fact in applied(self._confident(), sorted(self._labels)):
            if fact not in best or self._rules[rule] > self._rules[best[fact]]:
                best[fact] = rule
        for fact in best.keys() - self._written - self._reviewed:
            head, tail = self._ends(fact)
            if head is not tail and self._schema.relations[self._schema.index[fact[3]]].allows(head.type, tail.type):
                yield self._record(fact, self._rules[best[fact]]) | {"rule": best[fact].described(self._schema)}

    def wrong(self) -> Iterator[Record]:
        """Labels that the scorer rejects, the more so if it knows their relation and sees another between the two."""
        scores, rivals = self._scores, dict[tuple[int, ...], int]()
        for row in np.argsort(scores.odds):
            if not scores.labelled[row]:
                rivals[_pair(self._facts[row])] = row
        relations, chances = scores.triples[:, 3], sigmoid(scores.odds)
        known = np.bincount(relations, scores.labelled & (scores.odds > _FOUND), len(self._counts)) / (self._counts + 2)
        for row in np.flatnonzero(scores.labelled & (scores.odds < _FOUND)):
            rival = rivals.get(_pair(fact := self._facts[row]))
            against = 0 if rival is None else chances[rival]
            doubt = known[relations[row]] * scores.odds[row] / HOPELESS * (1 + against) / 2
            if doubt >= _LEAST_DOUBT and fact in self._written and fact not in self._reviewed:
                instead = {"instead": self._triple(self._facts[rival])} if rival is not None and against > 0.5 else {}
                yield self._record(fact, doubt) | instead

    def duplicates(self) -> Iterator[Record]:
        for number, document in enumerate(self._documents):
            places = {entity.id: n for n, entity in enumerate(document.entities or ())}
            for first, second, overlap in namesakes(document):
                yield self._record((number, places[first.id], places[second.id], first.type), overlap)

    def summary(self) -> Record:
        shares = zip(
            self._schema.relations, self._counts.tolist(), self._omission.labelled_shares.tolist(), strict=True
        )
        return {
            "missing_share": round(self._omission.missing_share, 4),
            "relations": {r.id: {"labels": n, "missing_share": round(1 - share, 4)} for r, n, share in shares if n},
            "rules": {rule.described(self._schema): round(self._rules[rule], 4) for rule in self._confident()},
        }

    def _confident(self) -> list[Rule]:
        confident = (rule for rule, confidence in self._rules.items() if confidence >= _LEAST_CONFIDENCE)
        return sorted(confident, key=lambda rule: (-self._rules[rule], repr(rule)))

    def _estimated(self) -> Omission:
        """From the scorer's odds, and what the labels of the document's other pairs say."""
        heads = Counter((d, head, kind) for d, head, _, kind in self._labels)
        tails = Counter((d, tail, kind) for d, _, tail, kind in self._labels)
        chains = defaultdict[Fact, float](float)
        for rule, fact in applied((rule for rule in self._rules if rule.kind == "chain"), self._labels):
            chains[fact] = max(chains[fact], self._rules[rule])

        scores, likely = self._scores, self._likely
        triples, odds, labelled = scores.triples[likely], scores.odds[likely], scores.labelled[likely]
        facts, chances = [self._facts[row] for row in likely], sigmoid(odds)
        signs: dict[str, Array] = {
            "head has another": np.where(labelled < [heads[d, h, kind] for d, h, _, kind in facts], 1.0, 0.0),
            "tail has another": np.where(labelled < [tails[d, t, kind] for d, _, t, kind in facts], 1.0, 0.0),
            "chain": np.array([chains.get(fact, 0.0) for fact in facts]),
            "head's record": track_record(triples[:, [0, 1, 3]], chances, labelled),
            "tail's record": track_record(triples[:, [0, 2, 3]], chances, labelled),
        }
        return estimate(odds, signs, triples[:, 3], labelled, self._counts)

    def _ends(self, fact: Fact) -> tuple[Entity, Entity]:
        entities = self._documents[fact[0]].entities or []
        return entities[fact[1]], entities[fact[2]]

    def _triple(self, fact: Fact) -> Record:
        head, tail = self._ends(fact)
        return {"head": head.id, "tail": tail.id, "type": fact[3]}

    def _record(self, fact: Fact, score: float, evidence: Sequence[Span] = ()) -> Record:
        document, ends = self._documents[fact[0]], self._ends(fact)
        spans = evidence or mentioning(self._sentences(fact[0]), *([m.start for m in e.mentions] for e in ends))
        return {
            "document": document.id,
            **self._triple(fact),
            "score": float(score),
            "evidence": [{"start": start, "end": end} for start, end in spans],
            "head_name": document.name_of(ends[0]),
            "tail_name": document.name_of(ends[1]),
        }


def _pair(fact: Fact) -> tuple[int, ...]:
    return fact[0], *sorted(fact[1:3])


def _labels(documents: Iterable[Document]) -> set[Fact]:
    return {(n, *triple) for n, document in enumerate(documents) for triple in triples_of(document, gold=True)}


def _reviewed(documents: Iterable[Document]) -> Iterator[Fact]:
    for number, document in enumerate(documents):
        places = {entity.id: n for n, entity in enumerate(document.entities or ())}
        for review in document.reviews or ():
            if review.type is not None and places.keys() >= {review.head, review.tail}:
                yield number, places[review.head], places[review.tail], review.type
