"""Two weeks of `dure schedule` on its own Prefect server, and what MLflow then shows."""

import json
import sqlite3
from contextlib import closing, suppress
from types import SimpleNamespace

import mlflow
import psutil
import pytest

from dure_core import read_documents, write_documents
from dure_core.files import read_json, write_json
from tests.commands import finish, start, strays, wait_until
from tests.samples import PEOPLE, PLACES, easy, marked, write_lines


def visits(count, seed):
    for n in range(count):
        person, place = PEOPLE[n % len(PEOPLE)], PLACES[n % len(PLACES)]
        text = f"[{person}:PER] has visited [{place}:LOC]. The file is number {seed}{n}."
        yield marked(text, (person, "visited", place), id=f"visit-{seed}-{n}")


@pytest.fixture(scope="module")
def weeks(tmp_path_factory, quick):
    folder = tmp_path_factory.mktemp("weeks")
    inbox, output = folder / "inbox", folder / "triples"
    config = {
        "inbox": "inbox",
        "interval": "10s",
        "preset": "cpu",
        "settings": quick | {"rounds": 1, "generator": False, "dev_share": 0.3},
        "settle_seconds": 0,
        "replay": 5,
        "promote_to": "production",
        "extract": {"out": "triples"},
    }
    write_json(folder / "schedule.yaml", config)
    write_documents([*easy(60, 1), *easy(12, 2, labelled=False)], inbox / "week-1.jsonl")

    def states():
        with closing(sqlite3.connect(folder / "home/prefect/prefect.db", timeout=60)) as database:
            return [state for (state,) in database.execute("select state_type from flow_run where deployment_id > ''")]

    with start(folder, "schedule", "schedule.yaml") as process:
        wait_until(lambda: list(folder.glob("home/steps/initial-*")) and "CANCELLED" in states())
        for stop in (psutil.Process.suspend, psutil.Process.kill):  # as a power cut would
            for stray in strays(folder):
                with suppress(psutil.NoSuchProcess):
                    stop(stray)
    wait_until(lambda: not strays(folder), 20)
    after_the_kill = states()
    with start(folder, "schedule", "schedule.yaml") as process:
        try:
            wait_until(lambda: states().count("COMPLETED") >= 2)
        finally:
            process.terminate()
        served = process.communicate(timeout=60)[1]
    wait_until(lambda: not strays(folder), 20)
    after_the_restart = states()

    first = finish(folder, "schedule", "schedule.yaml", "--once")[1]
    write_documents([*visits(30, 3), *easy(7, 4, labelled=False)], inbox / "week-2.jsonl")
    write_lines(inbox / "week-2-withdrawn.jsonl", {"id": "2-0", "withdrawn": True})
    write_json(folder / "schedule.yaml", config | {"teacher": "models:/dure@production"})
    second = finish(folder, "schedule", "schedule.yaml", "--once")[1]
    client = mlflow.MlflowClient(f"sqlite:///{folder}/home/mlflow/mlflow.db")
    return SimpleNamespace(**locals())


def test_ticks_during_a_run_are_dropped_and_a_killed_run_is_finished(weeks):
    assert weeks.after_the_kill.count("RUNNING") == 1 and weeks.after_the_restart.count("CRASHED") >= 1
    assert "Version 1 is in production." in weeks.served and "Nothing new." in weeks.served
    assert "Traceback" not in weeks.served and "Nothing new." in weeks.first
    assert sorted(int(version.version) for version in weeks.client.search_model_versions()) == [1, 2]


def test_the_second_week_extends_the_production_model(weeks, dure, monkeypatch):
    assert "Training from models:/dure/1 on 90 labelled, 7 new and 5 replayed documents." in weeks.second
    assert "Round 1: teacher models:/dure/1: dev F1" in weeks.second
    monkeypatch.setenv("DURE_HOME", str(weeks.folder / "home"))
    newest = json.loads(dure("models", "list", "--json").out)[-1]
    assert newest["stages"] == ["production", "staging"] and newest["parent"] == "models:/dure/1"
    write_documents([*visits(4, 9), *easy(4, 9)], "new.jsonl")
    dure("extract", "models:/dure@production", "new.jsonl", "--out", "out.jsonl")
    assert json.loads(dure("evaluate", "new.jsonl", "out.jsonl", "--json").out)["f1"] == 1


def test_the_output_follows_the_corpus_and_the_promotion(weeks):
    documents = list(read_documents(weeks.output / "documents"))
    assert len(documents) == len({document.id for document in documents}) == 72 + 37 - 1
    changes = list(map(json.loads, (weeks.output / "changes/000002.jsonl").read_text().splitlines()))
    assert {"2-0"} <= {change["document"] for change in changes if change["change"] == "removed"}
    assert sum(change["type"] == "visited" and change["change"] == "added" for change in changes) == 30
    assert read_json(weeks.output / "manifest.json")["current"]["model"] == "models:/dure/2"


def test_a_refused_batch_fails_the_run_and_leaves_its_report(weeks):
    write_lines(weeks.inbox / "week-3.jsonl", {"id": "x"})
    said = finish(weeks.folder, "schedule", "schedule.yaml", "--once", code=1)[1]
    assert "week-3.jsonl, line 1" in said and "max_bad_share" in said
    experiment = weeks.client.get_experiment_by_name("dure").experiment_id
    (run,) = weeks.client.search_runs([experiment], "status = 'FAILED'")
    assert [artifact.path for artifact in weeks.client.list_artifacts(run.info.run_id)] == ["report.html"]


def test_the_ui_compares_runs_and_links_a_version_to_its_sources(weeks, browser):
    with start(weeks.folder, "ui", "--no-browser") as process:
        try:
            address, page = process.stdout.readline().strip(), browser.new_page(viewport={"width": 1800, "height": 900})
            page.set_default_timeout(60_000)
            page.goto(address)
            page.get_by_role("columnheader").filter(has_text="dev/lt_f1").first.wait_for()
            version = address.partition("#")[0] + "#/models/dure/versions/2"
            for link, content in (("Model card", "DuRE relation extractor"), ("Parent", "Version 1")):
                page.goto(version)
                page.get_by_text("fingerprint.labelled").wait_for()
                page.goto(address.partition("#")[0] + page.get_by_role("link", name=link).get_attribute("href"))
                page.get_by_text(content).first.wait_for()
        finally:
            process.terminate()
