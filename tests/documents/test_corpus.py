import gzip
import json
from dataclasses import replace

import pytest
from hypothesis import given

from dure_core import DureError, Relation, read_documents, write_documents
from dure_core.documents.formats.jsonl import to_record
from dure_core.documents.sentences import find_sentences
from tests.samples import SHARED, documents, marked, needs_shared, write_lines

ADA = marked("[Zoë:PER] was born in [London:LOC].", ("Zoë", "born in", "London"))
RECORD = to_record(ADA)
DOCRED = {
    "title": "t",
    "sents": [["Ada", "Byron", ",", "poet", "."], ["She", "left", "London", "."]],
    "vertexSet": [
        [{"name": "Ada Byron,", "sent_id": 0, "pos": [0, 2], "type": "PER"}] * 2,
        [{"name": "London", "sent_id": 1, "pos": [2, 3], "type": "LOC"}],
    ],
    "labels": [{"h": 0, "t": 1, "r": "P551", "evidence": [1]}],
}


@given(documents())
def test_json_lines_round_trip(tmp_path, document):
    write_documents([document], tmp_path / "a.jsonl.gz")
    assert list(read_documents(tmp_path / "a.jsonl.gz")) == [document]


@given(documents())
def test_docred_keeps_every_mention_and_triple(tmp_path, document):
    def mentions(d):
        return [{"".join(d.quote(m).split()) for m in entity.mentions} for entity in d.entities]

    write_documents([document], tmp_path / "a.json", "docred")
    (back,) = read_documents(tmp_path / "a.json")
    assert (mentions(back), back.relations) == (mentions(document), document.relations)


LINE = json.dumps(RECORD, ensure_ascii=False)


@pytest.mark.parametrize(
    "content",
    [
        LINE.encode("utf-8-sig"),
        f"{LINE}\r\n".encode("utf-16"),
        f"\n\n{LINE}\r\n\r\n".encode(),
        gzip.compress(LINE.encode()),
        json.dumps(RECORD, indent=2).encode(),
        json.dumps([RECORD], indent=2).encode(),
        LINE.replace('"start": 0', '"start": 0.0').encode(),
        LINE.replace('"start": 0', '"start": "0"').replace('"PER"', '" PER "').encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "corpus").write_bytes(content)
    assert list(read_documents(tmp_path / "corpus")) == [ADA]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (LINE.encode("latin-1"), "save it as UTF-8"),
        (gzip.compress(LINE.encode())[:-12], "cannot be read"),
        (f"[{LINE},".encode(), "cut short"),
        (f"{LINE}\n{LINE[:-9]}".encode(), "line 2: not valid JSON"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0", "in no format that DuRE reads"),
        (b"[{}, 7]", "expected an object"),
        (json.dumps(RECORD | {"version": 2}).encode(), "format version is 2"),
        (json.dumps(RECORD | {"text": "\ud83d" + ADA.text}).encode(), "half of a UTF-16"),
        (json.dumps(RECORD | {"text": "a" * 2_000_001}).encode(), "limit"),
        (LINE.replace('"start": 0', '"text": "Ada", "start": 0').encode(), "says 'Ada' but covers 'Zoë'"),
        (json.dumps(DOCRED | {"sents": [["Ada"]]}).encode(), "outside sentence 0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, content, cause):
    (tmp_path / "bad").write_bytes(content)
    with pytest.raises(DureError, match=f"bad.*{cause}"):
        list(read_documents(tmp_path / "bad"))


def test_all_faults_are_listed_at_once(tmp_path):
    path = write_lines(tmp_path / "a.jsonl", {"id": "x"}, RECORD, RECORD | {"id": "y", "text": "Zoë"})
    with pytest.raises(DureError, match=r"(?s)2 faults.*line 1, document 'x'.*line 3, document 'y'"):
        list(read_documents(path))


def test_docred_positions_become_characters(tmp_path):
    first, second = read_documents(write_lines(tmp_path / "a.json", [DOCRED, DOCRED]))
    assert [[first.quote(m) for m in e.mentions] for e in first.entities] == [["Ada Byron"], ["London"]]
    assert first.relations == [Relation("e0", "e1", "P551", evidence=[(19, 36)])]
    assert (first.id, second.id) == ("t", "t #2")


def test_a_corpus_is_a_file_a_folder_or_a_glob(tmp_path):
    for name in "ba":
        write_lines(tmp_path / f"{name}.jsonl", RECORD | {"id": name})
    (tmp_path / "README.txt").write_text("not a corpus")
    assert (
        [d.id for d in read_documents(tmp_path)] == [d.id for d in read_documents(f"{tmp_path}/*.jsonl")] == list("ab")
    )


@pytest.mark.parametrize("format", ["jsonl", "docred"])
def test_model_output_is_never_gold(tmp_path, format):
    predicted = replace(ADA, relations=[replace(ADA.relations[0], source="model")])
    corpus = [predicted, replace(ADA, relations=[], source="model"), replace(ADA, relations=[]), ADA]
    write_documents(corpus, tmp_path / "a", format)
    assert [document.gold for document in read_documents(tmp_path / "a")] == [None, None, [], ADA.relations]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def failing():
        yield ADA
        raise DureError("stop")

    (tmp_path / "a").write_text("old")
    with pytest.raises(DureError):
        write_documents(failing(), tmp_path / "a")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_sentences_are_found():
    text = 'Dr. J. Doe joined Acme Inc. in May. "Why?" he asked.\n\nA title\n\n北京。上海。'
    found = ["Dr. J. Doe joined Acme Inc. in May.", '"Why?" he asked.', "A title", "北京。", "上海。"]
    assert [text[a:b] for a, b in find_sentences(text)] == found


@needs_shared
def test_real_docred_survives_both_formats(tmp_path):
    original = list(read_documents(SHARED / "redocred/dev.json.gz"))
    write_documents(original, tmp_path / "a.jsonl")
    assert len(original) == 100 and list(read_documents(tmp_path / "a.jsonl")) == original
    write_documents(original, tmp_path / "a.json", "docred")
    assert [len(d.relations) for d in read_documents(tmp_path / "a.json")] == [len(d.relations) for d in original]
