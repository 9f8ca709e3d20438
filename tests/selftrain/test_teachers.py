"""Teachers, folds and distant labels, with the algorithm's steps run directly."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dure_core import DureError, Extractor, read_documents, write_documents
from dure_core.documents.schema import RelationType, Schema
from dure_core.files import read_json, write_json
from dure_core.model.saved import SCHEMA
from dure_core.model.windows import to_windows
from dure_core.selftrain import algorithm, corpora, teaching
from dure_core.selftrain.algorithm import Recipe, SelfTraining
from dure_core.selftrain.pseudo_labels import Labels
from dure_core.selftrain.runner import Runner
from dure_core.selftrain.teaching import Teacher
from dure_core.settings import Settings
from dure_core.store import copy_files
from dure_core.training.shards import Shards
from tests.samples import documents, easy

BRIEF = {"rounds": 1, "round_steps": 2, "triples": 0}


class Recording(Runner):
    def __init__(self, store):
        super().__init__(store)
        self.jobs = {}

    def train(self, title, jobs, dev):
        self.jobs[title] = jobs
        return super().train(title, jobs, dev)


@pytest.fixture
def rounds(trained, quick):
    def run(split=trained.split, given=(), **changes):
        run.runner = Recording(trained.store)
        recipe = Recipe(split, Settings.of("cpu", quick | BRIEF | changes), None, teachers=given)
        return list(SelfTraining(run.runner, recipe).rounds())

    return run


def triples(windows, least=0.5):
    return {
        (w.document, w.entities[h], w.entities[t], r)
        for w in windows
        for h, t, r, target in zip(w.heads, w.tails, w.relations, w.targets, strict=True)
        if target > least
    }


@pytest.mark.parametrize("softness", [0, 0.5])
def test_pseudo_labels_are_what_the_extractor_predicts(trained, rounds, softness):
    done = rounds(label_softness=softness)[1]
    predicted = Extractor.load(trained.model).extract(read_documents(corpora.unlabelled_shards(trained.split)))
    assert [(w.targets > 0.5).sum() for w in Shards(done.labels)] == [len(d.relations) for d in predicted]
    assert +Counter(done.summary()["pseudo_labels"]) == Counter(r.type for d in predicted for r in d.relations)
    assert len(predicted) == 24 and all(d.relations for d in predicted)


label_tables = st.dictionaries(st.tuples(*[st.integers(0, 2)] * 4), st.floats(0.01, 1), max_size=12)


@given(st.lists(label_tables, min_size=1, max_size=3))
def test_the_sparse_mean_is_the_dense_mean(tables):
    dense, sparse = np.zeros((2, 3, 3, 3, 3))
    for table in tables:
        for place, target in table.items():
            dense[place] += target / len(tables)
    parts = [Labels(np.array(list(t), np.int32).reshape(-1, 4), np.array(list(t.values()), np.float32)) for t in tables]
    mean = Labels.mixed(parts, [[1 / len(tables)] * 3] * len(tables))
    sparse[tuple(mean.triples.T)] = mean.targets
    np.testing.assert_allclose(sparse, dense, atol=1e-6)
    assert mean.triples.tolist() == np.argwhere(dense).tolist()


@given(documents(), st.integers(32, 96))
def test_labels_reach_the_windows_that_gold_labels_would_and_leave_gold_alone(vocabulary, schema, document, size):
    gold, bare = (to_windows([d], vocabulary, schema, size) for d in (document, replace(document, relations=None)))
    rows = sorted({(0, int(r.head[1:]), int(r.tail[1:]), schema.index[r.type]) for r in document.relations})
    labels = Labels(np.array(rows, np.int32).reshape(-1, 4), np.full(len(rows), 0.7, np.float32))
    assert [triples([w]) for w in labels.taught(bare)] == [triples([w]) for w in gold]
    assert [w.targets.tolist() for w in labels.taught(gold)] == [w.targets.tolist() for w in gold]


def test_the_fallback_teacher_comes_only_with_enough_text_and_no_other(trained, rounds, backbone, monkeypatch):
    own = {"fallback_teacher": backbone, "teacher_learning_rate": 0, "epochs": 0.1}
    assert not rounds(**own)[1].teachers
    monkeypatch.setattr(algorithm, "_WORTH_A_TEACHER", 24)
    assert [teacher.name for teacher in rounds(**own)[1].teachers] == [f"{backbone}, seed 1"]
    assert [teacher.name for teacher in rounds(given=(("earlier", trained.model),), **own)[1].teachers] == ["earlier"]
    assert Settings.of("cpu").of_teachers(True) and not Settings.of("cpu", {"teachers": "none"}).of_teachers(True)


def test_other_unlabelled_text_trains_only_the_student_again(trained, rounds, backbone, data, tmp_path):
    write_documents(easy(5, 11), tmp_path / "other.jsonl")
    sources = corpora.Sources([data / "labelled.jsonl"], [data / "dev.jsonl"], [tmp_path / "other.jsonl"], [], None)
    splits = trained.split, corpora.prepare(trained.store, sources, trained.settings.data)
    (first, done), (again, redone) = (rounds(split, teachers=[backbone], epochs=0.1) for split in splits)
    assert first.model == again.model and done.teachers == redone.teachers != ()
    assert done.model != redone.model and len(Shards(redone.labels)) == 5
    keys = {SelfTraining(Runner(trained.store), Recipe(split, trained.settings, None)).key() for split in splits}
    assert len(keys) == 2


def test_teachers_have_seeds_of_their_own_and_their_mean_teaches(trained, rounds, backbone):
    first, done = rounds(
        teachers=[backbone], teacher_learning_rate=0, label_softness=2, given=(("earlier", trained.model),)
    )
    (job,) = rounds.runner.jobs["Teachers' training"]
    assert job.training.seed == 1 and not job.training.generator
    assert [teacher["name"] for teacher in done.summary()["teachers"]] == ["earlier", f"{backbone}, seed 1"]
    alone = [rounds(given=((t.name, t.model),), label_softness=2)[1].labels for t in done.teachers]
    totals = [sum(w.targets.sum() for w in Shards(labels)) for labels in (done.labels, *alone)]
    assert totals[0] == pytest.approx(np.mean(totals[1:])) and totals[1] != totals[2]
    assert rounds.runner.jobs["Round 1: training"][0].start == first.training[-1]


def test_a_teacher_of_another_schema_teaches_what_it_knows(trained, rounds, tmp_path):
    def renamed(*names):
        (folder := tmp_path / "-".join(names)).mkdir()
        copy_files(trained.model, folder)
        write_json(folder / SCHEMA, Schema([RelationType(n, n) for n in names], ["LOC", "PER"]).to_record())
        return (("renamed", folder),)

    # This teacher calls every birth work, and knows nothing of births.
    own, taught = (rounds(given=given)[1].summary()["pseudo_labels"] for given in ((), renamed("works in", "other")))
    assert taught == {"born in": own["born in"], "works in": own["born in"]} != own
    with pytest.raises(DureError, match="renamed knows none"):
        rounds(given=renamed("a", "b"))


def test_folds_bring_back_missing_labels_from_models_that_never_saw_them(trained, rounds, data, tmp_path):
    labelled = list(easy(60, 1))
    for document in labelled[::5]:
        document.relations = []
    write_documents(labelled, tmp_path / "labelled.jsonl")
    write_documents(easy(20, 7), tmp_path / "distant.jsonl")
    sources = corpora.Sources([tmp_path / "labelled.jsonl"], [data / "dev.jsonl"], [], [], None)
    split = corpora.prepare(
        trained.store, replace(sources, distant=[tmp_path / "distant.jsonl"]), trained.settings.data
    )
    rounds(split, folds=2, generator=False, finder=False, epochs=12, distant_epochs=15)
    jobs = rounds.runner.jobs
    seen = [{w.document for w in Shards([job.labelled])} for job in jobs["Round 1: folds"]]
    assert seen == [set(range(1, 60, 2)), set(range(0, 60, 2))]
    given, mended = (triples(Shards([jobs[title][0].labelled])) for title in ("Base training", "Round 1: training"))
    assert len(given) == 48 and given < mended and len({document for document, *_ in mended - given}) >= 10
    (pretraining,) = jobs["Base pre-training on distant labels"]
    assert len(Shards([pretraining.labelled])) == 20 and jobs["Base training"][0].start.name.startswith("trained-")


def test_crest_and_cast_keep_labels_by_frequency_and_by_dev_scores(rounds, tmp_path):
    schema = Schema([RelationType(name, name) for name in "abcd"])
    assert teaching.rebalanced_chances({"a": 1000, "b": 1, "c": 125}, schema) == pytest.approx([0.1, 1, 0.5, 1])
    write_json(tmp_path / "dev", {"per_relation": {"a": {"precision": 0.8, "recall": 0.25}}})
    assert teaching.adaptive_chances([Teacher("", tmp_path, tmp_path, tmp_path / "dev")], schema) == pytest.approx(
        [0.6, 0, 0, 0]
    )
    first, done = rounds(keeping="adaptive")
    assert read_json(first.dev)["recall"] == 1 and not any(done.summary()["pseudo_labels"].values())


def test_without_pseudo_labels_a_round_says_that_teachers_go_unused(rounds, backbone, caplog):
    assert not rounds(pseudo_labels=False, teachers=backbone)[1].labels and "teachers are not used" in caplog.text
