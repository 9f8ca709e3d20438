"""Answers, agreement, Label Studio, and the corpus that comes of them."""

import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dure_core import DureError, Relation, read_documents
from dure_core.documents.document import Review
from dure_core.errors import Findings
from dure_core.files import read_json, write_json
from dure_core.revision.agreement import fleiss_kappa
from dure_core.revision.applying import revised
from dure_core.revision.ledger import Decision, Ledger
from dure_core.revision.questions import Question, document_key
from tests.samples import documents, easy, marked, named_triples, names


@pytest.fixture
def three(audited):
    return audited(easy(3, 1), missing=[(f"1-{n}", "e1", "e0", "works in") for n in range(3)])


def answer(ledger, reviewer, *verdicts):
    """The documents that the reviewer was asked about."""
    asked = []
    for verdict in verdicts:
        question = ledger.next(reviewer)
        ledger.answer([(reviewer, question.key, verdict)])
        asked.append(ledger.document(question).id)
    return asked


def test_two_are_asked_and_a_third_settles_only_their_tie(three):
    ledger = Ledger(three)
    assert answer(ledger, "ann", "accept", "reject", "accept") == ["1-0", "1-1", "1-2"] and not ledger.next("ann")
    assert len(ledger.decisions()) == 3  # one reviewer alone will do
    assert ledger.standing("bob")["acceptance_rate"] is None
    answer(ledger, "bob", "accept", "reject", "reject")
    assert (before := ledger.standing())["disputed"] == 1 and len(ledger.decisions()) == 2
    assert answer(ledger, "cy", "reject") == ["1-2"] and not ledger.next("cy")
    assert Ledger(three).standing() == before | {"disputed": 0, "rejected": 2, "acceptance_rate": 1 / 3}
    assert [(d.accepted, d.reviewers) for d in ledger.decisions()][2] == (False, ["bob", "cy"])


def test_reviewers_who_share_the_work_get_different_questions(three):
    ledger = Ledger(three, opinions=1)
    shown = [ledger.next(name).key for name in ("ann", "bob", "cy", "ann", "di")]
    assert len(set(shown[:3])) == 3 and shown[3] == shown[0] and shown[4] in shown[:3]


def test_undo_and_skip_are_a_reviewers_own(three):
    ledger = Ledger(three)
    answer(ledger, "ann", "skip", "accept", "reject")
    answer(ledger, "bob", "accept")
    assert ledger.document(ledger.undo("ann")).id == "1-2"
    assert ledger.progress("ann") == {"accept": 1, "reject": 0, "skip": 1, "left": 1}
    ledger.unskip("ann")
    assert answer(ledger, "ann", "accept") == ["1-0"] and ledger.undo("cy") is None


def test_answers_outlive_a_new_audit_into_the_same_folder(three, audited):
    answer(Ledger(three), "ann", "accept", "reject")
    ledger = Ledger(audited(easy(3, 1), implied=[(f"1-{n}", "e1", "e0", "works in") for n in (2, 1)]))
    assert answer(ledger, "ann", "reject") == ["1-2"] and not ledger.next("ann") and len(ledger.decisions()) == 3


def test_a_damaged_folder_is_explained(three):
    (three / "wrong.jsonl").write_text('{"document": "1-0", "head": "e7", "tail": "e0", "type": "knows"}')
    with pytest.raises(DureError, match=r"wrong\.jsonl, line 1: document '1-0' has no entity 'e7'"):
        Ledger(three)
    (three / "review.sqlite").write_text("no database" * 20)
    with pytest.raises(DureError, match=r"review\.sqlite: file is not a database"):
        Ledger(three)


@given(st.integers(2, 5).flatmap(lambda n: st.lists(st.lists(st.booleans(), min_size=n, max_size=n), min_size=1)))
def test_kappa_is_fleiss_formula(answers):
    table = np.array([[sum(row), len(row) - sum(row)] for row in answers])
    n, chance = len(answers[0]), np.square(table.sum(0) / table.sum()).sum()
    observed = ((np.square(table).sum(1) - n) / (n * (n - 1))).mean()
    kappa = fleiss_kappa(Counter(map(tuple, table.tolist())) + Counter([(1, 0)]))
    assert kappa == (pytest.approx((observed - chance) / (1 - chance)) if chance < 1 else None)


@pytest.mark.parametrize("out", ["new.jsonl", "new.parquet"])
def test_applying_writes_a_new_corpus_with_its_record(audited, dure, tmp_path, out):
    text = "[Ada:PER] met [Bo:PER] in [Rome:LOC]. [ADA:PER] works there."
    document = marked(text, ("Ada", "born in", "Rome"), ("ADA", "works in", "Rome"))
    missing = [("d", "e0", "e1", "knows"), ("d", "e1", "e0", "knows"), ("d", "e1", "e2", "born in")]
    others = list(easy(2, 1, labelled=False))
    lists = {"wrong": [("d", "e0", "e2", "born in")], "duplicates": [("d", "e0", "e3", "PER")]}
    folder = audited([document, *others], missing=missing, **lists)
    assert "No question is decided" in dure("apply", folder, "--out", out).err
    answer(Ledger(folder), "ann", "accept", "reject", "reject", "accept")
    original = (tmp_path / "original.jsonl").read_bytes()
    for taken in ("original.jsonl", folder / "corpus.jsonl", folder / "review.sqlite"):
        assert "would be lost" in dure("apply", folder, "--out", taken).err
    assert dure("apply", folder, "--out", out).code == 0 and (tmp_path / "original.jsonl").read_bytes() == original
    new, *rest = read_documents(out)
    assert rest == others and names(new) == [["Ada", "ADA"], ["Bo"], ["Rome"]]
    assert named_triples(new) == {("Ada", "works in", "Rome"), ("Ada", "knows", "Bo"), ("Bo", "knows", "Ada")}
    assert [r.found_by for r in new.gold] == [None, "model", "model"]
    assert Review("e1", "e2", "born in", False, ["ann"]) in new.reviews and len(new.reviews) == 5


@given(documents(), st.data())
def test_any_decisions_give_a_sound_document_that_keeps_its_mentions(document, data):
    ids = st.sampled_from([entity.id for entity in document.entities])
    claims = st.tuples(ids, ids, st.sampled_from(["born in", None])).filter(lambda claim: claim[0] != claim[1])
    verdicts = data.draw(st.dictionaries(claims, st.booleans(), max_size=6))
    key, before = document_key(document), repr(document)
    decisions = [Decision(Question("missing", key, [c], 0, []), yes, ["ann"], 1) for c, yes in verdicts.items()]
    (new,) = revised([document], decisions, Counter())
    spans = [{(m.start, m.end) for e in d.entities for m in e.mentions} for d in (document, new)]
    assert new.check(Findings()) and spans[0] == spans[1] and repr(document) == before
    assert list(revised([new], decisions, Counter())) == [new]
    if len(new.entities) == len(document.entities):
        old, now = ({(r.head, r.tail, r.type) for r in d.relations} for d in (document, new))
        assert now == {claim for claim, yes in (dict.fromkeys(old, True) | verdicts).items() if yes and claim[2]}


def test_a_changed_document_takes_no_old_decision():
    document, counts = marked("[Ada:PER] left [Rome:LOC]."), Counter()
    question = Question("missing", document_key(document), [("e0", "e1", "born in")], 0, [])
    decisions = [Decision(question, True, ["ann"], 1)]
    changed = replace(document, text="Eve left Bern.")
    assert list(revised([changed], decisions, counts)) == [changed] and counts.total() == 1
    assert next(revised([document], decisions, counts)).gold == [Relation("e0", "e1", "born in", found_by="model")]


def test_questions_go_to_label_studio_and_answers_come_back(three, dure, tmp_path):
    assert '<Choice value="accept"' in dure("review", three, "--export", "tasks.json", "--top", 2).out
    first, second = read_json(tmp_path / "tasks.json")
    assert "works in" in first["data"]["html"] and "<mark" in first["data"]["html"]

    def annotation(user, choice, cancelled=False):
        result = [{"from_name": "verdict", "to_name": "question", "type": "choices", "value": {"choices": [choice]}}]
        return {"completed_by": user, "was_cancelled": cancelled, "result": result}

    done = [annotation(1, "accept"), annotation({"id": 2}, "accept"), annotation(3, "reject", cancelled=True)]
    write_json(tmp_path / "full.json", [first | {"annotations": done}, second | {"annotations": []}])
    write_json(tmp_path / "min.json", [second["data"] | {"annotator": 1, "verdict": "reject"}])
    strange = [
        second["data"] | {"annotator": 4, "verdict": "accept"},
        {"candidate": "x", "annotator": 4, "verdict": "accept"},
    ]
    write_json(tmp_path / "other.json", strange)
    for name in ("full.json", "min.json", "full.json"):
        assert dure("review", three, "--import", name).code == 0
    assert "no candidate 'x'" in dure("review", three, "--import", "other.json").err
    status = json.loads(dure("review", three, "--json").out)
    assert (status["accepted"], status["rejected"], status["unanswered"]) == (1, 1, {"missing": 1})
    assert status["reviewers"] == {"label studio user 1": 2, "label studio user 2": 1}
