from collections import Counter
from dataclasses import replace

import pytest

from dure_core import read_documents
from dure_core.files import write_json
from dure_core.model.prompts import Prompts
from dure_core.model.saved import Model
from dure_core.model.vocabulary import END
from dure_core.selftrain import pseudo_text, result
from dure_core.selftrain.requests import Request, draw_requests
from dure_core.selftrain.writers import writer_of
from dure_core.training.shards import Shards
from tests.samples import marked

LABELLED = [marked("[A:X] [B:Y]", *(("A", kind, "B") for kind in ("learnt", "half", "absent")))]


def test_triples_are_drawn_by_recall_and_heated_by_precision():
    dev = {"learnt": {"recall": 1, "precision": 1}, "half": {"recall": 0.5, "precision": 0.25}}
    drawn = Counter((r.relation, r.temperature) for r in draw_requests(LABELLED, dev, 3000, 0.5, seed=0))
    assert drawn == pytest.approx({("half", 0.75): 1000, ("absent", 0.5): 2000}, abs=80)


def test_perfect_recall_draws_evenly_as_no_scores_do():
    dev = {kind: {"recall": 1, "precision": 0} for kind in ("learnt", "half", "absent")}
    for scores in (dev, None):
        drawn = Counter((r.relation, r.temperature) for r in draw_requests(LABELLED, scores, 3000, 0.7, seed=0))
        assert drawn == pytest.approx({(kind, 0.7): 1000 for kind in dev}, abs=80)


def test_a_request_brings_the_relations_that_usually_come_with_its_own():
    father, child, boss = ("A", "father", "B"), ("B", "child", "A"), ("A", "boss", "B")
    labelled = [marked("[A:X] [B:X]", *triples) for triples in ([father, child, boss], [father, child], [father])]
    drawn = {r.relation: (r.forward, r.backward) for r in draw_requests(labelled, None, 50, 1, seed=0)}
    assert drawn["father"] == (["father"], ["child"]) and drawn["boss"] == (["boss", "father"], ["child"])


def test_samples_are_read_judged_and_ranked(trained, monkeypatch):
    model = Model.load(trained.model, generator=True)
    star, say = [model.vocabulary.marker], model.vocabulary.tokens
    anna, rome = [*star, *say("Anna"), *star], [*star, *say("Rome"), *star]
    rest = say(". The file is number 12.")
    right, wrong = ([*anna, *say(verb), *rome, *rest, END] for verb in ("was born in", "works in"))
    texts = [[*anna, *star, END], right[:-1], [*anna, *say("in Rome"), END], [*star, *star, END], [END], wrong, right]
    monkeypatch.setattr(pseudo_text, "sample", lambda *_: [texts, texts[:5], [texts[0], right, right]])
    request = Request("Anna", "born in", "Rome", 1.0, "PER", "LOC")
    mixed, malformed, single = pseudo_text.write_samples(
        writer_of(model), model, [request] * 3, trained.settings.sampling, 0
    )
    best, worst = pseudo_text.choose(mixed)
    assert best.document.text.startswith("Anna was born in Rome.") and worst.document.text.startswith("Anna works in")
    assert [entity.type for entity in best.document.entities] == ["PER", "LOC"]
    assert pseudo_text.choose(malformed) is None and len({sample.fault for sample in malformed}) == 3
    assert pseudo_text.choose(single)[1].fault == "its markers do not pair up"


def test_generated_texts_are_kept_as_synthetic(trained, tmp_path):
    write_json(tmp_path / "requests-000000.json", [vars(Request("Anna", "born in", "Rome", 1.5))] * 4)
    settings = replace(trained.settings.sampling, samples=32, top_p=1.0)
    models = trained.model, trained.model
    shard = pseudo_text.pseudo_text(trained.store, *models, tmp_path / "requests-000000.json", settings, 0, 0)
    samples, windows = list(read_documents(shard / pseudo_text.TEXTS)), Shards([shard])
    assert len(samples) == 128 and all(s.source == "synthetic" and s.gold is None for s in samples)
    model = Model.load(trained.model)
    taught = [Prompts(model.vocabulary, model.schema).read(list(window.better)).text for window in windows]
    groups = [{s.meta["role"]: s.text for s in samples[first : first + 32]} for first in range(0, 128, 32)]
    assert any(taught) and taught == [own["x+"] if "x-" in own else "" for own in groups if "x+" in own]


def test_a_bad_round_is_not_chosen(tmp_path):
    rounds = [result.Round(number, tmp_path, tmp_path / str(number)) for number in range(4)]
    for done, f1 in zip(rounds, (0.5, 0.7, 0.7, 0.1), strict=True):
        write_json(done.dev, {"f1": f1})
    assert result.best(rounds).number == 1
