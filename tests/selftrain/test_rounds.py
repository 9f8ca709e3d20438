from collections import Counter
from dataclasses import replace

import pytest

from dure_core import Extractor, read_documents
from dure_core.files import read_json, write_json
from dure_core.model.prompts import Prompts
from dure_core.model.saved import Model
from dure_core.model.vocabulary import END
from dure_core.selftrain import corpora, pseudo_text, result, tokenising
from dure_core.selftrain.pseudo_labels import COUNTS, pseudo_label
from dure_core.selftrain.requests import Request, draw_requests
from dure_core.training.shards import Shards
from tests.samples import marked

LABELLED = [marked("[A:X] [B:Y]", *(("A", kind, "B") for kind in ("learnt", "half", "absent")))]


def test_triples_are_drawn_by_recall_and_heated_by_precision():
    dev = {"learnt": {"recall": 1, "precision": 1}, "half": {"recall": 0.5, "precision": 0.25}}
    drawn = Counter((r.relation, r.temperature) for r in draw_requests(LABELLED, dev, 3000, 0.5, seed=0))
    assert drawn == pytest.approx({("half", 0.75): 1000, ("absent", 0.5): 2000}, abs=80)


def test_perfect_recall_draws_evenly_and_as_many_as_documents():
    dev = {kind: {"recall": 1, "precision": 1} for kind in ("learnt", "half", "absent")}
    drawn = draw_requests(LABELLED * 50, dev, None, 0.7, seed=0)
    assert len(drawn) == 50 and len({request.relation for request in drawn}) == 3


@pytest.mark.parametrize("softness", [0, 0.5])
def test_pseudo_labels_are_what_the_extractor_predicts(trained, softness):
    documents = corpora.unlabelled_shards(trained.split)[0]
    shard = tokenising.tokenise(trained.store, trained.job.lexicon, documents, 64)
    labelled = pseudo_label(trained.store, trained.model, shard, softness)
    predicted = Extractor.load(trained.model).extract(read_documents(documents))
    assert [(w.targets > 0.5).sum() for w in Shards([labelled])] == [len(d.relations) for d in predicted] == [1] * 8
    assert +Counter(read_json(labelled / COUNTS)) == Counter(d.relations[0].type for d in predicted)


def test_samples_are_read_judged_and_ranked(trained, monkeypatch):
    model = Model.load(trained.model, generator=True)
    star, say = [model.vocabulary.marker], model.vocabulary.tokens
    anna, rome = [*star, *say("Anna"), *star], [*star, *say("Rome"), *star]
    rest = say(". The file is number 12.")
    right, wrong = ([*anna, *say(verb), *rome, *rest, END] for verb in ("was born in", "works in"))
    texts = [[*anna, *star, END], right[:-1], [*anna, *say("in Rome"), END], [*star, *star, END], [END], wrong, right]
    monkeypatch.setattr(pseudo_text, "sample", lambda *_: [texts, texts[:5], [texts[0], right, right]])
    request = Request("Anna", "born in", "Rome", 1.0, "PER", "LOC")
    mixed, malformed, single = pseudo_text.write_samples(model, [request] * 3, trained.settings.sampling, 0)
    best, worst = pseudo_text.choose(mixed)
    assert best.document.text.startswith("Anna was born in Rome.") and worst.document.text.startswith("Anna works in")
    assert [entity.type for entity in best.document.entities] == ["PER", "LOC"]
    assert pseudo_text.choose(malformed) is None and len({sample.fault for sample in malformed}) == 3
    assert pseudo_text.choose(single)[1].fault == "its markers do not pair up"


def test_generated_texts_are_kept_as_synthetic(trained, tmp_path):
    write_json(tmp_path / "requests-000000.json", [vars(Request("Anna", "born in", "Rome", 1.5))] * 4)
    settings = replace(trained.settings.sampling, samples=32, top_p=1.0)
    shard = pseudo_text.pseudo_text(trained.store, trained.model, tmp_path / "requests-000000.json", settings, 0, 0)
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
