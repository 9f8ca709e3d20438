"""Top-p sampling from the generator, with a temperature for each prompt."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from dure_core.hardware import shrinking
from dure_core.model.batch import ended
from dure_core.model.decoder import ROOM, Cache
from dure_core.model.packing import aligned
from dure_core.model.prompts import Tokens
from dure_core.model.saved import Model
from dure_core.model.vocabulary import END, PAD
from dure_core.settings import SamplingSettings
from dure_core.sharing import batch_memory

_MOST_ROWS = 16_384
_LOGITS_AT_ONCE = {"cpu": 2**20, "cuda": 2**27}  # on a CPU they stay in cache


def sample(
    model: Model,
    prompts: Sequence[Tokens],
    temperatures: Sequence[float],
    settings: SamplingSettings,
    seed: int,
) -> list[list[Tokens]]:
    """For each prompt its samples. One that ended within `max_tokens` keeps its end token."""
    random = torch.Generator(model.device).manual_seed(seed)
    size = _prompts_at_once(model, len(prompts), settings)
    texts: list[Tokens] = []

    def decoded(rows: Sequence[int]) -> Tensor:
        return _decode(model, [prompts[n] for n in rows], [temperatures[n] for n in rows], settings, random)

    with model.inference():
        for first in range(0, len(prompts), size):
            for grid in shrinking(decoded, range(len(prompts))[first : first + size]):
                texts += [[token for token in row if token != PAD] for row in grid.tolist()]
    return [texts[first : first + settings.samples] for first in range(0, len(texts), settings.samples)]


def _prompts_at_once(model: Model, count: int, settings: SamplingSettings) -> int:
    """Even batches, as large as memory allows if every text runs to `max_tokens`."""
    shape = model.network.architecture.shape
    assert shape
    token_bytes = 2 * shape.decoder_layers * shape.heads * shape.head_width * (2 if model.bf16 else 4)
    row_bytes = token_bytes * settings.max_tokens + 4 * shape.vocabulary
    most = max(1, min(batch_memory(model.device) // row_bytes, _MOST_ROWS) // settings.samples)
    return math.ceil(count / math.ceil(count / most)) if count else 1


def _decode(
    model: Model,
    prompts: Sequence[Tokens],
    temperatures: Sequence[float],
    settings: SamplingSettings,
    random: torch.Generator,
) -> Tensor:
    network, device = model.network, model.device
    prompted = network.read_prompts(ended(prompts, device))
    rows = torch.arange(len(prompts) * settings.samples, device=device)
    prompted.seats, prompted.samples = rows, settings.samples
    coldness = 1 / torch.tensor(temperatures, device=device).repeat_interleave(settings.samples)[:, None]
    bias = network.decoder.position_bias(aligned(settings.max_tokens * 5 // 4) + ROOM, prompted.states)
    caches = [Cache() for _ in network.decoder.layers]
    vocabulary, size = model.prompts.vocabulary, max(1, _LOGITS_AT_ONCE[device.type] // len(model.prompts.vocabulary))
    unwritable = torch.tensor(vocabulary.unwritable, device=device)
    texts = torch.full((len(rows), settings.max_tokens), PAD, device=device)
    tokens, going = texts[:, 0].clone(), torch.ones_like(rows, dtype=torch.bool)

    def drawn(logits: Tensor, coldness: Tensor) -> Tensor:
        scaled = logits.float().mul_(coldness).index_fill_(1, unwritable, -torch.inf)
        return draw_top_p(scaled.softmax(-1), settings.top_p, random)

    for place in range(settings.max_tokens):
        states = network.decoder(network.embedding(tokens[:, None]), bias[:, :, place : place + 1], prompted, caches)
        logits = network.decoder.output(states[:, 0])[:, : len(vocabulary)]
        tokens = torch.cat(list(map(drawn, logits.split(size), coldness.split(size))))
        texts[rows, place] = tokens.where(going, PAD)
        going &= tokens != END
        if not (left := int(going.sum())):
            break
        if left <= 0.9 * len(rows):  # dropping finished rows copies the caches, so it waits for a tenth
            kept = going.nonzero()[:, 0]
            rows, tokens, going, coldness = (part[kept] for part in (rows, tokens, going, coldness))
            followed = prompted.keep(kept)
            for cache in caches:
                cache.keep(kept, followed)
    return texts


def draw_top_p(probabilities: Tensor, top_p: float, random: torch.Generator) -> Tensor:
    """One token a row from the smallest set of likeliest tokens whose mass reaches `top_p`.

    A token is in that set if the likelier tokens weigh less than `top_p`. So a plain draw that is
    repeated until it passes that test has the same distribution, and needs no sort.
    """
    rows = torch.arange(len(probabilities), device=probabilities.device)
    tokens, totals = torch.empty_like(rows), probabilities.cumsum(1)
    while len(rows):
        points = torch.rand(len(rows), 1, generator=random, device=rows.device) * totals[:, -1:]
        drawn = torch.searchsorted(totals, points, right=True).clamp_(max=totals.shape[1] - 1)
        tokens[rows] = drawn[:, 0]
        own = probabilities.gather(1, drawn)
        doubtful = (own[:, 0] <= 1 - top_p).nonzero()[:, 0]  # any other leaves the likelier ones too little
        others, least = probabilities[doubtful], own[doubtful]
        outside = doubtful[(others.where(others > least, 0).sum(1) >= top_p) | (least[:, 0] == 0)]
        rows, probabilities, totals = rows[outside], probabilities[outside], totals[outside]
    return tokens
