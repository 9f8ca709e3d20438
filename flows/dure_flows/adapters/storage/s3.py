"""S3 through boto3, which takes its endpoint and keys from the usual `AWS_` variables and files."""

import hashlib
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cache
from pathlib import Path
from typing import Any, Self

import boto3
from boto3.exceptions import Boto3Error
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from filelock import FileLock, Timeout

from dure_core.documents.corpus import in_blocks
from dure_core.errors import DureError
from dure_core.files import files_under, remove, whole
from dure_flows.adapters.home import home, s3_copies
from dure_flows.adapters.storage.places import Busy, Entry, Place

ERRORS = (BotoCoreError, ClientError, Boto3Error)
LEASE_SECONDS = 120
_THREADS = 8
_ABSENT = ("404", "NoSuchKey")
_OUTRUN = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")


@cache
def _client() -> Any:
    """Twelve attempts wait for about a minute and a half in all."""
    retries: Any = {"mode": "standard", "total_max_attempts": 12}
    return boto3.Session().client("s3", config=Config(retries=retries, connect_timeout=10, max_pool_connections=32))


@dataclass(frozen=True)
class Bucket(Place):
    bucket: str
    key: str

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}"

    def __truediv__(self, name: str) -> Self:
        return type(self)(self.bucket, self._below + name)

    @property
    def _below(self) -> str:
        return f"{self.key}/" if self.key else ""

    @contextmanager
    def call(self, *expected: str) -> Iterator[Any]:
        """The client. An error with an expected code ends the block quietly."""
        try:
            yield _client()
        except ERRORS as error:
            if not (isinstance(error, ClientError) and error.response["Error"].get("Code") in expected):
                raise DureError(f"{self}: {error}") from error

    def _pages(self, **query: object) -> Iterator[dict[str, Any]]:
        with self.call() as s3:
            yield from s3.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, **query)

    def children(self, prefix: str) -> list[str]:
        pages = list(self._pages(Prefix=self._below + prefix, Delimiter="/"))
        keys = [item["Prefix"] for page in pages for item in page.get("CommonPrefixes", ())]
        keys += [item["Key"] for page in pages for item in page.get("Contents", ())]
        return [key.removeprefix(self._below).rstrip("/") for key in keys]

    def files(self) -> Iterator[Entry]:
        def entry(item: dict[str, Any]) -> Entry:
            key, modified = item["Key"], item["LastModified"].timestamp()
            return Entry(Bucket(self.bucket, key), key[len(self._below) :], item["Size"], modified, item["ETag"])

        empty = True
        for page in self._pages(Prefix=self._below):
            for item in page.get("Contents", ()):
                if not item["Key"].endswith("/"):  # how a console marks a folder
                    empty = False
                    yield entry(item)
        if empty and self.key:
            first = next(self._pages(Prefix=self.key, Delimiter="/")).get("Contents", ())
            yield from (entry(item) for item in first if item["Key"] == self.key)

    def read(self) -> bytes | None:
        with self.call(*_ABSENT) as s3:
            return bytes(s3.get_object(Bucket=self.bucket, Key=self.key)["Body"].read())
        return None

    def write(self, data: bytes) -> None:
        with self.call() as s3:
            s3.put_object(Bucket=self.bucket, Key=self.key, Body=data)

    def download(self, path: Path) -> bool:
        with self.call(*_ABSENT) as s3, whole(path) as scratch, scratch.open("wb") as stream:
            s3.download_fileobj(self.bucket, self.key, stream)
            return True
        return False

    def upload(self, path: Path) -> None:
        with self.call() as s3:
            s3.upload_file(str(path), self.bucket, self.key)

    def remove(self) -> None:
        keys = [{"Key": f"{self._below}{entry.name}" if entry.name else self.key} for entry in self.files()]
        for block in in_blocks(keys, 1000):
            with self.call() as s3:
                if failed := s3.delete_objects(Bucket=self.bucket, Delete={"Objects": block}).get("Errors"):
                    raise DureError(f"{self}: {failed[0]['Key']} was not deleted: {failed[0]['Message']}")

    def copy_path(self) -> Path:
        return s3_copies() / self.bucket / self.key

    def local(self) -> Path:
        """A copy under `DURE_HOME`, for which only what has changed is downloaded."""
        copy, entries = self.copy_path(), list(self.files())
        if not entries:
            raise DureError(f"{self}: no such object or prefix")

        def refresh(entry: Entry) -> Path:
            file = copy / entry.name
            if ".." in file.parts or not file.is_relative_to(s3_copies()):
                raise DureError(f"{entry.place}: this key cannot be a file name; rename it")
            receipt = home("downloads", "receipts") / hashlib.sha256(str(entry.place).encode()).hexdigest()
            if not (file.is_file() and receipt.exists() and receipt.read_text() == entry.tag):
                receipt.unlink(missing_ok=True)
                if not entry.place.download(file):
                    raise DureError(f"{entry.place} was deleted while it was being read")
                receipt.write_text(entry.tag)
            file.touch()  # in use, so not to be pruned
            return file

        with ThreadPoolExecutor(_THREADS) as threads:
            current = set(threads.map(refresh, entries))
        for deleted in set(files_under(copy)) - current:
            if ".partial." not in deleted.name:
                remove(deleted)
        return copy

    @contextmanager
    def lock(self, wait: bool) -> Iterator[Callable[[], None]]:
        lease, stop = _Lease(self), threading.Event()

        def keep_renewing() -> None:
            while not stop.wait(LEASE_SECONDS / 8):
                with suppress(DureError):  # the next commit finds out
                    lease.renew()

        with FileLock(_sign_of_life(lease.owner)):
            while not lease.take():
                if not wait:
                    raise Busy(f"{self} is held by another run")
                time.sleep(2)
            threading.Thread(target=keep_renewing, daemon=True).start()
            try:
                yield lease.renew
            finally:
                stop.set()
                lease.release()
        _sign_of_life(lease.owner).unlink(missing_ok=True)


class _Lease:
    """An object that names its owner and is only ever written conditionally. It lapses unless it is renewed."""

    def __init__(self, place: Bucket) -> None:
        self._place, self._turn, self.owner = place, threading.Lock(), secrets.token_hex(8)

    def take(self) -> bool:
        owner, age, condition = self._current()
        free = owner in ("", self.owner) or age > LEASE_SECONDS or _has_died(owner)
        return free and self._put(self.owner, condition)

    def renew(self) -> None:
        if not self._pass_to(self.owner):
            raise DureError(f"Another run took over {self._place} while this one could not reach S3.")

    def release(self) -> None:
        self._pass_to("")

    def _pass_to(self, owner: str) -> bool:
        with self._turn:
            holder, _, condition = self._current()
            return holder == self.owner and self._put(owner, condition)

    def _current(self) -> tuple[str, float, dict[str, str]]:
        """The owner, the lease's age by the server's own clock, and the condition that it is still so."""
        with self._place.call(*_ABSENT) as s3:
            found = s3.get_object(Bucket=self._place.bucket, Key=self._place.key)
            age = parsedate_to_datetime(found["ResponseMetadata"]["HTTPHeaders"]["date"]) - found["LastModified"]
            return found["Body"].read().decode().partition(" ")[0], age.total_seconds(), {"IfMatch": found["ETag"]}
        return "", 0, {"IfNoneMatch": "*"}

    def _put(self, owner: str, condition: dict[str, str]) -> bool:
        body = f"{owner} {secrets.token_hex(8)}"  # a new ETag each time
        with self._place.call(*_OUTRUN) as s3:
            s3.put_object(Bucket=self._place.bucket, Key=self._place.key, Body=body, **condition)
            return True
        return self._current()[0] == owner  # a retry fails against its own first attempt


def _sign_of_life(owner: str) -> Path:
    return home("leases") / hashlib.sha256(owner.encode()).hexdigest()[:16]


def _has_died(owner: str) -> bool:
    """Known at once of an owner on this machine, whose file lock ended with it."""
    if _sign_of_life(owner).exists():
        with suppress(Timeout), FileLock(_sign_of_life(owner), blocking=False):
            return True
    return False
