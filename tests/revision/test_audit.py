"""`dure audit` on a corpus with planted faults, and the loop back to a second audit."""

import json
import sqlite3
from collections import Counter
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from safetensors.numpy import save_file

from dure_core import DureError, Entity, Mention, Relation, read_documents, write_documents
from dure_core.documents.document import Review
from dure_core.documents.schema import Schema
from dure_core.files import read_json, write_json
from dure_core.model.adjustment import Rule
from dure_core.revision import layout, scorers
from dure_core.revision.applying import revised
from dure_core.revision.audit import audit
from dure_core.revision.duplicates import namesakes
from dure_core.revision.ledger import Ledger
from dure_core.revision.listing import list_findings
from dure_core.revision.rules import read_rules
from dure_core.selftrain.corpora import Sources
from dure_core.selftrain.runner import Runner
from dure_core.settings import Settings
from dure_core.store import Store
from tests.commands import finish
from tests.samples import easy, marked

BRIEF = {"folds": 2, "epochs": 4}


def listed(folder, kind):
    return list(map(json.loads, (folder / layout.LISTS[kind]).read_text().splitlines()))


def triples(records):
    return {(r["document"], r["head"], r["tail"], r["type"]) for r in records}


@pytest.fixture
def store(tmp_path_factory):
    return Store(tmp_path_factory.mktemp("steps"))


@pytest.fixture(scope="module")
def run(tmp_path_factory, quick):
    folder, documents = tmp_path_factory.mktemp("audit"), list(easy(240, 1))
    true = {(d.id, r.head, r.tail, r.type) for d in documents for r in d.relations}
    hidden = {triple for triple in true if triple[0] in {d.id for d in documents[:24]}}
    for document in documents[:24]:
        document.relations = []
    documents[30].relations = [replace(r, head=r.tail, tail=r.head) for r in documents[30].relations]
    twice = marked("[Anna:PER] works in [Rome:LOC]. Anna is number 1.", ("Anna", "works in", "Rome"), id="twice")
    twice.entities.append(Entity("again", "PER", [Mention(20, 24)]))
    write_documents([*documents, twice, *easy(1, 9, labelled=False)], folder / "corpus.jsonl")
    write_json(folder / "config.json", quick | BRIEF)
    arguments = "--preset", "cpu", "--config", "config.json", "--out", "out"
    out, err = finish(folder, "audit", "corpus.jsonl", *arguments, env={"DURE_WORKERS": "2"})
    return SimpleNamespace(**locals())


def test_it_finds_what_was_planted(run):
    missing = listed(run.folder / "out", "missing")
    assert len(run.hidden & triples(missing[:27])) >= 22 and len(missing) < 48
    scores = [r["score"] for r in missing if r["type"] == "born in"]
    assert len(scores) > 5 and scores == sorted(scores, reverse=True)
    assert all(r["evidence"][0]["start"] == 0 for r in missing if r["document"] != "twice")
    wrong = listed(run.folder / "out", "wrong")[0]
    assert wrong["document"] == "1-30" and wrong["instead"] == {"head": "e0", "tail": "e1", "type": wrong["type"]}
    assert triples(listed(run.folder / "out", "duplicates")) == {("twice", "e0", "again", "PER")}
    summary = read_json(run.folder / "out/audit.json")
    assert 0.05 < summary["missing_share"] < 0.2 and summary["relations"].keys() == {"born in", "works in"}
    assert "not audited: 1" in run.err and "dure review out" in run.out


def test_the_scorers_are_tasks_of_other_processes(run):
    with closing(sqlite3.connect(run.folder / "home/prefect/prefect.db")) as database:
        names = Counter(name.rpartition("-")[0] for (name,) in database.execute("select name from task_run"))
    assert names["train"] == names["score_fold"] == 2
    steps = run.folder / "home/steps"
    workers = {
        kind: {read_json(p)["worker"] for p in steps.glob(f"{kind}-*/step.json")} for kind in ("trained", "split_folds")
    }
    assert workers["trained"] and workers["trained"].isdisjoint(workers["split_folds"])


def test_a_second_audit_does_not_ask_again(run, quick, store, tmp_path):
    """Half of the hidden triples are rejected, so only the record of the review can keep them off the lists."""
    ledger = Ledger(run.folder / "out")
    asked = ledger.open_questions()
    ledger.answer(("ann", q.key, "accept" if n % 2 or q.kind == "wrong" else "reject") for n, q in enumerate(asked))
    write_documents(
        revised(read_documents(run.folder / "corpus.jsonl"), ledger.decisions(), Counter()), tmp_path / "new.jsonl"
    )
    (tmp_path / "rules.yaml").write_text("rules:\n- {if: born in, then: works in}")
    sources = Sources([tmp_path / "new.jsonl"], [], [], [], None)
    audit(Runner(store), sources, Settings.of("cpu", quick | BRIEF), tmp_path / "rules.yaml", tmp_path / "out")
    before, after = (
        {t for kind in layout.LISTS for t in triples(listed(f / "out", kind))} for f in (run.folder, tmp_path)
    )
    assert len(before) > 12 and before.isdisjoint(after)
    born = {(d.id, "e0", "e1", "works in") for d in run.documents[31:] if d.relations[0].type == "born in"}
    assert born <= triples(listed(tmp_path / "out", "implied"))


def test_no_scorer_learns_from_a_text_that_it_scores(store, tmp_path):
    documents = list(easy(9, 1))
    copies = [replace(d, id=f"copy {d.id}", text=d.text.upper()) for d in documents[:5]]
    write_documents(documents + copies, tmp_path / "corpus.jsonl")
    sources = Sources([tmp_path / "corpus.jsonl"], [], [], [], None)
    folds = scorers.split_folds(store, sources, 4)
    held = [list(read_documents(file)) for file in scorers.held_out(folds)]
    assert sorted(d.id for fold in held for d in fold) == sorted(d.id for d in documents + copies)
    for number, fold in enumerate(held):
        learnt = list(read_documents(folds / f"train-{number:03}.jsonl"))
        assert len(learnt) + len(fold) == 14 and {d.text.lower() for d in learnt}.isdisjoint(
            d.text.lower() for d in fold
        )
    with pytest.raises(DureError, match="10 folds needs as many texts with a gold relation, not 9"):
        scorers.split_folds(store, sources, 10)


def test_a_rare_relation_is_asked_about_before_a_slightly_likelier_frequent_one(store, tmp_path):
    kinds = [["frequent"]] * 90 + [["rare"]] * 3 + [[]] * 3
    write_documents(
        (marked(f"[A:X] [B:X] {n}", *(("A", kind, "B") for kind in own), id=f"{n}") for n, own in enumerate(kinds)),
        tmp_path / "corpus.jsonl",
    )
    folds = scorers.split_folds(store, Sources([tmp_path / "corpus.jsonl"], [], [], [], None), 2)
    ids = [int(d.id) for fold in scorers.held_out(folds) for d in read_documents(fold)]
    guesses = [(own[0], 3.0) for own in kinds[:93]] + [("frequent", 3.0), ("rare", 2.7), ("rare", 0.2)]
    index = Schema.load(folds / layout.SCHEMA).index
    scores = scorers.Scores(
        np.array([(place, 0, 1, index[guesses[n][0]]) for place, n in enumerate(ids)], np.int32),
        np.array([guesses[n][1] for n in ids]),
        labelled=np.array(ids) < 93,
        likely=np.ones(96, bool),
        evidence=np.full((96, 1), -1, np.int32),
    )
    (tmp_path / "scored").mkdir()
    save_file(vars(scores), tmp_path / "scored/scores.safetensors")
    missing = listed(list_findings(store, folds, [tmp_path / "scored"], []), "missing")
    assert [r["document"] for r in missing] == ["94", "93", "95"]
    assert missing[0]["score"] < missing[1]["score"]


def test_an_audit_replaces_no_file_of_the_users(dure, tmp_path):
    write_documents(easy(9, 1), tmp_path / "corpus.jsonl")
    assert "corpus.jsonl exists and would be replaced" in dure("audit", "corpus.jsonl", "--out", ".").err
    (tmp_path / "audit.json").write_text("{}")
    assert "includes files of the audit" in dure("audit", "corpus.jsonl", "--out", ".").err


def test_namesakes_need_one_type_a_real_name_and_nothing_that_tells_them_apart():
    document = marked("[Ada:PER] [ADA:PER] [ada:ORG] [She:PER] [she:PER] [aDa:PER]")
    assert [(a.id, b.id) for a, b, _ in namesakes(document)] == [("e0", "e1"), ("e0", "e5")]
    document.entities[0].kb_id, document.entities[1].kb_id = "Q1", "Q2"
    document.reviews = [Review("e0", "e5", None, False, ["ann"])]
    assert [(a.id, b.id) for a, b, _ in namesakes(document)] == [("e1", "e5")]


@pytest.mark.parametrize(
    ("rule", "result"),
    [
        ("{if: a, inverse: b}", Rule("inverse", "a", None, "b")),
        ("{if: [a, b], then: b}", Rule("chain", "a", "b", "b")),
        ("{if: a, then: c}", "rule 1: The schema has no relation 'c'"),
        ("{if: a, then: b, inverse: b}", "rule 1: a rule is"),
    ],
)
def test_rules_are_read_from_a_file(tmp_path, rule, result):
    document = replace(marked("[A:X] [B:X]"), relations=[Relation("e0", "e1", kind) for kind in "ab"])
    (path := tmp_path / "rules.yaml").write_text(f"rules: [{rule}]")
    if isinstance(result, Rule):
        assert read_rules(path, Schema.infer([document])) == [result]
    else:
        with pytest.raises(DureError, match=result):
            read_rules(path, Schema.infer([document]))
