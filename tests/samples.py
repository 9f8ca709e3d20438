"""Documents for tests."""

import json
import random
import re
from pathlib import Path

import pytest
from hypothesis import strategies as st

import dure_flows
from dure_core import Document, Entity, Mention, Relation

DEMO = Path(dure_flows.__file__).parent / "demo_corpus"
SHARED = Path(__file__).parents[2] / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="the Re-DocRED files are not beside the checkout")
PEOPLE = ["Anna", "David", "Maria", "Peter", "Sarah", "James", "Laura", "Thomas"]
PLACES = ["London", "Paris", "Berlin", "Rome", "Madrid", "Vienna"]


def marked(text, *triples, id="d"):
    """A document from text such as "[Ada:PER] was born in [London:LOC]". Equal names are one entity."""
    plain, entities = "", {}
    for number, piece in enumerate(re.split(r"\[(.*?:\w+)\]", text)):
        if number % 2:
            piece, kind = piece.rsplit(":", 1)
            entity = entities.setdefault(piece, Entity(f"e{len(entities)}", kind, []))
            entity.mentions.append(Mention(len(plain), len(plain) + len(piece)))
        plain += piece
    relations = [Relation(entities[head].id, entities[tail].id, kind) for head, kind, tail in triples]
    return Document(id, plain, list(entities.values()), relations)


def easy(count, seed, labelled=True):
    """Documents that a tiny random model learns in seconds."""
    rng = random.Random(seed)
    for number in range(count):
        person, place, kind = rng.choice(PEOPLE), rng.choice(PLACES), rng.choice(["born in", "works in"])
        verb = "was born in" if kind == "born in" else "works in"
        text = f"[{person}:PER] {verb} [{place}:LOC]. The file is number {seed}{number}."
        document = marked(text, (person, kind, place), id=f"{seed}-{number}")
        document.relations = document.relations if labelled else None
        yield document


def write_lines(path, *records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@st.composite
def documents(draw):
    """Valid documents with awkward text and with nested, overlapping and partial-word mentions."""
    words = st.sampled_from(
        ["Ada", "the", "*", "**", "</s>", "<pad>", "São", "Tokyo東京", "🙂", ".", ". A", "\n\n", "x-y"]
    )
    text = "A" + "".join(draw(st.lists(st.one_of(words, st.just(" ")), min_size=3, max_size=150)))
    starts = [n for n, letter in enumerate(text) if not letter.isspace()]
    spans = st.tuples(st.sampled_from(starts), st.integers(1, 9)).map(
        lambda s: Mention(s[0], s[0] + len(text[s[0] : s[0] + s[1]].rstrip()))
    )
    groups = draw(st.lists(st.lists(spans, min_size=1, max_size=3), min_size=2, max_size=6))
    entities = [Entity(f"e{n}", "PER", mentions) for n, mentions in enumerate(groups)]
    ids = st.sampled_from([entity.id for entity in entities])
    triples = draw(st.lists(st.tuples(ids, ids, st.sampled_from(["born in", "works in"])), max_size=5, unique=True))
    return Document("d", text, entities, [Relation(*triple) for triple in triples if triple[0] != triple[1]])


def names(document):
    return [list(map(document.quote, entity.mentions)) for entity in document.entities or ()]


def named_triples(document):
    named = {entity.id: document.name_of(entity) for entity in document.entities}
    return {(named[r.head], r.type, named[r.tail]) for r in document.relations}
