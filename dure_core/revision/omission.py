"""How likely each candidate is to be true, where only some of the true triples are labelled.

A true triple of relation r is labelled with chance c(r), whatever the scorer thinks of it (Elkan and Noto, 2008). So
among the likeliest candidates, the labelled share levels off at c(r).
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import logsigmoid

from dure_core.evaluation.calibration import Array
from dure_core.model.vocabulary import Ints

# Normal priors: a weight's mean, its spread, and the spread of each relation's own about it.
_SIGN_PRIORS = {
    "odds": (1.0, 1.0, 0.0),
    "bias": (0.0, 1.0, 0.5),
    "head has another": (0.0, 1.0, 1.0),
    "tail has another": (0.0, 1.0, 1.0),
    "chain": (0.0, 1.0, 0.0),
    "head's record": (0.0, 1.0, 0.3),
    "tail's record": (0.0, 1.0, 0.3),
}
_SHARE_PRIOR = 2.0, 1.5, 0.5  # on the log odds of c
_IMAGINED_LABELS = 0.5


def track_record(groups: Ints, chances: Array, labelled: NDArray[np.bool_]) -> Array:
    """The log ratio of labels to expected labels among the other candidates with the same row in `groups`.

    A scorer that misreads an entity is wrong about it many times over, and none of those candidates has a label.
    """
    numbers = np.unique(groups, axis=0, return_inverse=True)[1]
    found, expected = (np.bincount(numbers, own)[numbers] - own + _IMAGINED_LABELS for own in (labelled, chances))
    ratios: Array = np.log(found / expected)
    return ratios


@dataclass(frozen=True)
class Omission:
    true: Array
    """For each candidate, before looking at its own label."""
    if_unlabelled: Array
    """The chance that each candidate is true, given that it has no label."""
    labelled_shares: Array
    """c for each relation."""
    missing_share: float
    """Of all true triples."""


def estimate(
    odds: Array, signs: Mapping[str, Array], relations: Ints, labelled: NDArray[np.bool_], counts: Ints
) -> Omission:
    """`signs` are read off the other labels, and `counts` are each relation's. Candidacy must not depend on a label.

    Where a labeller skips a whole document's triples of a relation, the other labels make those look false, and
    nothing seems to be missing. So they are trusted only for the part of the scorer's estimate that they confirm.
    """
    alone = {"odds": odds, "bias": np.ones(len(odds))}
    plain, informed = (_fit(own, relations, labelled, counts) for own in (alone, {**alone, **signs}))
    trust = min(1.0, informed.missing_share / plain.missing_share)
    return replace(
        plain,
        true=trust * informed.true + (1 - trust) * plain.true,
        if_unlabelled=trust * informed.if_unlabelled + (1 - trust) * plain.if_unlabelled,
    )


def _fit(signs: Mapping[str, Array], relations: Ints, labelled: NDArray[np.bool_], counts: Ints) -> Omission:
    x = torch.tensor(np.column_stack(list(signs.values())))
    kinds, y = torch.tensor(relations, dtype=torch.long), torch.tensor(labelled)
    means, spreads, own_spreads = x.new_tensor([*(_SIGN_PRIORS[name] for name in signs), _SHARE_PRIOR]).T
    deviations = x.new_zeros(1 + len(counts), len(means), requires_grad=True)
    optimizer = torch.optim.LBFGS([deviations], max_iter=200, line_search_fn="strong_wolfe")

    def log_odds() -> tuple[Tensor, Tensor]:
        weights = means + spreads * deviations[0] + own_spreads * deviations[1:]
        return (x * weights[kinds, :-1]).sum(1), weights[:, -1]

    def loss() -> Tensor:
        optimizer.zero_grad()
        true, shares = log_odds()
        unlabelled = torch.logaddexp(logsigmoid(-true), logsigmoid(true) + logsigmoid(-shares)[kinds])
        likelihood = torch.where(y, logsigmoid(true) + logsigmoid(shares)[kinds], unlabelled).sum()
        (total := deviations.square().sum() / 2 - likelihood).backward()
        return total

    optimizer.step(loss)
    true, shares = (part.detach().sigmoid().numpy() for part in log_odds())
    # The overall share ranks better than each relation's own, which rests on few candidates.
    missing = float(1 - counts.sum() / (counts / shares).sum())
    return Omission(true, true * missing / (1 - true * (1 - missing)), shares, missing)
