"""The entity finder's layers: which spans are mentions, of what type, and which mentions are one entity."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from dure_core.model.linking import FEATURES
from dure_core.model.vocabulary import END

LONGEST_MENTION = 64
"""In tokens."""
_HIDDEN, _MATCH, _LINK = 256, 32, 64


class Finder(nn.Module):
    def __init__(self, width: int, type_count: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.neighbours = nn.Linear(width, 3 * _HIDDEN)
        self.edges = nn.Linear(_HIDDEN, 3 + 2 * _MATCH)
        self.mention = nn.Linear(3 * _HIDDEN, _HIDDEN)
        self.types = nn.Linear(_HIDDEN, type_count)
        self.identity = nn.Linear(_HIDDEN, _LINK)
        self.spelling = nn.Linear(FEATURES, _LINK)
        self.meaning = nn.Linear(3 * _LINK, _LINK)
        self.link = nn.Linear(_LINK + FEATURES, 1)
        nn.init.constant_(self.edges.bias[:2], -2.0)  # nearly no span is a mention, so training starts by saying so

    def forward(self, states: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """[windows, length, hidden] states, and [windows, first token, tokens - 1] logits that a span is a mention.

        Every span has its own logit, so mentions can nest.
        """
        before, own, after = self.neighbours(self.norm(states)).chunk(3, -1)
        hidden = own + functional.pad(before, (0, 0, 1, -1)) + functional.pad(after, (0, 0, -1, 1))
        hidden = functional.gelu(hidden.float())
        with torch.autocast(tokens.device.type, enabled=False):
            scalars, queries, keys = self.edges(hidden).split([3, _MATCH, _MATCH], -1)
            opens, closes, goes_on = scalars.unbind(-1)
            unbroken = functional.logsigmoid(goes_on).cumsum(1)
            pairs = (opens - unbroken)[:, :, None] + (closes + unbroken)[:, None] + queries @ keys.mT / _MATCH**0.5
        firsts = torch.arange(tokens.shape[1], device=tokens.device)[:, None]
        lasts = firsts + torch.arange(LONGEST_MENTION, device=tokens.device)
        logits = pairs.take_along_dim(lasts.clamp(max=tokens.shape[1] - 1)[None], 2)
        return hidden, logits.masked_fill(lasts >= (tokens > END).sum(1)[:, None, None], -1e4)

    def describe(self, hidden: Tensor, spans: Tensor) -> tuple[Tensor, Tensor]:
        """Type logits and identity vectors of [3, mentions] spans: window, first token and last token."""
        window, first, last = spans
        sums = functional.pad(hidden.cumsum(1), (0, 0, 1, 0))
        mean = (sums[window, last + 1] - sums[window, first]) / (last + 1 - first)[:, None]
        mentions = functional.gelu(self.mention(torch.cat([hidden[window, first], hidden[window, last], mean], 1)))
        return self.types(mentions).float(), self.identity(mentions).float()

    def links(self, identities: Tensor, pairs: Tensor, features: Tensor) -> Tensor:
        """Logits that [2, pairs] mentions are one entity."""
        a, b = (identities.index_select(0, side) for side in pairs)
        hidden = functional.gelu(self.meaning(torch.cat([a * b, (a - b).abs(), b], 1)) + self.spelling(features))
        logits: Tensor = self.link(torch.cat([hidden, features], 1))
        return logits[:, 0].float()
