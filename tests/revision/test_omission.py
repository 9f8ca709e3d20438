"""Estimating what is true from labels that leave some of it out."""

import numpy as np
import pytest

from dure_core.evaluation.calibration import sigmoid
from dure_core.revision.omission import estimate, track_record

COUNT, GROUP = 8000, 8


def estimated(odds, signs, relations, labelled):
    return estimate(odds, signs, relations, labelled, np.bincount(relations[labelled]))


def test_each_relations_missing_share_is_recovered():
    rng, shares = np.random.default_rng(0), np.array([0.9, 0.4])
    odds, relations = rng.normal(0, 3, COUNT), rng.integers(2, size=COUNT)
    labelled = (rng.logistic(size=COUNT) < odds) & (rng.random(COUNT) < shares[relations])
    np.testing.assert_allclose(estimated(odds / 2, {}, relations, labelled).labelled_shares, shares, atol=0.05)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("skips_groups", "least_gain"), [(False, 1.1), (True, 0.95)])
def test_other_labels_help_unless_they_are_missing_too(seed, skips_groups, least_gain):
    """The scorer errs by group. The labeller leaves out 30%, of single triples or of whole groups."""
    rng, groups = np.random.default_rng(seed), np.arange(COUNT) // GROUP
    odds = rng.normal(-2, 4, COUNT)
    true = rng.logistic(size=COUNT) < odds + rng.normal(0, 3, COUNT // GROUP)[groups]
    labelled = true & (rng.random(COUNT)[groups if skips_groups else slice(None)] > 0.3)
    another = np.bincount(groups, labelled)[groups] > labelled
    record = track_record(groups[:, None], 0.7 * sigmoid(odds / 2), labelled)
    signs = {"head has another": another, "head's record": record}
    omission = estimated(odds / 2, signs, np.zeros(COUNT, int), labelled)

    def found(scores):
        return true[~labelled][np.argsort(-scores[~labelled])[:800]].sum()

    assert omission.missing_share == pytest.approx(0.3, abs=0.08)
    assert found(omission.if_unlabelled) >= least_gain * found(odds)


def test_a_track_record_never_reads_the_candidates_own_label():
    groups, chances = np.array([[0, 1], [0, 1], [1, 0]]), np.array([0.5, 0.5, 0.9])
    record = track_record(groups, chances, np.array([True, False, True]))
    np.testing.assert_allclose(record, np.log([0.5, 1.5, 1]))
