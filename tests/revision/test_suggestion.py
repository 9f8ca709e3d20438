import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dure_core import Document, Relation, read_documents, write_documents
from dure_core.revision.suggestion import ranked
from tests.samples import easy


def scored(name, *triples, length=1):
    return Document(name, name * length, [], [Relation("a", "b", kind, "model", score) for kind, score in triples])


def test_doubt_about_a_rare_relation_comes_first_and_a_repeat_counts_for_less():
    common = [scored(f"common {n}", ("common", 0.5)) for n in range(200)]
    rare = [scored("sure", ("rare", 0.99)), scored("long", ("rare", 0.5), length=99_999)]
    rare += [scored("first", ("rare", 0.5)), scored("repeat", ("rare", 0.5)), scored("other", ("other", 0.3))]
    order = [lesson.document for lesson in ranked(common + rare)]
    assert order[:3] == ["first", "other", "repeat"] and set(order[-2:]) == {"sure", "long"}


@given(st.lists(st.lists(st.tuples(st.sampled_from("abc"), st.floats(0.05, 1)), max_size=4), max_size=12))
def test_every_document_is_ranked_once_by_falling_value(pool):
    lessons = list(ranked(scored(str(n), *triples) for n, triples in enumerate(pool)))
    assert sorted(int(lesson.document) for lesson in lessons) == list(range(len(pool)))
    assert (values := [lesson.value for lesson in lessons]) == pytest.approx(sorted(values, reverse=True))


def test_the_command_passes_over_labelled_texts_and_copies(dure, home, trained):
    pool, (labelled,) = list(easy(6, 7, labelled=False)), easy(1, 8)
    pool[0].entities = None
    copies = [replace(pool[1], id="copy"), replace(labelled, id="known", relations=None)]
    write_documents([*pool, *copies, labelled], "pool.jsonl")
    done = dure("suggest", trained.model, "pool.jsonl", "--json", "--out", "next.jsonl")
    ids = [row["document"] for row in json.loads(done.out)]
    assert sorted(ids) == [d.id for d in pool] and "labelled already, not ranked: 2" in done.err
    assert [(d.id, d.gold, len(d.relations)) for d in read_documents("next.jsonl")] == [(name, None, 1) for name in ids]
    assert "best 2 of 6" in dure("suggest", trained.model, "pool.jsonl", "--count", 2).err
    write_documents([labelled], "done.jsonl")
    assert "no document without labels" in dure("suggest", trained.model, "done.jsonl").err
