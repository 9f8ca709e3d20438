"""Commands that run the flow: train and demo."""

import re
import shlex
import tomllib
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

import dure_flows
from dure_core.documents.corpus import corpus_files, read_documents
from dure_core.errors import DureError
from dure_core.hardware import devices
from dure_core.selftrain.corpora import Sources
from dure_core.selftrain.result import MODEL, ROUNDS, claim
from dure_core.settings import Settings
from dure_flows.adapters import console
from dure_flows.cli.corpora import percent, print_scores
from dure_flows.flows.server import orchestration

_DEMO = Path(dure_flows.__file__).parent / "demo_corpus"


def train(options: Namespace) -> None:
    if not re.fullmatch(r"\w[\w. -]{0,99}", options.name):
        raise DureError("--name takes up to 100 letters, digits, spaces, dots, dashes and underscores.")
    settings = _settings(options.preset, options.config, options.set)
    files = (corpus_files(getattr(options, role)) for role in ("labelled", "dev", "unlabelled", "test"))
    labelled, dev, unlabelled, test = files
    _run(
        Sources(labelled, dev, unlabelled, test, options.schema),
        settings,
        options.frequent,
        options.name,
        options.out,
    )
    _say_next(options.out, "CORPUS")


def demo(options: Namespace) -> None:
    from dure_core.extractor import Extractor

    console.say("The example corpus is fictional and model-labelled. Its scores say nothing about quality.")
    labelled, dev, unlabelled, new = (_DEMO / f"{name}.jsonl" for name in ("labelled", "dev", "unlabelled", "new"))
    settings = Settings.of("cpu", {"rounds": 1})
    _run(Sources([labelled], [dev], [unlabelled], [], None), settings, None, "dure-demo", options.out)
    _say_next(options.out, str(new))
    print("\nTriples extracted from documents that the model has not seen:")
    for document in Extractor.load(options.out / MODEL).extract(read_documents(new)):
        names = {entity.id: entity.name for entity in document.entities or ()}
        print(f"\n{document.text}")
        rows = [(names[r.head], r.type, names[r.tail], f"{r.score:.2f}") for r in document.relations or ()]
        console.print_table(["Head", "Relation", "Tail", "Score"], rows)


def _settings(preset: str | None, config: Path | None, assignments: Sequence[str]) -> Settings:
    changes = _read_config(config) if config else {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise DureError(f"--set takes KEY=VALUE, not {assignment!r}.")
        changes[key.strip()] = value
    configured, gpus = changes.pop("preset", None), [name for name in devices() if name != "cpu"]
    return Settings.of(str(preset or configured or ("base" if gpus else "cpu")), changes)


def _read_config(path: Path) -> dict[str, Any]:
    try:
        data = path.read_bytes()
        content = tomllib.loads(data.decode("utf-8-sig")) if path.suffix == ".toml" else yaml.safe_load(data)
    except (ValueError, yaml.YAMLError) as error:
        raise DureError(f"{path}: {error}") from None
    if not isinstance(content, dict | None):
        raise DureError(f"{path}: a config file holds settings as `key: value` lines")
    return content or {}


def _run(sources: Sources, settings: Settings, frequent: list[str] | None, name: str, out: Path) -> None:
    claim(out)
    with orchestration():
        from dure_flows.flows.self_training import Order, run

        report = run(Order(sources, settings, frequent, name, out))
    header = [
        "Round",
        "Precision",
        "Recall",
        "Dev F1",
        "Long tail",
        "Pseudo labels",
        "Texts accepted",
        "Minutes",
    ]
    console.print_table(header, (_row(summary, report["chosen"]) for summary in report["rounds"]))
    if report["test"]:
        print("On the test set:")
        print_scores(report["test"])
    print(f"Round {report['chosen']} (*) is best on dev. It is saved in {out / MODEL}")
    print(f"and registered as models:/{name}/{report['version']}.")
    if any(summary["generator"] for summary in report["rounds"]):
        print(f"The generated texts are in {out / ROUNDS}.")


def _row(summary: dict[str, Any], chosen: int) -> list[object]:
    dev, texts = summary["dev"], summary["generator"]
    has_tail = any(relation not in dev["frequent"] for relation in dev["per_relation"])
    return [
        f"{summary['round']}{' *' * (summary['round'] == chosen)}",
        *(percent(dev[key]) for key in ("precision", "recall", "f1")),
        percent(dev["lt_f1"]) if has_tail else "-",
        sum(summary["pseudo_labels"].values()) if summary["pseudo_labels"] else "-",
        f"{texts['accepted']} of {texts['samples']}" if texts else "-",
        f"{sum(summary['seconds'].values()) / 60:.1f}",
    ]


def _say_next(out: Path, corpus: str) -> None:
    print("Next:")
    print(f"  {shlex.join(['dure', 'extract', str(out / MODEL), corpus, '--out', 'triples.jsonl'])}")
    print("  dure ui")
