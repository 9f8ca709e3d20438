"""Public data sets, downloaded from fixed commits and checked against their Git object hashes."""

import hashlib
import http.client
import shutil
import urllib.request
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dure_core.errors import DureError
from dure_core.files import whole
from dure_core.progress import Progress, unwatched

_GITHUB = "https://raw.githubusercontent.com"
_REDOCRED = f"{_GITHUB}/tonytan48/Re-DocRED/ccfb54f5ddf5836027c87badda10f6dfc56efaac/data"
# Re-DocRED's repository lacks DocRED's table of relation names. PEMSCL's holds a copy.
_NAMES = f"{_GITHUB}/guojiapub/PEMSCL/fffe504edc58d3b2c901ceb54a87aae5a90c80c7/meta"


@dataclass(frozen=True)
class Download:
    folder_url: str
    name: str
    git_hash: str


DATASETS = {
    "redocred": [
        Download(_REDOCRED, "train_revised.json", "1ba485adf8e4cb789c441de2f6fe41de95690caa"),
        Download(_REDOCRED, "dev_revised.json", "56c7700aaa9a6f9b1c99f0cdf0b576890fddcadc"),
        Download(_REDOCRED, "test_revised.json", "f59191a3f954ee623ed67cb5740a6e1aedd13a0b"),
        Download(_NAMES, "rel_info.json", "b82b68ec9ca9c46d015763e6f15aa46e84b46d02"),
    ]
}


def fetch(files: Sequence[Download], out: Path, mirror: str | None = None, progress: Progress = unwatched) -> None:
    """Download what `out` lacks. A `mirror` is the address of a folder that holds the same files."""
    for number, file in enumerate(files):
        progress(number, len(files))
        target, url = out / file.name, f"{(mirror or file.folder_url).rstrip('/')}/{file.name}"
        if target.exists():
            if git_hash(target) != file.git_hash:
                raise DureError(f"{target} exists and is not the published file. Move it away and run again.")
            continue
        with whole(target) as scratch:
            try:
                with urllib.request.urlopen(url, timeout=60) as response, scratch.open("wb") as stream:
                    shutil.copyfileobj(response, stream)
            except (OSError, ValueError, http.client.HTTPException) as error:
                raise DureError(f"{url} could not be downloaded: {error}") from None
            if git_hash(scratch) != file.git_hash:
                raise DureError(f"{url} does not match its checksum, so it was not kept.")


def git_hash(path: Path) -> str:
    """What `git hash-object` prints."""
    return hashlib.sha1(b"blob %d\0" % path.stat().st_size + path.read_bytes()).hexdigest()
