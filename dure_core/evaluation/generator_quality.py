"""How varied and how fluent generated texts are."""

import math
import statistics
from collections.abc import Sequence

import torch

from dure_core.hardware import choose_device
from dure_core.model.pretrained import from_hub


def diversity(texts: Sequence[str]) -> float:
    """Dist: the geometric mean, for n from 1 to 4, of the share of word n-grams that are distinct."""
    shares = []
    for n in range(1, 5):
        grams = [tuple(w[at : at + n]) for w in map(str.split, texts) for at in range(len(w) - n + 1)]
        if not grams:
            return 0.0
        shares.append(len(set(grams)) / len(grams))
    return statistics.geometric_mean(shares)


def perplexity(texts: Sequence[str], judge: str, device: str | None = None) -> float:
    """Perplexity a token under a causal language model, which sees a long text one context at a time."""
    tokenizer = from_hub("AutoTokenizer", judge)
    model = from_hub("AutoModelForCausalLM", judge, use_safetensors=True).to(choose_device(device))
    loss, count, context = 0.0, 0, model.config.max_position_embeddings
    with torch.inference_mode():
        for tokens in tokenizer(list(texts), split_special_tokens=True).input_ids:
            for start in range(0, len(tokens) - 1, context - 1):
                part = torch.tensor([tokens[start : start + context]], device=model.device)
                loss += model(part, labels=part).loss.item() * (part.shape[1] - 1)
                count += part.shape[1] - 1
    return math.exp(loss / max(count, 1))
