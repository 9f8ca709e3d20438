"""Which windows each step trains on, and for how many steps. It does not depend on the ranks."""

import math

import numpy as np

from dure_core.settings import TrainingSettings
from dure_core.training.job import Job
from dure_core.training.shards import Shards

_SORTED_BATCHES = 32
_BATCH_SIZES, _ENOUGH_STEPS = (4, 8, 16, 32), 4000


def suited_epochs(settings: TrainingSettings, labelled_count: int) -> float:
    """Steps grow with the square root of the corpus: small ones get more passes, large ones at least two."""
    return max(min(2.0, settings.epochs_at_400), settings.epochs_at_400 * math.sqrt(400 / labelled_count))


def suited_batch_size(draws: float) -> int:
    """A GPU is faster with large batches, but few steps learn less. So only a long training gets them."""
    return max((size for size in _BATCH_SIZES if draws >= size * _ENOUGH_STEPS), default=_BATCH_SIZES[0])


class Mix:
    def __init__(self, job: Job) -> None:
        self.windows = Shards([job.labelled, *job.pseudo])
        labelled = len(Shards([job.labelled]))
        pseudo = len(self.windows) - labelled
        # An epoch holds each pseudo window once, and the labelled ones often enough to fill their share.
        epoch = pseudo + max(labelled, pseudo * job.labelled_share / (1 - job.labelled_share))
        draws = (job.training.epochs or suited_epochs(job.training, labelled)) * epoch
        size = job.training.batch_size or suited_batch_size(0 if job.steps else draws)
        steps = job.steps or math.ceil(draws / size)
        rng = np.random.default_rng(job.training.seed)
        pseudo_draws = round(steps * size * pseudo / epoch)
        streams = (
            _passes(labelled, steps * size - pseudo_draws, rng),
            labelled + _passes(pseudo, pseudo_draws, rng),
        )
        times = np.concatenate([(np.arange(len(s)) + rng.random(len(s))) / max(1, len(s)) for s in streams])
        order = np.concatenate(streams)[np.argsort(times)]
        # Sorting a stretch by length saves padding. It stays under half a pass, or copies would meet in a batch.
        stretch = np.arange(len(order)) // (size * int(np.clip(labelled // (2 * size), 1, _SORTED_BATCHES)))
        lengths = self.windows.sizes("tokens")[order]
        batches = order[np.lexsort((lengths, stretch))].reshape(steps, size)
        self.batches = rng.permuted(batches[np.lexsort((rng.random(steps), stretch[::size]))], axis=1)
        self.tokens = int(lengths.sum())
        self.pairs_per_step = float(self.windows.pair_counts()[order].sum() / steps)


def _passes(count: int, draws: int, rng: np.random.Generator) -> np.ndarray:
    """`draws` indices below `count`, from one shuffled pass after another."""
    passes = math.ceil(draws / count) if draws else 0
    return rng.permuted(np.tile(np.arange(count), (passes, 1)), axis=1).ravel()[:draws]
