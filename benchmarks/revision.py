"""What an audit and `dure suggest` win, with reviewers and labellers simulated from gold labels.

python -m benchmarks.revision audit FOLDER WORK [--seeds N...] [--hide pairs|relations]
python -m benchmarks.revision suggest FOLDER WORK [--seeds N...]

FOLDER has the files of docs/results.md. Steps are kept in DURE_HOME, so a stopped run resumes.
"""

import argparse
import random
import statistics
from collections import Counter
from dataclasses import replace
from itertools import islice
from pathlib import Path

from dure_core import Extractor, read_documents, write_documents
from dure_core.files import read_json
from dure_core.revision import layout
from dure_core.revision.applying import revised
from dure_core.revision.audit import audit
from dure_core.revision.ledger import Ledger
from dure_core.revision.suggestion import LEAST_SCORE, ranked
from dure_core.selftrain import corpora
from dure_core.selftrain.algorithm import Recipe, SelfTraining
from dure_core.selftrain.runner import Runner
from dure_core.settings import Settings
from dure_flows.adapters import storage

FREQUENT = ["P17", "P131", "P27", "P150", "P175", "P577", "P463", "P527", "P495", "P361"]
HIDDEN, REVIEWED, ADDED = 0.3, 2000, 100
HIDDEN_TOGETHER = {
    "pairs": lambda document, r: (document.id, *sorted((r.head, r.tail))),
    "relations": lambda document, r: (document.id, r.type),
}


def trained(folder, labelled, start=None, **changes):
    """The model, its training documents, and its scores on test."""
    runner, settings = Runner(storage.step_store()), Settings.of("cpu", {"rounds": 0, "finder": False} | changes)
    sources = corpora.Sources([labelled], [folder / "dev.json"], [], [folder / "test.json"], folder / "rel_info.json")
    split = corpora.prepare(runner.store, sources, settings.data)
    training = SelfTraining(runner, Recipe(split, settings, FREQUENT, start))
    (done,) = training.rounds()
    return done.model, list(read_documents(split / corpora.TRAIN)), read_json(training.test(done))


def written(documents, path):
    write_documents(documents, path)
    return path


def reviewed(folder, work, hide):
    """The corpus thinned, then revised after one audit, and complete."""
    documents = list(read_documents(folder / "labelled.json"))
    group = HIDDEN_TOGETHER[hide]
    groups = sorted({group(d, r) for d in documents for r in d.relations})
    hidden = set(random.Random(0).sample(groups, round(HIDDEN * len(groups))))
    thinned = [replace(d, relations=[r for r in d.relations if group(d, r) not in hidden]) for d in documents]
    corpus = written(thinned, work / "thinned.jsonl")
    sources = corpora.Sources([corpus], [], [], [], folder / "rel_info.json")
    summary = audit(Runner(storage.step_store()), sources, Settings.of("cpu"), None, work / "audit")
    gold = {(d.id, r.head, r.tail, r.type) for d in documents for r in d.relations}
    lost = 1 - sum(len(d.relations) for d in thinned) / len(gold)
    print(f"Hidden: {lost:.1%} of {len(gold)} triples. Estimated: {summary['missing_share']:.1%}.", summary["listed"])
    (work / "audit" / layout.LEDGER).unlink(missing_ok=True)
    ledger = Ledger(work / "audit")
    ledger.answer(
        ("gold", q.key, "accept" if (ledger.document(q).id, *q.claims[0]) in gold else "reject")
        for q in ledger.open_questions(layout.MISSING, REVIEWED)
    )
    print(f"The top {REVIEWED}:", ledger.standing(), flush=True)
    mended = written(revised(thinned, ledger.decisions(), Counter()), work / "revised.jsonl")
    return {"thinned": corpus, "revised": mended, "complete": folder / "labelled.json"}


def auditing(folder, work, seeds, hide):
    means = []
    for name, labelled in reviewed(folder, work, hide).items():
        scores = [trained(folder, labelled, seed=seed)[2] for seed in seeds]
        for seed, own in zip(seeds, scores, strict=True):
            print(f"Seed {seed}, {name}: F1 {100 * own['f1']:.2f}, long tail {100 * own['lt_f1']:.2f}", flush=True)
        means.append(statistics.mean(own["f1"] for own in scores))
    thinned, mended, complete = means
    print(f"Won back: {(mended - thinned) / (complete - thinned):.0%}")


def suggesting(folder, work, seeds):
    gains = []
    for seed in seeds:
        first, known, _ = trained(folder, folder / "labelled.json", seed=seed, label_share=0.25)
        pool = {d.id: d for d in read_documents(folder / "labelled.json") if d.id not in {own.id for own in known}}
        lessons = ranked(Extractor.load(first, min_score=LEAST_SCORE).stream(pool.values()))
        choices = {
            "random": random.Random(seed).sample(sorted(pool), ADDED),
            "suggested": [lesson.document for lesson in islice(lessons, ADDED)],
        }
        long_tail = {}
        for name, ids in choices.items():
            added = [pool[key] for key in ids]
            scores = trained(folder, written(known + added, work / f"{name}.jsonl"), first, seed=seed)[2]
            long_tail[name] = 100 * scores["lt_f1"]
            cost = f"{sum(len(d.relations) for d in added)} triples in {sum(len(d.text) for d in added)} characters"
            print(
                f"Seed {seed}, {name}: F1 {100 * scores['f1']:.2f}, long tail {long_tail[name]:.2f}; {cost}", flush=True
            )
        gains.append(long_tail["suggested"] - long_tail["random"])
    spread = f" ± {statistics.stdev(gains):.2f}" if len(gains) > 1 else ""
    print(f"Long-tail gain: {statistics.mean(gains):.2f}{spread}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_subparsers(required=True).add_parser
    commands = {auditing: add("audit"), suggesting: add("suggest")}
    for run, command in commands.items():
        command.set_defaults(run=run)
        for argument in ("folder", "work"):
            command.add_argument(argument, type=Path)
        command.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], metavar="N", help="of the trainings")
    commands[auditing].add_argument("--hide", choices=HIDDEN_TOGETHER, default="pairs", help="what goes together")
    options = vars(parser.parse_args())
    options.pop("run")(**options)
