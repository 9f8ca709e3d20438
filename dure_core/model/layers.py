"""The building blocks of Flan-T5, with fused projections.

Under autocast the products run in bf16 while the residual stream, whose values are large, stays in fp32.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional


@dataclass(frozen=True)
class Shape:
    vocabulary: int
    width: int
    heads: int
    head_width: int
    hidden: int
    encoder_layers: int
    decoder_layers: int
    buckets: int
    max_distance: int
    epsilon: float


def product_dtype(like: Tensor) -> torch.dtype:
    """The type in which matrix products run here."""
    return torch.bfloat16 if torch.is_autocast_enabled(like.device.type) else torch.float32


class Dropout(nn.Dropout):
    def forward(self, states: Tensor) -> Tensor:
        if not (self.training and self.p and states.is_cpu):
            return super().forward(states)
        # Random numbers come from one thread, so each 64-bit draw of NumPy's fastest source decides four values.
        bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(-(-states.numel() // 4))
        draws = torch.from_numpy(bits.view(np.int16))[: states.numel()].view(states.shape)
        keep = draws.ge_(round(self.p * 2**16) - 2**15).to(states.dtype)
        return (states * keep).mul_(1 / (1 - self.p))


class Norm(nn.RMSNorm):
    def forward(self, states: Tensor) -> Tensor:
        if not states.is_cpu:
            return super().forward(states)
        # Torch has no fused kernel for the CPU, and its own formula stores every square.
        squares = torch.linalg.vector_norm(states, dim=-1, keepdim=True) ** 2 / states.shape[-1]
        normed: Tensor = states * (squares + self.eps).rsqrt() * self.weight
        return normed


class Embedding(nn.Module):
    """A table that skips initialisation: its rows always come from a file."""

    def __init__(self, rows: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(rows, width))

    def forward(self, indices: Tensor) -> Tensor:
        return functional.embedding(indices, self.weight)


class PositionBias(nn.Module):
    def __init__(self, shape: Shape, causal: bool) -> None:
        super().__init__()
        self.table = Embedding(shape.buckets, shape.heads)
        self.causal = causal
        self.buckets = shape.buckets if causal else shape.buckets // 2
        self.max_distance = shape.max_distance

    def forward(self, length: int, like: Tensor) -> Tensor:
        """[1, heads, length, length]"""
        ahead = torch.arange(1 - length, length, device=like.device)
        distance, exact = ahead.abs(), self.buckets // 2
        far = (distance.clamp(min=exact) / exact).log() / math.log(self.max_distance / exact)
        far = (exact + far * (self.buckets - exact)).long().clamp(max=self.buckets - 1)
        bucket = torch.where(distance < exact, distance, far)
        if self.causal:
            line = self.table(bucket).masked_fill((ahead > 0)[:, None], -math.inf)
        else:
            line = self.table(bucket + self.buckets * (ahead > 0))
        # Row i of the bias is a run of `line`, so the buckets are looked up once a distance, not once a pair.
        bias: Tensor = line.T.to(product_dtype(like)).contiguous().unfold(1, length, 1).flip(1)
        return bias.contiguous()[None]


class Attention(nn.Module):
    """Weighs values and projects them back. Inputs are [batch, heads, length, head width]."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.heads, self.head_width = shape.heads, shape.head_width
        self.out = nn.Linear(shape.heads * shape.head_width, shape.width, bias=False)
        self.dropout = Dropout(0.0)

    def split(self, projected: Tensor) -> tuple[Tensor, ...]:
        """A fused projection as its queries, keys or values."""
        return torch.unflatten(projected, -1, (-1, self.heads, self.head_width)).permute(2, 0, 3, 1, 4).unbind()

    def mix(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
        """[batch, length, heads * head width]"""
        if queries.is_cpu and queries.dtype == torch.bfloat16:
            # The fused CPU kernel takes twice as long in bf16 as two plain products.
            mixed: Tensor = self.dropout((queries @ keys.mT).add_(bias).softmax(-1)) @ values
        else:
            drop = self.dropout.p * self.training
            mixed = functional.scaled_dot_product_attention(queries, keys, values, bias, drop, scale=1.0)
        return mixed.transpose(1, 2).flatten(2)

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
        states: Tensor = self.out(self.mix(queries, keys, values, bias))
        return states


class FeedForward(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.norm = Norm(shape.width, shape.epsilon)
        self.gate = nn.Linear(shape.width, shape.hidden, bias=False)
        self.up = nn.Linear(shape.width, shape.hidden, bias=False)
        self.down = nn.Linear(shape.hidden, shape.width, bias=False)
        self.dropout = Dropout(0.0)

    def forward(self, states: Tensor) -> Tensor:
        normed = self.norm(states).to(product_dtype(states))
        # The two forms of GELU differ by less than bf16 resolves, and on a CPU tanh is five times slower.
        form = "none" if normed.is_cpu and normed.dtype == torch.bfloat16 else "tanh"
        hidden = functional.gelu(self.gate(normed), approximate=form) * self.up(normed)
        change: Tensor = self.dropout(self.down(self.dropout(hidden)))
        return states + change
