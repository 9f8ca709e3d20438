import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dure_core import write_documents
from dure_core.documents.corpus import scan
from dure_core.documents.formats.jsonl import to_record
from dure_core.documents.schema import Schema
from dure_core.errors import Findings
from dure_flows.adapters.expectations.validator import Validator
from tests.samples import DEMO, documents, easy, marked, write_lines

SCHEMA = {
    "entity_types": ["PER", "LOC"],
    "relations": [{"id": "born in", "head_types": ["PER"], "tail_types": ["LOC"]}],
}
ODD = [
    marked("[A:PER] [B:LOC]", ("A", "born in", "B"), id="fine"),
    marked("[A:PER] [B:FISH]", id="type"),
    marked("[A:PER] [B:LOC]", ("A", "eats {x}", "B"), id="relation"),
    marked("[A:PER] [B:LOC]", ("B", "born in", "A"), id="pair"),
]


def test_the_example_corpus_is_usable(dure):
    result = dure("validate", *DEMO.glob("*.jsonl"), "--json")
    assert result.code == 0 and json.loads(result.out)["documents"] == 113


def test_a_given_schema_refuses_and_names_file_document_and_cause(dure, tmp_path):
    path = write_lines(
        tmp_path / "a.jsonl", *map(to_record, ODD), to_record(ODD[0]), {"id": "raw", "text": "x", "relations": []}
    )
    result = dure("validate", path, "--schema", write_lines(tmp_path / "s.json", SCHEMA))
    assert result.code == 1 and "5 faults" in result.err
    for fault in (
        "line 2, document 'type': entity 'e1' has the type 'FISH'",
        "line 3, document 'relation': relation 'eats {x}' is not in the schema",
        "line 4, document 'pair': the schema does not allow 'born in' from LOC",
        "line 5, document 'fine': another document has the same id",
        'line 6, document \'raw\': it has "relations" and no "entities"',
    ):
        assert f"a.jsonl, {fault}" in result.err


def test_an_inferred_schema_only_reports(tmp_path):
    write_documents(ODD, tmp_path / "a")
    Validator(Schema.infer(easy(9, 1))).check(scan(tmp_path / "a", Findings()), findings := Findings())
    assert not findings.faults and len(findings.notices) == 3


def test_a_schema_inferred_from_nothing_still_checks(tmp_path):
    write_documents(ODD[:1], tmp_path / "a")
    Validator(Schema.infer([])).check(scan(tmp_path / "a", Findings()), findings := Findings())
    assert not findings.faults and len(findings.notices) == 3


@pytest.mark.parametrize("name", ["empty", "absent"])
def test_no_documents_is_not_usable(dure, tmp_path, name):
    (tmp_path / "empty").touch()
    result = dure("validate", name, "--json")
    assert result.code == 1 and json.loads(result.out)["faults"][0].startswith(name)


@settings(max_examples=15)
@given(documents(), st.lists(st.sampled_from(["start", "end", "empty", "id", "mentions", "gone"]), max_size=3))
def test_the_suites_and_the_library_agree(tmp_path, document, damages):
    entity = document.entities[0]
    mention = entity.mentions[0]
    for damage in damages:
        match damage:
            case "start":
                mention.start = -1
            case "end":
                mention.end = len(document.text) + 1
            case "empty":
                mention.end = mention.start
            case "id":
                entity.id = "e1"
            case "mentions":
                entity.mentions = []
            case "gone":
                document.entities = document.entities[1:]
    write_documents([document], tmp_path / "a")
    Validator(None).check(scan(tmp_path / "a", Findings()), findings := Findings())
    assert {fault.split(": ", 1)[1] for fault in findings.faults} == set(document.faults())


def test_the_profile_counts_rare_relations_duplicates_and_leaks(dure, tmp_path):
    first, *others = easy(70, 1)
    rare = marked("[A:PER] met [B:PER].", ("A", "met", "B"))
    write_documents([first, replace(first, id="again"), rare, *others], tmp_path / "train")
    (tmp_path / "texts.csv").write_text(f"id,text\n1,{first.text.upper()}\n2,A met B!\n")
    (tmp_path / "triples.csv").write_text("id,head,relation,tail\n2,A,met,B\n")
    profile = json.loads(dure("validate", "train", "texts.csv", "triples.csv", "--json").out)["profile"]
    assert (profile["labelled"], profile["duplicates"], profile["relations"]["met"]) == (74, 1, 2)
    assert profile["too_rare_to_learn"] == ["met"] and profile["entity_types"]["LOC"] == 71
    assert profile["leaks"] == [{"corpora": ["train", "texts.csv"], "documents": 1}]
