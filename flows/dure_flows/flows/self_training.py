"""Dual self-training as a flow, from corpora to a registered model."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from prefect import flow

from dure_core.files import read_json
from dure_core.model.pretrained import suited
from dure_core.selftrain import corpora, result
from dure_core.selftrain.algorithm import Recipe, SelfTraining, footprint
from dure_core.selftrain.sharding import imported
from dure_core.settings import Settings
from dure_flows.adapters import console
from dure_flows.flows.tasks import Tasks, uncached
from dure_flows.flows.workers import workers
from dure_flows.reports import page
from dure_flows.reports.outcome import compared_rounds

package, write_page = uncached(result.package), uncached(page.write_page)


@dataclass(frozen=True)
class Order:
    """What a user asks for."""

    sources: corpora.Sources
    settings: Settings
    frequent: list[str] | None
    name: str
    out: Path
    start: Path | None = None
    """The model to go on from."""
    lineage: Mapping[str, str] = field(default_factory=lambda: {"parent": "none"})
    """Tags of the registered version."""
    checks: Path | None = None
    """A folder of reports on the incoming documents, to keep with the run."""
    teachers: Mapping[str, Path] = field(default_factory=dict)
    """Finished models that label the unlabelled documents, by name."""


def run(order: Order) -> dict[str, Any]:
    order = replace(order, settings=suited(order.settings))
    width = footprint(order.settings, order.teachers.values())
    return workers().run(dual_self_training, width, order, width)


@flow(validate_parameters=False, persist_result=False)
def dual_self_training(order: Order, width: int) -> dict[str, Any]:
    from dure_flows.adapters.tracking.runs import tracked  # workers never need MLflow's seconds of imports

    tasks, settings, rounds = Tasks(width), order.settings, []
    with console.progress("Validating and reading"):
        split, notices = tasks.prepare(order.sources, settings.data)
        teachers = tuple((name, imported(tasks.store, model)) for name, model in order.teachers.items())
        training = SelfTraining(tasks, Recipe(split, settings, order.frequent, order.start, teachers))
    data = read_json(split / corpora.SUMMARY)
    data["notices"] += notices + training.notices
    console.say("Documents: " + ", ".join(f"{n} {role}" for role, n in data["documents"].items()))
    for notice in data["notices"]:
        console.notice(notice)
    parameters = result.parameters(settings, data) | {"parent": order.lineage["parent"]}
    parameters |= {"given_teachers": ", ".join(order.teachers)} if teachers else {}
    with tracked(order.name, training.key(), parameters, training.schema) as tracker:
        if order.checks:
            tracker.attach(order.checks, "checks")
        for done in training.rounds():
            rounds.append(done)
            _announce(done)
            tracker.log_round(done)
        chosen = training.chosen(rounds)  # only that one sees the test set
        report = package(order.out, rounds, chosen, training.test(chosen), split, data, settings)
        inspections = {number: training.inspection(rounds[number]) for number in compared_rounds(report)}
        tracker.keep(write_page(order.out, order.name, split, inspections))
        return report | {"version": tracker.register(order.out, report, order.lineage).number}


def _announce(done: result.Round) -> None:
    for teacher in done.teachers:
        console.say(f"Round {done.number}: teacher {teacher.name}: dev F1 {100 * read_json(teacher.dev)['f1']:.2f}")
    scores = read_json(done.dev)
    raw = f", from raw text {100 * scores['raw']['f1']:.2f}" if "raw" in scores else ""
    console.say(f"Round {done.number}: dev F1 {100 * scores['f1']:.2f}{raw}")
