"""The decision threshold and the map from margins to probabilities, both fitted on dev."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating[Any]]
# Candidates this far below the threshold still inform the fit; the mass of hopeless ones would bend it.
_FITTED_DEPTH = 2.0


def sigmoid(values: Array) -> Array:
    squashed: Array = 0.5 + 0.5 * np.tanh(values / 2)
    return squashed


@dataclass(frozen=True)
class Calibration:
    threshold: float = 0.0
    slope: float = 1.0
    intercept: float = 0.0

    def probability(self, margins: Array) -> Array:
        return sigmoid(self.slope * margins.astype(np.float64) + self.intercept)

    @classmethod
    def fit(cls, margins: Array, correct: NDArray[np.bool_], gold_count: int) -> Self:
        """The threshold with the best micro F1, and Platt scaling. `gold_count` includes unlisted triples."""
        if not correct.any():
            return cls()
        order = np.argsort(-margins)
        margins, correct = margins[order].astype(np.float64), correct[order]
        below = np.append(margins[1:], margins[-1] - 1e-4)  # nothing is known of what lies lower
        f1 = np.cumsum(correct) / (np.arange(1, len(margins) + 1) + gold_count)
        best = np.argmax(f1 * (margins > below))  # no threshold separates equal margins
        threshold = float(margins[best] + below[best]) / 2
        near = margins > threshold - _FITTED_DEPTH
        return cls(threshold, *_platt(margins[near], correct[near]))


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
