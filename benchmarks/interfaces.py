"""The command line, the flow and the service. This process imports no torch, so the memory is theirs."""

import http.client as web
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from urllib.parse import urlsplit

from dure_core import read_documents
from dure_core.documents.formats.jsonl import to_record

DURE = [sys.executable, "-m", "dure_flows"]
CLIENTS = 32


def _out() -> Path:
    return Path(os.environ["DURE_HOME"], "out.jsonl")


def command(folder: str, corpus: str, labelled: str) -> dict:
    """The whole process."""
    began = time.perf_counter()
    subprocess.run([*DURE, "extract", folder, corpus, "--out", _out()], check=True)
    return {"seconds": time.perf_counter() - began, "count": sum(1 for _ in _out().open())}


def flow(folder: str, corpus: str, labelled: str) -> dict:
    """With the start of a private Prefect server and of the workers."""
    began = time.perf_counter()
    from dure_core.documents.writing import join_shards
    from dure_core.errors import Findings
    from dure_core.selftrain import extraction, sharding
    from dure_flows.adapters import storage
    from dure_flows.flows.server import orchestration

    with orchestration():
        from dure_flows.flows import extracting

        shards = sharding.line_shards([Path(corpus)], Findings(), storage.step_store(), _out().parent)
        folders = extracting.run(Path(folder), shards)
    join_shards(extraction.extracted_files(folders), _out())
    return {"seconds": time.perf_counter() - began, "count": extraction.totals(folders)["documents"]}


def bodies_of(corpus: str) -> list[bytes]:
    return [json.dumps({"documents": [to_record(d) | {"relations": None}]}).encode() for d in read_documents(corpus)]


def load(address: str, bodies: list[bytes], clients: int, done: Callable[[int], bool]) -> list[tuple[str, float]]:
    """Each client sends one document at a time until `done(number)`. Returns each outcome and its seconds."""

    def client(_: int) -> list[tuple[str, float]]:
        connection, results = web.HTTPConnection(urlsplit(address).netloc), []
        while not done(number := next(numbers)):
            began = time.monotonic()
            connection.request("POST", "/extract", bodies[number % len(bodies)])
            reply = connection.getresponse()
            results.append((json.load(reply).get("model", f"failed: {reply.status}"), time.monotonic() - began))
        return results

    numbers = count()
    with ThreadPoolExecutor(clients) as threads:
        return [result for results in threads.map(client, range(clients)) for result in results]


def http(folder: str, corpus: str, labelled: str) -> dict:
    """Many clients on the same machine, with one document a request."""
    bodies = bodies_of(corpus)
    with subprocess.Popen([*DURE, "serve", folder, "--port", "0"], stdout=subprocess.PIPE, text=True) as service:
        try:
            load(address := service.stdout.readline().strip(), bodies, 1, lambda number: number >= 1)
            began = time.perf_counter()
            results = load(address, bodies, CLIENTS, lambda number: number >= len(bodies))
            answered = sum(not outcome.startswith("failed") for outcome, _ in results)
            return {"seconds": time.perf_counter() - began, "count": answered}
        finally:
            service.terminate()
