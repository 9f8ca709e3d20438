"""Top-p sampling from the generator, with a temperature for each prompt."""

from collections.abc import Sequence

import torch
from torch import Tensor

from dure_core.hardware import shrinking
from dure_core.model.batch import ended
from dure_core.model.decoder import Cache
from dure_core.model.prompts import Tokens
from dure_core.model.saved import Model
from dure_core.model.vocabulary import END, PAD
from dure_core.settings import SamplingSettings

# Rows times the longest text. The cache of Flan-T5-base takes 36 kB a token.
_BATCH_TOKENS = {"cpu": 32_768, "cuda": 262_144}


def sample(
    model: Model,
    prompts: Sequence[Tokens],
    temperatures: Sequence[float],
    settings: SamplingSettings,
    seed: int,
) -> list[list[Tokens]]:
    """For each prompt its samples. One that ended within `max_tokens` keeps its end token."""
    random = torch.Generator(model.device).manual_seed(seed)
    size = max(1, _BATCH_TOKENS[model.device.type] // (settings.samples * settings.max_tokens))
    texts: list[Tokens] = []

    def decoded(rows: Sequence[int]) -> Tensor:
        return _decode(model, [prompts[n] for n in rows], [temperatures[n] for n in rows], settings, random)

    with model.inference():
        for first in range(0, len(prompts), size):
            for grid in shrinking(decoded, range(len(prompts))[first : first + size]):
                texts += [[token for token in row if token != PAD] for row in grid.tolist()]
    return [texts[first : first + settings.samples] for first in range(0, len(texts), settings.samples)]


def _decode(
    model: Model,
    prompts: Sequence[Tokens],
    temperatures: Sequence[float],
    settings: SamplingSettings,
    random: torch.Generator,
) -> Tensor:
    network, device = model.network, model.device
    inputs = *network.read_prompts(ended(prompts, device)), torch.tensor(temperatures, device=device)[:, None]
    prompt, prompt_bias, temperature = (part.repeat_interleave(settings.samples, 0) for part in inputs)
    bias = network.decoder.position_bias(settings.max_tokens, prompt)
    caches = [Cache() for _ in network.decoder.layers]
    unwritable = torch.tensor(model.prompts.vocabulary.unwritable, device=device)
    texts = torch.full((len(prompt), settings.max_tokens), PAD, device=device)
    rows, tokens = torch.arange(len(prompt), device=device), texts[:, 0].clone()
    going = torch.ones_like(rows, dtype=torch.bool)
    for place in range(settings.max_tokens):
        seen = bias[:, :, place : place + 1, : place + 1]
        states = network.decoder(network.embedding(tokens[:, None]), seen, prompt, prompt_bias, caches)
        logits = network.decoder.output(states[:, 0])[:, : len(model.prompts.vocabulary)] / temperature
        tokens = draw_top_p(logits.index_fill_(1, unwritable, -torch.inf).softmax(-1), settings.top_p, random)
        texts[rows, place] = tokens.where(going, PAD)
        going &= tokens != END
        if not (left := int(going.sum())):
            break
        if left <= 0.75 * len(rows):  # dropping finished rows copies the caches, so it waits for a quarter
            kept = going.nonzero()[:, 0]
            rows, tokens, going, prompt_bias, temperature = (
                part[kept] for part in (rows, tokens, going, prompt_bias, temperature)
            )
            for cache in caches:
                cache.keep(kept)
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
        outside = (probabilities.where(probabilities > own, 0).sum(1) >= top_p) | (own[:, 0] == 0)
        rows, probabilities, totals = rows[outside], probabilities[outside], totals[outside]
    return tokens
