"""The exports of labelling tools, and the corpora of the field."""

import codecs
import gzip
import json
import shutil
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dure_core import Document, DureError, read_documents, write_documents
from dure_core.documents.corpus import scan
from dure_core.documents.formats import json_files
from dure_core.documents.formats.jsonl import to_record
from dure_core.errors import Findings
from tests.samples import SHARED, documents, marked, named_triples, names, needs_shared, write_lines

PUBTATOR = """\
7|t|Aspirin lowers ERK1/2.
7|a|V600E causes pain and ache.
7\t0\t7\tAspirin\tChemical\tD1
7\t15\t21\tERK1/2\tGene\t11;12
7\t23\t28\tV600E\tVariant\tp|SUB|V|600|E
7\t36\t40\tpain\tDisease\t-
7\t45\t49\tache\tDisease\t-
{}
8|t|Nothing here.
8|a|
"""


def region(key, start, words, label="PER", **more):
    value = {"start": start, "end": start + len(words), "text": words, "labels": [label]}
    return {"id": key, "type": "labels", "value": value, **more}


def arrow(head, tail, label, direction="right"):
    return {"type": "relation", "from_id": head, "to_id": tail, "labels": [label], "direction": direction}


def doccano(text, *spans, relations=(), id=1):
    entities = [{"id": n, "label": "X", "start_offset": a, "end_offset": b} for n, (a, b) in enumerate(spans)]
    links = [{"id": 0, "from_id": a, "to_id": b, "type": "r"} for a, b in relations]
    return {"id": id, "text": text, "entities": entities, "relations": links}


def test_pubtator_groups_by_id_and_knows_which_relations_have_no_direction(tmp_path):
    (tmp_path / "a").write_text(PUBTATOR.format("7\tlowers\tD1\t11\n7\tBind\t12\tp|SUB|V|600|E\n7\tlowers\tD1\t99\n"))
    first, second = scan(tmp_path / "a", findings := Findings())
    assert [e.kb_id for e in first.entities] == ["D1", "11", "12", "p|SUB|V|600|E", None, None]
    assert named_triples(first) == {
        ("Aspirin", "lowers", "ERK1/2"),
        ("ERK1/2", "Bind", "V600E"),
        ("V600E", "Bind", "ERK1/2"),
    }
    assert second.gold == [] and "never mentions, left out: 1" in findings.notices[0]


def test_pubtator_is_unlabelled_until_its_table_is_named(tmp_path):
    (tmp_path / "a.txt").write_text(PUBTATOR.format(""))
    assert [(d.gold, d.entities is None) for d in read_documents(tmp_path)] == [(None, False), (None, True)]
    (tmp_path / "b.tsv").write_text("7\tchem_gene:lowers\t11\tD1\n")
    first, second = read_documents(tmp_path)
    assert named_triples(first) == {("Aspirin", "chem_gene:lowers", "ERK1/2")} and second.gold == []


@pytest.mark.parametrize("start", [7, 9])
def test_spaces_after_a_pubtator_title_count_only_if_the_offsets_say_so(tmp_path, start):
    (tmp_path / "a").write_text(f"1|t|Title.  \n1|a|Ada left.\n1\t{start}\t{start + 3}\tAda\tPER\tQ7 \n")
    assert list(map(names, read_documents(tmp_path / "a"))) == [[["Ada"]]]


def test_pubtator_faults_are_all_listed_with_their_lines(tmp_path):
    (tmp_path / "a").write_text(
        PUBTATOR.format("7 lowers D1 11\n").replace("15\t21", "16\t22").replace("\t45", "\t450")
    )
    with pytest.raises(DureError, match=r"(?s)3 faults.*line 8 is neither.*line 4 .*start at 15.*line 7 .*outside"):
        list(read_documents(tmp_path / "a"))


def test_bioc_counts_bytes_or_characters_and_relates_annotations(tmp_path):
    def annotation(key, offset, words, length):
        return {"id": key, "infons": {"type": "X"}, "text": words, "locations": [{"offset": offset, "length": length}]}

    passages = [
        {
            "offset": 0,
            "text": "Zoë met Bo.",
            "annotations": [annotation("a", 0, "Zoë", 4), annotation("b", 9, "Bo", 2)],
        },
        {"offset": 13, "text": "Cy left.", "annotations": [annotation("c", 13, "Cy", 2)]},
    ]
    nodes = [{"refid": "c", "role": "Arg2"}, {"refid": "a", "role": "Arg1"}]
    first = {"id": "1", "passages": passages, "relations": [{"infons": {"type": "r"}, "nodes": nodes}]}
    collection = {"source": "x", "documents": [first, {"id": "2", "passages": passages}], "infons": {}}
    one, two = read_documents(write_lines(tmp_path / "a", collection))
    assert names(one) == [["Zoë"], ["Bo"], ["Cy"]] and named_triples(one) == {("Zoë", "r", "Cy")} and two.gold == []


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_brat(tmp_path, saved):
    lines = [
        *("T1\tPER 0 3\tAda", "T2\tPER 12 15\tShe", "*\tAlias T1 T2", "T3\tLOC 21 26;37 44\tNorth America"),
        *("T4\tMove 16 20\tleft", "E1\tMove:T4 From2:T3", "R1\tdid Arg1:T2 Arg2:E1\t", "N1\tReference T1 Q7\tAda"),
        *("R2\tnear Arg1:T1 Arg2:T3", "#1\tAnnotatorNotes T1\tsure?", "R3\tdid Arg1:T3 Arg2:T1", "A1\tNegation R3"),
    ]
    (tmp_path / "a.txt").write_bytes(saved("Ada wrote.\n\nShe left North and South America.").encode())
    (tmp_path / "a.ann").write_bytes(saved("\n".join(lines)).encode())
    (tmp_path / "annotation.conf").write_text("[relations]\nnear Arg1:PER, Arg2:LOC, <REL-TYPE>:symmetric\n")
    (document,) = read_documents(tmp_path / "a.ann")
    assert names(document) == [["Ada", "She"], ["left"], ["North America"]] and document.entities[0].kb_id == "Q7"
    near = {("Ada", "near", "North America"), ("North America", "near", "Ada")}
    assert named_triples(document) == {("Ada", "did", "left"), ("left", "From", "North America"), *near}
    assert list(read_documents(tmp_path)) == [document] and document.id == "a"


def test_label_studio(tmp_path):
    regions = [region("a", 0, "Ada"), region("b", 8, "Bo"), region("c", 12, "She", parentID="a")]
    result = [*regions, arrow("c", "b", "met", "left"), arrow("a", "b", "wed", "bi")]
    tasks = [
        {"annotations": [{"result": result}, {"result": regions[:1], "was_cancelled": True}]},
        {"annotations": [{"result": []}]},
        {"annotations": [{"result": result, "was_cancelled": True}]},
        {"annotations": [], "predictions": [{"result": result}]},
        {"annotations": [{"result": result}, {"result": regions[:1], "ground_truth": True}]},
    ]
    path = write_lines(
        tmp_path / "a", [{"id": n, "data": {"body": "Ada met Bo. She left."}} | t for n, t in enumerate(tasks)]
    )
    done, empty, cancelled, predicted, settled = read_documents(path)
    assert named_triples(done) == {("Bo", "met", "Ada"), ("Ada", "wed", "Bo"), ("Bo", "wed", "Ada")}
    assert (empty.gold, cancelled.entities, predicted.gold, names(settled)) == ([], None, None, [["Ada"]])


@given(st.lists(st.sampled_from(["🙂", "é", "\r\n", "ab", "東"]), max_size=6), st.booleans(), st.booleans())
def test_offsets_may_count_utf16_units_and_line_breaks_as_one(tmp_path, pieces, utf16, one):
    before = "".join(pieces) + " "
    counted = before.replace("\r\n", "\n") if one else before
    start = len(counted.encode("utf-16-le")) // 2 if utf16 else len(counted)
    task = {"data": {"text": f"{before}Adalbert left"}, "annotations": [{"result": [region("a", start, "Adalbert")]}]}
    path = write_lines(tmp_path / "a", task, doccano(f"{before}Adalbert left", (start, start + 8)))
    assert list(map(names, read_documents(path))) == [[["Adalbert"]]] * 2


def test_a_shifted_offset_is_a_fault_even_beside_an_emoji(tmp_path):
    result = [region("a", 2, "Ada"), region("b", 11, "Bo")]
    path = write_lines(
        tmp_path / "a", {"id": 5, "data": {"text": "🙂 Ada met Bo."}, "annotations": [{"result": result}]}
    )
    with pytest.raises(DureError, match=r"document 5: .*says 'Bo' but covers 'o\.'; those words start at 10"):
        list(read_documents(path))


def test_annotators_in_separate_files_are_settled_by_half_of_them(tmp_path):
    text, ada, bo, cy = "Ada met Bo and Cy.", (0, 3), (8, 10), (15, 17)
    write_lines(tmp_path / "1.jsonl", doccano(text, ada, bo, cy, relations=[(0, 1), (0, 2)]), doccano("Later.", id=2))
    write_lines(tmp_path / "2.jsonl", doccano(text, bo, ada, relations=[(1, 0)]))
    write_lines(tmp_path / "3.jsonl", doccano(text, ada, bo, relations=[(1, 0)]))
    later, agreed = scan(tmp_path, findings := Findings())
    assert names(agreed) == [["Ada"], ["Bo"]] and named_triples(agreed) == {("Ada", "r", "Bo")} and later.gold is None
    assert findings.counts["relations that too few annotators marked, left out"] == 2


def test_brat_folders_of_two_annotators_are_one_corpus(tmp_path):
    for name, line in {"x": "T1\tPER 0 3\tAda", "y": "T1\tPER 8 10\tBo"}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.txt").write_text("Ada met Bo.")
        (tmp_path / name / "a.ann").write_text(line)
    assert list(map(names, read_documents(tmp_path))) == [[["Ada"], ["Bo"]]]


def test_prodigy(tmp_path):
    ada, bo = {"start": 0, "end": 3, "label": "PER", "token_start": 0, "token_end": 0}, {"start": 8, "end": 10}
    relation = {"head_span": ada, "child_span": bo | {"label": None}, "label": "met"}
    task = {"text": "Ada met Bo.", "spans": [ada], "relations": [relation], "tokens": [{"text": "Ada"}]}
    answers = [task | {"_input_hash": n, "answer": a} for n, a in ((1, "accept"), (2, "reject"), (1, "ignore"))]
    rejected, accepted = read_documents(write_lines(tmp_path / "a", *answers))
    assert rejected.entities is None and named_triples(accepted) == {("Ada", "met", "Bo")}
    with pytest.raises(DureError, match="says 'Ada' but covers ' Ad'"):
        list(read_documents(write_lines(tmp_path / "a", task | {"text": " Ada met Bo."})))


def test_docbin(tmp_path):
    from spacy.tokens import Doc, DocBin, Span
    from spacy.vocab import Vocab

    doc = Doc(Vocab(), ["Ada", "Byron", "met", "Bo", "and", "Ada"])
    doc.ents = [Span(doc, 0, 2, "PER", kb_id="Q7"), Span(doc, 3, 4, "PER"), Span(doc, 5, 6, "PER", kb_id="Q7")]
    doc.user_data["._.", "rel", None, None] = {(5, 3): {"met": 1.0, "wed": 0.0}}
    DocBin(store_user_data=True, docs=[doc, Doc(Vocab(), ["Raw"])]).to_disk(tmp_path / "a")
    labelled, raw = read_documents(tmp_path / "a")
    assert names(labelled) == [["Ada Byron", "Ada"], ["Bo"]] and raw.entities is None
    assert named_triples(labelled) == {("Ada Byron", "met", "Bo")}


@given(documents(), st.sampled_from([None, {"year": [1, None]}, "note"]))
def test_parquet_holds_everything(tmp_path, document, meta):
    corpus = [replace(document, meta=meta), Document("raw", "x"), Document("none", "x", [], [])]
    write_documents(corpus, tmp_path / "a", "parquet")
    assert list(read_documents(tmp_path / "a")) == corpus


@given(documents())
def test_label_studio_holds_mentions_and_triples(tmp_path, document):
    def held(d):
        spans = {e.id: frozenset((m.start, m.end) for m in e.mentions) for e in d.entities}
        return d.id, d.text, d.meta, set(spans.values()), {(spans[r.head], r.type, spans[r.tail]) for r in d.gold}

    entities = [replace(entity, kb_id=entity.id) for entity in document.entities]
    write_documents([document := replace(document, entities=entities, meta={"a": 1})], tmp_path / "a", "label-studio")
    assert list(map(held, read_documents(tmp_path / "a"))) == [held(document)]


@pytest.mark.parametrize("indent", [None, 1])
def test_an_array_is_read_in_pieces(tmp_path, monkeypatch, indent):
    monkeypatch.setattr(json_files, "_CHUNK", 64)
    records = [{"id": n, "text": "é" * n, "meta": [True, None, 1.5]} for n in range(90)]
    (tmp_path / "a").write_text(json.dumps(records, indent=indent))
    assert [document.text for document in read_documents(tmp_path / "a")] == [record["text"] for record in records]


def test_a_stray_key_does_not_make_our_records_another_format(tmp_path):
    record = {"meta": {"documents": []}, "answer": "no", "passages": 2} | to_record(document := marked("[A:X] [B:X]"))
    assert [d.entities for d in read_documents(write_lines(tmp_path / "a", record))] == [document.entities]


@needs_shared
def test_the_three_biored_files_give_the_same_documents():
    pubtator, *bioc = (list(read_documents(file)) for file in sorted((SHARED / "biored").glob("Dev.*"), reverse=True))
    assert bioc == [pubtator] * 2 and len(pubtator) == 100
    assert sum(r.head <= r.tail for document in pubtator for r in document.relations) == 1162


@needs_shared
def test_shifted_character_offsets_in_docred_cost_only_their_document():
    found = list(scan(SHARED / "formats/redfm_mandarin.json", findings := Findings()))
    assert len(found) == 9 and findings.faults and all("record 4," in fault for fault in findings.faults)


@needs_shared
@pytest.mark.parametrize(
    "sample",
    ["biored/Dev.PubTator", *(f"formats/{n}" for n in ("doccano.jsonl", "label_studio.json", "brat_materials"))],
)
@pytest.mark.parametrize(
    "saved",
    [
        gzip.compress,
        lambda data: codecs.BOM_UTF8 + data.rstrip(),
        lambda data: data.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") + b"\r\n\r\n",
        lambda data: data.decode().encode("utf-16"),
    ],
)
def test_real_samples_read_the_same_however_they_were_saved(tmp_path, sample, saved):
    copy = (shutil.copytree if (SHARED / sample).is_dir() else shutil.copyfile)(SHARED / sample, tmp_path / "copy")
    for file in [*copy.glob("*")] or [copy]:
        file.chmod(0o600)
        file.write_bytes(saved(file.read_bytes()))
    original, varied = ([(d.id, names(d), d.relations) for d in read_documents(c)] for c in (SHARED / sample, copy))
    assert varied == original and any(relations for _, _, relations in original)
