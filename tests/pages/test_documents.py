from itertools import combinations

import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from dure_core import DureError, Extractor, write_documents
from dure_core.pages.documents import MOST_DOCUMENTS, view
from dure_core.pages.graph import laid_out
from dure_core.pages.marking import HEAD, marked_pair
from tests.pages.looking import HOSTILE, fits, opened
from tests.samples import documents, easy, marked


@given(documents())
def test_marks_keep_the_text_and_cover_each_entity(document):
    text = BeautifulSoup(view(document), "html.parser").select_one(".text")
    assert "".join(text.get_text().split()) == "".join(document.text.split())
    head, tail = document.entities[:2]
    covered = "".join(document.text[n] for n in sorted({n for m in head.mentions for n in range(m.start, m.end)}))
    pair = BeautifulSoup(marked_pair(document, head, tail, [(0, 2)], None), "html.parser")
    for marks in (text.select("[data-is~=e0]"), pair.find_all(style=HEAD)):
        assert "".join("".join(mark.get_text() for mark in marks).split()) == "".join(covered.split())


@given(st.lists(st.tuples(st.integers(0, 39), st.integers(0, 39), st.just("r")), max_size=60))
def test_no_names_overlap_in_a_graph_and_every_triple_is_drawn_or_counted(triples):
    graph = laid_out(["東京" * n for n in range(40)], triples)
    assert all(a.y != b.y or abs(a.x - b.x) > (a.width + b.width) / 2 for a, b in combinations(graph.nodes, 2))
    assert all(node.width / 2 <= node.x <= graph.width - node.width / 2 for node in graph.nodes)
    assert graph.left_out + sum(edge.label.count("r") for edge in graph.edges) == len(triples)


def test_the_page_works_by_keyboard_at_phone_width_and_text_stays_text(browser, tmp_path):
    text = f"[{HOSTILE}:PER] was born in [Rome:LOC]. [Bo:PER] works in Rome."
    document = marked(text, (HOSTILE, HOSTILE, "Rome"), ("Bo", "works in", "Rome"), id=HOSTILE)
    document.relations[1].evidence = document.sentence_spans()[1:]
    write_documents([document], tmp_path / "page.html")
    with opened(browser, (tmp_path / "page.html").as_uri(), 360) as page:
        assert page.inner_text(".text") == document.text and page.locator("svg .edge").count() == 2 and fits(page)
        for key in ("Tab", "Tab", "Tab", "ArrowDown"):
            page.keyboard.press(key)
        expect(page.locator(".text .on")).to_have_text(["Rome", "Bo", "works in Rome."])
        expect(page.locator(".edge.on")).to_have_text("works in")


def test_extract_writes_a_page_and_a_result_shows_itself(dure, trained, data, tmp_path):
    assert dure("extract", trained.model, data / "test.jsonl", "--format", "html", "--out", "page").code == 0
    assert len(BeautifulSoup((tmp_path / "page").read_text(), "html.parser").select("tr[data-marks]")) == 12
    found = Extractor.load(trained.model).extract(easy(23, 5))
    assert "3 more documents" in found._repr_html_() and found[0].relations[0].type in found[0]._repr_html_()
    with pytest.raises(DureError, match="at most 2,000 documents"):
        write_documents(easy(MOST_DOCUMENTS + 1, 1), tmp_path / "many.html")
