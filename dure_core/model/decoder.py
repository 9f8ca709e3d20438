"""The Flan-T5 decoder, for whole targets and for one token at a time."""

from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn

from dure_core.model.layers import Attention, Dropout, FeedForward, Norm, PositionBias, Shape

ROOM = 8
"""A cache grows by so many tokens, or by up to a quarter. It is read whole, so that its shapes are few."""


@dataclass
class Prompted:
    """The prompts' states, and which of them each row of the decoder follows."""

    states: Tensor
    bias: Tensor
    seats: Tensor | None = None
    """[rows] places in a grid of prompts by `samples`. Without them, each row has its own prompt."""
    samples: int = 1

    def seated(self, rows: Tensor) -> Tensor:
        """[prompts, samples, width] from [rows, 1, width], so that a prompt's samples read its keys together."""
        if self.seats is None:
            return rows
        grid = rows.new_zeros(len(self.states) * self.samples, 1, rows.shape[2]).index_copy_(0, self.seats, rows)
        return grid.view(len(self.states), self.samples, -1)

    def unseated(self, grid: Tensor) -> Tensor:
        return grid if self.seats is None else grid.flatten(0, 1).index_select(0, self.seats)[:, None]

    def keep(self, rows: Tensor) -> Tensor:
        """Drop the other rows. Returns the prompts that still have one."""
        assert self.seats is not None
        seats = self.seats[rows]
        prompts, numbers = (seats // self.samples).unique_consecutive(return_inverse=True)
        self.states, self.bias = self.states[prompts], self.bias[prompts]
        self.seats = numbers * self.samples + seats % self.samples
        return cast(Tensor, prompts)


@dataclass
class Cache:
    """What one layer keeps between tokens: keys and values of the prompts and of the texts so far."""

    prompt: tuple[Tensor, ...] = ()
    text: Tensor | None = None  # [2, rows, heads, capacity, head width]
    length: int = 0

    def extend(self, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        if self.text is None or self.length == self.text.shape[3]:
            room = keys.new_zeros(2, *keys.shape[:2], max(ROOM, self.length // (4 * ROOM) * ROOM), keys.shape[3])
            self.text = room if self.text is None else torch.cat([self.text, room], 3)
        self.text[0, :, :, self.length], self.text[1, :, :, self.length] = keys[:, :, 0], values[:, :, 0]
        self.length += 1
        return self.text[0], self.text[1]

    def keep(self, rows: Tensor, prompts: Tensor) -> None:
        self.prompt = tuple(part.index_select(0, prompts) for part in self.prompt)
        self.text = None if self.text is None else self.text.index_select(1, rows)


class DecoderLayer(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        inner = shape.heads * shape.head_width
        self.norm = Norm(shape.width, shape.epsilon)
        self.qkv = nn.Linear(shape.width, 3 * inner, bias=False)
        self.attention = Attention(shape)
        self.cross_norm = Norm(shape.width, shape.epsilon)
        self.cross_q = nn.Linear(shape.width, inner, bias=False)
        self.cross_kv = nn.Linear(shape.width, 2 * inner, bias=False)
        self.cross_attention = Attention(shape)
        self.feed_forward = FeedForward(shape)
        self.dropout = Dropout(0.0)

    def forward(self, states: Tensor, bias: Tensor, prompted: Prompted, cache: Cache | None) -> Tensor:
        split, cross = self.attention.split, self.cross_attention
        queries, keys, values = split(self.qkv(self.norm(states)))
        if cache is None:
            remembered = split(self.cross_kv(prompted.states))
        else:
            keys, values = cache.extend(keys, values)  # with unused room, which the causal bias hides
            cache.prompt = cache.prompt or tuple(x.contiguous() for x in split(self.cross_kv(prompted.states)))
            remembered = cache.prompt
        states = states + self.dropout(self.attention(queries, keys, values, bias[..., : keys.shape[2]]))
        (queries,) = split(prompted.seated(self.cross_q(self.cross_norm(states))))
        mixed = prompted.unseated(cross.mix(queries, remembered[0], remembered[1], prompted.bias))
        states = states + self.dropout(cross.out(mixed))
        output: Tensor = self.feed_forward(states)
        return output


class Decoder(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.position_bias = PositionBias(shape, causal=True)
        self.layers = nn.ModuleList(DecoderLayer(shape) for _ in range(shape.decoder_layers))
        self.norm = Norm(shape.width, shape.epsilon)
        self.dropout = Dropout(0.0)
        self.output = nn.Linear(shape.width, shape.vocabulary, bias=False)

    def forward(self, embedded: Tensor, bias: Tensor, prompted: Prompted, caches: list[Cache] | None) -> Tensor:
        """The states that `output` turns into logits."""
        states: Tensor = self.dropout(embedded)
        for number, layer in enumerate(self.layers):
            states = layer(states, bias, prompted, caches[number] if caches else None)
        output: Tensor = self.dropout(self.norm(states))
        return output
