"""The report's content. `test_self_training.py` opens that of a real run."""

import shutil
from collections import Counter
from dataclasses import replace

import pytest

from dure_core import read_documents, write_documents
from dure_core.documents.schema import RelationType, Schema
from dure_core.evaluation.inspection import INSPECTION, inspect
from dure_core.files import read_json, write_json
from dure_core.selftrain import corpora, fitting, result
from dure_flows.reports.outcome import Outcome
from dure_flows.reports.page import write_page
from dure_flows.reports.verdict import sentences
from tests.pages.looking import HOSTILE, fits, opened


def outcome(before, after, chosen):
    """Each relation has ten dev triples and ten predictions, of which so many are right."""

    def summary(number, right):
        scores = {kind: {"gold": 10, "predicted": 10, "correct": n} for kind, n in zip("abcdef", right, strict=True)}
        dev = {"per_relation": scores, "f1": sum(right) / 60, "lt_f1": sum(right[1:]) / 50, "frequent": ["a"]}
        return {"round": number, "dev": dev, "pseudo_labels": {}}

    report = {"rounds": [summary(0, before), summary(1, after)], "chosen": chosen, "test": None}
    schema = Schema([RelationType(kind, kind.upper()) for kind in "abcdef"])
    return Outcome(report, schema, Counter(a=900, b=80, c=40, d=20, e=5, f=2))


def test_the_sentences_say_what_changed_and_what_to_label():
    said = dict(sentences(outcome([9, 5, 5, 5, 2, 10], [9, 9, 4, 5, 2, 10], 1)))
    assert said["Result"].startswith("Self-training raised dev F1 from 60.0 to 65.0")
    assert (said["Improved"], said["Got worse"]) == ("F1 rose for “B” (50 to 90).", "F1 fell for “C” (50 to 40).")
    assert said["Label next"].startswith("More of “E” (5 labelled, 8 of 10 not found), “D”")
    assert "the saved model is the one from before" in dict(sentences(outcome([5] * 6, [4] * 6, 0)))["Result"]


def test_the_five_groups_hold_every_relation_from_the_rarest_on():
    groups = outcome([9, 5, 5, 5, 2, 10], [0] * 6, 0).groups
    assert [group.relations for group in groups] == [["f", "e"], ["d"], ["c"], ["b"], ["a"]]
    assert groups[0].tallies[0].f1 == pytest.approx(0.6)


def test_each_kind_of_error_is_shown_as_it_is_counted(trained, browser, tmp_path):
    split = shutil.copytree(trained.split, tmp_path / "split")
    dev = list(read_documents(trained.dev))
    dev[0].relations = []
    dev[1].relations = [replace(dev[1].relations[0], type=HOSTILE)]
    dev[2].relations += [replace(r, head=r.tail, tail=r.head) for r in dev[2].relations]
    dev[2].id = HOSTILE
    write_documents(dev, split / corpora.DEV)
    scores = fitting.evaluate(trained.store, trained.model, split / corpora.DEV, split / corpora.TRAIN, None)
    done = result.Round(0, trained.model, scores / fitting.METRICS)
    write_json(tmp_path / "report.json", result.report_of([done], done, None, read_json(split / corpora.SUMMARY)))
    inspection = inspect(trained.store, trained.model, split / corpora.DEV) / INSPECTION
    with opened(browser, write_page(tmp_path, HOSTILE, split, {0: inspection}).as_uri(), 360) as page:
        assert page.locator("h3").all_inner_texts() == ["Correct: 10", "Wrong: 1", "Missed: 1", "More: 1"] and fits(
            page
        )
        for name, document in zip(("more", "wrong", "missed"), dev, strict=False):
            assert document.text.partition(".")[0] in (shown := page.inner_text(f"#{name}")) and document.id in shown
        page.get_by_role("button", name="Dev triples").press("Enter")
        page.keyboard.press("Enter")
        assert page.locator("#relations tbody th").first.inner_text() == HOSTILE
        page.get_by_label("Show only").fill("WORKS")
        assert page.locator("#relations tbody th:visible").all_inner_texts() == ["works in"]
