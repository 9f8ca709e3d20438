"""Child processes that never outlive the command, even after `kill -9`.

Descendants inherit a mark in their environment. A watcher waits for the command's end of a pipe to close,
which the kernel does however the command dies, and then stops every process that bears the mark.
"""

import atexit
import gc
import os
import secrets
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil

from dure_core.errors import DureError

_MARK = "DURE_OWNER_"
_START_SECONDS = 180


@contextmanager
def watching() -> Iterator[None]:
    """Every process started in this block ends with it. Blocks may nest: a process bears the mark of each."""
    token = secrets.token_hex(8)
    command, quiet = [sys.executable, "-P", "-m", __name__, token], subprocess.DEVNULL
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True):
        os.environ[_MARK + token] = "1"
        try:
            yield
        finally:
            del os.environ[_MARK + token]


@cache
def collect_rarely() -> None:
    """Python's collector would walk the libraries' million objects again and again, which costs a run seconds."""
    gc.set_threshold(100_000)
    atexit.register(_skip_last_collection)


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # a training imports it, and it would list its uncollected objects as leaks
        gc.freeze()


def free_port(wanted: int = 0) -> int:
    try:
        with socket.create_server(("127.0.0.1", wanted)) as probe:
            return int(probe.getsockname()[1])
    except (OSError, OverflowError) as error:
        raise DureError(f"Port {wanted} cannot be used: {error}") from None


@contextmanager
def server(
    module: Sequence[str],
    environment: Mapping[str, str],
    health_url: str,
    log_file: Path,
    meanwhile: Callable[[], None] | None = None,
) -> Iterator[subprocess.Popen[bytes]]:
    """Run `python -m MODULE...` for the length of a block, which starts once it answers. Ctrl-C does not reach it.

    `meanwhile` is called while the server starts.
    """
    with log_file.open("ab") as log:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", *module],
            env={**os.environ, **environment},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        if meanwhile:
            meanwhile()
        deadline = time.monotonic() + _START_SECONDS
        while not _answers(health_url):
            if process.poll() is not None or time.monotonic() > deadline:
                raise DureError(f"The {module[0]} server did not start. Its output is in {log_file}.")
            time.sleep(0.1)
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):  # the watcher insists
            process.wait(5)


def _answers(url: str) -> bool:
    with suppress(OSError), urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=5):
        return True
    return False


def _marked(token: str) -> list[psutil.Process]:
    # Python's resource tracker is left to tidy up and end by itself.
    return [
        process
        for process in psutil.process_iter(["environ", "cmdline"], ad_value=None)
        if _MARK + token in (process.info["environ"] or ())
        and "multiprocessing.resource_tracker" not in " ".join(process.info["cmdline"] or ())
    ]


def _watch(token: str) -> None:
    sys.stdin.read()
    patient_until = time.monotonic() + 3
    while marked := _marked(token):
        for process in marked:
            with suppress(psutil.Error):
                process.terminate() if time.monotonic() < patient_until else process.kill()
        time.sleep(0.1)


if __name__ == "__main__":
    _watch(sys.argv[1])
