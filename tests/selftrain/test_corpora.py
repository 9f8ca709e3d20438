from dataclasses import replace

import pytest

from dure_core import DureError, read_documents, write_documents
from dure_core.files import read_json
from dure_core.selftrain import corpora, holdout
from dure_core.settings import DataSettings
from dure_core.store import Store
from tests.samples import easy, marked


@pytest.fixture
def prepare(tmp_path):
    def run(seen=(), label_share=1, **given):
        for role, documents in given.items():
            write_documents(documents, tmp_path / role)
        files = ([tmp_path / role] * (role in given) for role in ("labelled", "dev", "unlabelled", "test"))
        sources = corpora.Sources(*files, None, seen, distant=[tmp_path / "distant"] * ("distant" in given))
        return corpora.prepare(Store(tmp_path / "steps"), sources, DataSettings(label_share=label_share))

    return run


def ids(corpus):
    return {document.id for document in read_documents(corpus)}


def test_a_document_keeps_its_side_as_the_corpus_grows(prepare):
    documents = list(easy(200, 1))
    small, large = prepare(labelled=documents[:60]), prepare(labelled=documents[::-1])
    assert ids(small / corpora.DEV) < ids(large / corpora.DEV)
    assert ids(small / corpora.TRAIN) < ids(large / corpora.TRAIN)
    assert 15 < len(ids(large / corpora.DEV)) == 200 - len(ids(large / corpora.TRAIN)) < 45


def test_held_out_documents_are_left_out_of_training_and_reported(prepare):
    labelled, dev, test = (list(easy(5, seed)) for seed in (1, 2, 3))
    respaced = replace(test[0], id="copy", text=test[0].text.upper() + " \n")
    split = prepare(labelled=[*labelled, dev[0]], dev=dev, test=test, unlabelled=[respaced, *easy(2, 4, False)])
    assert ids(split / corpora.TRAIN) == {document.id for document in labelled}
    assert ids(corpora.unlabelled_shards(split)) == {"4-0", "4-1"}
    summary = read_json(split / corpora.SUMMARY)
    assert summary["left_out"] == 2 and "'copy'" in " ".join(summary["notices"])


def test_model_output_among_the_labels_is_used_as_unlabelled(prepare):
    (predicted,) = easy(1, 9)
    predicted.relations[0].source = "model"
    split = prepare(labelled=[*easy(3, 1), predicted], dev=[marked("[A:X] [B:X]", ("A", "new", "B"))])
    assert ids(corpora.unlabelled_shards(split)) == {"9-0"} and "9-0" not in ids(split / corpora.TRAIN)
    assert "count as missed: 1 (first: 'new')" in " ".join(read_json(split / corpora.SUMMARY)["notices"])


def test_unusable_corpora_are_explained(prepare):
    with pytest.raises(DureError, match="too few to split"):
        prepare(labelled=easy(1, 1))
    with pytest.raises(DureError, match=r"(?s)no gold relation left.*also in the dev set"):
        prepare(labelled=easy(3, 1), dev=easy(3, 1))


def test_a_promotion_set_is_split_off_only_from_enough_labels_and_lasts(prepare):
    documents = list(easy(900, 1))
    assert not (prepare(labelled=documents[:499]) / corpora.TEST).read_text()
    small, large = prepare(labelled=documents[:500]), prepare(labelled=documents)
    train, dev, test = (ids(large / name) for name in (corpora.TRAIN, corpora.DEV, corpora.TEST))
    assert ids(small / corpora.TEST) < test and 60 < len(test) < 120
    assert len(train | dev | test) == len(train) + len(dev) + len(test) == 900


def test_labels_that_an_ancestor_saw_never_enter_the_promotion_set(prepare):
    documents = list(easy(900, 1))
    parent = prepare(labelled=documents[:499])
    child = prepare(labelled=documents, seen=(parent / holdout.SEEN,))
    test = ids(child / corpora.TEST)
    assert test and test.isdisjoint(document.id for document in documents[:499])
    assert holdout.Seen.load(parent / holdout.SEEN).trained < holdout.Seen.load(child / holdout.SEEN).trained


def test_a_label_share_hides_labels_and_a_smaller_one_keeps_part_of_a_larger(prepare):
    documents, dev = list(easy(40, 1)), list(easy(5, 2))
    quarter, half = (prepare(labelled=documents, dev=dev, label_share=share) for share in (0.25, 0.5))
    kept, hidden = ids(quarter / corpora.TRAIN), list(read_documents(corpora.unlabelled_shards(quarter)))
    assert len(kept) == 10 and kept < ids(half / corpora.TRAIN) and len(ids(quarter / corpora.DEV)) == 5
    assert {d.id for d in hidden} == {d.id for d in documents} - kept and all(d.relations is None for d in hidden)


def test_distant_labels_teach_whatever_made_them_but_never_on_held_out_text(prepare):
    distant, dev = list(easy(3, 5)), list(easy(5, 2))
    distant[0].relations[0].source = "model"
    split = prepare(labelled=easy(5, 1), dev=dev, distant=[*distant, dev[0], *easy(1, 6, labelled=False)])
    assert [len(d.gold) for d in read_documents(split / corpora.DISTANT)] == [1, 1, 1]
    notices = " ".join(read_json(split / corpora.SUMMARY)["notices"])
    assert "distant documents also in the dev set" in notices and "distant documents without labels" in notices
    with pytest.raises(DureError, match="distant corpus has no relation"):
        prepare(labelled=easy(5, 1), dev=dev, distant=easy(2, 6, labelled=False))
