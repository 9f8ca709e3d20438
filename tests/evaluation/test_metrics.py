import json
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dure_core import DureError, Entity, Mention, Relation, write_documents
from dure_core.evaluation import alignment
from dure_core.evaluation.calibration import Calibration, sigmoid
from dure_core.evaluation.generator_quality import diversity, perplexity
from dure_core.evaluation.metrics import TrainingFacts, evaluate
from dure_core.evaluation.predictions import match
from tests.samples import SHARED, marked, needs_shared, write_lines

GOLD = marked("[A:X] met [B:X] there. Then came [C:X].", ("A", "r", "B"), ("A", "r", "C"), ("B", "s", "C"))


@needs_shared
def test_scores_equal_the_re_docred_scorer(dure):
    files = SHARED / "redocred/test.json.gz", SHARED / "scorer/predictions.json.gz"
    frequent = "P17,P131,P27,P150,P175,P577,P463,P527,P495,P361"
    result = dure("evaluate", *files, "--train", SHARED / "redocred/labelled.json.gz", "--frequent", frequent, "--json")
    scores, expected = json.loads(result.out), json.loads((SHARED / "scorer/expected.json").read_text())
    assert {key: scores[key] for key in expected} == pytest.approx(expected, abs=1e-5)


def test_scores_worked_by_hand():
    triples = [("e0", "e1", "r"), ("e0", "e2", "r"), ("e0", "e2", "s"), ("e2", "e0", "r")]
    predicted = replace(GOLD, relations=[Relation(*triple) for triple in triples])
    training = TrainingFacts.of([marked("[A:X] [B:X]", ("A", "r", "B"))])
    scores = evaluate([(GOLD, predicted)], training)
    expected = {"precision": 1 / 2, "recall": 2 / 3, "f1": 4 / 7, "ign_f1": 4 / 9, "freq_f1": 4 / 5, "lt_f1": 0}
    expected |= {
        "intra_f1": 1,
        "inter_f1": 2 / 5,
        "positive_f1": 2 / 3,
        "correct": 2,
        "wrong": 1,
        "missed": 1,
        "more": 1,
    }
    assert {key: scores[key] for key in expected} == pytest.approx(expected)
    assert (scores["per_relation"]["r"]["recall"], scores["per_relation"]["s"]["recall"]) == (1, 0)


@pytest.mark.parametrize("format", ["jsonl", "leaderboard", "csv", "parquet", "label-studio"])
def test_predictions_match_in_every_format(tmp_path, format):
    write_documents([GOLD], tmp_path / "gold")
    write_documents([replace(GOLD, relations=GOLD.relations[:1])], tmp_path / "found", format)
    scores = evaluate(match(tmp_path / "gold", tmp_path / "found"))
    assert (scores["precision"], scores["recall"], scores["end_to_end"]) == (1, 1 / 3, False)


def test_repeated_leaderboard_rows_count_once(tmp_path):
    write_documents([GOLD], tmp_path / "gold")
    write_documents([GOLD, GOLD], tmp_path / "found", "leaderboard")
    assert evaluate(match(tmp_path / "gold", tmp_path / "found"))["f1"] == 1


def test_entities_may_come_in_any_order_and_rows_may_be_none(tmp_path):
    assert evaluate([(GOLD, replace(GOLD, entities=GOLD.entities[::-1]))])["strict_f1"] == 1
    write_documents([GOLD], tmp_path / "gold")
    assert evaluate(match(tmp_path / "gold", write_lines(tmp_path / "none", [])))["missed"] == 3


def test_end_to_end_scores_worked_by_hand():
    gold = marked("[Ada:X] met [Bo:X]. [Ada:X] saw [Cy:X].", ("Ada", "r", "Bo"), ("Ada", "r", "Cy"), ("Bo", "r", "Cy"))
    spans = {"first": (0, 3), "second": (12, 15), "bo": (8, 10), "cy": (20, 22), "c": (20, 21)}
    triples = [("first", "bo"), ("second", "bo"), ("first", "c"), ("bo", "cy")]
    entities = [Entity(name, "X", [Mention(*span)]) for name, span in spans.items()]
    scores = evaluate([(gold, replace(gold, entities=entities, relations=[Relation(*t, "r") for t in triples]))])
    expected = {"end_to_end": True, "precision": 2 / 4, "recall": 2 / 3, "strict_f1": 2 / 7, "mention_f1": 8 / 9}
    assert {key: scores[key] for key in expected} == pytest.approx(expected)


@given(st.lists(st.sets(st.integers(0, 3)), max_size=4))
def test_as_many_triples_are_matched_as_can_be(ends):
    gold, predicted = {(n, 9, "r") for n in range(4)}, [(n, len(ends), "r") for n in range(len(ends))]
    right = alignment.match(gold, predicted, [*map(sorted, ends), [9]])
    most = max(
        sum(own in options for own, options in zip(order, ends, strict=False)) for order in permutations(range(4))
    )
    assert len(right) == len(set(right.values())) == most and all(g[0] in ends[p[0]] for p, g in right.items())


def test_evidence_and_calibration_worked_by_hand():
    first, second = GOLD.sentence_spans()
    gold = replace(GOLD, relations=[Relation("e0", "e1", "r", evidence=[first]), Relation("e0", "e2", "r")])
    found = [Relation("e0", tail, kind, "model", 0.9, [first, second]) for tail in ("e1", "e2") for kind in "rs"]
    scores = evaluate([(gold, replace(gold, relations=found))])
    assert (scores["evidence_f1"], scores["calibration_error"]) == pytest.approx((2 / 3, 0.4))


@pytest.mark.parametrize(("change", "cause"), [({"title": "other"}, "no document 'other'"), ({"t_idx": 9}, "number 9")])
def test_a_prediction_that_fits_no_gold_is_a_fault(tmp_path, change, cause):
    write_documents([GOLD], tmp_path / "gold")
    rows = write_lines(tmp_path / "rows", [{"title": "d", "h_idx": 0, "t_idx": 1, "r": "r"} | change])
    with pytest.raises(DureError, match=cause):
        list(match(tmp_path / "gold", rows))


def test_calibration_recovers_the_truth_and_the_best_threshold():
    rng = np.random.default_rng(0)
    margins = rng.normal(-2, 4, 20_000).round(1)
    correct = rng.random(len(margins)) < sigmoid(0.5 * margins + 1)
    fitted = Calibration.fit(margins, correct, correct.sum() + 500)

    def f1(threshold):
        return correct[margins > threshold].sum() / ((margins > threshold).sum() + correct.sum() + 500)

    assert (fitted.slope, fitted.intercept) == pytest.approx((0.5, 1), abs=0.06)
    assert f1(fitted.threshold) == max(map(f1, np.unique(margins)))
    assert correct[margins > fitted.floor(min_precision=0.9)].mean() == pytest.approx(0.9025, abs=0.0025)
    assert fitted.probability(np.array(fitted.floor(min_score=0.8))) == pytest.approx(0.8)
    with pytest.raises(DureError, match=r"reaches at most 0\.50"):
        Calibration.fit(np.ones(40), np.arange(40) % 2 == 0, 20).floor(min_precision=0.9)


def test_calibration_survives_a_tiny_or_hopeless_dev_set():
    fitted = Calibration.fit(np.array([9.0, -9.0]), np.array([True, False]), 1)
    assert -9 < fitted.threshold < 9 and 0.5 < fitted.probability(np.array([1.0]))[0] < 1
    assert Calibration.fit(np.array([1.0]), np.array([False]), 3) == Calibration()


def test_generator_quality():
    assert (diversity(["a b c d"]), diversity(["a b c d"] * 2)) == pytest.approx((1, 0.5))
    fluent, shuffled = (
        perplexity([t], "distilbert/distilgpt2") for t in ("She was born in Rome.", "in She Rome. born was")
    )
    assert 1 < fluent < shuffled
