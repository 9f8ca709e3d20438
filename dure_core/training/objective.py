"""The joint loss of a step (Eq. 3 and 4), in parts that add up to the same whole on any number of ranks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from dure_core.model.batch import Batch, ended, pair_targets
from dure_core.model.losses import CLASSIFIER_LOSSES, ranking_loss
from dure_core.model.network import Network
from dure_core.model.prompts import Prompts, Tokens
from dure_core.model.vocabulary import UNKNOWN
from dure_core.model.windows import Window
from dure_core.settings import TrainingSettings

LOSSES = ("classifier", "generator", "ranking")


@dataclass(frozen=True)
class Lesson:
    """A step's examples, or a part of them, and the whole step's divisors."""

    windows: Sequence[Window]
    texts: Sequence[tuple[Tokens, Tokens]]
    ranked: Sequence[Window]
    divisors: tuple[float, float, float]

    def part(self, number: int, count: int) -> "Lesson":
        return Lesson(self.windows[number::count], self.texts[number::count], self.ranked[number::count], self.divisors)


class Objective(nn.Module):
    def __init__(self, network: Network, prompts: Prompts, settings: TrainingSettings, bf16: bool) -> None:
        super().__init__()
        self.network, self._prompts, self._settings, self._bf16 = network, prompts, settings, bf16

    def lesson(self, windows: list[Window], pairs_per_step: float, rng: np.random.Generator) -> Lesson:
        """The divisor of the classifier's loss is the mean step's pairs, so every pair weighs the same."""
        texts, ranked, settings = [], [], self._settings
        if settings.generator:
            ranked = [window for window in windows if len(window.worse)]
            if sources := [window for window in windows if (window.targets > 0.5).any()]:
                target, limit = settings.generator_target, self.network.architecture.window
                chosen = (sources[n % len(sources)] for n in range(settings.generator_examples))
                texts = [self._prompts.example(window, target, limit, rng) for window in chosen]
        tokens = sum(len(text) + 1 for _, text in texts)
        if settings.masking:
            windows = [_masked(window, settings.masking, rng) for window in windows]
        return Lesson(windows, texts, ranked, (pairs_per_step, max(1, tokens), len(windows)))

    def forward(self, lesson: Lesson, device: torch.device) -> tuple[Tensor, Tensor]:
        """The weighted loss, and its three terms unweighted.

        ZeRO needs every rank to run every module in every step, so a part without examples of one kind
        runs a stand-in whose loss counts zero times.
        """
        settings = self._settings
        with torch.autocast(device.type, torch.bfloat16, enabled=self._bf16):
            terms = [self._classifier(lesson.windows or [_STAND_IN], device) * bool(lesson.windows)]
            terms += self._generator(lesson, device) if settings.generator else [terms[0].new_zeros(())] * 2
        terms = [term / divisor for term, divisor in zip(terms, lesson.divisors, strict=True)]
        weights = settings.classifier_weight, settings.generator_weight, settings.ranking_weight
        loss = torch.stack([weight * term for weight, term in zip(weights, terms, strict=True)]).sum()
        return loss, torch.stack(terms).detach()

    def _classifier(self, windows: Sequence[Window], device: torch.device) -> Tensor:
        logits, _ = self.network.classify(Batch.of(windows, device))
        return CLASSIFIER_LOSSES[self._settings.loss](logits, pair_targets(windows, logits.shape[1] - 1, device))

    def _generator(self, lesson: Lesson, device: torch.device) -> list[Tensor]:
        better = [(window.prompt, window.better) for window in lesson.ranked]
        worse = [(window.prompt, window.worse) for window in lesson.ranked]
        rows = [*lesson.texts, *better, *worse] or [([], [])]
        prompts, texts = (ended(side, device) for side in zip(*rows, strict=True))
        likelihoods = self.network.log_likelihood(prompts, texts)
        compared = likelihoods / texts.count_nonzero(1) if self._settings.ranking_per_token else likelihoods
        first, count = len(lesson.texts), len(better)
        sides = compared[first : first + 2 * count].view(2, count)
        return [-likelihoods[:first].sum(), ranking_loss(sides[0], sides[1], self._settings.ranking_margin)]


def _masked(window: Window, share: float, rng: np.random.Generator) -> Window:
    """The window with a random share of its words hidden. A student that sees less cannot just copy its teacher."""
    hidden = rng.random(len(window.tokens)) < share
    hidden[window.opens] = hidden[window.closes[window.closes < len(hidden)]] = False
    return replace(window, tokens=np.where(hidden, UNKNOWN, window.tokens))


_PAIR = np.arange(2, dtype=np.int32)
_STAND_IN = Window(0, _PAIR + 3, _PAIR, _PAIR, _PAIR + 1, _PAIR, _PAIR, _PAIR)
