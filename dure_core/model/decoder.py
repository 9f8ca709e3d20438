"""The Flan-T5 decoder, for whole targets and for one token at a time."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from dure_core.model.layers import Attention, Dropout, FeedForward, PositionBias, Shape


@dataclass
class Cache:
    """What one layer keeps between tokens: keys and values of the prompt and of the text so far."""

    prompt: tuple[Tensor, ...] = ()
    text: Tensor | None = None  # [2, rows, heads, capacity, head width]
    length: int = 0

    def extend(self, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        new = torch.stack([keys, values])
        if self.text is None or self.length == self.text.shape[3]:
            room = new.new_empty(*new.shape[:3], max(32, self.length // 2), new.shape[4])
            self.text = room if self.text is None else torch.cat([self.text, room], 3)
        self.text[:, :, :, self.length] = new[:, :, :, 0]
        self.length += 1
        return self.text[0, :, :, : self.length], self.text[1, :, :, : self.length]

    def keep(self, rows: Tensor) -> None:
        self.prompt = tuple(part[rows] for part in self.prompt)
        self.text = None if self.text is None else self.text[:, rows]


class DecoderLayer(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        inner = shape.heads * shape.head_width
        self.norm = nn.RMSNorm(shape.width, shape.epsilon)
        self.qkv = nn.Linear(shape.width, 3 * inner, bias=False)
        self.attention = Attention(shape)
        self.cross_norm = nn.RMSNorm(shape.width, shape.epsilon)
        self.cross_q = nn.Linear(shape.width, inner, bias=False)
        self.cross_kv = nn.Linear(shape.width, 2 * inner, bias=False)
        self.cross_attention = Attention(shape)
        self.feed_forward = FeedForward(shape)
        self.dropout = Dropout(0.0)

    def forward(self, states: Tensor, bias: Tensor, prompt: Tensor, prompt_bias: Tensor, cache: Cache | None) -> Tensor:
        split = self.attention.split
        queries, keys, values = split(self.qkv(self.norm(states)))
        if cache is None:
            remembered = split(self.cross_kv(prompt))
        else:
            keys, values = cache.extend(keys, values)
            remembered = cache.prompt = cache.prompt or tuple(x.contiguous() for x in split(self.cross_kv(prompt)))
        states = states + self.dropout(self.attention(queries, keys, values, bias))
        (queries,) = split(self.cross_q(self.cross_norm(states)))
        states = states + self.dropout(self.cross_attention(queries, *remembered, prompt_bias))
        output: Tensor = self.feed_forward(states)
        return output


class Decoder(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.position_bias = PositionBias(shape, causal=True)
        self.layers = nn.ModuleList(DecoderLayer(shape) for _ in range(shape.decoder_layers))
        self.norm = nn.RMSNorm(shape.width, shape.epsilon)
        self.dropout = Dropout(0.0)
        self.output = nn.Linear(shape.width, shape.vocabulary, bias=False)

    def forward(
        self, embedded: Tensor, bias: Tensor, prompt: Tensor, prompt_bias: Tensor, caches: list[Cache] | None
    ) -> Tensor:
        """The states that `output` turns into logits."""
        states: Tensor = self.dropout(embedded)
        for number, layer in enumerate(self.layers):
            states = layer(states, bias, prompt, prompt_bias, caches[number] if caches else None)
        output: Tensor = self.dropout(self.norm(states))
        return output
