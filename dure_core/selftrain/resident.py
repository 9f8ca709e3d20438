"""The model that a lasting worker keeps between shards."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import torch

from dure_core.model.saved import Model, load_architecture


@contextmanager
def resident_model(folder: Path, device: str | None, generator: bool = True) -> Iterator[Model]:
    """Afterwards the worker holds nothing else on its GPU, which training shares."""
    yield _models(folder, device, generator)
    torch.cuda.empty_cache()


def resident_writer(folder: Path, device: str | None) -> Model:
    """One that writes for the resident model, and stays beside it."""
    return _writers(folder, device, True)


def _load(folder: Path, device: str | None, generator: bool) -> Model:
    """A step's folder never changes, so its name is enough to know the model by."""
    return Model.load(folder, device, generator=generator and load_architecture(folder).generator)


_models, _writers = lru_cache(maxsize=1)(_load), lru_cache(maxsize=1)(_load)
