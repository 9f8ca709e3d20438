"""Relation logits for every entity pair: pooling, localized context, and one of two heads.

Output column 0 is the threshold class. A relation's margin is its logit less the threshold's.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from dure_core.model.batch import Batch

LIGHT_WIDTH, LIGHT_HIDDEN, LIGHT_THRESHOLD_BIAS = 512, 256, 5.0
DISTANCES = 8
ATLOP_WIDTH, ATLOP_BLOCK = 768, 64


class LightScorer(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.mix = nn.Linear(3 * LIGHT_WIDTH, LIGHT_HIDDEN)
        self.distance = nn.Linear(DISTANCES, LIGHT_HIDDEN, bias=False)
        self.norm = nn.LayerNorm(LIGHT_HIDDEN)
        self.output = nn.Linear(LIGHT_HIDDEN, classes)
        # Nearly all pairs have no relation, so training starts by saying so.
        nn.init.constant_(self.output.bias[:1], LIGHT_THRESHOLD_BIAS)

    def forward(self, heads: Tensor, tails: Tensor, distances: Tensor) -> Tensor:
        """`distances` count tokens. Each doubling that they pass adds its own vector."""
        passed = distances[:, None] >= 2 ** torch.arange(1, DISTANCES + 1, device=distances.device)
        hidden = self.mix(torch.cat([heads, tails, heads * tails], -1)) + self.distance(passed.float())
        with torch.autocast(heads.device.type, enabled=False):  # bf16 logits would tie at the threshold
            logits: Tensor = self.output(self.norm(hidden.float()))
        return logits


class GroupedBilinearScorer(nn.Linear):
    def __init__(self, classes: int) -> None:
        super().__init__(ATLOP_WIDTH * ATLOP_BLOCK, classes)

    def forward(self, heads: Tensor, tails: Tensor) -> Tensor:  # type: ignore[override]
        # A pair's outer products take 100 kB, so they are made for a slice of the pairs at a time.
        groups = [side.unflatten(1, (-1, ATLOP_BLOCK)).split(2048) for side in (heads, tails)]
        outer = ((h[..., None] * t[..., None, :]).flatten(1) for h, t in zip(*groups, strict=True))
        return torch.cat([functional.linear(part, self.weight, self.bias) for part in outer]).float()


class Classifier(nn.Module):
    def __init__(self, head: str, width: int, relation_count: int) -> None:
        super().__init__()
        self.light = head == "light"
        side = LIGHT_WIDTH if self.light else ATLOP_WIDTH
        self.norm = nn.LayerNorm(width) if self.light else nn.Identity()
        # ATLOP's layer over [entity, context] is a sum of two projections, which can precede the pairing.
        self.entity = nn.Linear(width, 2 * side)
        self.context = nn.Linear(width, 2 * side, bias=False)
        self.scorer = (LightScorer if self.light else GroupedBilinearScorer)(relation_count + 1)

    def forward(self, states: Tensor, attention: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """[pairs, 1 + relations] logits, and the context weights in rows given by `context_rows`."""
        states = self.norm(states)
        numbers = torch.arange(batch.entity_count, device=states.device)
        members = (batch.owners[:, None] == numbers[:, None]).float()  # [windows, entities, mentions]
        entities = _log_sum_exp(states, members, batch)
        if self.light:
            entities = entities + _mention_mean(states, members, batch)
        weights = _context_weights(attention, members)
        context = (weights @ self.context(states)).flatten(0, 1).index_select(0, context_rows(batch))
        window, head, tail = batch.pairs
        sides = zip(self.entity(entities).flatten(0, 1).chunk(2, -1), context.chunk(2, -1), (head, tail), strict=True)
        first = window * batch.entity_count
        heads, tails = (torch.tanh(own.index_select(0, first + end) + shared) for own, shared, end in sides)
        return self.scorer(heads, tails, *[_distances(batch)] * self.light), weights.flatten(0, 1)


def context_rows(batch: Batch) -> Tensor:
    """[pairs] each pair's row of context weights, which it shares with its reverse."""
    window, head, tail = batch.pairs
    high, low = torch.maximum(head, tail), torch.minimum(head, tail)
    rows: Tensor = window * (batch.entity_count * (batch.entity_count - 1) // 2) + high * (high - 1) // 2 + low
    return rows


def _distances(batch: Batch) -> Tensor:
    """[pairs] the tokens between the two entities' nearest mentions."""
    gaps = (batch.opens[:, :, None] - batch.closes[:, None]).clamp(min=0)
    size = batch.entity_count + 1
    cells = (batch.owners[:, :, None] * size + batch.owners[:, None]).flatten(1)
    nearest = gaps.new_zeros(len(gaps), size * size)
    nearest.scatter_reduce_(1, cells, (gaps + gaps.mT).flatten(1), "amin", include_self=False)
    window, head, tail = batch.pairs
    return nearest[window, head * size + tail]


def _log_sum_exp(states: Tensor, members: Tensor, batch: Batch) -> Tensor:
    """[windows, entities, width] over each entity's opening markers."""
    markers = states.take_along_dim(batch.opens[..., None], 1)
    owners = batch.owners[..., None].expand_as(markers)
    peaks = markers.new_zeros(len(markers), batch.entity_count + 1, markers.shape[2])
    peaks = peaks.scatter_reduce(1, owners, markers.detach(), "amax", include_self=False)
    with torch.autocast(states.device.type, enabled=False):
        sums = members @ (markers - peaks.gather(1, owners)).exp()
    return sums.clamp(min=0.5).log() + peaks[:, :-1]  # only padding sums to less than 1


def _mention_mean(states: Tensor, members: Tensor, batch: Batch) -> Tensor:
    """[windows, entities, width] the mean of the tokens between each entity's markers."""
    positions = torch.arange(states.shape[1], device=states.device)
    inside = members @ ((positions > batch.opens[..., None]) & (positions < batch.closes[..., None])).float()
    return (inside / inside.sum(-1, keepdim=True).clamp(min=1)) @ states


def _context_weights(attention: Tensor, members: Tensor) -> Tensor:
    """[windows, unordered pairs, length] the product of two entities' attention, normalised."""
    count = members.shape[1]
    means = members / members.sum(-1, keepdim=True).clamp(min=1)
    entities = (means[:, None] @ attention).permute(0, 3, 2, 1).contiguous()  # [windows, length, entities, heads]
    high, low = torch.tril_indices(count, count, -1, device=members.device)
    shared = (entities @ entities.mT).flatten(2).mT.index_select(1, high * count + low)
    return shared / (shared.sum(-1, keepdim=True) + 1e-5 * attention.shape[1]).to(shared.dtype)
