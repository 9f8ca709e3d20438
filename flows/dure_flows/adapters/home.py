"""Where the embedded services and the steps keep their state."""

import os
from pathlib import Path


def _root() -> Path:
    return Path(os.environ.get("DURE_HOME") or ".dure").expanduser().resolve()


def s3_copies() -> Path:
    return _root() / "downloads" / "s3"


def home(*parts: str) -> Path:
    """A folder under `DURE_HOME`, created if need be."""
    folder = _root().joinpath(*parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder
