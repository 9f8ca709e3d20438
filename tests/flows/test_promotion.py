import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import mlflow
import pytest

from dure_core import write_documents
from dure_core.files import read_json, write_json
from dure_core.selftrain.holdout import HOLDOUT, SEEN
from dure_flows import promotion
from dure_flows.adapters.tracking import client, registry, stages
from tests.registry import register
from tests.samples import easy


@pytest.fixture(scope="module")
def registered(tmp_path_factory, trained):
    """Versions 1, 2 and 4 are alike. Version 3 has forgotten "works in", which is the long tail."""
    folder = tmp_path_factory.mktemp("registry")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DURE_HOME", str(folder / "home"))
        for number, silenced in enumerate([(), (), ["works in"], ()], 1):
            assert register(trained, folder / str(number), silenced, ["born in"]) == number
    return folder


@pytest.fixture
def models(dure, registered, home):
    """`dure models` on a registry of its own, with version 1 in production."""
    (home / "mlflow").mkdir(parents=True)
    shutil.copy(registered / "home/mlflow/mlflow.db", home / "mlflow")
    assert dure("models", "promote", "dure", 1, "--to", "production").code == 0
    return lambda *arguments: dure("models", *arguments)


def history(models):
    return json.loads(models("history", "dure", "--json").out)


def test_compare_names_what_was_lost(models):
    result = json.loads(models("compare", "production", 3, "--json").out)
    assert (result["split"], result["documents"], result["overall"]["a"]) == ("test", 12, 1)
    assert result["overall"]["low"] < result["overall"]["b"] - 1 < result["overall"]["high"] < 0
    assert [(r["name"], r["f1"]["b"]) for r in result["relations"]] == [("born in", 1), ("works in", 0)]
    assert "lost: works in" in models("compare", "models:/dure/1", "models:/dure/3").out


def test_a_worse_version_is_refused_unless_forced_and_that_is_recorded(models):
    for stage in ("staging", "production"):
        refused = models("promote", "dure", 3, "--to", stage)
        assert refused.code == 1 and "overall, F1 falls from 100.00" in refused.err
    assert registry.aliases("dure") == {"production": 1}
    assert models("promote", "dure", 3, "--to", "production", "--force").code == 0
    assert history(models)[-1]["forced"] and "long tail" in history(models)[-1]["note"]
    assert [v["stages"] for v in json.loads(models("list", "--json").out)] == [[], [], ["production"], []]


def test_a_protected_relation_counts_even_where_the_whole_is_better(models, registered, trained, tmp_path):
    better = register(trained, tmp_path / "5", ["works in"], ["born in", "works in"])
    documents = list(easy(60, 7))
    for document in documents[20:]:  # here it pays to have forgotten
        document.relations = [r for r in document.relations if r.type == "born in"]
    write_documents(documents, tmp_path / "test.jsonl")
    promote = ["promote", "dure", better, "--to", "staging", "--test", "test.jsonl"]
    assert "Did you mean 'works in'" in models(*promote, "--protect", "work in").err
    assert models("protect", "dure", "works in").code == 0
    refused = models(*promote).err
    assert "protected relation 'works in'" in refused and "overall" not in refused
    assert models("protect", "dure", "--clear").code == models(*promote).code == 0


def test_documents_that_a_model_has_seen_are_not_compared_on(models, registered, data, tmp_path):
    assert "neither model was trained on" in models("compare", 1, 2, "--test", data / "labelled.jsonl").err
    mixed = models("compare", 1, 2, "--test", data / "dev.jsonl", data / "test.jsonl", "--json")
    assert json.loads(mixed.out)["documents"] == 12 and "has seen their labels: 12" in mixed.err
    run = shutil.copytree(registered / "1", tmp_path / "run")
    write_json(run / HOLDOUT / SEEN, read_json(run / HOLDOUT / SEEN) | {"test_given": False})
    small = models("compare", run / "model", run / "model")
    assert "12 dev documents" in small.out and "dev stands in" in small.err


def test_rollback_walks_back_and_counts_an_alias_set_in_mlflow(models):
    assert "none to restore" in models("rollback", "dure").err
    mlflow.MlflowClient(client.tracking_uri()).set_registered_model_alias("dure", "production", "2")
    assert "in place of version 2" in models("promote", "dure", 4, "--to", "production").out
    assert [models("rollback", "dure").out.split()[1] for _ in range(2)] == ["2", "1"]
    assert models("rollback", "dure").code == 1 and registry.aliases("dure") == {"production": 1}
    assert [change["action"] for change in history(models)] == [
        "promote",
        "set in MLflow",
        "promote",
        *["rollback"] * 2,
    ]


def test_promotions_at_once_leave_one_chain(models, monkeypatch):
    monkeypatch.setattr(promotion, "_objections", lambda *_: [])  # the seconds of scoring would keep them apart
    with ThreadPoolExecutor(4) as threads:
        made = list(threads.map(lambda n: promotion.promote("dure", n % 4 + 1, "production"), range(1, 17)))
    changes = history(models)
    assert len(changes) == 1 + sum(map(bool, made)) > 8 and {change["action"] for change in changes} == {"promote"}
    assert all(after["previous"] == before["to"] for before, after in pairwise(changes))
    assert registry.aliases("dure") == {"production": changes[-1]["to"]}


def test_a_promotion_whose_author_died_is_completed_by_the_next_reader(models, monkeypatch):
    with monkeypatch.context() as dying:
        dying.setattr(stages.History, "_apply", lambda *_: None)
        promotion.promote("dure", 2, "production")
    monkeypatch.setattr(stages, "_PATIENCE_SECONDS", 0)
    assert [change["to"] for change in history(models)] == [1, 2] and registry.aliases("dure") == {"production": 2}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("promote durr 1 --to staging", "Did you mean 'dure'"),
        ("promote dure 9 --to staging", "not found"),
        ("compare 1 staging", "No version of 'dure' is in 'staging'"),
        ("compare 1 nowhere", "not a DuRE model"),
        ("protect durr x", "durr"),
    ],
)
def test_mistakes_get_a_message(models, arguments, cause):
    result = models(*arguments.split())
    assert result.code == 1 and cause in result.err
