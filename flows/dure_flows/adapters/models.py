"""Finding a saved model by its address. Only one in the registry costs MLflow's seconds of imports."""

from pathlib import Path
from typing import TYPE_CHECKING

from dure_core.model.saved import load_architecture
from dure_flows.adapters import storage

if TYPE_CHECKING:
    from dure_core.selftrain.comparison import Candidate
    from dure_flows.adapters.tracking.registry import Version

REGISTRY = "models:/"


def model_folder(address: str) -> Path:
    if address.startswith(REGISTRY):
        from dure_flows.adapters.tracking import registry

        return registry.find(address).model()
    return storage.local(address)


def find_model(address: str) -> Candidate:
    """A model with what its training left beside it."""
    from dure_core.selftrain.comparison import Candidate

    if address.startswith(REGISTRY):
        from dure_flows.adapters.tracking import registry

        return candidate(registry.find(address))
    folder, run = storage.model_and_run(address)
    load_architecture(folder)  # says so if it is no model
    return Candidate(address, folder, run, folder.stat().st_mtime)


def candidate(version: Version) -> Candidate:
    from dure_core.selftrain.comparison import Candidate

    return Candidate(str(version), version.model(), version.run_folder(), version.created)
