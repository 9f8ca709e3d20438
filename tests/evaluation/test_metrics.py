import json
from dataclasses import replace

import numpy as np
import pytest

from dure_core import DureError, write_documents
from dure_core.evaluation.calibration import Calibration, sigmoid
from dure_core.evaluation.generator_quality import diversity, perplexity
from dure_core.evaluation.metrics import TrainingFacts, evaluate, triples_of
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
    predicted = {(0, 1, "r"), (0, 2, "r"), (0, 2, "s"), (2, 0, "r")}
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


def test_predictions_match_in_either_format_and_any_entity_order(tmp_path):
    write_documents([GOLD], tmp_path / "gold")
    write_documents([replace(GOLD, entities=GOLD.entities[::-1])], tmp_path / "documents")
    write_documents([GOLD, GOLD], tmp_path / "rows", "leaderboard")
    for name in ("documents", "rows"):
        assert list(match(tmp_path / "gold", tmp_path / name)) == [(GOLD, triples_of(GOLD, gold=True))]
    assert list(match(tmp_path / "gold", write_lines(tmp_path / "none", []))) == [(GOLD, set())]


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
