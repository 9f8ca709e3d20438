"""Texts from Flan-T5-small as it was published."""

import pytest

from dure_core import read_documents, write_documents
from dure_core.files import write_json
from dure_core.model.saved import SCHEMA, SETTINGS, Model
from dure_core.selftrain import new_pairs, requests
from dure_core.selftrain.algorithm import Recipe, SelfTraining
from dure_core.selftrain.requests import Request
from dure_core.selftrain.runner import Runner
from dure_core.selftrain.writers import pretrained_writer, writer_of
from dure_core.settings import Settings
from dure_core.training.shards import Shards
from tests.samples import marked, named_triples, names

FLAN = "google/flan-t5-small"


@pytest.fixture(scope="module")
def folder(trained):
    return pretrained_writer(trained.store, FLAN, trained.job.lexicon / SCHEMA)


@pytest.fixture(scope="module")
def writer(folder):
    return writer_of(Model.load(folder, generator=True))


@pytest.mark.parametrize(
    ("head", "tail", "text", "found"),
    [
        ("Leeds", "Leeds University", "Leeds University is in leeds.", [["leeds"], ["Leeds University"]]),
        ("Jean - Luc", "C++ (a*b)", "Jean-Luc likes C++ (a*b).", [["Jean-Luc"], ["C + + (a* b)"]]),
        ("Ann", "Rome", "Anna lives in Rome.", []),
        ("Rome", "Rome", "Rome is Rome.", []),
        ("東京", "Rome", "It is in Rome.", []),
    ],
)
def test_both_names_must_stand_in_the_text(writer, head, tail, text, found):
    document, ends, fault = writer.read(Request(head, "born in", tail, 1), writer.model.vocabulary.tokens(text))
    assert names(document) == found and (ends, bool(fault)) == (((0, 1), False) if found else (None, True))


def test_a_companion_shares_the_head_and_is_labelled_only_if_the_text_names_its_tail(writer):
    labelled = [
        marked(
            "[Ann:P] [Rome:L] [Oslo:L] [Bo:P]",
            ("Ann", "born in", "Rome"),
            ("Ann", "works in", "Oslo"),
            ("Bo", "likes", "Ann"),
        )
    ]
    drawn = requests.draw_requests(labelled, None, 40, 1, seed=0, in_articles=True)
    pairs = {(r.relation, r.companion.relation): r for r in drawn if r.companion}
    assert pairs.keys() == {("born in", "works in"), ("works in", "born in")}
    request, vocabulary = pairs["born in", "works in"], writer.model.vocabulary
    assert vocabulary.text(writer.prompt(request)).endswith("Ann, born in, Rome; Ann, works in, Oslo")
    both, one = (
        writer.read(request, vocabulary.tokens(text))[0] for text in ("Ann of Rome is in Oslo.", "Ann of Rome.")
    )
    assert named_triples(both) - {("Ann", "works in", "Oslo")} == named_triples(one) == {("Ann", "born in", "Rome")}
    assert len(both.relations) == 2


def test_new_names_are_of_the_same_type_and_kind(trained, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(new_pairs, "_NEIGHBOURS", 2)
    text = "[Leeds University:ORG] [Yale University:ORG] [Epic Records:ORG] [University City:LOC] [Ann:PER] [Bo:PER]"
    write_documents([marked(text)], tmp_path / "names.jsonl")
    (drawn := tmp_path / "drawn").mkdir()
    requests.write_requests(drawn, [Request("Ann", "works in", "Leeds University", 1, "PER", "ORG")] * 40)
    (shard,) = requests.request_shards(
        new_pairs.with_new_pairs(trained.store, drawn, folder, [tmp_path / "names.jsonl"], 0)
    )
    pairs = {(request.head, request.tail) for request in requests.read_requests(shard)}
    assert pairs == {(head, f"{tail} University") for head in ("Ann", "Bo") for tail in ("Leeds", "Yale")}


def test_a_round_learns_what_was_asked_for_and_the_model_holds_no_generator(trained, quick, dure):
    changes = {"writer": "pretrained", "generator_backbone": FLAN, "samples": 1, "triples": 20, "max_tokens": 24}
    settings = Settings.of("cpu", quick | changes | {"epochs": 1, "pseudo_labels": False, "finder": False})
    _, done = SelfTraining(Runner(trained.store), Recipe(trained.split, settings, None)).rounds()
    chosen = [text for text in read_documents(done.texts_file) if text.meta["role"] == "x+"]
    asked = [tuple(text.meta["request"][key] for key in ("head", "relation", "tail")) for text in chosen]
    assert len(chosen) >= 10 and [{triple} for triple in asked] == list(map(named_triples, chosen))
    assert not any(text.gold for text in chosen)
    windows = list(Shards(done.texts))
    assert len(windows) < len(chosen) and len(chosen) - len(windows) <= sum(w.targets.sum() for w in windows)
    assert not Model.load(done.model).network.architecture.generator
    write_json(done.model / SETTINGS, settings.flat())
    assert "Rome" in dure("generate", done.model, "--triple", "Anna", "born in", "Rome").out
