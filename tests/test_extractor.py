import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from dure_core import Document, DureError, Extractor, read_documents
from dure_core.documents.formats.jsonl import to_record
from dure_core.documents.schema import RelationType, Schema
from dure_core.files import read_json, write_json
from dure_core.model import scoring
from dure_core.model.saved import BATCH_TOKENS, MANIFEST, SCHEMA, WEIGHTS, Model
from tests.samples import easy, marked, named_triples, names


def triples(documents):
    return [[(r.head, r.type, r.tail) for r in document.relations] for document in documents]


@pytest.fixture
def copy(trained, tmp_path):
    return shutil.copytree(trained.model, tmp_path / "model")


def test_it_predicts_what_it_learnt_in_order(trained):
    gold = [*easy(20, 7), Document("empty", "", [], []), marked("Only [Anna:PER].")]
    predicted = Extractor.load(trained.model).extract(replace(document, relations=None) for document in gold)
    assert triples(predicted) == triples(gold) and [d.id for d in predicted] == [d.id for d in gold]
    (relation,), document = predicted[0].relations, predicted[0]
    assert relation.source == "model" and 0.5 < relation.score <= 1
    assert relation.evidence == document.sentence_spans()[:1]
    assert document.entities[0].name == document.text.split()[0]


def test_a_result_depends_neither_on_its_batch_nor_on_given_relations(trained):
    extractor, (document,) = Extractor.load(trained.model, precision="fp32"), easy(1, 7)
    other = marked("[Anna:PER] and [Peter:PER] and [Laura:PER] were born in [Rome:LOC], they say, long ago.")
    (alone,), (beside, _) = (
        extractor.extract([document]),
        extractor.extract([to_record(document) | {"relations": 7}, other]),
    )
    assert alone == beside


def test_the_end_of_a_long_document_is_read(trained):
    document = marked("The file is number 5. " * 500 + "[Anna:PER] works in [Rome:LOC].")
    (predicted,) = Extractor.load(trained.model).extract([document])
    found = [r for r in predicted.relations if (r.head, r.tail) == ("e0", "e1")]
    assert found and all(r.evidence == document.sentence_spans()[-1:] for r in found)


def test_a_given_schema_limits_the_types(copy):
    relations = [
        RelationType("born in", "born in", ["LOC"], ["LOC"]),
        RelationType("works in", "works in", ["PER"], ["LOC"]),
    ]
    write_json(copy / SCHEMA, Schema(relations, ["LOC", "PER"]).to_record())
    gold = list(easy(20, 7))
    assert triples(Extractor.load(copy).extract(gold)) == [[t for t in d if t[1] == "works in"] for d in triples(gold)]


def test_scoring_can_keep_only_the_highest_margins(trained, monkeypatch, two_threads):
    monkeypatch.setitem(BATCH_TOKENS, "cpu", 64)
    model = Model.load(trained.model)
    windows = model.windows(list(easy(20, 7)))
    everything, highest = (
        np.sort(scoring.score(model, windows, -np.inf, most, constrained=False).margins) for most in (None, 30)
    )
    assert len(everything) == 80 and highest.tolist() == everything[everything > everything[-31]].tolist()


def test_bad_documents_are_named(trained):
    extractor = Extractor.load(trained.model)
    with pytest.raises(DureError, match=r"'foreign'.*backbone=FacebookAI/xlm-roberta-base"):
        extractor.extract([{"id": "foreign", "text": "北京是中国的首都。"}])
    with pytest.raises(DureError, match="outside the text"):
        extractor.extract([replace(marked("[Anna:PER]"), text="A")])


def test_a_damaged_or_newer_model_is_refused(copy):
    (copy / WEIGHTS).write_bytes((copy / WEIGHTS).read_bytes()[:5000])
    with pytest.raises(DureError, match="damaged"):
        Extractor.load(copy)
    write_json(copy / MANIFEST, read_json(copy / MANIFEST) | {"version": 99})
    with pytest.raises(DureError, match="version is 99"):
        Extractor.load(copy)


def test_a_model_loads_without_the_hub_or_any_service(copy, trained):
    program = (
        "import sys; sys.modules.update(dict.fromkeys(['transformers', 'huggingface_hub', 'prefect', 'mlflow']));"
        "from dure_core import *;"
        "print([d.relations for d in Extractor.load(sys.argv[1]).extract(read_documents(sys.argv[2]))])"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, copy, trained.dev], text=True)
    assert printed.strip() == str(
        [d.relations for d in Extractor.load(trained.model).extract(read_documents(trained.dev))]
    )


def test_it_finds_entities_in_raw_text_unless_they_are_given(trained):
    extractor, gold = Extractor.load(trained.model), list(easy(20, 7))
    found = extractor.extract(document.text for document in gold)
    assert list(map(named_triples, found)) == list(map(named_triples, gold))
    assert {tuple(entity.type for entity in document.entities[:2]) for document in found} == {("PER", "LOC")}
    blank, given = extractor.extract([" ", replace(gold[0], entities=[], relations=None)])
    assert blank.entities == given.entities == []


def test_the_last_page_of_raw_text_is_read_and_quoted(trained):
    text = "The file is number 51. 🙂\r\n\f" * 99 + "Anna works in Rome.\f"
    (found,) = Extractor.load(trained.model).extract(text)
    pages = {span["page"] for relation in to_record(found)["relations"] for span in relation["evidence"]}
    assert ["Anna"] in names(found) and ["Rome"] in names(found) and 100 in pages


@pytest.mark.parametrize("mirror", [{"symmetric": True}, {"inverse": "works in"}])
def test_symmetry_and_inverses_hold(copy, mirror):
    write_json(copy / SCHEMA, {"relations": [{"id": "born in"} | mirror, {"id": "works in"}]})
    model, other = Model.load(copy), int("inverse" in mirror)
    windows = model.windows([marked("[Anna:PER] was born in [Rome:LOC] or [Paris:LOC]."), *easy(1, 7)])
    found = scoring.score(model, windows, -np.inf)
    margins = dict(
        zip(zip(found.groups, found.heads, found.tails, found.relations, strict=True), found.margins, strict=True)
    )
    assert len(set(margins.values())) > 6
    assert all(margin == margins[w, t, h, other] for (w, h, t, r), margin in margins.items() if r == 0)


def test_a_least_score_keeps_the_triples_that_reach_it(trained):
    def scores(least):
        found = Extractor.load(trained.model, min_score=least).extract(easy(20, 7))
        return sorted(relation.score for document in found for relation in document.relations)

    every = scores(0.5)
    above = scores(every[0] + 5e-5)  # scores are rounded to four places
    assert len(every) == 20 and above == [score for score in every if score > every[0]]
