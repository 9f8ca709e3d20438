"""The joint loss of a step (Eq. 3 and 4), in parts that add up to the same whole on any number of ranks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dure_core.hardware import sent
from dure_core.model.batch import Batch, ended, pair_targets
from dure_core.model.losses import adaptive_threshold_loss, cross_entropy_loss, positive_unlabelled_loss, ranking_loss
from dure_core.model.network import Network
from dure_core.model.prompts import Prompts, Tokens
from dure_core.model.vocabulary import UNKNOWN, Vocabulary
from dure_core.model.windows import Window, recut
from dure_core.settings import TrainingSettings
from dure_core.training.finder_loss import finder_loss, teaches_finder

LOSSES = ("classifier", "generator", "ranking", "finder", "evidence")
_EVIDENCE_WEIGHT = 0.05  # only its own layers learn from it, so this just keeps it out of the gradient's norm


@dataclass(frozen=True)
class Lesson:
    """A step's examples, or a part of them, and the whole step's divisors."""

    windows: Sequence[Window]
    texts: Sequence[tuple[Tokens, Tokens]]
    ranked: Sequence[Window]
    unmarked: Sequence[Window]
    """For the finder."""
    divisors: tuple[float, ...]
    lots: Sequence[np.ndarray]
    """For negative sampling, whether each window's pairs are drawn."""

    def part(self, number: int, count: int) -> "Lesson":
        own = slice(number, None, count)
        examples = self.windows[own], self.texts[own], self.ranked[own], self.unmarked[own]
        return Lesson(*examples, self.divisors, self.lots[own])


class Objective(nn.Module):
    def __init__(
        self,
        network: Network,
        vocabulary: Vocabulary,
        prompts: Prompts | None,
        settings: TrainingSettings,
        bf16: bool,
        rates: np.ndarray,
    ) -> None:
        """`prompts` is None without a generator. `rates` are the shares of the labelled pairs with each relation."""
        super().__init__()
        self.network, self._vocabulary, self._prompts = network, vocabulary, prompts
        self._settings, self._bf16, self._rates = settings, bf16, rates

    def lesson(self, windows: list[Window], pairs_per_step: float, rng: np.random.Generator) -> Lesson:
        """The divisor of the classifier's loss is the mean step's pairs, so every pair weighs the same."""
        texts, ranked, settings = [], [], self._settings
        if self._prompts:
            ranked = [window for window in windows if len(window.worse)]
            if sources := [window for window in windows if (window.targets > 0.5).any()]:
                target, limit = settings.generator_target, self.network.architecture.window
                chosen = (sources[n % len(sources)] for n in range(settings.generator_examples))
                texts = [self._prompts.example(window, target, limit, rng) for window in chosen]
        unmarked = list(filter(teaches_finder, windows))[: math.ceil(settings.finder_share * len(windows))]
        # Unrelated passages meet in the windows of a long document, and must have met in training.
        joins = rng.random() < settings.joining
        read = recut(windows, self.network.architecture.window - 1) if joins else windows
        paired = [window for window in read if window.pair_count]
        if settings.masking:
            paired = [_masked(window, settings.masking, rng) for window in paired]
        divisors = (
            pairs_per_step,
            sum(len(text) + 1 for _, text in texts),
            len(windows),
            sum(len(window.tokens) for window in unmarked),
            sum(len(window.cited) for window in windows),
        )
        lots = [rng.random(window.pair_count) < settings.negatives for window in paired if settings.negatives < 1]
        return Lesson(paired, texts, ranked, unmarked, tuple(divisor or 1 for divisor in divisors), lots)

    def forward(self, lesson: Lesson, device: torch.device) -> tuple[Tensor, Tensor]:
        """The weighted loss, and its terms unweighted.

        ZeRO needs every rank to run every module in every step, so a part without examples of one kind
        runs a stand-in whose loss counts zero times.
        """
        s, network = self._settings, self.network
        with torch.autocast(device.type, torch.bfloat16, enabled=self._bf16):
            classifier, evidence = self._classifier(lesson, device) * bool(lesson.windows)
            finder = nothing = classifier.new_zeros(())
            generator = self._generator(lesson, device) if self._prompts else [nothing] * 2
            if network.architecture.type_count:
                finder = finder_loss(network, self._vocabulary, lesson.unmarked or [_STAND_IN], device)
                finder = finder * bool(lesson.unmarked)
        terms = torch.stack([classifier, *generator, finder, evidence]) / sent(lesson.divisors, device)
        weights = s.classifier_weight, s.generator_weight, s.ranking_weight, s.finder_weight, _EVIDENCE_WEIGHT
        return (terms * sent(weights, device)).sum(), terms.detach()

    def _classifier(self, lesson: Lesson, device: torch.device) -> Tensor:
        """The losses of relations and of evidence."""
        windows = lesson.windows or [_STAND_IN]
        batch = Batch.of(windows, device)
        logits, weights = self.network.classify(batch)
        relations = self._relations(logits, pair_targets(windows, logits.shape[1] - 1, device), lesson.lots)
        firsts = np.cumsum([0, *(window.pair_count for window in windows)])
        cited = [
            (first + w.pair_numbers(w.cited_heads, w.cited_tails), w.cited - w.sentences[0])
            for first, w in zip(firsts, windows, strict=False)
        ]
        pairs, numbers = np.concatenate(cited, 1)
        distinct, rows, sentences = (sent(array, device) for array in (*np.unique(pairs, return_inverse=True), numbers))
        support = self.network.evidence(weights, batch, windows, distinct)
        targets = torch.zeros_like(support).index_put_((rows, sentences), support.new_ones(()))
        return torch.stack([relations, functional.binary_cross_entropy_with_logits(support, targets, reduction="sum")])

    def _relations(self, logits: Tensor, targets: Tensor, lots: Sequence[np.ndarray]) -> Tensor:
        if lots:
            kept = sent(np.concatenate(lots), targets.device) | (targets > 0.5).any(1)
            logits, targets = logits[kept], targets[kept]
        if self._settings.loss == "positive-unlabelled":
            rates = sent(self._rates, targets.device).float()
            return positive_unlabelled_loss(logits, targets, rates, self._settings.label_recall)
        if self._settings.loss == "adaptive-threshold":
            return adaptive_threshold_loss(logits, targets)
        return cross_entropy_loss(logits, targets)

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
_STAND_IN = Window(0, np.full(4, 9, np.int32), np.zeros(4, np.int32), _PAIR, _PAIR + 2, _PAIR, _PAIR, 0 * _PAIR)
