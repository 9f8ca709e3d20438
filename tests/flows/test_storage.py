"""Places and the step store, on a folder and on a real S3 server."""

import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from dure_core import DureError, read_documents
from dure_core.steps import step
from dure_core.store import Store
from dure_flows.adapters import storage
from dure_flows.adapters.storage import s3 as s3_module
from tests.commands import finish


@pytest.fixture(params=["folder", "s3"])
def place(request, tmp_path):
    return request.getfixturevalue("s3") if request.param == "s3" else storage.place(str(tmp_path / "shared"))


@step(version=1)
def doubled(out, file, *, calls):
    calls.append(file)
    (out / "text").write_text(file.read_text() * 2)


def test_machines_that_share_only_the_remote_share_their_steps(place, tmp_path, caplog):
    (one, two, three), calls = (Store(tmp_path / name, place) for name in "abc"), []
    (tmp_path / "x").write_text("x")
    first = doubled(one, tmp_path / "x", calls=calls)
    second = doubled(two, one.moved(first, two.root) / "text", calls=calls)
    assert (doubled(one, first / "text", calls=calls) / "text").read_text() == "xxxx" and len(calls) == 2

    (first / "text").write_text("??")
    assert (doubled(one, tmp_path / "x", calls=calls) / "text").read_text() == "xx" and len(calls) == 2
    (place / second.name / "text").write(b"????")
    with pytest.raises(DureError, match="damaged or removed"):
        three.need(three.root / second.name)
    assert (doubled(three, three.root / first.name / "text", calls=calls) / "text").read_text() == "xxxx"
    assert len(calls) == 3 and "is damaged" in caplog.text


def test_a_lock_has_one_holder_and_ends_with_its_process(place):
    def add_one(_):
        with (place / "lock").lock(wait=True) as still_held:
            count = int((place / "count").read() or 0)
            still_held()
            (place / "count").write(str(count + 1).encode())

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(add_one, range(3)))
    assert (place / "count").read() == b"3"
    hold = f"import {storage.__name__} as s\nwith s.place('{place}/lock').lock(True): print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", hold], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(storage.Busy), (place / "lock").lock(wait=False):
            pass
        holder.kill()
    with (place / "lock").lock(wait=False) as still_held:
        still_held()


def test_a_lease_that_is_not_renewed_passes_on_and_its_old_holder_cannot_commit(s3, monkeypatch):
    with (s3 / "lock").lock(wait=False) as still_held:
        time.sleep(1.1)
        monkeypatch.setattr(s3_module, "LEASE_SECONDS", 0.5)
        with (s3 / "lock").lock(wait=False), pytest.raises(DureError, match="took over"):
            still_held()


def test_a_listing_is_paged_and_stays_under_its_prefix(s3):
    names = {f"in/{n:04}.jsonl" for n in range(1010)}
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda name: (s3 / name).write(b""), [*names, "inside.jsonl"]))
    assert {f"in/{entry.name}" for entry in (s3 / "in").files()} == names
    (s3 / "in").remove()
    assert [entry.name for entry in s3.files()] == ["inside.jsonl"]


def test_commands_read_and_write_s3(s3, dure, data, trained):
    (s3 / "run/model").upload_all(trained.model)
    (s3 / "corpus/a.jsonl").upload(data / "test.jsonl")
    assert dure("extract", s3 / "run/model", s3 / "corpus", "--out", s3 / "out.jsonl.gz").code == 0
    assert json.loads(dure("evaluate", s3 / "corpus", s3 / "out.jsonl.gz", "--json").out)["f1"] == 1
    assert "would be lost" in dure("convert", s3 / "corpus", "--out", s3 / "corpus/a.jsonl").err
    (s3 / "corpus/a.jsonl").remove()
    (s3 / "corpus/b.jsonl").write(b'{"id": "x", "text": "A", "entities": []}\n')
    dure("convert", s3 / "corpus", "--out", "now.jsonl")
    assert [document.id for document in read_documents("now.jsonl")] == ["x"]
    (s3 / "corpus/b.jsonl").write(b'{"id": "x", "text": "A", "entities": 12}\n')
    assert f"{s3}/corpus/b.jsonl, line 1" in dure("validate", s3 / "corpus").err
    assert "no such object" in dure("validate", s3 / "absent").err
    assert "NoSuchBucket" in dure("convert", data / "dev.jsonl", "--out", "s3://absent/a.jsonl").err


def test_pruning_goes_by_last_use(dure, home, tmp_path):
    store, calls = storage.step_store(), []
    for name in "ab":
        (tmp_path / name).write_text(name)
    unused, used = (doubled(store, tmp_path / name, calls=calls) for name in "ab")
    for file in home.rglob("*"):
        os.utime(file, (0, 0))
    doubled(store, tmp_path / "b", calls=calls)
    assert "Would free" in dure("prune", "--dry-run").out and unused.exists()
    assert dure("prune").code == 0 and used.exists() and not unused.exists()


def test_a_training_keeps_its_steps_artifacts_and_result_on_s3(s3, data, quick, trained, tmp_path):
    env = {name: value for name, value in os.environ.items() if name.startswith("AWS_")} | {"DURE_STORE": str(s3)}
    (s3 / "labelled.jsonl").upload(data / "labelled.jsonl")
    (s3 / "config.json").write(json.dumps(quick | {"rounds": 0, "epochs": 1, "learning_rate": 0}).encode())
    given = ["--labelled", s3 / "labelled.jsonl", "--dev", data / "dev.jsonl", "--config", s3 / "config.json"]
    finish(tmp_path, "train", *given, "--start", trained.model, "--out", s3 / "run", env=env)
    for name in ("steps", "downloads"):
        shutil.rmtree(tmp_path / "home" / name)
    result = json.loads(finish(tmp_path, "models", "compare", 1, s3 / "run/model", "--json", env=env)[0])
    assert result["overall"] == {"a": 1, "b": 1, "low": 0, "high": 0} and result["split"] == "dev"
    weights = [entry.name.split("/")[0] for entry in s3.files() if entry.name.endswith("model.safetensors")]
    assert set(weights) == {"mlflow", "run", "steps"}
