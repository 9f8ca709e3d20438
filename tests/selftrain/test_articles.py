"""Generated sentences put together as a document."""

import random
from collections import Counter

import numpy as np
import pytest

from dure_core.model.saved import Model
from dure_core.selftrain import articles
from dure_core.selftrain.articles import article
from dure_core.selftrain.pseudo_text import Sample, _as_requested
from dure_core.selftrain.requests import ARTICLE_TEXTS, Request, draw_requests
from tests.samples import marked, named_triples, names

LEAD = marked("[Acme:ORG] is in [Rome:LOC].", ("Acme", "in", "Rome"))


def composed(*texts):
    return article(texts, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("sequel", "written"),
    [
        ("[Zeta:ORG] hired [Bo:PER].", "It hired Bo."),
        ("The [Zeta:ORG] hired [Bo:PER].", "It hired Bo."),
        ("[Zeta:ORG]'s head is [Bo:PER], who left [Zeta:ORG].", "Its head is Bo, who left it."),
    ],
)
def test_a_later_text_speaks_of_the_subject_by_an_unmarked_pronoun(sequel, written, monkeypatch):
    monkeypatch.setattr(articles, "_NAMED_SHARE", 0)
    whole = composed((0, LEAD), (0, marked(sequel, ("Zeta", "has", "Bo"))))
    assert whole.text.strip() == f"Acme is in Rome. {written}" and names(whole) == [["Acme"], ["Rome"], ["Bo"]]
    assert named_triples(whole) == {("Acme", "in", "Rome"), ("Acme", "has", "Bo")}


def test_a_later_text_may_name_the_subject_and_namesakes_become_one(monkeypatch):
    monkeypatch.setattr(articles, "_NAMED_SHARE", 1)
    whole = composed((0, LEAD), (0, marked("[Zeta:ORG] left [rome:LOC].", ("Zeta", "left", "rome"))))
    assert names(whole) == [["Acme", "Acme"], ["Rome", "rome"]]
    assert named_triples(whole) == {("Acme", "in", "Rome"), ("Acme", "left", "Rome")}


@pytest.mark.parametrize("seed", range(20))
def test_every_triple_stays_with_its_subject_and_its_tail(seed):
    rng = random.Random(seed)
    subjects = [rng.randrange(3) for _ in range(rng.randint(1, 8))]
    forms = "[H{0}:PER] met [T{0}:LOC].", "[H{0}:PER]'s [T{0}:LOC] is [H{0}:PER]'s."
    texts = [(s, marked(rng.choice(forms).format(n), (f"H{n}", f"r{n}", f"T{n}"))) for n, s in enumerate(subjects)]
    whole = article(texts, np.random.default_rng(seed))
    heads = {(subjects[int(kind[1:])], head) for head, kind, _ in named_triples(whole)}
    assert len(heads) == len(set(subjects)) and all(subjects[int(head[1:])] == s for s, head in heads)
    assert {triple[1:] for triple in named_triples(whole)} == {(f"r{n}", f"T{n}") for n in range(len(texts))}
    assert not list(whole.faults()) and len(whole.sentences) == len(texts)


def test_only_pairs_that_nobody_asked_for_get_the_classifiers_chances(trained):
    model, text = Model.load(trained.model), "[Anna:PER] was born in [Rome:LOC]. The file is number 7."

    def labels(*asked):
        sample = Sample(Request("Anna", "works in", "Rome", 1), [], [], marked(text, *asked), (0, 1), None)
        (window,) = _as_requested(model, [[sample]], seed=0)
        own = (window.heads == 0) & (window.tails == 1)
        return {
            model.schema.relations[r].id: t for r, t in zip(window.relations[own], window.targets[own], strict=True)
        }

    assert 0.5 < labels()["born in"] < 1
    assert labels(("Anna", "works in", "Rome")) == {"works in": 1}


def test_an_articles_subject_gets_relations_that_such_a_head_has_had_together():
    triples = ("Ann", "born in", "Rome"), ("Ann", "in", "Oslo"), ("Acme", "in", "Oslo"), ("Rome", "near", "Oslo")
    drawn = draw_requests([marked("[Ann:P] [Rome:L] [Oslo:L] [Acme:O]", *triples)], None, 400, 1, 0, in_articles=True)
    kinds = Counter()
    for start in range(0, len(drawn), ARTICLE_TEXTS):
        own = [request for request in drawn[start : start + ARTICLE_TEXTS] if request.subject == 0]
        kinds[frozenset((request.head_type, request.relation) for request in own), len(own)] += 1
    person = frozenset({("P", "born in"), ("P", "in")})
    assert kinds.keys() == {(person, 5), (frozenset({("O", "in")}), 1), (frozenset({("L", "near")}), 1)}
