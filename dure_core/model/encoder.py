"""The Flan-T5 encoder that the classifier and the generator share."""

import math

import torch
from torch import Tensor, nn

from dure_core.model.layers import Attention, Dropout, FeedForward, PositionBias, Shape, product_dtype


def padding_bias(padding: Tensor) -> Tensor:
    """[batch, 1, 1, length] a bias that hides padding from attention."""
    return torch.where(padding, -math.inf, 0.0).to(product_dtype(padding))[:, None, None]


class EncoderLayer(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.norm = nn.RMSNorm(shape.width, shape.epsilon)
        self.qkv = nn.Linear(shape.width, 3 * shape.heads * shape.head_width, bias=False)
        self.attention = Attention(shape)
        self.feed_forward = FeedForward(shape)
        self.dropout = Dropout(0.0)

    def forward(self, states: Tensor, bias: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        queries, keys, values = self.attention.split(self.qkv(self.norm(states)))
        states = states + self.dropout(self.attention(queries, keys, values, bias))
        return self.feed_forward(states), queries, keys


class Encoder(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.position_bias = PositionBias(shape, causal=False)
        self.layers = nn.ModuleList(EncoderLayer(shape) for _ in range(shape.encoder_layers))
        self.norm = nn.RMSNorm(shape.width, shape.epsilon)
        self.dropout = Dropout(0.0)

    def forward(self, embedded: Tensor, padding: Tensor, rows: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """The states, and the last layer's [batch, heads, rows, length] attention from the given rows."""
        bias = self.position_bias(embedded.shape[1], embedded) + padding_bias(padding)
        states = self.dropout(embedded)
        for layer in self.layers:
            states, queries, keys = layer(states, bias)
        states = self.dropout(self.norm(states))
        if rows is None:
            return states, None
        batch = torch.arange(len(rows), device=rows.device)[:, None]
        scores = queries[batch, :, rows].transpose(1, 2) @ keys.mT + bias[batch, :, rows].transpose(1, 2)
        return states, scores.softmax(-1, dtype=torch.float32)
