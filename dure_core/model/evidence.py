"""Which sentences support a pair's relations: its attention, corrected by what evidence labels teach."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from dure_core.hardware import sent
from dure_core.model.batch import Batch, padded
from dure_core.model.classifier import context_rows
from dure_core.model.windows import Window

_FEATURES, _HIDDEN = 13, 32
_OUTSIDE = -1e4


class Evidence(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.hidden = nn.Linear(_FEATURES, _HIDDEN)
        self.output = nn.Linear(_HIDDEN, 1)
        # Without evidence labels the correction stays at zero.
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def forward(self, weights: Tensor, batch: Batch, windows: Sequence[Window], pairs: Tensor) -> Tensor:
        """[pairs, sentences] logits. A window's sentences are numbered from its first."""
        local = [window.sentences - window.sentences[0] for window in windows]
        counts = np.array([sentences[-1] + 1 for sentences in local])
        count, device = int(counts.max()), weights.device
        sentences = sent(padded(local, count, weights.shape[1]), device)
        window, head, tail = batch.pairs[:, pairs]
        mass = torch.zeros(len(pairs), count + 1, device=device)
        mass = mass.scatter_add_(1, sentences[window], weights.detach()[context_rows(batch)[pairs]].float())[:, :-1]
        mentioned = torch.zeros(len(windows), batch.entity_count + 1, count + 1, dtype=torch.bool, device=device)
        rows, numbers = torch.arange(len(windows), device=device)[:, None], torch.arange(count, device=device)
        mentioned[rows, batch.owners, sentences.gather(1, batch.opens)] = mentioned.new_ones(())
        heads, tails = mentioned[window, head, :-1], mentioned[window, tail, :-1]
        either, both = heads | tails, heads & tails
        share = (mass / (mass * either).amax(1, keepdim=True).clamp(min=1e-6)).clamp(0.02, 2).log()
        features = [mass, share / 2, numbers == 0, both.any(1, keepdim=True)]
        for present in (heads, tails, both):
            features += [present, present & (present.cumsum(1) == 1), present.sum(1, keepdim=True).log1p()]
        inputs = torch.stack([feature.float().expand_as(mass) for feature in features], -1)
        with torch.autocast(device.type, enabled=False):
            correction: Tensor = self.output(self.hidden(2 * inputs).relu())[..., 0]
        # Untaught, a sentence counts if it mentions either entity and gets half the best one's weight,
        # or mentions both and gets a fifteenth.
        logits = share + math.log(2) + 2 * both - 4 * ~either + 4 * correction
        return logits.masked_fill(numbers >= sent(counts, device)[window, None], _OUTSIDE)
