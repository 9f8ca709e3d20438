from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dure_core import Extractor, Relation, write_documents
from dure_core.documents.schema import RelationType, Schema
from dure_core.evaluation.calibration import Calibration, sigmoid
from dure_core.evaluation.rule_mining import gainful
from dure_core.files import read_json, write_json
from dure_core.model import saved
from dure_core.model.adjustment import Adjustment, Rule
from dure_core.model.batch import Batch
from dure_core.model.windows import to_windows
from dure_core.selftrain import fitting
from dure_core.store import copy_files
from tests.samples import documents, easy, named_triples

SCHEMA = Schema([RelationType("a", "a"), RelationType("b", "b"), RelationType("s", "s", symmetric=True)])
kinds = st.sampled_from("abs")
rules = st.builds(Rule, st.sampled_from(["same", "inverse"]), kinds, st.none(), kinds, st.floats(0, 2)) | st.builds(
    Rule, st.just("chain"), kinds, kinds, kinds, st.floats(0, 2)
)


@given(st.lists(documents(), min_size=1, max_size=2), st.lists(rules, max_size=3))
def test_rules_give_what_plain_loops_give(vocabulary, texts, chosen):
    windows = to_windows(texts, vocabulary, SCHEMA, 1024)
    batch = Batch.of(windows, torch.device("cpu"))
    margins = torch.randn(batch.pairs.shape[1], 3, generator=torch.Generator().manual_seed(0))
    keys = [(*pair, kind) for pair in batch.pairs.T.tolist() for kind in "abs"]
    before = dict(zip(keys, margins.flatten().tolist(), strict=True))
    after = dict(before)
    for rule, (w, window) in ((rule, own) for rule in chosen for own in enumerate(windows)):
        for a, b in permutations(entities := range(len(window.entities)), 2):
            chains = [
                min(before[w, a, x, rule.given], before[w, x, b, rule.onward or "a"]) for x in {*entities} - {a, b}
            ]
            premises = {
                "same": [before[w, a, b, rule.given]],
                "inverse": [before[w, b, a, rule.given]],
                "chain": chains,
            }
            for key in [(w, a, b, rule.implied), (w, b, a, "s")][: 1 + (rule.implied == "s")]:
                after[key] = max([after[key], *(min(premise, rule.cap) for premise in premises[rule.kind])])
    assert Adjustment(chosen).implied(margins, batch, SCHEMA).flatten().tolist() == pytest.approx(list(after.values()))


def test_only_rules_that_mend_predictions_are_chosen():
    def each(texts, *triples):
        return {(text, *triple) for text in texts for triple in triples}

    found = each(range(10), (0, 1, "in"), (1, 2, "in"), (3, 4, "father"), (5, 6, "head"), (5, 6, "member"))
    missed = each(range(10), (0, 2, "in")) | each(range(8), (4, 3, "child")) | each(range(3), (3, 4, "boss"))
    assert gainful(found | missed, found) == {
        Rule("chain", "in", "in", "in"): 11 / 12,
        Rule("inverse", "father", None, "child"): 9 / 12,
    }
    assert gainful(found | missed, found | missed) == gainful(set(), set()) == {}


def test_offsets_follow_dev_as_far_as_it_has_evidence():
    rng, groups = np.random.default_rng(0), np.repeat([0, 1, 2], [4000, 4000, 4])
    margins = rng.uniform(-2, 2, len(groups))
    correct = rng.random(len(groups)) < sigmoid(margins + np.array([0, 1, 5])[groups])
    assert Calibration().offsets(margins, correct, groups, 4) == pytest.approx([0, 1, 0.15, 0], abs=0.15)


def test_a_model_learns_from_dev_what_its_labels_lacked_and_keeps_to_the_schema(trained, tmp_path):
    dev = list(easy(30, 8))
    for document in dev:
        document.relations = [*document.relations, Relation("e0", "e1", "works in"), Relation("e1", "e0", "born in")]
    write_documents(dev, tmp_path / "dev.jsonl")
    model = fitting.adjusted(trained.store, trained.model, tmp_path / "dev.jsonl")
    assert Rule("same", "born in", None, "works in") in [replace(r, cap=0) for r in saved.load_adjustment(model).rules]
    allowed = [{triple for triple in named_triples(d) if triple[0] == d.name_of(d.entities[0])} for d in dev]
    assert list(map(named_triples, Extractor.load(model).extract(dev))) == allowed
    assert list(map(named_triples, Extractor.load(trained.model).extract(dev))) != allowed


def test_a_model_of_format_1_extracts_as_before(trained, tmp_path):
    copy_files(trained.model, tmp_path)
    manifest = read_json(tmp_path / saved.MANIFEST)
    first = {key: manifest[key] for key in ("architecture", "calibration", "raw_calibration")}
    write_json(tmp_path / saved.MANIFEST, first | {"version": 1})
    gold = list(easy(5, 9))
    assert list(map(named_triples, Extractor.load(tmp_path).extract(gold))) == list(map(named_triples, gold))
