"""The `models` commands."""

import json
from argparse import Namespace
from dataclasses import asdict
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from dure_flows.adapters import console, storage
from dure_flows.adapters.tracking import registry, stages
from dure_flows.cli.corpora import percent

if TYPE_CHECKING:
    from dure_core.evaluation.significance import Difference

_SHOWN_RELATIONS = 5


def list_(options: Namespace) -> None:
    versions = registry.versions_of(options.name) if options.name else registry.versions()
    aliases = {name: registry.aliases(name) for name in {version.name for version in versions}}
    rows = [
        {
            "name": v.name,
            "version": v.number,
            "stages": sorted(alias for alias, number in aliases[v.name].items() if number == v.number),
            **{key: float(v.tags[key]) if key in v.tags else None for key in ("dev_f1", "test_f1")},
            "parent": None if v.tags.get("parent", "none") == "none" else v.tags["parent"],
            "created": datetime.fromtimestamp(v.created, UTC).isoformat(timespec="seconds"),
            "run_id": v.run_id,
        }
        for v in versions
    ]
    if options.json:
        print(json.dumps(rows))
    elif rows:
        header = ["Name", "Version", "Stages", "Dev F1", "Test F1", "Parent", "Created"]
        console.print_table(header, ([_cell(value) for value in row.values()][: len(header)] for row in rows))
    else:
        console.say("No model is registered here. `dure train` registers one.")


def compare(options: Namespace) -> None:
    from dure_core.selftrain import comparison
    from dure_flows.adapters.models import find_model

    a, b = (find_model(_in_full(model, options.name)) for model in (options.a, options.b))
    protected = list(options.protect)
    if b.label.startswith("models:/"):
        protected += stages.protected(b.label.split("/")[1])
    result = comparison.compare(
        storage.step_store(), a, b, storage.corpus(options.test), protected, options.frequent, options.input_format
    )
    for notice in result.notices:
        console.notice(notice)
    if options.json:
        print(json.dumps(asdict(result) | {"objections": result.objections()}))
        return
    print(f"A is {result.a} and B is {result.b}, on {result.documents} {result.split} documents.")
    gained = [r for r in result.relations if r.f1.b > r.f1.a and r.gold][:_SHOWN_RELATIONS]
    lost = [r for r in result.relations if r.f1.b < r.f1.a and r.gold][::-1][:_SHOWN_RELATIONS]
    groups = {"gained": gained, "lost": lost, "protected": [r for r in result.relations if r.protected]}
    rows = [["Overall", "", *_change(result.overall)], ["Long tail", "", *_change(result.long_tail)]]
    rows += [[f"{why}: {r.name}", str(r.gold), *_change(r.f1)] for why, relations in groups.items() for r in relations]
    console.print_table(["", "Triples", "F1 of A", "F1 of B", "Change", "95% interval"], rows)
    for objection in result.objections():
        print(console.printable(f"B is worse: {objection}"))


def promote(options: Namespace) -> None:
    from dure_flows import promotion

    how = {"force": options.force, "test": storage.corpus(options.test), "protect": options.protect}
    change = promotion.promote(options.name, options.version, options.to, format=options.input_format, **how)
    if change and change.note:
        console.notice(f"forced, although: {change.note}")
    replaced = f", in place of version {change.previous}" if change and change.previous else ""
    print(f"Version {options.version} of {options.name} is {'now' if change else 'already'} in {options.to}{replaced}.")


def rollback(options: Namespace) -> None:
    from dure_flows import promotion

    change = promotion.rollback(options.name, options.stage)
    print(f"Version {change.to} of {options.name} is back in {options.stage}.")


def history(options: Namespace) -> None:
    changes = [asdict(change) for change in stages.History(options.name).settled()]
    if options.json:
        print(json.dumps(changes))
        return
    keys = ("time", "action", "stage", "previous", "to", "forced", "user", "note")
    console.print_table(
        [key.capitalize() for key in keys], ([_cell(change[key]) for key in keys] for change in changes)
    )


def protect(options: Namespace) -> None:
    from dure_flows.promotion import check_relations

    given = check_relations(registry.versions_of(options.name)[-1], options.relations)
    relations = stages.protect(options.name, given, only=options.clear)
    print(console.printable(f"Protected relations of {options.name}: {', '.join(relations) or 'none'}"))


def _in_full(model: str, name: str) -> str:
    if model.isdecimal() or model in (stages.STAGING, stages.PRODUCTION):
        return f"models:/{name}{'/' if model.isdecimal() else '@'}{model}"
    return model


def _cell(value: object) -> object:
    if isinstance(value, list):
        return ", ".join(value)
    if isinstance(value, float):
        return percent(value)
    return "yes" if value is True else value or "-"


def _change(f1: Difference) -> list[str]:
    return [percent(f1.a), percent(f1.b), f"{100 * (f1.b - f1.a):+.2f}", f"{100 * f1.low:+.2f} to {100 * f1.high:+.2f}"]
