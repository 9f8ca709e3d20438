import json
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from dure_core import read_documents
from dure_core.documents.schema import RelationType, Schema
from dure_flows.adapters import datasets
from dure_flows.adapters.console import printable
from dure_flows.adapters.tracking.runs import metric_names


@pytest.mark.parametrize("format", ["jsonl", "docred"])
def test_extract_then_evaluate(dure, trained, data, format):
    assert dure("extract", trained.model, data / "test.jsonl", "--out", "out", "--format", format).code == 0
    assert json.loads(dure("evaluate", data / "test.jsonl", "out", "--json").out)["f1"] == 1
    assert "born in" in (table := dure("evaluate", data / "test.jsonl", "out").out) and "Long-tail" not in table
    assert "Long-tail" in dure("evaluate", data / "test.jsonl", "out", "--frequent", "born in").out


def test_predictions_are_not_gold(dure, trained, data):
    dure("extract", trained.model, data / "test.jsonl", "--out", "out")
    assert "does not count as gold" in dure("evaluate", "out", "out").err


def test_convert_never_replaces_its_input(dure, data):
    assert dure("convert", data / "dev.jsonl", "--out", "a.jsonl.gz").code == 0
    assert dure("convert", "a.jsonl.gz", "--out", "a.jsonl.gz").code == 1
    assert list(read_documents("a.jsonl.gz")) == list(read_documents(data / "dev.jsonl"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("extract . DEV --out out", "not a DuRE model"),
        ("convert absent --out out", "absent: no such file"),
        ("train --labelled DEV --out run --set rounds", "KEY=VALUE"),
        ("train --labelled DEV --out run --preset fast", "Choose from"),
        ("train --labelled DEV --out run --config absent.yaml", "absent.yaml"),
        ("train --labelled DEV --out run --name a/b", "--name"),
        ("train --labelled DEV --out .", "would be replaced"),
    ],
)
def test_mistakes_get_a_message(dure, data, tmp_path, arguments, cause):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/notes.txt").write_text("mine")
    result = dure(*(data / "dev.jsonl" if word == "DEV" else word for word in arguments.split()))
    assert result.code == 1 and cause in result.err


def test_light_commands_import_nothing_heavy(trained, data, tmp_path):
    def imported(*arguments):
        command = [sys.executable, "-X", "importtime", "-m", "dure_flows", *arguments]
        log = subprocess.run(command, capture_output=True, text=True, check=True, cwd=tmp_path).stderr
        names = {line.rpartition("|")[2].strip() for line in log.splitlines()}
        return names & {"torch", "transformers", "prefect", "mlflow", "great_expectations"}

    test = data / "test.jsonl"
    assert imported("extract", trained.model, test, "--out", "out") == {"torch"}
    assert imported("--help") == imported("evaluate", test, "out") == imported("convert", test, "--out", "b") == set()
    assert not (tmp_path / ".dure").exists()


def test_users_text_stays_text():
    assert printable("a\x1b[2J[red]") == "a\\x1b[2J[red]"
    schema = Schema([RelationType(str(n), name) for n, name in enumerate(["a, (b)", "a & b", "..", "née"])])
    assert list(metric_names(schema, {}).values()) == ["a b", "a b.2", "relation", "née"]


def test_a_data_set_is_downloaded_and_checked(dure, tmp_path, monkeypatch):
    served = tmp_path / "served"
    served.mkdir()
    files = [
        datasets.Download("", file.name, "ce013625030ba8dba906f756967f9e9ca394464a")
        for file in datasets.DATASETS["redocred"]
    ]
    monkeypatch.setitem(datasets.DATASETS, "redocred", files)  # the hash is Git's for "hello\n"
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        get = partial(dure, "datasets", "get", "redocred", "--mirror", f"http://127.0.0.1:{server.server_port}")
        assert "404" in get().err
        (served / files[0].name).write_text("changed\n")
        assert "checksum" in get().err and not list((tmp_path / "redocred").iterdir())
        for file in files:
            (served / file.name).write_text("hello\n")
        assert "dure train" in get().out
        server.shutdown()
    assert get().code == 0 and [path.read_text() for path in (tmp_path / "redocred").iterdir()] == ["hello\n"] * 4
