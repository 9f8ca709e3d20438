"""A paired bootstrap over documents, for the difference between two models' F1."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

RESAMPLES, LEVEL = 2000, 0.95
_CELLS = 10_000_000


@dataclass(frozen=True)
class Difference:
    """F1 of models A and B, and the interval of B less A."""

    a: float
    b: float
    low: float
    high: float


def paired_bootstrap(counts: NDArray[np.int64]) -> list[Difference]:
    """For each group of triples, from [documents, groups, models, (correct, gold + predicted)] counts."""
    documents, rng = len(counts), np.random.default_rng(0)
    flat, size = counts.reshape(documents, -1).astype(float), max(1, _CELLS // documents)
    shares = np.full(documents, 1 / documents)
    draws = (rng.multinomial(documents, shares, min(size, RESAMPLES - n)) for n in range(0, RESAMPLES, size))
    resampled = _f1(np.concatenate([draw @ flat for draw in draws]).reshape(RESAMPLES, *counts.shape[1:]))
    bounds = np.quantile(resampled[..., 1] - resampled[..., 0], [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0)
    return [Difference(*row) for row in np.column_stack([_f1(counts.sum(0)), bounds.T]).tolist()]


def _f1(counts: NDArray[np.number]) -> NDArray[np.float64]:
    correct, total = counts[..., 0], counts[..., 1].clip(min=1)  # nested in NumPy calls, these cost mypy minutes
    scores: NDArray[np.float64] = 2 * correct / total
    return scores
