"""Windows padded into tensors, with every ordered pair of their entities."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dure_core.hardware import sent
from dure_core.model.packing import aligned
from dure_core.model.vocabulary import END, PAD, Ints
from dure_core.model.windows import Window


def padded(rows: Sequence[Ints | list[int]], fill: int, width: int | None = None) -> NDArray[np.int64]:
    lengths = np.array([len(row) for row in rows])
    grid = np.full((len(rows), width or lengths.max()), fill, np.int64)
    grid[np.arange(grid.shape[1]) < lengths[:, None]] = np.concatenate(rows)
    return grid


def ended(rows: Sequence[Ints | list[int]], device: torch.device) -> Tensor:
    """[rows, length] token sequences, each closed by the end token."""
    lengths = [len(row) for row in rows]
    grid = padded(rows, PAD, aligned(max(lengths) + 1))
    grid[np.arange(len(rows)), lengths] = END
    return sent(grid, device)


@dataclass(frozen=True)
class Batch:
    tokens: Tensor  # [windows, length]
    opens: Tensor  # [windows, mentions]
    closes: Tensor  # [windows, mentions]
    owners: Tensor  # [windows, mentions]; padding belongs to entity `entity_count`, which does not exist
    pairs: Tensor  # [3, pairs] window, head and tail, in sorted order
    entity_count: int

    @classmethod
    def of(cls, windows: Sequence[Window], device: torch.device) -> Self:
        counts = np.array([len(window.entities) for window in windows])
        most = int(counts.max())
        exists = np.arange(most) < counts[:, None]
        arrays = (
            padded([window.opens for window in windows], 0),
            padded([window.closes for window in windows], 0),
            padded([window.owners for window in windows], most),
            np.stack(np.nonzero(exists[:, :, None] & exists[:, None, :] & ~np.eye(most, dtype=bool))),
        )
        opens, closes, owners, pairs = (sent(array, device) for array in arrays)
        return cls(ended([window.tokens for window in windows], device), opens, closes, owners, pairs, most)


def pair_targets(windows: Sequence[Window], relation_count: int, device: torch.device) -> Tensor:
    """[pairs, relations] the windows' labels, in the order of `Batch.pairs`."""
    targets = [np.zeros((window.pair_count, relation_count), np.float32) for window in windows]
    for w, grid in zip(windows, targets, strict=True):
        grid[w.pair_numbers(w.heads, w.tails), w.relations] = w.targets
    return sent(np.concatenate(targets), device)


def by_length(windows: Sequence[Window], budget: int) -> Iterator[list[int]]:
    """Indices of windows that have pairs and are of like length, at most `budget` padded tokens at a time."""
    chosen: list[int] = []
    longest = most_pairs = 0
    for index in sorted((n for n, w in enumerate(windows) if w.pair_count), key=lambda n: -len(windows[n].tokens)):
        most_pairs = max(most_pairs, windows[index].pair_count)
        # A window's pair weights take as much memory as its tokens' states once it has 2,000 pairs.
        if chosen and (len(chosen) + 1) * longest * max(1, most_pairs / 2000) > budget:
            yield chosen
            chosen, most_pairs = [], windows[index].pair_count
        longest = longest if chosen else len(windows[index].tokens)
        chosen.append(index)
    if chosen:
        yield chosen
