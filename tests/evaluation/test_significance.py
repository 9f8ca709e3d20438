import numpy as np

from dure_core.evaluation.significance import paired_bootstrap


def sampled(rng, recalls, trials):
    """Counts for 80 documents of 20 triples, with one group for each trial. Nothing wrong is predicted."""
    correct = rng.binomial(20, recalls, (80, trials, 2))
    return np.stack([correct, 20 + correct], -1)


def test_the_interval_covers_the_true_difference_about_as_often_as_it_says():
    true = 2 * 0.6 / 1.6 - 2 * 0.5 / 1.5
    found = paired_bootstrap(sampled(np.random.default_rng(0), [0.5, 0.6], 400))
    assert 0.91 < np.mean([d.low <= true <= d.high for d in found]) < 0.98


def test_pairing_leaves_equal_models_no_difference():
    counts = sampled(np.random.default_rng(0), 0.5, 1)
    counts[:, :, 1] = counts[:, :, 0]
    (d,) = paired_bootstrap(counts)
    assert d.low == d.high == 0 < d.a == d.b
