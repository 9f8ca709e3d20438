"""Registered versions: making one, finding one, and fetching its files."""

import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from urllib.parse import quote

import mlflow
from filelock import FileLock
from mlflow.entities.model_registry import ModelVersion, RegisteredModel
from mlflow.utils.file_utils import local_file_uri_to_path

import dure_core
import dure_flows
from dure_core.errors import DureError, nearest
from dure_core.files import whole
from dure_core.selftrain.holdout import HOLDOUT
from dure_core.selftrain.layout import CARD, MODEL, REPORT
from dure_flows.adapters.home import home
from dure_flows.adapters.tracking.client import connected, tolerating

_SAVED_MODEL = f"{MODEL}/data/{MODEL}"
# DuRE's own code travels with the model, so serving it installs nothing called "dure" from an index.
_REQUIREMENTS = ("filelock", "numpy", "pandas", "pyarrow", "safetensors", "tokenizers", "torch", "transformers")


@dataclass(frozen=True)
class Version:
    name: str
    number: int
    run_id: str
    created: float
    tags: Mapping[str, str]

    def __str__(self) -> str:
        return f"models:/{self.name}/{self.number}"

    @classmethod
    def of(cls, found: ModelVersion) -> Version:
        return cls(found.name, int(found.version), str(found.run_id), found.creation_timestamp / 1000, found.tags)

    def model(self) -> Path:
        return self._artifact(_SAVED_MODEL)

    def run_folder(self) -> Path:
        """A folder with the report and, if the version has one, the holdout."""
        with connected() as client:
            if any(artifact.path == HOLDOUT for artifact in client.list_artifacts(self.run_id)):
                self._artifact(HOLDOUT)
        return self._artifact(REPORT).parent

    def _artifact(self, name: str) -> Path:
        """A registered run's files never change, so remote ones are downloaded once."""
        copy = home("downloads", "runs") / self.run_id / name
        with connected() as client, FileLock(home("downloads", "runs") / "lock"):
            if not copy.exists():
                if re.match("/|file:", root := client.get_run(self.run_id).info.artifact_uri):
                    return Path(local_file_uri_to_path(root), name)
                with whole(copy) as scratch, tempfile.TemporaryDirectory(dir=home("scratch")) as folder:
                    Path(client.download_artifacts(self.run_id, name, folder)).rename(scratch)
            (home("downloads", "runs") / self.run_id / "used").touch()  # in use, so not to be pruned
        return copy


def registered_model(client: mlflow.MlflowClient, name: str) -> RegisteredModel | None:
    with tolerating("RESOURCE_DOES_NOT_EXIST"):
        found: RegisteredModel = client.get_registered_model(name)
        return found
    return None


def aliases(name: str) -> dict[str, int]:
    with connected() as client:
        model = registered_model(client, name)
    return {alias: int(number) for alias, number in (model.aliases if model else {}).items()}


def version(name: str, number: int) -> Version:
    with connected() as client:
        return Version.of(client.get_model_version(name, str(number)))


def at_alias(name: str, alias: str) -> Version | None:
    number = aliases(name).get(alias)
    return version(name, number) if number else None


def find(address: str) -> Version:
    if not (parts := re.fullmatch(r"models:/([^/@]+)(?:/(\d{1,9})|@(.+))", address)):
        raise DureError(f"{address} is neither models:/NAME/VERSION nor models:/NAME@STAGE")
    name, number, alias = parts.groups()
    if found := version(name, int(number)) if number else at_alias(name, alias):
        return found
    raise DureError(f"No version of {name!r} is in {alias!r}. See `dure models list` and `dure models promote`.")


def versions() -> list[Version]:
    """Every version that DuRE registered."""
    with connected() as client:
        pages = [client.search_model_versions(max_results=1000)]
        while pages[-1].token:
            pages.append(client.search_model_versions(max_results=1000, page_token=pages[-1].token))
    found = (Version.of(one) for page in pages for one in page if "dev_f1" in one.tags)
    return sorted(found, key=lambda one: (one.name, one.number))


def versions_of(name: str) -> list[Version]:
    known = versions()
    if not (own := [one for one in known if one.name == name]):
        raise DureError(f"No model named {name!r} is registered.{nearest(name, {one.name for one in known})}")
    return own


def of_run(client: mlflow.MlflowClient, run_id: str) -> Version | None:
    """A request that is retried after its answer was lost registers twice, so any later copy is deleted."""
    found = sorted(map(Version.of, client.search_model_versions(f"run_id = '{run_id}'")), key=lambda v: v.number)
    for copy in found[1:]:
        if copy.name == found[0].name and copy.tags == found[0].tags:
            client.delete_model_version(copy.name, str(copy.number))
    return found[0] if found else None


def register(client: mlflow.MlflowClient, name: str, run_id: str, out: Path, tags: Mapping[str, str]) -> Version:
    """Log a training's result folder on its run, and register the model."""
    client.log_artifact(run_id, str(out / REPORT))
    client.log_artifacts(run_id, str(out / HOLDOUT), HOLDOUT)
    with tempfile.TemporaryDirectory(dir=home("scratch")) as scratch:
        mlflow.pyfunc.save_model(
            f"{scratch}/{MODEL}",
            "dure_flows.adapters.pyfunc",
            str(out / MODEL),
            code_paths=[str(Path(str(package.__file__)).parent) for package in (dure_core, dure_flows)],
            pip_requirements=[f"{r}=={metadata.version(r).partition('+')[0]}" for r in _REQUIREMENTS],
        )
        client.log_artifacts(run_id, f"{scratch}/{MODEL}", MODEL)
    with tolerating("RESOURCE_ALREADY_EXISTS"):
        client.create_registered_model(name)
    run = client.get_run(run_id).info
    page = f"#/experiments/{run.experiment_id}/runs/{run_id}"
    links = [f"[Run]({page})", f"[Model card]({page}/artifacts/{_SAVED_MODEL}/{CARD})"]
    if parent := re.fullmatch(r"models:/(.+)/(\d+)", tags["parent"]):
        links.append(f"[Parent: version {parent[2]}](#/models/{quote(parent[1])}/versions/{parent[2]})")
    source = f"{run.artifact_uri}/{MODEL}"
    client.create_model_version(name, source, run_id, dict(tags), description=" · ".join(links))
    made = of_run(client, run_id)
    assert made
    return made
