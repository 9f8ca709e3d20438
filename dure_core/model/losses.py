"""The classifier's losses and the generator's ranking loss, each summed over its rows."""

import math

import torch
from torch import Tensor
from torch.nn import functional

_SQUARED_MARGIN = 0.25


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


def positive_unlabelled_loss(logits: Tensor, targets: Tensor, rates: Tensor, label_recall: float) -> Tensor:
    """SSR-PU of Wang et al. (2022): a squared ranking loss, for which some unlabelled pairs are true.

    `rates` are the shares of all pairs that are labelled with each relation, and `label_recall` is the share of
    true triples that are labelled. The risks are estimated from the given rows.
    """
    true, over = targets > 0.5, margins(logits)
    priors = (rates / label_recall).clamp(1e-9, 0.99).maximum(rates)
    hidden = (priors - rates) / (1 - rates).clamp(min=1e-9)

    def risk(rows: Tensor, sign: int) -> Tensor:
        return ((sign * over - _SQUARED_MARGIN) ** 2 * rows).sum(0) / (4 * rows.sum(0).clamp(min=1))

    negative = (1 - priors) / (1 - hidden) * (risk(~true, -1) - hidden * risk(true, -1))
    positive = (priors * (1 - priors)).sqrt() * risk(true, 1)
    # A negative risk below zero is overfitted, and is stepped back from (Kiryo et al., 2017).
    return (negative + positive).where(negative >= 0, -negative).sum() * len(logits)


def ranking_loss(better: Tensor, worse: Tensor, margin: float) -> Tensor:
    """Eq. 4, from the log-likelihoods of x+ and x-."""
    return torch.relu(margin - better + worse).sum()
