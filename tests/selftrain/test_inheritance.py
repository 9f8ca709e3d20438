import shutil
from dataclasses import replace

import torch
from safetensors.torch import load_file

from dure_core.documents.schema import RelationType, Schema
from dure_core.files import write_json
from dure_core.model.saved import WEIGHTS
from dure_core.selftrain import inheritance, tokenising


def test_a_new_relation_extends_the_parent_and_a_generator_can_be_added(trained, tmp_path):
    model, name = trained.settings.model, "classifier.scorer.output.weight"
    kinds = ["advises", "works in", "born in"]
    write_json(
        tmp_path / "schema.json",
        Schema([RelationType(kind, kind) for kind in kinds], ["LOC", "ORG", "PER"]).to_record(),
    )
    lexicon = tokenising.lexicon(trained.store, model, tmp_path / "schema.json")
    parent = load_file(trained.model / WEIGHTS)
    child = load_file(inheritance.initial(trained.store, lexicon, model, True, 0, trained.model) / WEIGHTS)
    assert torch.equal(child[name][[0, 3, 2]], parent[name]) and len(child[name]) == 4
    assert all(
        torch.equal(child[key], parent[key]) for key in parent if "scorer.output" not in key and "types" not in key
    )
    assert torch.equal(child["finder.types.weight"][[0, 2]], parent["finder.types.weight"])

    plain = inheritance.initial(trained.store, trained.job.lexicon, model, False, 0, trained.model)
    plain = shutil.copytree(plain, tmp_path / "plain")
    shutil.copy(trained.model / "schema.json", plain)
    grafted = load_file(inheritance.initial(trained.store, trained.job.lexicon, model, True, 0, plain) / WEIGHTS)
    assert (
        torch.equal(grafted[name], parent[name]) and grafted.keys() == parent.keys() > load_file(plain / WEIGHTS).keys()
    )


def test_another_head_or_backbone_is_a_mismatch(trained):
    model = trained.settings.model
    assert inheritance.mismatch(trained.model, model) is None
    assert "head" in inheritance.mismatch(trained.model, replace(model, head="atlop"))
    assert "backbone" in inheritance.mismatch(trained.model, replace(model, backbone="google/flan-t5-small"))
