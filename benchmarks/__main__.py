"""Speed through each interface, beside a baseline in the same run: python -m benchmarks [PATH...] [options]

Each figure comes from a process of its own. Only `command`, `flow` and `http` need more than a bare GPU worker has.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from contextlib import suppress
from functools import cache
from itertools import product
from pathlib import Path

import psutil

from benchmarks import scaling
from benchmarks.inputs import SHAPES, write_copies

BASELINES = {
    "model": "plain",
    "library": "plain",
    "one": "plain_one",
    "command": "encoder",
    "steps": "plain",
    "flow": "plain",
    "http": "plain",
    "training": "plain_training",
    "sampling": "generate",
    "round": None,
}
DEMO = Path(__file__).parents[1] / "flows/dure_flows/demo_corpus/labelled.jsonl"
HEADER = "path", "shape", "documents", "seconds", "rate", "baseline", "ratio", "of limit", "GB", "GPU GB"
ROW = "{:9} {:6} {:>9} {:>9} {:>20} {:>9} {:>7} {:>9} {:>7} {:>7}"


def measured(module: str, function: str, *arguments: object, home: Path) -> dict:
    """What the function returns in a new process, and the peak memory of that process and all that it starts."""
    call = f"import json, sys, benchmarks.{module} as m; print(json.dumps(m.{function}(*sys.argv[1:])))"
    with tempfile.TemporaryDirectory(dir=home) as own, tempfile.TemporaryFile() as out:
        command, peak = [sys.executable, "-c", call, *map(str, arguments)], 0
        environment = os.environ | {"DURE_HOME": own, "DURE_STORE": ""}
        with (home / "log").open("w") as log, psutil.Popen(command, stdout=out, stderr=log, env=environment) as child:
            while child.poll() is None:
                with suppress(psutil.Error):
                    peak = max(peak, sum(p.memory_info().rss for p in (child, *child.children(recursive=True))))
                time.sleep(0.25)
        if child.returncode:
            sys.exit(f"{function} failed:\n{(home / 'log').read_text()[-3000:]}")
        out.seek(0)
        return {"memory": peak} | json.loads(out.read().splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="*", metavar="PATH", help=f"default: all of {', '.join(BASELINES)}")
    parser.add_argument("--corpus", default=DEMO, help="labelled documents, copied as often as needed")
    parser.add_argument("--backbone", default="google/flan-t5-base", help="timed with an untrained head")
    parser.add_argument("--model", help="a trained model's folder, in place of --backbone")
    parser.add_argument("--documents", type=int, nargs="+", default=[10, 100], metavar="N")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=["given"])
    parser.add_argument("--no-baselines", action="store_true")
    options = parser.parse_args()
    if unknown := set(options.paths) - BASELINES.keys():
        parser.error(f"there is no path {min(unknown)!r}")
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        setup = measured("setup", "prepared", options.corpus, options.model or options.backbone, home, home=home)
        print(f"{setup['backbone']} on {setup['device']}, which multiplies at {setup['limit'] / 1e12:.2f} TFLOP/s")
        print(ROW.format(*HEADER))

        @cache
        def baseline(name: str, shape: str, count: int) -> float:
            write_copies(options.corpus, "given" if shape == "raw" else shape, count, home / "few.jsonl")
            found = measured("baselines", name, setup["model"], setup["backbone"], home / "few.jsonl", home=home)
            return found["count"] / found["seconds"]

        for shape, count in product(options.shapes, options.documents):
            write_copies(options.corpus, shape, count, corpus := home / "corpus.jsonl")
            work = measured("setup", "operations", setup["model"], corpus, home=home)["a document"]
            for path in options.paths or BASELINES:
                if shape == "raw" and path in ("model", "training"):  # they begin with entities
                    continue
                module = "interfaces" if path in ("command", "flow", "http") else "paths"
                own = measured(module, path, setup["model"], corpus, options.corpus, home=home)
                rate, name = own["count"] / own["seconds"], not options.no_baselines and BASELINES[path]
                theirs = name and baseline(name, shape, min(count, setup["baseline documents"]))
                operations = {"training": 3 * work, "round": 0}.get(path, own.get("operations", work))
                cells = f"{own['seconds']:.3g}", f"{rate:,.1f} {own.get('unit', 'documents')}/s"
                cells += (f"{theirs:,.1f}", f"{rate / theirs:.1f}") if theirs else ("", "")
                cells += f"{rate * operations / setup['limit']:.0%}" * bool(operations), f"{own['memory'] / 1e9:.2f}"
                print(ROW.format(path, shape, count, *cells, own.get("gpu", "")), flush=True)
                if "parts" in own:
                    print("  seconds:", ", ".join(f"{part} {seconds:.1f}" for part, seconds in own["parts"].items()))
                if path == "steps" and count == max(options.documents):
                    print(scaling.estimate(own["parts"], count, own["workers"]), flush=True)


if __name__ == "__main__":
    main()
