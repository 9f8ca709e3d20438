"""Stages, which are aliases, and the history of their changes.

MLflow cannot compare and set an alias, but a run's parameter can be written only once. So the history is the
numbered parameters of one run, and of two changes that want the same number, one must look again.
"""

import getpass
import json
import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Literal

import mlflow
from mlflow.exceptions import MlflowException

from dure_core.files import versioned
from dure_flows.adapters.tracking import registry
from dure_flows.adapters.tracking.client import connected, experiment_id

VERSION = 1
STAGING, PRODUCTION = "staging", "production"
_HISTORY, _PROTECTED = "dure.history", "dure.protected"
_PATIENCE_SECONDS = 10


@dataclass(frozen=True)
class Change:
    action: Literal["promote", "rollback", "set in MLflow"]
    stage: str
    previous: int | None
    to: int | None
    forced: bool = False
    note: str = ""
    user: str = field(default_factory=getpass.getuser)
    time: str = field(default_factory=lambda: datetime.now(UTC).isoformat())


class History:
    def __init__(self, name: str) -> None:
        self.name = name
        with connected() as client:
            self._run = _history_run(client, name)

    def settled(self) -> list[Change]:
        """Every change, once the last has taken effect and those made in MLflow itself are among them."""
        waiting: dict[int, float] = {}
        while True:
            changes, applied = self._read()
            if not applied:
                if time.monotonic() - waiting.setdefault(len(changes), time.monotonic()) > _PATIENCE_SECONDS:
                    self._apply(len(changes), changes[-1].stage)  # its author has died
                time.sleep(0.1)
                continue
            actual = registry.aliases(self.name)
            stage = next((s for s in (STAGING, PRODUCTION) if actual.get(s) != holder(changes, s)), None)
            if stage is None:
                return changes
            self.append(changes, Change("set in MLflow", stage, holder(changes, stage), actual.get(stage), user=""))

    def append(self, after: list[Change], change: Change) -> bool:
        """Make a change, unless another has come since `after` was read."""
        number, entry = len(after) + 1, json.dumps({"version": VERSION} | asdict(change))
        with connected() as client:
            try:
                client.log_param(self._run, f"{number:06}", entry)
            except MlflowException:
                if len(self._read()[0]) < number:
                    raise
                return False
        if change.action != "set in MLflow":
            self._apply(number, change.stage)
        return True

    def _read(self) -> tuple[list[Change], bool]:
        with connected() as client:
            data = client.get_run(self._run).data
        records = (versioned(data.params[key].encode(), VERSION, "The stage history") for key in sorted(data.params))
        changes = [Change(**record) for record in records]
        return changes, not changes or changes[-1].action == "set in MLflow" or f"applied.{len(changes)}" in data.tags

    def _apply(self, number: int, stage: str) -> None:
        """Whoever was slow sets the alias again, to what the history says by then."""
        with connected() as client:
            written = None
            while (wanted := holder(self._read()[0], stage)) != written and wanted:
                try:
                    client.set_registered_model_alias(self.name, stage, str(written := wanted))
                except MlflowException as error:
                    if error.error_code == "RESOURCE_DOES_NOT_EXIST":  # deleted meanwhile; do not block the history
                        client.set_tag(self._run, f"applied.{number}", "no")
                    raise
            client.set_tag(self._run, f"applied.{number}", "yes")


def holder(changes: Iterable[Change], stage: str) -> int | None:
    return [None, *(change.to for change in changes if change.stage == stage)][-1]


def protected(name: str) -> list[str]:
    with connected() as client:
        return list(json.loads(client.get_registered_model(name).tags.get(_PROTECTED, "[]")))


def protect(name: str, relations: list[str], only: bool = False) -> list[str]:
    """Add to the protected relations, or with `only` replace them. Returns them all."""
    relations = list(dict.fromkeys([*([] if only else protected(name)), *relations]))
    with connected() as client:
        client.set_registered_model_tag(name, _PROTECTED, json.dumps(relations))
    return relations


def _history_run(client: mlflow.MlflowClient, name: str) -> str:
    model = registry.registered_model(client, name)
    if model and _HISTORY in model.tags:
        return str(model.tags[_HISTORY])
    oldest = registry.versions_of(name)[0]
    # Two first promotions each make a run. The one that the oldest version's run points to counts.
    own = client.create_run(experiment_id(client, f"{name} (stages)", listed=False), run_name="history").info.run_id
    client.set_terminated(own)
    try:
        client.log_param(oldest.run_id, _HISTORY, own)
    except MlflowException:
        if _HISTORY not in client.get_run(oldest.run_id).data.params:
            raise
    chosen = str(client.get_run(oldest.run_id).data.params[_HISTORY])
    if chosen != own:
        client.delete_run(own)
    client.set_registered_model_tag(name, _HISTORY, chosen)
    return chosen
