from itertools import permutations

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from dure_core import Document, DureError, Entity, Mention
from dure_core.model.prompts import Prompts
from dure_core.model.vocabulary import END, PAD
from dure_core.model.windows import recut, to_windows
from tests.samples import documents, marked


@given(documents())
def test_only_mentions_make_markers_and_no_text_ends_the_input(vocabulary, schema, document):
    (window,) = to_windows([document], vocabulary, schema, 4096)
    assert set(np.flatnonzero(window.tokens == vocabulary.marker)) == {*window.opens, *window.closes}
    assert (window.closes > window.opens + 1).all()
    assert not np.isin(window.tokens, [END, PAD]).any()


@given(documents())
def test_windows_cover_the_document_and_pair_whatever_is_near(vocabulary, schema, document):
    (whole,), windows = (to_windows([document], vocabulary, schema, size) for size in (4096, 32))
    paired = {pair for w in windows for pair in permutations(w.entities.tolist(), 2)}
    mentions = list(zip(whole.opens.tolist(), whole.owners.tolist(), strict=True))
    assert {(e, f) for (a, e), (b, f) in permutations(mentions, 2) if e != f and abs(a - b) <= 16} <= paired
    labels = {t for w in windows for t in zip(w.entities[w.heads], w.entities[w.tails], w.relations, strict=True)}
    assert labels == {t for t in zip(whole.heads, whole.tails, whole.relations, strict=True) if t[:2] in paired}
    assert all(len(w.tokens) < 32 and (w.tokens[w.opens] == vocabulary.marker).all() for w in windows)


def test_markers_enclose_the_mention_and_a_literal_star_stays_text(vocabulary, schema):
    (window,) = to_windows([marked("A * for [João Silva:PER] ([Rome:LOC]) </s>")], vocabulary, schema, 64)
    inside = [
        vocabulary.text(window.tokens[a + 1 : b]).strip() for a, b in zip(window.opens, window.closes, strict=True)
    ]
    assert inside == ["Joao Silva", "Rome"]
    text = vocabulary.text(window.tokens[window.tokens != vocabulary.marker])
    assert "*" in text and text.endswith("/s >")


def test_spaced_and_ordinary_punctuation_read_the_same(vocabulary):
    assert vocabulary.tokens("Rome , Ada 's home .") == vocabulary.tokens("Rome, Ada's home.")


def test_too_many_entities_in_a_window_are_refused(vocabulary, schema):
    crowd = Document("crowd", "word", [Entity(str(n), "X", [Mention(0, 4)]) for n in range(401)])
    with pytest.raises(DureError, match=r"'crowd'.*limit is 400"):
        to_windows([crowd], vocabulary, schema, 64)


def test_the_generator_learns_the_sentences_that_hold_a_triple(vocabulary, schema):
    text = "[Ada:PER] wrote 2 * 3 poems. [Bo:PER] slept. She came from [Rome:LOC]."
    (window,) = to_windows([marked(text, ("Ada", "born in", "Rome"))], vocabulary, schema, 64)
    prompts = Prompts(vocabulary, schema)
    prompt, target = prompts.example(window, "sentences", 64, np.random.default_rng(0))
    assert vocabulary.text(prompt).endswith("triples. * Ada *, born in, * Rome *")
    written = prompts.read(target)
    assert written.text == "Ada wrote 2* 3 poems. She came from Rome."
    assert [written.name_of(entity) for entity in written.entities] == ["Ada", "Rome"]


@pytest.mark.parametrize("target", ["sentences", "document"])
@given(document=documents())
def test_targets_have_paired_markers_even_around_nested_mentions(vocabulary, schema, target, document):
    for window in to_windows([document], vocabulary, schema, 32):
        if len(window.targets):
            _, text = Prompts(vocabulary, schema).example(window, target, 32, np.random.default_rng(0))
            assert text.count(vocabulary.marker) % 2 == 0


@given(st.lists(documents(), min_size=1, max_size=3), st.sampled_from([32, 4096]))
def test_joined_windows_keep_each_triple_between_its_own_mentions(vocabulary, schema, corpus, size):
    def labels(windows):
        words = ([w.tokens[w.opens[w.owners == n][0] + 1] for n in range(len(w.entities))] for w in windows)
        return sorted((own[h], own[t], r) for w, own in zip(windows, words, strict=True) for h, t, r in triples(w))

    def triples(window):
        return zip(window.heads, window.tails, window.relations, strict=True)

    apart = to_windows(corpus, vocabulary, schema, 4096, lambda document, cause: None)
    assume(apart)
    joined = recut(apart, size)
    assert np.array_equal(*(np.concatenate([w.tokens for w in windows]) for windows in (apart, joined)))
    assert all(len(w.tokens) <= size and (w.tokens[w.opens] == vocabulary.marker).all() for w in joined)
    assert size == 32 or labels(joined) == labels(apart)
