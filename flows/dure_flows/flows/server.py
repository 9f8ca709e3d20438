"""The Prefect server: the one that `PREFECT_API_URL` names, or a private one for the length of a command."""

import logging
import os
import secrets
import shutil
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

import httpx
from filelock import FileLock

from dure_core.errors import DISK_FULL, DureError
from dure_core.files import whole
from dure_flows.adapters import console
from dure_flows.adapters.home import home
from dure_flows.adapters.processes import free_port, server, watching

_LEAST_FREE_BYTES = 1_000_000


@contextmanager
def orchestration(ui_port: int | None = None, meanwhile: Callable[[], None] | None = None) -> Iterator[None]:
    """Enter this before importing a flow: Prefect reads its settings when it is imported.

    With `ui_port`, where 0 is any free one, a private server also has its web pages. `meanwhile` is called
    while a private server starts.
    """
    with ExitStack() as running, _failures_explained():
        running.enter_context(watching())
        # A failure reaches the user as a message. Its traceback still goes to the flow run's log.
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
        logging.raiseExceptions = False  # nor is each log line that the server missed worth a report
        # Python's resource tracker tidies up after a stopped worker, and need not warn that it did.
        os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")
        if os.environ.get("PREFECT_API_URL"):
            _check_reachable()
        else:
            with FileLock(home("prefect") / "lock"):  # the first server creates the tables
                running.enter_context(_private_server(ui_port, meanwhile))
            running.callback(_flush_records)
        yield


@contextmanager
def _failures_explained() -> Iterator[None]:
    """A server on a full disk does not say what ails it."""
    try:
        yield
    except Exception as error:
        if shutil.disk_usage(home()).free < _LEAST_FREE_BYTES:
            raise DureError(DISK_FULL) from error
        if isinstance(error, httpx.HTTPError):
            raise DureError(f"The Prefect server failed: {error}. Run again to resume.") from error
        raise


def _check_reachable() -> None:
    from prefect.client.orchestration import get_client

    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise DureError(f"The Prefect server that PREFECT_API_URL names does not answer: {error}")


def _private_server(ui_port: int | None, meanwhile: Callable[[], None] | None) -> AbstractContextManager[object]:
    folder, port = home("prefect"), free_port(ui_port or 0)
    origin, unproxied = f"http://127.0.0.1:{port}", urllib.request.getproxies().get("no", "")
    if not (password_file := folder / "password").exists():
        with whole(password_file) as scratch:
            scratch.touch(0o600)
            scratch.write_text(f"dure:{secrets.token_hex(16)}")
    password = password_file.read_text().strip()
    os.environ.update(
        PREFECT_HOME=str(folder),
        PREFECT_API_URL=f"{origin}/api",
        PREFECT_API_AUTH_STRING=password,
        no_proxy=f"127.0.0.1,{unproxied}",
    )
    if ui_port is not None:
        console.say(f"Prefect is starting at {origin}. Its password is in {password_file}")
    command = ["prefect", "server", "start", "--host", "127.0.0.1", "--port", str(port)]
    environment = {
        "PREFECT_SERVER_API_AUTH_STRING": password,
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": origin,
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(folder / "ui"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    }
    return server(
        command + ["--no-ui"] * (ui_port is None), environment, f"{origin}/api/health", folder / "server.log", meanwhile
    )


def _flush_records() -> None:
    """Prefect sends logs and task states in the background, and would wait at exit for a server that is gone."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    for worker in (EventsWorker, APILogWorker):
        worker.drain_all(timeout=10)
