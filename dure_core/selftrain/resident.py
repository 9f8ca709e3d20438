"""The model that a lasting worker keeps between shards."""

from functools import lru_cache
from pathlib import Path

from dure_core.files import read_json
from dure_core.model.saved import MANIFEST, Model


@lru_cache(maxsize=1)
def resident_model(folder: Path, device: str | None) -> Model:
    """A step's folder never changes, so its name is enough to know the model by."""
    return Model.load(folder, device, generator=read_json(folder / MANIFEST)["architecture"]["generator"])
