"""The classifier as one would first write it: Transformers' encoder, and loops over entities and pairs.

It reads the weights of DuRE's head, so it is both the baseline for speed and the reference for parity.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from dure_core.model.classifier import ATLOP_BLOCK, DISTANCES, Classifier
from dure_core.model.vocabulary import END, PAD
from dure_core.model.windows import Window


def plain_logits(encoder: nn.Module, head: Classifier, windows: Sequence[Window]) -> Tensor:
    """[pairs, 1 + relations]. The encoder must use eager attention."""
    tokens = pad_sequence([torch.tensor([*w.tokens.tolist(), END]) for w in windows], batch_first=True)
    tokens = tokens.to(head.entity.weight.device)
    output = encoder(input_ids=tokens, attention_mask=tokens != PAD, output_attentions=True)
    parts = zip(output.last_hidden_state, output.attentions[-1], windows, strict=True)
    return torch.cat([_window_logits(head, head.norm(states), attention, w) for states, attention, w in parts])


def _window_logits(head: Classifier, states: Tensor, attention: Tensor, window: Window) -> Tensor:
    vectors, attended = [], []
    for entity in range(len(window.entities)):
        opens, closes = (side[window.owners == entity].tolist() for side in (window.opens, window.closes))
        vector = states[opens].logsumexp(0)
        if head.light:
            vector = vector + torch.cat([states[a + 1 : b] for a, b in zip(opens, closes, strict=True)]).mean(0)
        vectors.append(vector)
        attended.append(attention[:, opens].mean(1))
    pairs = [(h, t) for h in range(len(vectors)) for t in range(len(vectors)) if h != t]
    weights = torch.stack([(attended[h] * attended[t]).mean(0) for h, t in pairs])
    context = weights / (weights.sum(1, keepdim=True) + 1e-5) @ states
    matrices = torch.cat([head.entity.weight, head.context.weight], 1).chunk(2)
    heads, tails = (
        functional.linear(torch.cat([torch.stack([vectors[pair[end]] for pair in pairs]), context], 1), *layer).tanh()
        for end, layer in enumerate(zip(matrices, head.entity.bias.chunk(2), strict=True))
    )
    scorer = head.scorer
    if head.light:
        spans = [
            list(zip(window.opens[window.owners == n], window.closes[window.owners == n], strict=True))
            for n in range(len(vectors))
        ]
        apart = [min(max(a - d, c - b, 0) for a, b in spans[h] for c, d in spans[t]) for h, t in pairs]
        passed = heads.new_tensor([[gap >= 2**n for n in range(1, DISTANCES + 1)] for gap in apart])
        hidden = scorer.mix(torch.cat([heads, tails, heads * tails], 1)) + scorer.distance(passed)
        return scorer.output(scorer.norm(hidden))
    outer = heads.view(len(pairs), -1, ATLOP_BLOCK, 1) * tails.view(len(pairs), -1, 1, ATLOP_BLOCK)
    return functional.linear(outer.flatten(1), scorer.weight, scorer.bias)
