import json
import random
import shutil
import threading
from collections import Counter
from dataclasses import replace

import pytest

from dure_core import DureError, read_documents
from dure_core.documents.formats.jsonl import to_record
from dure_core.revision.applying import revised
from dure_core.revision.layout import MISSING
from dure_core.revision.ledger import Decision
from dure_core.revision.questions import Question, document_key
from dure_flows.retraining.config import Config
from dure_flows.retraining.corpus import QUARANTINE, REPORT
from dure_flows.retraining.selection import select
from tests.samples import SHARED, easy, marked, needs_shared


def stored(taken):
    return {record["id"]: record for record in map(json.loads, taken.corpus.lines(taken.rows.values()))}


def withdrawal(name):
    return {"id": name, "withdrawn": True}


def test_only_new_content_is_taken(inbox):
    file = inbox.drop("a.jsonl", *easy(3, 1))
    assert inbox.take().batches == 1
    file.touch()
    shutil.copy(file, inbox.folder / "copy.jsonl")
    (inbox.folder / "b.jsonl.part").write_text("{")
    (inbox.folder / ".b.jsonl").write_text("{")
    assert inbox.take().batches == 1
    for file in inbox.folder.iterdir():
        file.unlink()
    assert len(inbox.take().rows) == 3


def test_a_grown_file_does_not_undo_later_replacements_and_withdrawals(inbox):
    a, b, c = easy(3, 1)
    inbox.drop("log.jsonl", a, b)
    inbox.take()
    inbox.drop("later.jsonl", replace(a, relations=[]), withdrawal(b.id))
    inbox.take()
    inbox.drop("log.jsonl", a, b, c)
    assert stored(inbox.take()) == {a.id: to_record(replace(a, relations=[])), c.id: to_record(c)}


def test_a_revised_corpus_replaces_the_labels_and_keeps_its_reviews(inbox):
    documents = list(easy(3, 1))
    thinned = [replace(documents[0], relations=[]), *documents[1:]]
    inbox.drop("labelled.jsonl", *thinned)
    inbox.take()
    claim = "e0", "e1", documents[0].relations[0].type
    accepted = Decision(Question(MISSING, document_key(thinned[0]), [claim], 0.9, []), True, ["ann"], 1)
    inbox.drop("revised.jsonl", *revised(thinned, [accepted], Counter()))
    records = stored(inbox.take())
    (added,), (review,) = (records[documents[0].id][part] for part in ("relations", "reviews"))
    assert len(records) == 3 and (added["type"], added["found_by"], review["reviewers"]) == (claim[2], "model", ["ann"])


def test_any_series_of_deliveries_leaves_the_last_version_of_each_document(inbox):
    rng, expected, versions = random.Random(0), {}, easy(200, 1)
    for week in range(4):
        for file in range(rng.randint(1, 3)):
            records = []
            for name in rng.choices("abcdefgh", k=5):
                records.append(withdrawal(name) if rng.random() < 0.3 else to_record(replace(next(versions), id=name)))
                expected[name] = records[-1]
            inbox.drop(f"{week}-{file}.jsonl", *records)
        assert stored(inbox.take()) == {name: record for name, record in expected.items() if "text" in record}


def test_a_file_that_is_still_being_written_waits(inbox):
    file, lines = inbox.folder / "a.jsonl", [json.dumps(to_record(d)) + "\n" for d in easy(6, 1)]
    file.write_text(lines[0])
    threading.Timer(0.3, file.write_text, ["".join(lines[:2])]).start()
    assert inbox.take(settle_seconds=1).batches == 0
    file.write_text("".join(lines)[:-9])
    assert inbox.take().batches == 0
    assert len(inbox.take().rows) == 5  # it has stayed cut short, so its last line is bad
    file.write_text("".join(lines))
    assert len(inbox.take().rows) == 6


def test_bad_documents_are_quarantined_with_reasons_and_the_rest_go_on(inbox):
    good = list(easy(20, 1))
    dense = marked(" ".join(["[A:X]"] * 2), id="dense")
    dense.entities = [replace(dense.entities[0], id=str(n)) for n in range(401)]
    bad = [
        to_record(good[0]) | {"id": "short", "text": "A"},
        {"id": "foreign", "text": "北京是首都。"},
        {"id": 3},
        dense,
    ]
    file = inbox.drop("a.jsonl", *bad, *good)
    file.write_text("not JSON\n" + file.read_text().replace("\n", "\r\n"))
    taken = inbox.take()
    assert taken.refusal is None and taken.rows.keys() == {document.id for document in good}
    entries = list(map(json.loads, (taken.corpus.batch(1) / QUARANTINE).read().splitlines()))
    reasons = {entry["place"].removeprefix(f"{file}, "): entry["reasons"][0] for entry in entries}
    causes = {"line 1": "not valid JSON", "line 2, document 'short'": "outside the text", "line 4, document 3": "text"}
    causes |= {"line 3, document 'foreign'": "cannot read", "line 5, document 'dense'": "limit is 400"}
    assert reasons.keys() == causes.keys() and all(causes[place] in reasons[place] for place in causes)
    assert all(record in [entry["record"] for entry in entries] for record in bad[:3])


def test_files_that_belong_together_may_arrive_apart(inbox):
    (inbox.folder / "a.txt").write_text("Anna met Tom.")
    (inbox.folder / "texts.csv").write_text("id,text\nb,Tom met Eva.\n")
    (inbox.folder / "picture.png").write_bytes(b"\x89PNG\0\0\0\0")
    assert {name: row.kind for name, row in inbox.take().rows.items()} == {"a": "unlabelled", "b": "unlabelled"}
    (inbox.folder / "a.ann").write_text("T1\tPER 0 4\tAnna\nT2\tPER 9 12\tTom\nR1\tmet Arg1:T1 Arg2:T2\n")
    (inbox.folder / "triples.csv").write_text("id,head,relation,tail\nb,Tom,met,Eva\n")
    assert {name: len(record["relations"]) for name, record in stored(inbox.take()).items()} == {"a": 1, "b": 1}
    (inbox.folder / "triples.csv").unlink()
    (inbox.folder / "more.csv").write_text("id,text\nc,Eva left.\n")
    assert {name: row.kind == "labelled" for name, row in inbox.take().rows.items()} == {
        "a": True,
        "b": True,
        "c": False,
    }


def test_a_quarantine_file_can_be_sent_again_once_the_schema_allows_it(inbox, tmp_path):
    inbox.drop("a.jsonl", *easy(9, 1), marked("[A:PER] met [B:PER].", ("A", "met", "B"), id="new"))
    (tmp_path / "schema.json").write_text('{"born in": "born in", "works in": "works in"}')
    taken = inbox.take(schema="schema.json")
    (tmp_path / "schema.json").write_text('{"born in": "born in", "works in": "works in", "met": "met"}')
    (taken.corpus.batch(1) / QUARANTINE).download(inbox.folder / QUARANTINE)
    assert inbox.take(schema="schema.json").rows.keys() - taken.rows.keys() == {"new"}


def test_a_batch_with_too_many_bad_documents_waits_whole_until_it_is_mended(inbox):
    inbox.drop("good.jsonl", *easy(3, 1))
    bad = inbox.drop("bad.jsonl", {"id": "x"})
    first, second = inbox.take(), inbox.take()
    assert "1 of its 4 records are bad" in first.refusal and second.refusal == first.refusal and not second.batches
    bad.unlink()
    assert len(inbox.take().rows) == 3


def test_each_kind_of_drift_is_caught(inbox):
    inbox.drop("labelled.jsonl", *easy(30, 1))
    inbox.drop("alike.jsonl", *easy(30, 2, labelled=False))
    assert inbox.take(drift="refuse").refusal is None
    shifts = {
        "entity types": "[Anna:GENE] works in [Rome:LOC]. The file is number 123.",
        "entities a document": "[Anna:PER] and [Tom:PER] in [Rome:LOC] or [Bonn:LOC], the file 123.",
        "length in characters": "[Anna:PER] works in [Rome:LOC]." + " The file is number 123." * 9,
        "unknown tokens (%)": "[Anna:PER] works in [Rome:LOC]. 東京 の 会社 で 働く file 123.",
    }
    for subject, text in shifts.items():
        inbox.drop("new.jsonl", *(replace(marked(text, id=str(n)), relations=None) for n in range(5)))
        assert f"drifted in {subject} of unlabelled documents." in inbox.take(drift="refuse").refusal
    assert inbox.take().batches == 2


@needs_shared
def test_real_documents_of_one_source_show_no_drift(inbox):
    inbox.drop("labelled.jsonl", *read_documents(SHARED / "redocred/labelled.json.gz"))
    inbox.take()
    inbox.drop("new.jsonl", *(replace(d, relations=None) for d in read_documents(SHARED / "redocred/test.json.gz")))
    assert inbox.take(drift="refuse").batches == 2


def test_the_report_opens_offline_and_shows_users_text_as_text(inbox, browser):
    markup = "<img src=x onerror=\"document.title='ran'\"><script>document.title='ran'</script>"
    odd = marked("[Anna:PER] works in [Rome:LOC].", id="odd")
    odd.entities[0].type, odd.relations = markup, None
    inbox.drop("<b>.jsonl", *easy(9, 1), odd, {"id": markup})
    report = (inbox.take().corpus.batch(1) / REPORT).local()
    page, requests = browser.new_page(offline=True), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report.as_uri())
    assert requests == [report.as_uri()] and page.title() != "ran" and not page.query_selector("img, script, b")
    assert markup in page.inner_text("body") and "drift" in page.inner_text(".bad")


def test_an_s3_inbox_feeds_a_corpus_on_s3(inbox, s3, monkeypatch):
    monkeypatch.setenv("DURE_STORE", str(s3 / "store"))
    (s3 / "inbox/a.jsonl").upload(inbox.drop("a.jsonl", *easy(3, 1)))
    assert len(stored(inbox.take(inbox=str(s3 / "inbox")))) == 3 and inbox.take(inbox=str(s3 / "inbox")).batches == 1
    (s3 / "store/corpora/dure/batches/000001/documents-000000.jsonl.gz").write(b"?")
    with pytest.raises(DureError, match="damaged"):
        stored(inbox.take(inbox=str(s3 / "inbox")))


def test_a_run_takes_all_labels_what_production_has_not_seen_and_a_sample_of_the_rest(inbox):
    labelled, old, new = list(easy(5, 1)), list(easy(20, 2, False)), list(easy(4, 3, False))
    inbox.drop("1.jsonl", *labelled, *old)
    inbox.take()
    inbox.drop("2.jsonl", *new, replace(old[0], id="again"), replace(labelled[0], id="twin"))
    chosen = select(inbox.take().rows.values(), learnt_through=1, replay=6)
    ids = [{row.id for row in rows} for rows in (chosen.labelled, chosen.new, chosen.replayed)]
    assert ids[:2] == [{d.id for d in labelled}, {d.id for d in new}] and chosen.copies == 2
    assert len(ids[2]) == 6 and ids[2] < {d.id for d in old}


def test_an_inbox_may_hold_the_working_folder_of_a_store_on_s3(tmp_path, home, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DURE_STORE", "s3://bucket/store")
    (tmp_path / "c.yaml").write_text("inbox: .")
    assert Config.load("c.yaml").inbox == [str(tmp_path)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("inbox: in\ncorn: '* * * * *'", "Did you mean 'cron'"),
        ("inbox: in\nrounds: 1", "under `settings`"),
        ("inbox: in\nsettings: {round: 1}", "Did you mean 'rounds'"),
        ("inbox: in\ninterval: soon", "15m"),
        ("inbox: in\ninterval: 1h\ncron: '* * * * *'", "not both"),
        ("cron: '* * * * *'", "inbox: Field required"),
        ("inbox: in\nextract: {out: in/triples}", "cannot lie in the inbox"),
    ],
)
def test_a_mistaken_config_gets_a_message(tmp_path, home, text, cause):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(DureError, match=cause):
        Config.load(str(tmp_path / "c.yaml"))
