"""The service's answers while a version is promoted under load: python -m benchmarks.serving NAME CORPUS VERSION

NAME has a version in production. VERSION is forced in, and rolled back afterwards.
"""

import argparse
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from benchmarks.interfaces import CLIENTS, DURE, bodies_of, load


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("name", "corpus", "version"):
        parser.add_argument(name)
    options = parser.parse_args()
    bodies, serve = bodies_of(options.corpus), [*DURE, "serve", f"models:/{options.name}@production", "--port", "0"]
    promote = [*DURE, "models", "promote", options.name, options.version, "--to", "production", "--force"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as service, ThreadPoolExecutor(1) as thread:
        try:
            address = service.stdout.readline().strip()
            promoted = thread.submit(lambda: (subprocess.run(promote, check=True), time.sleep(20)))
            results = load(address, bodies, CLIENTS, lambda _: promoted.done())
            promoted.result()
            subprocess.run([*DURE, "models", "rollback", options.name], check=True)
            print("answers:", dict(Counter(outcome for outcome, _ in results)))
        finally:
            service.terminate()


if __name__ == "__main__":
    main()
