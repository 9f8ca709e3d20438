"""The MLflow server that `MLFLOW_TRACKING_URI` names, or SQLite in `DURE_HOME`."""

import logging
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import mlflow
from filelock import FileLock
from mlflow.exceptions import MlflowException

from dure_core.errors import DureError
from dure_flows.adapters import storage
from dure_flows.adapters.home import home
from dure_flows.adapters.storage import s3


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{home('mlflow') / 'mlflow.db'}"


@contextmanager
def connected() -> Iterator[mlflow.MlflowClient]:
    try:
        yield _client(tracking_uri())
    except (MlflowException, *s3.ERRORS) as error:
        raise DureError("MLflow: " + re.sub(r"://[^/\s]*@", "://***@", str(error))) from error


@cache
def _client(uri: str) -> mlflow.MlflowClient:
    logging.getLogger("mlflow.store.db.utils").disabled = True  # it prints the traceback of an error that it raises too
    with FileLock(home("mlflow") / "lock"):  # the first client creates the tables
        client = mlflow.MlflowClient(uri)
        client.search_registered_models(max_results=1)
    return client


@contextmanager
def tolerating(*codes: str) -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        if error.error_code not in codes:
            raise


def experiment_id(client: mlflow.MlflowClient, name: str, listed: bool = True) -> str:
    """A server decides where artifacts go. Without one they go where DuRE's other files do.

    `dure ui` opens the newest listed experiment.
    """
    if not client.get_experiment_by_name(name):
        artifacts: str | None = str(storage.state() / "mlflow" / "artifacts")
        if os.environ.get("MLFLOW_TRACKING_URI", "").startswith(("http", "databricks")):
            artifacts = None
        with tolerating("RESOURCE_ALREADY_EXISTS"):
            client.create_experiment(name, artifacts, {"dure": "1"} if listed else None)
    found = client.get_experiment_by_name(name)
    assert found
    return str(found.experiment_id)


def now() -> int:
    return round(time.time() * 1000)
