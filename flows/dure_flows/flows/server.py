"""The Prefect server: the one that `PREFECT_API_URL` names, or a private one for the length of a command."""

import os
import secrets
import urllib.request
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from filelock import FileLock

from dure_core.errors import DureError
from dure_flows.adapters.home import home
from dure_flows.adapters.processes import free_port, server, watched


@contextmanager
def orchestration() -> Iterator[None]:
    """Enter this before importing a flow: Prefect reads its settings when it is imported."""
    with ExitStack() as running:
        os.environ.update(running.enter_context(watched()))
        # A failure reaches the user as a message. Its traceback still goes to the flow run's log.
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
        # Python's resource tracker tidies up after a stopped worker, and need not warn that it did.
        os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")
        if os.environ.get("PREFECT_API_URL"):
            _check_reachable()
        else:
            with FileLock(home("prefect") / "lock"):  # the first server creates the tables
                running.enter_context(_private_server())
            running.callback(_flush_records)
        yield


def _check_reachable() -> None:
    from prefect.client.orchestration import get_client

    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise DureError(f"The Prefect server that PREFECT_API_URL names does not answer: {error}")


def _private_server() -> AbstractContextManager[object]:
    folder, port, password = home("prefect"), free_port(), f"dure:{secrets.token_hex(16)}"
    url, unproxied = f"http://127.0.0.1:{port}/api", urllib.request.getproxies().get("no", "")
    os.environ.update(
        PREFECT_HOME=str(folder),
        PREFECT_API_URL=url,
        PREFECT_API_AUTH_STRING=password,
        no_proxy=f"127.0.0.1,{unproxied}",
    )
    command = ["prefect", "server", "start", "--host", "127.0.0.1", "--port", str(port), "--no-ui"]
    return server(command, {"PREFECT_SERVER_API_AUTH_STRING": password}, f"{url}/health", folder / "server.log")


def _flush_records() -> None:
    """Prefect sends logs and task states in the background, and would wait at exit for a server that is gone."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    for worker in (EventsWorker, APILogWorker):
        worker.drain_all(timeout=10)
