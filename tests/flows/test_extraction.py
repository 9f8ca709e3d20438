import json

import pytest

from dure_core import read_documents, write_documents
from dure_core.documents.formats.jsonl import to_record
from dure_core.files import read_json
from dure_core.store import RECORD
from dure_flows.cli import extraction
from tests.commands import finish
from tests.samples import easy, named_triples, write_lines

BAD = [
    {"id": "foreign", "text": "北京是中国的首都。"},
    {"id": "short", "text": "A", "entities": [{"id": "e", "type": "X"}]},
]


def test_a_text_is_printed_as_a_table(dure, trained):
    result = dure("extract", trained.model, "--text", "Anna works in Rome. The file is number 12.")
    assert result.code == 0 and " ".join(result.out.split()).count("Anna (PER) works in Rome (LOC)") == 1


def test_raw_text_is_scored_end_to_end(dure, trained, data):
    assert dure("extract", trained.model, "--raw", "--out", "a.csv", data / "test.jsonl").code == 0
    assert json.loads(dure("evaluate", data / "test.jsonl", "a.csv", "--json").out)["strict_f1"] == 1


def test_bad_documents_are_set_aside_and_the_rest_are_done(dure, trained, tmp_path):
    good = list(map(to_record, easy(3, 7)))
    path = write_lines(tmp_path / "a.jsonl", good[0], *BAD, *good[1:])
    path.write_text(path.read_text() + "{cut")
    result = dure("extract", trained.model, path, "--out", "out")
    assert result.code == 1 and [d.id for d in read_documents("out")] == [record["id"] for record in good]
    places = sorted(json.loads(line)["place"] for line in (tmp_path / "out.set-aside.jsonl").open())
    assert places == [f"{path}, line {n}" for n in ("2, document 'foreign'", "3, document 'short'", 6)]
    assert dure("extract", trained.model, write_lines(path, *BAD), "--out", "out").code == 1
    assert len(list(read_documents("out"))) == 3
    assert dure("extract", trained.model, write_lines(path, *good), "--out", "out").code == 0
    assert not (tmp_path / "out.set-aside.jsonl").exists()


def test_a_large_extraction_fans_out_and_does_no_shard_twice(trained, tmp_path):
    gold, two = list(easy(2100, 7)), {"DURE_WORKERS": "2"}
    write_lines(tmp_path / "a.jsonl", BAD[0], *({"id": document.id, "text": document.text} for document in gold))
    _, err = finish(tmp_path, "extract", trained.model, "a.jsonl", "--out", "a.parquet", code=1, env=two)
    found = list(read_documents(tmp_path / "a.parquet"))
    assert "document 'foreign'" in err and [d.id for d in found] == [d.id for d in gold]
    assert sum(named_triples(a) == named_triples(b) for a, b in zip(found, gold, strict=True)) > 0.9 * len(gold)
    shards = {file: file.stat().st_mtime_ns for file in tmp_path.glob("home/steps/extract-*/documents.jsonl")}
    assert len({read_json(file.with_name(RECORD))["worker"] for file in shards}) == 2
    next(iter(shards)).unlink()
    _, err = finish(tmp_path, "extract", trained.model, "a.jsonl", "--out", "b.jsonl.gz", code=1)
    assert f"Wrote {sum(len(d.relations) for d in found)} triples from 2100 documents" in err
    assert [file.stat().st_mtime_ns == made for file, made in shards.items()] == [False, *[True] * 4]
    assert list(read_documents(tmp_path / "b.jsonl.gz")) == found


@pytest.mark.parametrize(("option", "cause"), [("--min-score=7", "from 0.01 to 1"), ("corpus", "not both")])
def test_a_mistaken_option_gets_a_message(dure, trained, option, cause):
    assert cause in dure("extract", trained.model, "--text", "Anna", option).err


def test_predictions_become_a_graph_later(dure, tmp_path):
    write_documents(easy(40, 7), tmp_path / "a.jsonl")
    (tmp_path / "aliases.csv").write_text("alias,id\nRome,Q220\n")
    assert dure("convert", "a.jsonl", "--format", "neo4j", "--out", "graph", "--aliases", "aliases.csv").code == 0
    assert (tmp_path / "graph/nodes.csv").read_text().count("\nQ220,Rome,LOC,") == 1


def test_a_large_file_of_lines_gives_what_its_documents_give(dure, trained, tmp_path, home, monkeypatch):
    records = [to_record(document) | {"colour": "red"} for document in easy(600, 7)]
    del records[520]["id"]
    lines = [json.dumps(record) for record in (*records[:550], *BAD, *records[550:])]
    lines.insert(3, "")
    lines.insert(580, "{cut")
    (tmp_path / "a.jsonl").write_text("\r\n".join(lines), encoding="utf-16")
    at_once = dure("extract", trained.model, "a.jsonl", "--out", "a")
    monkeypatch.setitem(extraction._ALONE, "cpu", 500)
    in_shards = dure("extract", trained.model, "a.jsonl", "--out", "b")
    assert at_once.code == in_shards.code == 1 and len(list(home.glob("steps/imported-*/origin.json"))) == 2
    first, second = ([(d.id, named_triples(d)) for d in read_documents(name)] for name in "ab")
    assert first == second and first[520][0] == "a.jsonl:521"
    first, second = (sorted((tmp_path / f"{name}.set-aside.jsonl").open()) for name in "ab")
    assert first == second and len(first) == 3
    assert in_shards.err.count("colour") == 1 and ": 600 (first: a.jsonl, line 1)" in in_shards.err
