"""A padded batch as one list of tokens, in which runs of equally long rows go through attention together."""

from dataclasses import dataclass
from itertools import groupby
from typing import Self

import torch
from torch import Tensor

_ALIGN = 8
_RUN_SCORES = 128 * 1024  # a head's in one run, so that they stay in a CPU's cache


def aligned(length: int) -> int:
    """Such lengths suit the attention kernels, and fewer distinct shapes mean fewer kernels to compile."""
    return -(-length // _ALIGN) * _ALIGN


@dataclass(frozen=True)
class Packing:
    shape: torch.Size
    runs: list[tuple[slice, int]]
    """Rows of the batch, and their length."""
    places: Tensor | None
    """[tokens] where each stands in the flattened batch, unless all of it is kept."""

    @classmethod
    def of(cls, padding: Tensor) -> Self:
        """A CPU computes each row at its own length. A GPU is faster with the whole batch as one run."""
        width = padding.shape[1]
        if not padding.is_cpu:
            return cls(padding.shape, [(slice(None), width)], None)
        lengths = [min(width, aligned(count)) for count in (~padding).sum(1).tolist()]
        runs, first = [], 0
        for length, rows in groupby(lengths):
            after, most = first + len(list(rows)), max(1, _RUN_SCORES // length**2)
            runs += [(slice(row, min(row + most, after)), length) for row in range(first, after, most)]
            first = after
        kept = (torch.arange(width) < torch.tensor(lengths)[:, None]).flatten()
        return cls(padding.shape, runs, None if kept.all() else kept.nonzero()[:, 0])

    def packed(self, grid: Tensor) -> Tensor:
        """[tokens, width] from [rows, length, width]. A copy, because a view would be compiled for apart."""
        return grid.flatten(0, 1).clone() if self.places is None else grid.flatten(0, 1).index_select(0, self.places)

    def padded(self, tokens: Tensor) -> Tensor:
        """[rows, length, width] from [tokens, width]"""
        if self.places is not None:
            tokens = tokens.new_zeros(self.shape.numel(), tokens.shape[1]).index_copy_(0, self.places, tokens)
        return tokens.view(*self.shape, -1)
