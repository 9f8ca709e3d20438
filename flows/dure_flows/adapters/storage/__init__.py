"""Files that are local or on S3, behind one interface."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from dure_core.documents.corpus import corpus_files
from dure_core.errors import DureError
from dure_core.selftrain.holdout import HOLDOUT
from dure_core.selftrain.layout import REPORT
from dure_core.store import Store
from dure_flows.adapters.home import home
from dure_flows.adapters.storage.places import Busy, Entry, Folder, Place

__all__ = ["Busy", "Entry", "Place", "corpus", "local", "model_and_run", "output", "place", "state", "step_store"]


def place(address: str) -> Place:
    if address.startswith("s3://"):
        from dure_flows.adapters.storage.s3 import Bucket  # local work never pays for importing boto3

        bucket, _, key = address.removeprefix("s3://").partition("/")
        return Bucket(bucket, key.strip("/"))
    return Folder(Path(address).expanduser())


def state() -> Place:
    """Where the lasting corpora and the steps' output are kept."""
    found = place(os.environ.get("DURE_STORE") or str(home()))
    return Folder(found.path.resolve()) if isinstance(found, Folder) else found


def step_store() -> Store:
    shared = state()
    return Store(home("steps"), None if shared == Folder(home()) else shared / "steps")


def local(address: str) -> Path:
    return place(address).local()


def model_and_run(address: str) -> tuple[Path, Path]:
    """A model folder, and the result folder around it, with what its training left there."""
    model = local(address)
    if address.startswith("s3://"):
        for name in (REPORT, HOLDOUT):
            with suppress(DureError):  # the model may stand alone
                local(f"{address.rstrip('/').rpartition('/')[0]}/{name}")
    return model, model.parent


def corpus(addresses: str | Sequence[str]) -> list[Path]:
    return corpus_files([local(address) for address in ([addresses] if isinstance(addresses, str) else addresses)])


@contextmanager
def output(address: str) -> Iterator[Path]:
    """A local path for a file or folder that is at the address when the block ends."""
    target = place(address)
    if isinstance(target, Folder):
        yield target.path
        return
    next(target.files(), None)  # a wrong bucket or key fails before the work, not after
    with tempfile.TemporaryDirectory(dir=home("scratch")) as scratch:
        path = Path(scratch, Path(address).name)
        yield path
        target.upload_all(path)
