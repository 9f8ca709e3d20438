"""A parent run for a training, and a child run for each round."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import mlflow
from filelock import FileLock
from mlflow.entities import Metric, Param, Run
from mlflow.exceptions import MlflowException

from dure_core.documents.schema import Schema
from dure_core.errors import DureError
from dure_core.selftrain.result import Round
from dure_flows.adapters.home import home
from dure_flows.adapters.tracking import registry
from dure_flows.adapters.tracking.client import connected, experiment_id, now

_LOSS_POINTS = 200
_TEXT_QUALITY = "perplexity", "acceptance", "dist"
_VIEW = "mlflow.sharedViewState.dure"
_COLUMNS = [  # by default the table of runs shows no scores
    *(f"metrics.`{name}`" for name in ("dev/f1", "dev/lt_f1", "dev/precision", "dev/recall", "test/f1")),
    *(f"params.`{name}`" for name in ("documents.train", "documents.unlabelled", "parent")),
]


def comparison_page(name: str | None) -> str:
    """Where the UI lists the runs of a model name, or of the newest one."""
    with connected() as client:
        found = [e for e in client.search_experiments() if e.name == name or (not name and "dure" in e.tags)]
    if not found:
        raise DureError(f"No training{f' named {name!r}' if name else ''} is tracked here. Run `dure train` first.")
    view = "&viewStateShareKey=dure" * (_VIEW in found[0].tags)
    return f"#/experiments/{found[0].experiment_id}/runs?workflowType=machine_learning{view}"


def log_refusal(name: str, report: Path) -> None:
    """A refused batch shows among the trainings as a failed run with its report."""
    with connected() as client:
        run_id = client.create_run(experiment_id(client, name), run_name="refused batch").info.run_id
        client.log_artifact(run_id, str(report))
        client.set_terminated(run_id, "FAILED")


def log_cell(name: str, title: str, parameters: Mapping[str, object], schema: Path, report: Mapping[str, Any]) -> None:
    """A cell of a grid is one run, and registers no model."""
    key = hashlib.sha256(f"{report['key']} {title}".encode()).hexdigest()[:16]
    with tracked(name, key, parameters, Schema.load(schema)) as tracker:
        tracker.log_cell(title, report)


@contextmanager
def tracked(name: str, key: str, parameters: Mapping[str, object], schema: Schema) -> Iterator[Tracker]:
    """The same `key` gives the same runs and version, so a resumed training records nothing twice."""
    with connected() as client, FileLock(home("mlflow") / f"{key}.lock"):
        tracker = Tracker(client, name, key, parameters, schema)
        try:
            yield tracker
        except BaseException as error:
            with suppress(MlflowException):  # the first failure is the one to report
                client.set_terminated(tracker.run_id, "FAILED" if isinstance(error, Exception) else "KILLED")
            raise
        client.set_terminated(tracker.run_id)


class Tracker:
    def __init__(
        self,
        client: mlflow.MlflowClient,
        name: str,
        key: str,
        parameters: Mapping[str, object],
        schema: Schema,
    ) -> None:
        self._client, self._name, self._schema = client, name, schema
        self._parameters = [Param(setting, str(value)) for setting, value in parameters.items()]
        self._experiment = experiment_id(client, name)
        run = self._find(key) or client.create_run(self._experiment, None, {"dure.key": key}, f"{name}-{key[:6]}")
        self.run_id: str = run.info.run_id
        client.update_run(self.run_id, "RUNNING")
        client.set_experiment_tag(self._experiment, _VIEW, json.dumps({"selectedColumns": _COLUMNS}))
        client.log_batch(self.run_id, params=[p for p in self._parameters if p.key not in run.data.params])

    def log_round(self, result: Round) -> None:
        key, summary = f"{self.run_id}-{result.number}", result.summary()
        if earlier := self._find(key):
            if earlier.info.status == "FINISHED":
                return
            self._client.delete_run(earlier.info.run_id)
        tags = {"dure.key": key, "mlflow.parentRunId": self.run_id}
        child = self._client.create_run(self._experiment, None, tags, f"round {result.number}").info.run_id
        at, names = now(), metric_names(self._schema, summary["dev"]["per_relation"])
        values = self._scores("dev", summary["dev"])
        values |= {f"{group}/{k}": v for group in ("seconds", "generator") for k, v in summary[group].items()}
        values |= {f"pseudo_labels/relation/{names[r]}": n for r, n in summary["pseudo_labels"].items()}
        values |= {f"teachers/{n}/dev_f1": teacher["dev_f1"] for n, teacher in enumerate(summary["teachers"], 1)}
        values |= {"pseudo_labels/total": sum(summary["pseudo_labels"].values()), "steps": summary["steps"]}
        metrics = [Metric(name, value, at, 0) for name, value in values.items()]
        for term, losses in result.losses().items():
            size = -(-len(losses) // _LOSS_POINTS)
            parts = [(first, losses[first : first + size]) for first in range(0, len(losses), size)]
            metrics += [Metric(f"loss/{term}", sum(part) / len(part), at, first + len(part)) for first, part in parts]
        self._client.log_batch(child, metrics, [*self._parameters, Param("round", str(result.number))])
        if result.texts_file:
            self._client.log_artifact(child, str(result.texts_file))
        self._client.log_batch(self.run_id, _curves(summary))
        self._client.set_terminated(child)

    def log_cell(self, title: str, report: Mapping[str, Any]) -> None:
        if "chosen_round" not in self._client.get_run(self.run_id).data.metrics:
            self._client.log_batch(self.run_id, [point for summary in report["rounds"] for point in _curves(summary)])
            self._client.update_run(self.run_id, name=title)
            self._log_outcome(report)

    def attach(self, folder: Path, name: str) -> None:
        self._client.log_artifacts(self.run_id, str(folder), name)

    def keep(self, file: Path) -> None:
        self._client.log_artifact(self.run_id, str(file))

    def register(self, out: Path, report: Mapping[str, Any], lineage: Mapping[str, str]) -> registry.Version:
        """Log the chosen round's scores and model on the parent run, and return its registered version."""
        version = registry.of_run(self._client, self.run_id) or self._register(out, report, lineage)
        self._client.update_run(self.run_id, name=f"{self._name} version {version.number}")
        return version

    def _log_outcome(self, report: Mapping[str, Any]) -> dict[str, float]:
        values = self._scores("dev", report["rounds"][report["chosen"]]["dev"]) | {"chosen_round": report["chosen"]}
        values |= self._scores("test", report["test"]) if report["test"] else {}
        values["seconds/total"] = sum(sum(result["seconds"].values()) for result in report["rounds"])
        self._client.log_batch(self.run_id, [Metric(name, value, now(), 0) for name, value in values.items()])
        return values

    def _register(self, out: Path, report: Mapping[str, Any], lineage: Mapping[str, str]) -> registry.Version:
        values = self._log_outcome(report)
        tags = {"round": str(report["chosen"]), **lineage}
        tags |= {f"{split}_f1": f"{values[f'{split}/f1']:.4f}" for split in ("dev", "test") if f"{split}/f1" in values}
        tags |= {f"fingerprint.{role}": value for role, value in report["data"]["fingerprints"].items()}
        return registry.register(self._client, self._name, self.run_id, out, tags)

    def _find(self, key: str) -> Run | None:
        return next(iter(self._client.search_runs([self._experiment], f"tags.`dure.key` = '{key}'")), None)

    def _scores(self, split: str, scores: Mapping[str, Any]) -> dict[str, float]:
        names = metric_names(self._schema, scores["per_relation"])
        groups = {split: scores, f"{split}/raw": scores.get("raw", {})}
        overall = {f"{g}/{k}": v for g, own in groups.items() for k, v in own.items() if type(v) in (int, float)}
        return overall | {
            f"{split}/relation/{names[relation]}/{k}": own[k]
            for relation, own in scores["per_relation"].items()
            for k in ("precision", "recall", "f1")
        }


def _curves(summary: Mapping[str, Any]) -> list[Metric]:
    values = {f"dev_{k}": summary["dev"][k] for k in ("f1", "lt_f1")}
    values |= {f"generator_{k}": v for k, v in summary["generator"].items() if k in _TEXT_QUALITY}
    return [Metric(f"by_round/{name}", value, now(), summary["round"]) for name, value in values.items()]


def metric_names(schema: Schema, others: Mapping[str, object]) -> dict[str, str]:
    """For each relation a readable name that MLflow accepts and no other relation has."""
    names, used = {}, Counter[str]()
    for relation in dict.fromkeys([*schema.index, *others]):
        name = " ".join(re.sub(r"[^\w\- ]", " ", schema.name_of(relation)).split())[:150] or "relation"
        used[name] += 1
        names[relation] = name if used[name] == 1 else f"{name}.{used[name]}"
    return names
