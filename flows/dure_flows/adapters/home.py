"""Where the embedded services and the steps keep their state."""

import os
from pathlib import Path


def home(*parts: str) -> Path:
    """A folder under `DURE_HOME`, created if need be."""
    folder = Path(os.environ.get("DURE_HOME") or ".dure").expanduser().resolve().joinpath(*parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder
