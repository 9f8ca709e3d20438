"""`dure train` as a user runs it, on the real Prefect, MLflow and Great Expectations."""

import json
import os
import signal
import sqlite3
import urllib.request
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import mlflow
import pytest

from dure_core import Extractor, read_documents
from dure_core.documents.formats.jsonl import to_record
from dure_core.files import read_json, write_json
from dure_core.model.saved import WEIGHTS
from dure_core.training.shards import Shards
from tests.commands import start, strays, wait_until
from tests.pages.looking import fits, opened
from tests.samples import write_lines


@pytest.fixture(scope="module")
def run(tmp_path_factory, data, quick):
    """One training, stopped by Ctrl-C in base training and by `kill -9` among the shards, and then finished."""
    folder = tmp_path_factory.mktemp("run")
    write_json(folder / "config.yaml", quick | {"checkpoint_seconds": 1})
    arguments = ["train", "--preset", "cpu", "--config", "config.yaml", "--set", "rounds=2", "--out", "out"]
    arguments += [
        word for role in ("labelled", "dev", "unlabelled", "test") for word in (f"--{role}", data / f"{role}.jsonl")
    ]
    steps = folder / "home/steps"

    with start(folder, *arguments) as process:
        wait_until(lambda: list(steps.glob("checkpoint-*.step*-rank0/step.json")))
        os.killpg(process.pid, signal.SIGINT)
        interrupted = SimpleNamespace(err=process.communicate(timeout=60)[1], code=process.returncode)
    wait_until(lambda: not strays(folder), 10)

    with start(folder, *arguments) as process:
        wait_until(lambda: list(steps.glob("pseudo_label-????????????????")))
        assert len(strays(folder)) >= 3  # the flow, its server and a worker
        process.kill()
    wait_until(lambda: not strays(folder), 10)
    finished = {path: path.read_text() for path in steps.glob("*-????????????????/step.json")}

    with start(folder, *arguments) as process:
        out, err = process.communicate(timeout=300)
    assert process.returncode == 0, err
    wait_until(lambda: not strays(folder), 10)
    client = mlflow.MlflowClient(f"sqlite:///{folder}/home/mlflow/mlflow.db")
    report = read_json(folder / "out/report.json")
    return SimpleNamespace(**locals())


def test_it_resumes_without_redoing_work(run, trained):
    assert run.interrupted.code == 130 and "resume" in run.interrupted.err and "Traceback" not in run.interrupted.err
    assert run.finished == {path: path.read_text() for path in run.finished}
    (base,) = (path.parent for path in run.finished if path.parent.name.startswith("trained-"))
    assert (base / WEIGHTS).read_bytes() == (trained.model / WEIGHTS).read_bytes()


def test_every_round_labels_generates_and_is_shown(run):
    taught = Shards(run.steps.glob("pseudo_label-????????????????"))
    counts = [sum(summary["pseudo_labels"].values()) for summary in run.report["rounds"][1:]]
    assert len(taught) == 2 * 24 and sum(counts) == sum((window.targets > 0.5).sum() for window in taught)
    assert min(counts) >= 22  # each document has one triple; which the tiny model misses depends on the processor
    for summary in run.report["rounds"][1:]:
        assert summary["generator"]["accepted"] > 0
        texts = list(read_documents(run.folder / f"out/rounds/round-{summary['round']}-synthetic.jsonl"))
        assert len(texts) == 12 * 8 and {text.source for text in texts} == {"synthetic"}
    assert "Dev F1" in run.out and "dure extract" in run.out and "models:/dure/1" in run.out


def test_the_saved_model_scores_as_reported(run, dure, data):
    model = run.folder / "out/model"
    files = {"dure.json", "model.safetensors", "tokenizer.json", "schema.json", "settings.json", "README.md"}
    assert {path.name for path in model.iterdir()} == files
    dure("extract", model, data / "test.jsonl", "--out", "out.jsonl")
    scores = dure("evaluate", data / "test.jsonl", "out.jsonl", "--train", data / "labelled.jsonl", "--json")
    assert json.loads(scores.out) | {"raw": run.report["test"]["raw"]} == run.report["test"]
    assert "Anna" in dure("generate", model, "--triple", "Anna", "born in", "Rome").out


def test_mlflow_has_one_parent_a_child_a_round_and_one_version(run):
    with start(run.folder, *run.arguments) as again:
        assert "models:/dure/1" in again.communicate(timeout=120)[0]
    runs = run.client.search_runs([run.client.get_experiment_by_name("dure").experiment_id])
    (parent,) = (r for r in runs if "mlflow.parentRunId" not in r.data.tags)
    children = {r.info.run_name: r for r in runs if r.data.tags.get("mlflow.parentRunId") == parent.info.run_id}
    assert sorted(children) == ["round 0", "round 1", "round 2"] and [r.info.status for r in runs] == ["FINISHED"] * 4
    assert children["round 1"].data.metrics.keys() >= {
        *("dev/f1", "dev/relation/born in/recall", "loss/ranking", "pseudo_labels/relation/born in"),
        *("generator/acceptance", "seconds/training"),
    }
    assert parent.data.params["fingerprints.dev"] == run.report["data"]["fingerprints"]["dev"]
    assert parent.data.metrics["test/f1"] == run.report["test"]["f1"]
    assert [version.run_id for version in run.client.search_model_versions()] == [parent.info.run_id]


def test_the_report_shows_the_run_and_is_kept_in_mlflow(run, browser):
    file = run.folder / "out/report.html"
    with opened(browser, file.as_uri(), 360) as page:
        assert page.locator("figure svg").count() == 6 and "Self-training" in page.inner_text("dl") and fits(page)
        scores = page.locator("#rounds td:nth-child(2)").all_inner_texts()
        assert scores == [f"{100 * summary['dev']['f1']:.1f}" for summary in run.report["rounds"]]
        assert "x⁺ for" in page.inner_text("#generated") and "F1 after" in page.inner_text("#relations")
    kept = run.client.download_artifacts(run.client.get_model_version("dure", 1).run_id, "report.html")
    assert Path(kept).read_bytes() == file.read_bytes()


def test_the_registered_version_is_the_saved_model(run, dure, data, monkeypatch):
    monkeypatch.setenv("DURE_HOME", str(run.folder / "home"))
    documents = list(read_documents(data / "test.jsonl"))
    expected = Extractor.load(run.folder / "out/model").extract(documents)
    dure("extract", "models:/dure/1", data / "test.jsonl", "--out", "out.jsonl")
    assert list(read_documents("out.jsonl")) == expected
    loaded = mlflow.pyfunc.load_model(run.client.get_model_version("dure", 1).source)
    assert loaded.predict(list(map(to_record, documents))) == list(map(to_record, expected))


def test_prefect_recorded_the_tasks(run):
    with closing(sqlite3.connect(run.folder / "home/prefect/prefect.db")) as database:
        names = {name.rpartition("-")[0] for (name,) in database.execute("select name from task_run")}
    assert names >= {"validate", "train", "ask_teacher", "teach_shard", "pseudo_text", "evaluate"}


def test_ui_serves_the_runs_on_loopback(run):
    with start(run.folder, "ui", "--no-browser") as process:
        try:
            address, page = process.stdout.readline().split("#")
            with urllib.request.urlopen(
                f"{address}api/2.0/mlflow/experiments/get-by-name?experiment_name=dure"
            ) as reply:
                assert page.startswith(f"/experiments/{json.load(reply)['experiment']['experiment_id']}/runs")
            listening = {c.laddr.ip for p in strays(run.folder) for c in p.net_connections() if c.status == "LISTEN"}
            assert listening == {"127.0.0.1"}
        finally:
            process.terminate()
    wait_until(lambda: not strays(run.folder), 10)


def test_a_bad_corpus_stops_before_training(run, data):
    record = to_record(next(read_documents(data / "dev.jsonl"))) | {"id": "short", "text": "Ada"}
    odd = {"id": "odd", "text": "Ada", "entities": [], "relations": 7}
    bad, before = write_lines(run.folder / "bad.jsonl", record, odd), set(run.steps.glob("trained-*"))
    with start(
        run.folder, "train", "--labelled", data / "labelled.jsonl", "--unlabelled", bad, "--out", "b"
    ) as process:
        err = process.communicate(timeout=120)[1]
    assert process.returncode == 1 and "bad.jsonl, line 1, document 'short'" in err and "Traceback" not in err
    assert "bad.jsonl, line 2, document 'odd'" in err
    assert set(run.steps.glob("trained-*")) == before
