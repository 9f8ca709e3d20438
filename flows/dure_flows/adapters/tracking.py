"""MLflow: a parent run for a training, a child run for each round, and the model registry."""

import os
import re
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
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

_LOSS_POINTS = 200


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{home('mlflow') / 'mlflow.db'}"


@contextmanager
def _client() -> Iterator[mlflow.MlflowClient]:
    try:
        with FileLock(home("mlflow") / "lock"):  # the first client creates the tables
            client = mlflow.MlflowClient(tracking_uri())
            client.search_registered_models(max_results=1)
        yield client
    except MlflowException as error:
        raise DureError(f"MLflow: {error.message}") from error


def comparison_page(name: str | None) -> str:
    """Where the UI lists the runs of a model name, or of the newest one."""
    with _client() as client:
        found = [e for e in client.search_experiments() if e.name == name or (not name and "dure" in e.tags)]
    if not found:
        raise DureError(f"No training{f' named {name!r}' if name else ''} is tracked here. Run `dure train` first.")
    return f"#/experiments/{found[0].experiment_id}/runs?workflowType=machine_learning"


def download_model(address: str) -> Path:
    """The model folder of `models:/NAME/VERSION` or `models:/NAME@ALIAS`."""
    if not (parts := re.fullmatch(r"models:/([^/@]+)(?:/(\d+)|@(.+))", address)):
        raise DureError(f"{address} is neither models:/NAME/VERSION nor models:/NAME@ALIAS")
    name, number, alias = parts.groups()
    with _client() as client:
        found = client.get_model_version(name, number) if number else client.get_model_version_by_alias(name, alias)
        return Path(client.download_artifacts(str(found.run_id), "model/data/model"))


@contextmanager
def tracked(name: str, key: str, parameters: Mapping[str, object], schema: Schema) -> Iterator["Tracker"]:
    """The same `key` gives the same runs and version, so a resumed training records nothing twice."""
    with _client() as client, FileLock(home("mlflow") / f"{key}.lock"):
        tracker = Tracker(client, name, key, parameters, schema)
        try:
            yield tracker
        except BaseException as error:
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
        experiment = client.get_experiment_by_name(name)
        artifacts = None if os.environ.get("MLFLOW_TRACKING_URI") else home("mlflow", "artifacts").as_uri()
        self._experiment = (
            experiment.experiment_id if experiment else client.create_experiment(name, artifacts, {"dure": "1"})
        )
        run = self._find(key) or client.create_run(self._experiment, None, {"dure.key": key}, f"{name}-{key[:6]}")
        self.run_id: str = run.info.run_id
        client.update_run(self.run_id, "RUNNING")
        client.log_batch(self.run_id, params=[p for p in self._parameters if p.key not in run.data.params])

    def log_round(self, result: Round) -> None:
        key, summary = f"{self.run_id}-{result.number}", result.summary()
        if earlier := self._find(key):
            if earlier.info.status == "FINISHED":
                return
            self._client.delete_run(earlier.info.run_id)
        tags = {"dure.key": key, "mlflow.parentRunId": self.run_id}
        child = self._client.create_run(self._experiment, None, tags, f"round {result.number}").info.run_id
        now, names = _now(), metric_names(self._schema, summary["dev"]["per_relation"])
        values = self._scores("dev", summary["dev"])
        values |= {f"{group}/{k}": v for group in ("seconds", "generator") for k, v in summary[group].items()}
        values |= {f"pseudo_labels/relation/{names[r]}": n for r, n in summary["pseudo_labels"].items()}
        values |= {"pseudo_labels/total": sum(summary["pseudo_labels"].values()), "steps": summary["steps"]}
        metrics = [Metric(name, value, now, 0) for name, value in values.items()]
        for term, losses in result.losses().items():
            size = -(-len(losses) // _LOSS_POINTS)
            parts = [(first, losses[first : first + size]) for first in range(0, len(losses), size)]
            metrics += [Metric(f"loss/{term}", sum(part) / len(part), now, first + len(part)) for first, part in parts]
        self._client.log_batch(child, metrics, [*self._parameters, Param("round", str(result.number))])
        if result.texts_file:
            self._client.log_artifact(child, str(result.texts_file))
        curves = [Metric(f"by_round/dev_{k}", summary["dev"][k], now, result.number) for k in ("f1", "lt_f1")]
        self._client.log_batch(self.run_id, curves)
        self._client.set_terminated(child)

    def register(self, model: Path, report: Mapping[str, Any]) -> int:
        """Log the chosen round's scores and model on the parent run, and return its registered version."""
        client = self._client
        if versions := client.search_model_versions(f"run_id = '{self.run_id}'"):
            return int(versions[0].version)
        values = self._scores("dev", report["rounds"][report["chosen"]]["dev"]) | {"chosen_round": report["chosen"]}
        values |= self._scores("test", report["test"]) if report["test"] else {}
        values["seconds/total"] = sum(sum(result["seconds"].values()) for result in report["rounds"])
        client.log_batch(self.run_id, [Metric(name, value, _now(), 0) for name, value in values.items()])
        client.log_dict(self.run_id, dict(report), "report.json")
        with tempfile.TemporaryDirectory(dir=home("mlflow")) as scratch:
            folder, requirements = f"{scratch}/model", [f"dure=={version('dure')}"]
            mlflow.pyfunc.save_model(folder, "dure_flows.adapters.pyfunc", str(model), pip_requirements=requirements)
            client.log_artifacts(self.run_id, folder, "model")
        try:
            client.create_registered_model(self._name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        source = f"{client.get_run(self.run_id).info.artifact_uri}/model"
        tags = {"round": report["chosen"], "dev_f1": f"{values['dev/f1']:.4f}"}
        return int(client.create_model_version(self._name, source, self.run_id, tags).version)

    def _find(self, key: str) -> Run | None:
        return next(iter(self._client.search_runs([self._experiment], f"tags.`dure.key` = '{key}'")), None)

    def _scores(self, split: str, scores: Mapping[str, Any]) -> dict[str, float]:
        names = metric_names(self._schema, scores["per_relation"])
        return {f"{split}/{k}": v for k, v in scores.items() if isinstance(v, int | float)} | {
            f"{split}/relation/{names[relation]}/{k}": own[k]
            for relation, own in scores["per_relation"].items()
            for k in ("precision", "recall", "f1")
        }


def metric_names(schema: Schema, others: Mapping[str, object]) -> dict[str, str]:
    """For each relation a readable name that MLflow accepts and no other relation has."""
    names, used = {}, Counter[str]()
    for relation in dict.fromkeys([*schema.index, *others]):
        name = " ".join(re.sub(r"[^\w\- ]", " ", schema.name_of(relation)).split())[:150] or "relation"
        used[name] += 1
        names[relation] = name if used[name] == 1 else f"{name}.{used[name]}"
    return names


def _now() -> int:
    return round(time.time() * 1000)
