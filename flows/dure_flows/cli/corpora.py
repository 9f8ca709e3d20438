"""Commands that need no model: validate, convert and evaluate."""

import json
import sys
from argparse import Namespace
from pathlib import Path

from dure_core.documents.corpus import read_documents, write_documents
from dure_core.documents.schema import Schema
from dure_core.errors import DureError, Findings
from dure_core.evaluation import metrics, predictions
from dure_flows.adapters import console, storage

_SCORES = {
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "ign_f1": "Ign F1",
    "freq_f1": "Frequent F1",
    "lt_f1": "Long-tail F1",
    "intra_f1": "Intra F1",
    "inter_f1": "Inter F1",
}


def percent(share: float) -> str:
    return f"{100 * share:.2f}"


def print_scores(scores: dict[str, float]) -> None:
    console.print_table(list(_SCORES.values()), [[percent(scores[key]) for key in _SCORES]])


def inputs_apart_from(address: str, corpus: list[str]) -> list[Path]:
    """The corpus's files, none of which the output may replace."""
    files, out = storage.corpus(corpus), storage.place(address).copy_path()
    if out.exists() and any(map(out.samefile, files)):
        raise DureError(f"{address} is one of the inputs and would be lost. Name another output file.")
    return files


def validate(options: Namespace) -> None:
    from dure_flows.adapters.expectations.validator import Validator

    validator, findings, total = Validator(options.schema and Schema.load(storage.local(options.schema))), Findings(), 0
    for corpus in options.corpora:
        faults = findings.fault_count
        try:
            total += (count := validator.check(storage.local(corpus), findings))
            if not count and faults == findings.fault_count:
                findings.fault(corpus, "it holds no documents")
        except DureError as error:
            findings.fault(corpus, str(error).removeprefix(f"{corpus}: "))
    if options.json:
        counts = {"usable": not findings.fault_count, "documents": total, "fault_count": findings.fault_count}
        lists = {key: list(map(console.as_given, getattr(findings, key))) for key in ("faults", "notices")}
        print(json.dumps(counts | lists))
        sys.exit(1 if findings.fault_count else 0)
    for notice in findings.notices:
        console.notice(notice)
    findings.raise_faults()
    print(f"Usable: {total} documents.")


def convert(options: Namespace) -> None:
    with storage.output(options.out) as out:
        write_documents(read_documents(inputs_apart_from(options.out, options.corpus)), out, options.format)
    console.say(f"Wrote {options.out}")


def evaluate(options: Namespace) -> None:
    training = metrics.TrainingFacts.of(read_documents(storage.corpus(options.train))) if options.train else None
    matched = predictions.match(storage.local(options.gold), storage.local(options.predictions))
    scores = metrics.evaluate(matched, training, options.frequent)
    if training is None:
        console.notice("without --train, Ign F1 equals F1")
    if unknown := sorted(set(options.frequent or ()) - scores["per_relation"].keys()):
        console.notice(f"--frequent names relations that are neither gold nor predicted: {', '.join(unknown)}")
    if options.json:
        print(json.dumps(scores))
        return
    counts, shares = ("gold", "correct", "wrong", "missed", "more"), ("precision", "recall", "f1")
    rows = [*sorted(scores["per_relation"].items(), key=lambda item: -item[1]["gold"]), ("all", scores)]
    console.print_table(
        ["Relation", *(_SCORES[key] for key in shares), *map(str.capitalize, counts)],
        ([name, *(percent(own[key]) for key in shares), *(own[key] for key in counts)] for name, own in rows),
    )
    print_scores(scores)
