"""The decision threshold and the map from margins to probabilities, both fitted on dev."""

import math
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from dure_core.errors import DureError

Array = NDArray[np.floating[Any]]
# Candidates this far below the threshold still inform the fit; the mass of hopeless ones would bend it.
_FITTED_DEPTH = 2.0
_OFFSET_PRIOR = 10.0  # the precision of a normal prior on log odds
_LEAST_PREDICTIONS = 20  # a precision that fewer reach is luck


def sigmoid(values: Array) -> Array:
    squashed: Array = 0.5 + 0.5 * np.tanh(values / 2)
    return squashed


@dataclass(frozen=True)
class Calibration:
    threshold: float = 0.0
    slope: float = 1.0
    intercept: float = 0.0
    precisions: list[float] = field(default_factory=list)
    """The lowest threshold at which dev's precision is 1%, 2% and so on, as far as it gets."""

    def probability(self, margins: Array) -> Array:
        return sigmoid(self.slope * margins.astype(np.float64) + self.intercept)

    def floor(self, min_score: float | None = None, min_precision: float | None = None) -> float:
        """The margin that a triple must exceed. Without a wish, it is the one with the best F1."""
        floors = []
        for name, wish in (("score", min_score), ("precision", min_precision)):
            if wish is not None and not 0.01 <= wish <= 1:
                raise DureError(f"The least {name} must be from 0.01 to 1, not {wish}.")
        if min_score is not None:
            odds = min_score / max(1 - min_score, 5e-5)  # scores are rounded to four places
            floors.append((math.log(odds) - self.intercept) / self.slope)
        if min_precision is not None:
            if (percent := math.ceil(round(100 * min_precision, 6))) > len(self.precisions):
                raise DureError(f"On dev, this model's precision reaches at most {len(self.precisions) / 100:.2f}.")
            floors.append(self.precisions[percent - 1])
        return max(floors, default=self.threshold)

    def offsets(self, margins: Array, correct: NDArray[np.bool_], groups: NDArray[Any], count: int) -> Array:
        """[count] what to add to each group's margins to calibrate them, held towards 0 where dev says little."""
        near, shifts = margins > self.threshold - _FITTED_DEPTH, np.zeros(count)
        margins, correct, groups = margins[near], correct[near], groups[near]
        # The logistic loss curves by at most a quarter, so these steps never overshoot.
        curvature = np.bincount(groups, minlength=count) / 4 + _OFFSET_PRIOR
        for _ in range(50):
            errors = correct - self.probability(margins + shifts[groups] / self.slope)
            shifts += (np.bincount(groups, errors, count) - _OFFSET_PRIOR * shifts) / curvature
        return shifts / self.slope

    @classmethod
    def fit(cls, margins: Array, correct: NDArray[np.bool_], gold_count: int) -> Self:
        """The threshold with the best micro F1, and Platt scaling. `gold_count` includes unlisted triples."""
        if not correct.any():
            return cls()
        order = np.argsort(-margins)
        margins, correct = margins[order].astype(np.float64), correct[order]
        below = np.append(margins[1:], margins[-1] - 1e-4)  # nothing is known of what lies lower
        counts, cuts = np.arange(1, len(margins) + 1), (margins + below) / 2
        right = np.cumsum(correct) * (margins > below)  # no threshold separates equal margins
        threshold = float(cuts[np.argmax(right / (counts + gold_count))])
        near = margins > threshold - _FITTED_DEPTH
        enough = counts >= min(_LEAST_PREDICTIONS, int(correct.sum()))
        reached = (cuts[enough & (100 * right >= percent * counts)] for percent in range(1, 101))
        precisions = [float(own[-1]) for own in reached if len(own)]
        return cls(threshold, *_platt(margins[near], correct[near]), precisions)


def _platt(margins: Array, correct: NDArray[np.bool_]) -> tuple[float, float]:
    """Logistic regression, held towards the model's own scale so that a tiny dev set cannot mislead it."""
    inputs, prior = np.stack([margins, np.ones_like(margins)], 1), np.array([1.0, 0.0])

    def loss(weights: Array) -> float:
        logits = inputs @ weights
        return float((np.logaddexp(0, logits) - correct * logits).sum() + ((weights - prior) ** 2).sum() / 2)

    weights: Array = np.zeros(2)
    for _ in range(50):
        predicted = sigmoid(inputs @ weights)
        gradient = inputs.T @ (predicted - correct) + weights - prior
        curvature = (inputs.T * predicted * (1 - predicted)) @ inputs + np.eye(2)
        newton = np.linalg.solve(curvature, gradient)
        if np.abs(newton).max() < 1e-6:
            break
        weights = min((weights - newton / 4**halvings for halvings in range(4)), key=loss)
    slope = max(float(weights[0]), 0.01)  # a higher margin must never get a lower score
    return slope, float(weights[1])
