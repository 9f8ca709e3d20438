"""The Flan-T5 encoder that the classifier and the generator share."""

import math
from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from dure_core.model.layers import Attention, Dropout, FeedForward, Norm, PositionBias, Shape, product_dtype
from dure_core.model.packing import Packing


def padding_bias(padding: Tensor) -> Tensor:
    """[batch, 1, 1, length] a bias that hides padding from attention."""
    return torch.where(padding, -math.inf, 0.0).to(product_dtype(padding))[:, None, None]


class EncoderLayer(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.norm = Norm(shape.width, shape.epsilon)
        self.qkv = nn.Linear(shape.width, 3 * shape.heads * shape.head_width, bias=False)
        self.attention = Attention(shape)
        self.feed_forward = FeedForward(shape)
        self.dropout = Dropout(0.0)

    def forward(self, states: Tensor, biases: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """[tokens, width] states, and their queries, keys and values. Each bias has the shape of one run."""
        projected, attention = self.qkv(self.norm(states)), self.attention
        runs, mixed = projected.split([bias.shape[0] * bias.shape[2] for bias in biases]), []
        for run, bias in zip(runs, biases, strict=True):
            queries, keys, values = attention.split(run.view(bias.shape[0], bias.shape[2], -1))
            mixed.append(attention.mix(queries, keys, values, bias).flatten(0, 1))
        change = attention.out(torch.cat(mixed) if len(mixed) > 1 else mixed[0])
        return self.feed_forward(states + self.dropout(change)), projected


class Encoder(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.position_bias = PositionBias(shape, causal=False)
        self.layers = nn.ModuleList(EncoderLayer(shape) for _ in range(shape.encoder_layers))
        self.norm = Norm(shape.width, shape.epsilon)
        self.dropout = Dropout(0.0)

    def forward(self, embedded: Tensor, padding: Tensor, rows: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """The states, and the last layer's [batch, heads, rows, length] attention from the given rows."""
        packing, positions = Packing.of(padding), self.position_bias(embedded.shape[1], embedded)
        hidden = padding_bias(padding)
        biases = [positions[..., :length, :length] + hidden[own, ..., :length] for own, length in packing.runs]
        states = self.dropout(packing.packed(embedded))
        for layer in self.layers:
            states, projected = layer(states, biases)
        states = packing.padded(self.dropout(self.norm(states)))
        if rows is None:
            return states, None
        queries, keys, _ = cast(EncoderLayer, self.layers[-1]).attention.split(packing.padded(projected))
        batch = torch.arange(len(rows), device=rows.device)[:, None]
        scores = queries[batch, :, rows].transpose(1, 2) @ keys.mT + (positions[0][:, rows].transpose(0, 1) + hidden)
        return states, scores.softmax(-1, dtype=torch.float32)
