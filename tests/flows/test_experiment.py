"""A grid, begun on a bare worker and finished by `dure experiment`."""

import json
from types import SimpleNamespace

import mlflow
import pytest

from dure_core.files import write_json
from tests.commands import finish

SERVICES = ("prefect", "mlflow", "great_expectations", "pydantic", "deepspeed", "boto3", "dure_flows")


@pytest.fixture(scope="module")
def ran(tmp_path_factory, data, quick):
    folder, two = tmp_path_factory.mktemp("grid"), {"DURE_WORKERS": "2"}
    (folder / "bare").mkdir()
    (folder / "bare/sitecustomize.py").write_text(f"import sys\nsys.modules.update(dict.fromkeys({SERVICES}))")
    grid = {role: str(data / f"{role}.jsonl") for role in ("labelled", "dev", "test")}
    grid["settings"] = quick | {"epochs": 2, "generator": False, "finder": False, "rounds": 1, "label_share": 0.5}
    grid["variants"] = {"alone": {"rounds": 0}, "self-trained": {}}
    write_json(folder / "grid.json", grid | {"grid": {"seed": [0]}})
    bare = finish(folder, "grid.json", module="dure_core.experiment", env=two | {"PYTHONPATH": str(folder / "bare")})
    first = {path: path.read_text() for path in folder.glob("home/steps/trained-*/step.json")}
    write_json(folder / "grid.json", grid | {"grid": {"seed": [0, 1]}})
    rows = json.loads(finish(folder, "experiment", "grid.json", "--json", env=two)[0])
    again = finish(folder, "experiment", "grid.json")[0]
    client = mlflow.MlflowClient(f"sqlite:///{folder}/home/mlflow/mlflow.db")
    return SimpleNamespace(**locals())


def test_cells_share_their_steps_wherever_they_run(ran):
    assert len(ran.first) == 2 and all(path.read_text() == text for path, text in ran.first.items())
    assert len(list(ran.folder.glob("home/steps/trained-*"))) == 4
    header, *lines = (line.split("\t") for line in ran.bare[0].splitlines())
    assert [line[header.index("F1")] for line in lines] == [f"{100 * r['test_f1']['values'][0]:.2f}" for r in ran.rows]


def test_each_cell_is_one_run_and_each_row_has_mean_and_spread(ran):
    runs = ran.client.search_runs([ran.client.get_experiment_by_name("grid").experiment_id])
    logged = {run.info.run_name: run.data.metrics["test/f1"] for run in runs if run.info.status == "FINISHED"}
    values = (
        (row["row"], *own) for row in ran.rows for own in zip(row["seeds"], row["test_f1"]["values"], strict=True)
    )
    assert len(runs) == 4 and logged == {f"{row}, seed {seed}": f1 for row, seed, f1 in values}
    assert {run.data.params["documents.train"] for run in runs} == {"20"} and not ran.client.search_model_versions()
    score = ran.rows[1]["test_f1"]
    assert f"{100 * score['mean']:.2f} ± {100 * score['spread']:.2f}" in ran.again
