"""Moving versions between stages: only with evidence, and with a way back."""

from collections.abc import Collection, Sequence
from pathlib import Path

from dure_core.documents.schema import Schema
from dure_core.errors import DureError
from dure_core.model.saved import SCHEMA
from dure_core.selftrain.comparison import Incomparable, compare
from dure_flows.adapters import console, storage
from dure_flows.adapters.models import candidate
from dure_flows.adapters.tracking import registry, stages
from dure_flows.adapters.tracking.stages import PRODUCTION, Change, History, holder

_NOTE_CHARACTERS = 800  # MLflow keeps 6,000 characters of a parameter, and JSON may spend six on one


class Refused(DureError):
    """The evidence is against a promotion."""


def check_relations(version: registry.Version, relations: Collection[str]) -> list[str]:
    """The ids of relations that a user named. A mistyped one would protect nothing."""
    return [Schema.load(version.model() / SCHEMA).find(given).id for given in relations]


def promote(
    name: str,
    number: int,
    stage: str,
    *,
    force: bool = False,
    test: Sequence[Path] = (),
    protect: Collection[str] = (),
    format: str | None = None,
) -> Change | None:
    """None if the version is there already. It is held against the stage's version, or else against production."""
    history, version = History(name), registry.version(name, number)
    check_relations(version, protect)
    verdicts: dict[int, list[str]] = {number: []}
    while True:
        changes = history.settled()
        current = holder(changes, stage)
        if current == number:
            return None
        rival = current or holder(changes, PRODUCTION) or number
        if rival not in verdicts:
            verdicts[rival] = _objections(registry.version(name, rival), version, test, format, protect, force)
            continue  # that took a while, in which the stage may have changed hands
        if verdicts[rival] and not force:
            lines = [f"Version {number} is not promoted to {stage}, as it is worse than version {rival}:"]
            raise Refused("\n  ".join([*lines, *verdicts[rival]]) + "\n--force overrides this, and is recorded.")
        change = Change("promote", stage, current, number, force, "; ".join(verdicts[rival])[:_NOTE_CHARACTERS])
        if history.append(changes, change):
            return change


def rollback(name: str, stage: str) -> Change:
    """Restore the version before. Doing so again goes further back."""
    history = History(name)
    while True:
        changes, earlier = history.settled(), list[int]()
        for change in (change for change in changes if change.stage == stage):
            if change.action == "rollback":
                while earlier and earlier.pop() != change.to:
                    pass
            elif change.previous:
                earlier.append(change.previous)
        current = holder(changes, stage)
        usable = {version.number for version in registry.versions_of(name)} - {current}
        if not (choices := [number for number in earlier if number in usable]):
            raise DureError(f"No earlier version of {name!r} has been in {stage}, so there is none to restore.")
        if history.append(changes, change := Change("rollback", stage, current, choices[-1])):
            return change


def _objections(
    rival: registry.Version,
    version: registry.Version,
    test: Sequence[Path],
    format: str | None,
    protect: Collection[str],
    force: bool,
) -> list[str]:
    try:
        protected = [*stages.protected(version.name), *protect]
        comparison = compare(storage.step_store(), candidate(rival), candidate(version), test, protected, format=format)
    except Incomparable as error:
        if force:
            return [f"not compared: {error}"]
        raise Refused(f"Version {version.number} cannot be held against version {rival.number}. {error}") from None
    for notice in comparison.notices:
        console.notice(notice)
    overall = comparison.overall
    console.say(
        f"On {comparison.documents} {comparison.split} documents, version {rival.number} has F1 "
        f"{100 * overall.a:.2f} and version {version.number} has {100 * overall.b:.2f}."
    )
    return comparison.objections()
