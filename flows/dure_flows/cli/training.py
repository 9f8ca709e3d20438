"""Commands that run the flow: train and demo."""

import importlib
import shlex
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import dure_flows
from dure_core.configuration import checked_name, read_config, settings_of
from dure_core.documents.corpus import read_documents
from dure_core.errors import DureError
from dure_core.evaluation.metrics import has_long_tail
from dure_core.files import claim
from dure_core.selftrain.corpora import Sources
from dure_core.selftrain.holdout import seen_files
from dure_core.selftrain.inheritance import mismatch
from dure_core.selftrain.layout import MODEL, REPORT_PAGE, ROUNDS
from dure_core.selftrain.result import SIGNS
from dure_core.settings import Settings
from dure_flows.adapters import console, storage
from dure_flows.adapters.devices import has_gpus
from dure_flows.adapters.models import find_model
from dure_flows.cli.corpora import percent, print_scores
from dure_flows.cli.extraction import print_triples
from dure_flows.flows.server import orchestration

_DEMO = Path(dure_flows.__file__).parent / "demo_corpus"


def train(options: Namespace) -> None:
    name, settings = checked_name(options.name, "--name"), chosen_settings(options)
    files = (storage.corpus(getattr(options, role)) for role in ("labelled", "dev", "unlabelled", "test"))
    labelled, dev, unlabelled, test = files
    sources = Sources(labelled, dev, unlabelled, test, options.schema and storage.local(options.schema))
    sources = replace(sources, format=options.input_format, distant=storage.corpus(options.distant))
    _run(sources, settings, options.frequent, name, options.out, options.start, options.teacher)
    _say_next(options.out, "CORPUS")


def demo(options: Namespace) -> None:
    from dure_core.extractor import Extractor

    console.say("The example corpus is fictional and model-labelled. Its scores say nothing about quality.")
    labelled, dev, unlabelled, new = (_DEMO / f"{name}.jsonl" for name in ("labelled", "dev", "unlabelled", "new"))
    settings = Settings.of("cpu", {"generator_backbone": None, "fallback_teacher": None})  # one download is enough
    _run(Sources([labelled], [dev], [unlabelled], [], None), settings, None, "dure-demo", options.out)
    _say_next(options.out, str(new))
    print("\nTriples extracted from documents that the model has not seen:")
    extractor = Extractor.load((storage.place(options.out) / MODEL).local())
    print_triples(extractor.extract(read_documents(new)), extractor.schema)


def chosen_settings(options: Namespace) -> Settings:
    changes = read_config(storage.local(options.config)) if options.config else {}
    for assignment in options.set:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise DureError(f"--set takes KEY=VALUE, not {assignment!r}.")
        changes[key.strip()] = value
    return settings_of(options.preset, changes, has_gpus)


def _run(
    sources: Sources,
    settings: Settings,
    frequent: list[str] | None,
    name: str,
    address: str,
    start: str | None = None,
    teacher_addresses: Sequence[str] = (),
) -> None:
    model, lineage, given = None, {"parent": "none"}, list(map(find_model, teacher_addresses))
    teachers, runs = {teacher.label: teacher.model for teacher in given}, [teacher.run for teacher in given]
    if start:
        parent = find_model(start)
        if reason := mismatch(model := parent.model, settings.of_student().model):
            raise DureError(f"Training cannot start from {start}: {reason}.")
        runs, lineage = [*runs, parent.run], {"parent": parent.label}
    sources = replace(sources, seen=seen_files(*runs))
    claim(lambda part: any((storage.place(address) / part).files()), address, SIGNS)
    with storage.output(address) as out:
        out.mkdir(parents=True, exist_ok=True)
        with orchestration(meanwhile=warm_up):
            from dure_flows.flows.self_training import Order, run

            report = run(Order(sources, settings, frequent, name, out, model, lineage, teachers=teachers))
    saved = storage.place(address)
    header = [
        "Round",
        "Precision",
        "Recall",
        "Dev F1",
        "Long tail",
        "Pseudo labels",
        "Texts accepted",
        "Dist",
        "Perplexity",
        "Minutes",
    ]
    console.print_table(header, (_row(summary, report["chosen"]) for summary in report["rounds"]))
    if report["test"]:
        print("On the test set:")
        print_scores(report["test"])
    print(f"Round {report['chosen']} (*) is best on dev. It is saved in {saved / MODEL}")
    print(f"and registered as models:/{name}/{report['version']}.")
    print(f"To see what it learnt, open {saved / REPORT_PAGE}")
    if any(summary["generator"] for summary in report["rounds"]):
        print(f"The generated texts are in {saved / ROUNDS}.")


def warm_up() -> None:
    """Seconds of imports, and on a first run MLflow's tables, for which the flow would otherwise wait."""
    from dure_flows.adapters.tracking.client import connected

    with connected():
        for module in ("flows.self_training", "adapters.expectations.validator", "reports.charts"):
            importlib.import_module(f"dure_flows.{module}")


def _row(summary: dict[str, Any], chosen: int) -> list[object]:
    dev, texts = summary["dev"], summary["generator"]
    return [
        f"{summary['round']}{' *' * (summary['round'] == chosen)}",
        *(percent(dev[key]) for key in ("precision", "recall", "f1")),
        percent(dev["lt_f1"]) if has_long_tail(dev) else "-",
        sum(summary["pseudo_labels"].values()) if summary["pseudo_labels"] else "-",
        f"{texts['accepted']} of {texts['samples']}" if texts else "-",
        percent(texts["dist"]) if texts else "-",
        f"{texts['perplexity']:.1f}" if "perplexity" in texts else "-",
        f"{sum(summary['seconds'].values()) / 60:.1f}",
    ]


def _say_next(out: str, corpus: str) -> None:
    print("Next:")
    print(f"  {shlex.join(['dure', 'extract', str(storage.place(out) / MODEL), corpus, '--out', 'triples.jsonl'])}")
    print("  dure ui")
