"""How likely each candidate is to be true, where only some of the true triples are labelled.

A true triple of relation r is labelled with chance c(r), whatever the scorer thinks of it (Elkan and Noto, 2008). So
among the likeliest candidates, the labelled share levels off at c(r).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import logsigmoid

from dure_core.evaluation.calibration import Array
from dure_core.model.vocabulary import Ints

SIGNS = ("odds", "one", "head has another", "tail has another", "chain")
# Normal priors on the weight of each sign and, last, on the log odds of c.
_MEANS = (1.0, 0.0, 0.0, 0.0, 0.0, 2.0)
_SPREADS = (1.0, 1.0, 1.0, 1.0, 1.0, 1.5)
_RELATION_SPREADS = (0.0, 0.5, 1.0, 1.0, 0.0, 0.5)


@dataclass(frozen=True)
class Omission:
    true: Array
    """For each candidate, before looking at its own label."""
    labelled_shares: Array
    """c for each relation."""

    @classmethod
    def fit(cls, signs: Array, relations: Ints, labelled: NDArray[np.bool_], count: int) -> Self:
        """`signs` are [candidates, SIGNS]. Whether a triple is a candidate must not depend on its label."""
        x, kinds, y = torch.tensor(signs), torch.tensor(relations, dtype=torch.long), torch.tensor(labelled)
        means, spreads, own_spreads = map(x.new_tensor, (_MEANS, _SPREADS, _RELATION_SPREADS))
        deviations = x.new_zeros(1 + count, len(means), requires_grad=True)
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
        return cls(*(part.detach().sigmoid().numpy() for part in log_odds()))

    def missing_share(self, labels: Ints) -> float:
        """Of all true triples, given each relation's count of labels."""
        return float(1 - labels.sum() / (labels / self.labelled_shares).sum())

    def if_unlabelled(self, missing_share: float) -> Array:
        """The chance that each candidate is true, given that it has no label.

        The overall share ranks better here than each relation's own, which rests on few candidates.
        """
        chances: Array = self.true * missing_share / (1 - self.true * (1 - missing_share))
        return chances
