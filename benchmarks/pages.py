"""How quick the pages stay in Chromium, with made-up candidates and scores.

python -m benchmarks.pages LABELLED [--candidates 100000] [--relations 500]
"""

import argparse
import random
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

from playwright.sync_api import sync_playwright

from dure_core import read_documents, write_documents
from dure_core.documents.schema import RelationType, Schema
from dure_core.evaluation.metrics import evaluate
from dure_core.files import json_line, write_json
from dure_core.revision import layout
from dure_core.revision.ledger import Ledger
from dure_flows.reports.examples import OUTCOMES
from dure_flows.reports.page import write_page

RANDOM = random.Random(0)


@contextmanager
def timed(what, count=1):
    began = time.perf_counter()
    yield
    print(f"{what}: {(time.perf_counter() - began) / count:.3f} s", flush=True)


def review(page, documents, kinds, count, folder):
    copies = [replace(d, id=str(n)) for n, d in enumerate(islice(cycle(documents), count // 20))]
    write_documents(copies, folder / layout.CORPUS)
    write_json(folder / layout.SUMMARY, {"version": layout.VERSION, "originals": []})
    for name in layout.LISTS.values():
        (folder / name).touch()
    triples = ((d, *RANDOM.sample(d.entities, 2), kind) for d in copies for kind in RANDOM.sample(kinds, 20))
    records = ({"document": d.id, "head": head.id, "tail": tail.id, "type": kind} for d, head, tail, kind in triples)
    (folder / "missing.jsonl").write_text("".join(map(json_line, records)))
    with timed(f"Review of {count} candidates, first opening"):
        ledger = Ledger(folder)
    command = [sys.executable, "-m", "dure_flows", "review", folder, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        page.goto(server.stdout.readline())
        page.fill("#name", "ann")
        page.keyboard.press("Enter")
        page.wait_for_selector("#question h2")
        for answered in (0, count * 9 // 10):
            ledger.answer(("ann", q.key, "accept") for q in ledger.open_questions()[:answered])
            with timed(f"Key to next question, after {answered} answers", 20):
                for _ in range(20):
                    page.keyboard.press("a")
                    page.evaluate("async () => { while (busy) await new Promise(setTimeout) }")
        server.kill()


def report(page, documents, kinds, folder):
    def relabelled(document):
        return replace(document, relations=[replace(r, type=RANDOM.choice(kinds)) for r in document.relations])

    dev = list(map(relabelled, documents))
    for name in ("train.jsonl", "dev.jsonl"):
        write_documents(dev, folder / name)
    summary = {"dev": evaluate((d, relabelled(d)) for d in dev), "pseudo_labels": dict.fromkeys(kinds, 9)}
    rounds = [summary | {"round": number, "generator": {}} for number in range(2)]
    write_json(
        folder / "report.json", {"rounds": rounds, "chosen": 1, "test": None, "data": {"documents": {}, "notices": []}}
    )
    common = {"head": 0, "tail": 1, "score": 0.5, "labels": [], "evidence": [[0, 200]]}
    examples = [
        common | {"outcome": o, "type": k, "number": RANDOM.randrange(len(dev))} for o in OUTCOMES for k in kinds
    ]
    write_json(folder / "inspection.json", {"recall": [0, 1], "precision": [1, 0], "bins": [], "examples": examples})
    with timed(f"Report of {len(kinds)} relations, writing"):
        file = write_page(folder, "made up", folder, dict.fromkeys(range(2), folder / "inspection.json"))
    for what, act in {
        f"Opening its {file.stat().st_size / 1e6:.1f} MB": lambda: page.goto(file.as_uri()),
        "Sorting": lambda: page.evaluate("document.querySelectorAll('th button')[3].click()"),
        "Filtering": lambda: page.fill("#filter", "relation 1"),
    }.items():
        with timed(what):
            act()
            page.evaluate("document.body.offsetHeight")


def shown(page, documents, folder):
    with timed(f"Page of {len(documents)} documents, writing"):
        write_documents(documents, file := folder / "documents.html")
    with timed(f"Opening its {file.stat().st_size / 1e6:.1f} MB"):
        page.goto(file.as_uri())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labelled")
    parser.add_argument("--candidates", type=int, default=100_000)
    parser.add_argument("--relations", type=int, default=500)
    options = parser.parse_args()
    labelled, names = list(read_documents(options.labelled)), [f"relation {n}" for n in range(options.relations)]
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet).new_page()
        write_json(Path(scratch, layout.SCHEMA), Schema([RelationType(name, name) for name in names]).to_record())
        review(tab, labelled, names, options.candidates, Path(scratch))
        report(tab, labelled, names, Path(scratch))
        shown(tab, labelled, Path(scratch))
