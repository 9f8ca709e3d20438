"""Commands that need no model: validate, convert and evaluate."""

import json
import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

from dure_core.documents.corpus import read_documents, scan, separate
from dure_core.documents.profile import LEAST_TO_LEARN, LEAST_TO_MEASURE, Profile
from dure_core.documents.schema import Schema
from dure_core.documents.writing import write_documents
from dure_core.errors import DureError, Findings
from dure_core.evaluation import metrics, predictions
from dure_core.graph.nodes import Naming, read_aliases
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
    "evidence_f1": "Evidence F1",
}
_END_TO_END = {"f1": "F1", "strict_f1": "Strict F1", "mention_f1": "Mention F1", "entity_f1": "Entity F1"}


def percent(share: float) -> str:
    return f"{100 * share:.2f}"


def print_scores(scores: dict[str, Any]) -> None:
    def table(titles: dict[str, str], own: dict[str, float]) -> None:
        shown = [key for key in titles if key in own]
        console.print_table([titles[key] for key in shown], [[percent(own[key]) for key in shown]])

    table(_SCORES, metrics.shown(scores))
    if raw := scores.get("raw") or (scores["end_to_end"] and scores):
        print("End to end, with the entities that the model found:")
        table(_END_TO_END, raw)


def inputs_apart_from(address: str, corpus: list[str]) -> list[Path]:
    """The corpus's files, none of which the output may replace."""
    files, out = storage.corpus(corpus), storage.place(address).copy_path()
    if out.exists() and any(map(out.samefile, files)):
        raise DureError(f"{address} is one of the inputs and would be lost. Name another output file.")
    return files


def naming(options: Namespace) -> Naming:
    return Naming(read_aliases(storage.local(options.aliases)) if options.aliases else {}, options.person_types)


def validate(options: Namespace) -> None:
    from dure_flows.adapters.expectations.validator import Validator

    validator, findings = Validator(options.schema and Schema.load(storage.local(options.schema))), Findings()
    profile, given, total = Profile(findings), {}, 0
    for corpus in options.corpora:
        try:
            given[corpus] = storage.corpus(corpus)
        except DureError as error:
            findings.fault(corpus, str(error).removeprefix(f"{corpus}: "))
    for corpus, files in separate(given).items():
        faults, documents = findings.fault_count, scan(files, findings, format=options.input_format)
        total += (count := validator.check(profile.watching(corpus, documents), findings))
        if not count and faults == findings.fault_count:
            findings.fault(corpus, "it holds no documents")
    if options.json:
        counts = {"usable": not findings.fault_count, "documents": total, "fault_count": findings.fault_count}
        lists = {key: list(map(console.as_given, getattr(findings, key))) for key in ("faults", "notices")}
        print(json.dumps(counts | lists | {"profile": profile.to_record()}))
        sys.exit(1 if findings.fault_count else 0)
    _print_profile(profile.to_record())
    for notice in findings.notices:
        console.notice(notice)
    findings.raise_faults()
    kinds = {"labelled": "labelled", "unlabelled": "with entities alone", "raw": "raw text"}
    print(f"Usable: {total} documents ({', '.join(f'{profile.documents[k]} {name}' for k, name in kinds.items())}).")


def _print_profile(profile: dict[str, Any]) -> None:
    verdicts = dict.fromkeys(profile["too_rare_to_measure"], f"too rare to measure (under {LEAST_TO_MEASURE})")
    verdicts |= dict.fromkeys(profile["too_rare_to_learn"], f"too rare to learn (under {LEAST_TO_LEARN})")
    if profile["entity_types"]:
        console.print_table(["Entity type", "Entities"], profile["entity_types"].items())
    if relations := profile["relations"]:
        console.print_table(
            ["Relation", "Triples", ""], ((*row, verdicts.get(row[0], "")) for row in relations.items())
        )


def convert(options: Namespace) -> None:
    documents = read_documents(inputs_apart_from(options.out, options.corpus), options.input_format)
    if options.raw:
        documents = (replace(d, entities=None, relations=None, source="human", reviews=None) for d in documents)
    with storage.output(options.out) as out:
        write_documents(documents, out, options.format, naming(options))
    console.say(f"Wrote {options.out}")


def evaluate(options: Namespace) -> None:
    format, schema = options.input_format, options.schema and Schema.load(storage.local(options.schema))
    training = (
        metrics.TrainingFacts.of(read_documents(storage.corpus(options.train), format)) if options.train else None
    )
    matched = predictions.match(storage.corpus(options.gold), storage.local(options.predictions), format, schema)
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
