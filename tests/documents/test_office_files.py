"""Tables of texts and triples, and files of prose."""

import csv
import datetime

import docx
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fpdf import FPDF

from dure_core import DureError, read_documents, write_documents
from dure_core.documents.formats.jsonl import to_record
from tests.samples import marked, named_triples, names

TEXTS = [
    ["Doc ID", "Text", "Year"],
    [1, 'Paris Hilton saw\nParis; "Parisians" saw paris hilton.', 2001],
    [2, "No.", ""],
]
TRIPLES = [["doc_id", "Subject", "Relation", "Object", "Head type"], [1, "paris  HILTON ", "saw", "Paris", "PER"]]


def write_table(path, rows, encoding="utf-8", **dialect):
    with path.open("w", encoding=encoding, newline="") as stream:
        csv.writer(stream, **dialect).writerows(rows)
    return path


def check_tables(corpus):
    first, second = read_documents(corpus)
    assert names(first) == [["Paris Hilton", "paris hilton"], ["Paris"]] and first.entities[0].type == "PER"
    assert named_triples(first) == {("Paris Hilton", "saw", "Paris")}
    assert (first.id, first.meta, second.gold) == ("1", {"Year": "2001"}, [])


@pytest.mark.parametrize(("encoding", "delimiter"), [("utf-8", ","), ("utf-8-sig", ";"), ("utf-16", "\t")])
def test_csv_as_spreadsheets_save_it(tmp_path, encoding, delimiter):
    for name, rows in (("b", TEXTS), ("a", TRIPLES)):
        write_table(tmp_path / name, [["Our texts, 2020"], [], *rows, [""] * 3], encoding, delimiter=delimiter)
    check_tables(tmp_path)
    assert [document.entities for document in read_documents(tmp_path / "b")] == [None, None]


def test_a_workbook_holds_both_tables(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    for rows in (TRIPLES, TEXTS):
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "a")
    check_tables(tmp_path / "a")


def test_one_table_may_repeat_the_text_for_each_triple(tmp_path):
    rows = [["text", "head", "relation", "tail"], *(["A met B.", *t] for t in ("ArB", "BsA")), ["C left.", "", "", ""]]
    assert [len(document.gold) for document in read_documents(write_table(tmp_path / "a.csv", rows))] == [2, 0]


def test_a_parquet_table_of_texts(tmp_path):
    pq.write_table(pa.table({"id": [4], "text": ["Ada"], "day": [datetime.date(2020, 1, 2)]}), tmp_path / "a")
    assert [to_record(d) for d in read_documents(tmp_path / "a")] == [
        {"id": "4", "text": "Ada", "meta": {"day": "2020-01-02"}}
    ]


def test_faults_in_tables_name_their_rows(tmp_path):
    (tmp_path / "a.csv").write_text("id,text\n1,Ada Byron met Bo.\n2,Yes, she did.\n")
    (tmp_path / "b.csv").write_text("id,head,relation,tail\n1,Ada Biron,met,Bo\n1,Bo,,Ada\n9,A,r,B\n")
    with pytest.raises(DureError) as error:
        list(read_documents(tmp_path))
    for fault in (
        "b.csv, line 3: a triple needs",
        "mean 'Ada Byron'",
        "a.csv, line 3: it has 3 cells",
        "line 4: no text",
    ):
        assert fault in str(error.value)


def test_a_name_stays_text_in_a_spreadsheet_and_comes_back(tmp_path):
    document = marked("[=1+1:X] and [@you:X]", ("=1+1", "-r", "@you"))
    write_documents([document], tmp_path / "triples.csv")
    assert "d,'=1+1,'-r,'@you," in (tmp_path / "triples.csv").read_text()
    write_table(tmp_path / "texts.csv", [["id", "text"], ["d", document.text]])
    assert list(map(named_triples, read_documents(tmp_path))) == [named_triples(document)]


def test_a_table_of_predictions_labels_nothing(tmp_path):
    document = marked("[A:X] met [B:X]", ("A", "met", "B"))
    document.relations[0].source = "model"
    write_documents([document], tmp_path / "triples.csv")
    write_table(tmp_path / "texts.csv", [["id", "text"], ["d", document.text], ["e", "Nothing."]])
    assert [document.gold for document in read_documents(tmp_path)] == [None, None]


def test_pdf_pages_end_in_form_feeds_and_a_scan_is_explained(tmp_path):
    for name, pages in {"scan": [""], "report.pdf": ["", "Zoë left.\nShe came back."]}.items():
        pdf = FPDF()
        pdf.set_font("helvetica")
        for text in pages:
            pdf.add_page()
            pdf.write(text=text)
        pdf.output(tmp_path / name)
    (document,) = read_documents(tmp_path / "report.pdf")
    assert (document.id, document.text) == ("report.pdf", "\fZoë left.\nShe came back.\f")
    with pytest.raises(DureError, match="OCR"):
        list(read_documents(tmp_path / "scan"))


def test_word_keeps_tables_in_their_place(tmp_path):
    word = docx.Document()
    word.add_paragraph("One.")
    for cell, text in zip(word.add_table(1, 2).rows[0].cells, "ab", strict=True):
        cell.text = text
    word.add_page_break()
    word.add_paragraph("Two.")
    word.save(tmp_path / "a")
    (document,) = read_documents(tmp_path / "a")
    assert [page.split() for page in document.text.split("\f")] == [["One.", "a", "b"], ["Two."], []]


def test_html_gives_what_a_reader_sees(tmp_path):
    page = "<html><meta charset=latin1><script>x</script><h1>Zoë</h1><!-- no --><p>A<b>da</b> &amp;\n Bo<br>left</p>"
    (tmp_path / "a").write_bytes(page.encode("latin1"))
    assert [document.text for document in read_documents(tmp_path / "a")] == ["Zoë\n\nAda & Bo\nleft"]


def test_texts_are_named_by_their_path_and_a_format_can_be_forced(tmp_path):
    for name in ("x/a.txt", "y/a.txt"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_bytes(b'{"text": "Ada"}\r\n' if "x" in name[0] else b"[1] Ada\r\n")
    found = [(document.id, document.text) for document in read_documents(tmp_path, "text")]
    assert found == [("x/a", '{"text": "Ada"}\r\n'), ("y/a", "[1] Ada\r\n")]
    assert [document.text for document in read_documents(tmp_path)] == ["Ada", "[1] Ada\r\n"]


@pytest.mark.parametrize(
    "format", ["pdf", "word", "spreadsheet", "parquet", "docbin", "bioc-xml", "pubtator", "docred"]
)
def test_a_file_of_another_format_gets_a_message(tmp_path, format):
    (tmp_path / "a").write_text("Some words.\n")
    with pytest.raises(DureError, match=r"/a\b"):
        list(read_documents(tmp_path / "a", format))
