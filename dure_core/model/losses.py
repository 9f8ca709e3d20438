"""The classifier's two losses and the generator's ranking loss, each summed over its rows."""

import math

import torch
from torch import Tensor
from torch.nn import functional


def margins(logits: Tensor) -> Tensor:
    """[pairs, relations] by how much each relation beats the threshold class."""
    return logits[:, 1:] - logits[:, :1]


def cross_entropy_loss(logits: Tensor, targets: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(margins(logits), targets, reduction="sum")


def adaptive_threshold_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Eq. 1: true relations rank above the threshold class, which ranks above the false ones."""
    true, over = targets > 0.5, margins(logits)

    def log_total(members: Tensor) -> Tensor:  # over the members and the threshold, whose margin is 0
        return functional.pad(over.masked_fill(~members, -math.inf), (1, 0)).logsumexp(1)

    return ((log_total(true)[:, None] - over) * true).sum() + log_total(~true).sum()


def ranking_loss(better: Tensor, worse: Tensor, margin: float) -> Tensor:
    """Eq. 4, from the log-likelihoods of x+ and x-."""
    return torch.relu(margin - better + worse).sum()


CLASSIFIER_LOSSES = {"cross-entropy": cross_entropy_loss, "adaptive-threshold": adaptive_threshold_loss}
