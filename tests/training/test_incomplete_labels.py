from dataclasses import replace

import numpy as np
import pytest
import torch

from dure_core.files import read_json
from dure_core.model.losses import positive_unlabelled_loss
from dure_core.selftrain import fitting
from dure_core.settings import RankSettings
from dure_core.training.loop import LOSS_FILE


@pytest.mark.parametrize("label_recall", [1, 0.5, 0.25])
def test_the_risk_of_partly_labelled_pairs_estimates_that_of_fully_labelled_ones(label_recall):
    generator = torch.Generator().manual_seed(0)
    true = torch.rand(200_000, 1, generator=generator) < 0.2
    margins = torch.randn(len(true), 1, generator=generator) + 2 * true - 1
    labelled = true & (torch.rand(len(true), 1, generator=generator) < label_recall)
    logits = torch.cat([0 * margins, margins], 1)
    risk = positive_unlabelled_loss(logits, labelled.float(), labelled.float().mean(0), label_recall) / len(true)
    full = 0.8 * ((margins[~true] + 0.25) ** 2).mean() + (0.2 * 0.8) ** 0.5 * ((margins[true] - 0.25) ** 2).mean()
    assert risk.item() == pytest.approx(full.item() / 4, rel=0.03)


def first_losses(trained, ranks=RankSettings(), **changes):  # noqa: B008
    training = replace(trained.job.training, precision="fp32", generator=False, joining=1, **changes)
    model = fitting.train(trained.store, replace(trained.job, steps=3, training=training, ranks=ranks), trained.dev)
    return np.array(read_json(model / LOSS_FILE)["classifier"])


def test_negative_sampling_drops_only_negatives_and_the_same_in_any_layout(trained):
    few, some, every = (first_losses(trained, negatives=share) for share in (0.001, 0.5, 1))
    assert 0 < few[0] < some[0] < every[0]
    np.testing.assert_allclose(first_losses(trained, RankSettings(accumulation=2), negatives=0.5), some, rtol=1e-3)


def test_the_positive_unlabelled_loss_trains(trained):
    losses = first_losses(trained, loss="positive-unlabelled", head_learning_rate=0.01)
    assert losses[-1] < losses[0]
