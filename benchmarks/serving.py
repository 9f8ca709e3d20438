"""The service under many clients, beside the library in the same run: python -m benchmarks.serving NAME CORPUS

NAME has a version in production. With --promote N, version N is forced in during a second pass and rolled back.
"""

import argparse
import http.client
import json
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from urllib.parse import urlsplit

import numpy as np

from dure_core import Extractor, read_documents
from dure_core.documents.formats.jsonl import to_record
from dure_flows.adapters.tracking import registry

DURE = [sys.executable, "-m", "dure_flows"]


def load(address, bodies, clients, done):
    """Each client sends one document at a time until `done(number)`. Returns each outcome and its seconds."""

    def client(_):
        connection, results = http.client.HTTPConnection(urlsplit(address).netloc), []
        while not done(number := next(numbers)):
            began = time.monotonic()
            connection.request("POST", "/extract", bodies[number % len(bodies)])
            reply = connection.getresponse()
            results.append((json.load(reply).get("model", f"failed: {reply.status}"), time.monotonic() - began))
        return results

    numbers = count()
    with ThreadPoolExecutor(clients) as threads:
        return [result for results in threads.map(client, range(clients)) for result in results]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("corpus")
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--promote", metavar="N")
    options = parser.parse_args()
    model, documents = f"models:/{options.name}@production", list(read_documents(options.corpus))
    bodies = [json.dumps({"documents": [to_record(d) | {"relations": None}]}).encode() for d in documents]
    extractor = Extractor.load(registry.find(model).model())
    extractor.extract(documents[:64])
    began = time.monotonic()
    extractor.extract(documents)
    library = len(documents) / (time.monotonic() - began)
    with subprocess.Popen([*DURE, "serve", model, "--port", "0"], stdout=subprocess.PIPE, text=True) as service:
        try:
            address = service.stdout.readline().strip()
            alone = [seconds for _, seconds in load(address, bodies, 1, lambda number: number >= 64)]
            began = time.monotonic()
            results = load(address, bodies, options.clients, lambda number: number >= len(bodies))
            served = len(results) / (time.monotonic() - began)
            print(f"library {library:.1f} documents/s, service {served:.1f} ({served / library:.0%})")
            print(f"median answer: {np.median(alone):.3f} s alone, {np.median([s for _, s in results]):.3f} s in load")
            if options.promote:
                command = [*DURE, "models", "promote", options.name, options.promote, "--to", "production", "--force"]
                with ThreadPoolExecutor(1) as thread:
                    promoted = thread.submit(lambda: (subprocess.run(command, check=True), time.sleep(20)))
                    results += load(address, bodies, options.clients, lambda _: promoted.done())
                subprocess.run([*DURE, "models", "rollback", options.name], check=True)
            print("answers:", dict(Counter(outcome for outcome, _ in results)))
        finally:
            service.terminate()


if __name__ == "__main__":
    main()
