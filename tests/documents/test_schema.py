import pytest

from dure_core import DureError
from dure_core.documents.schema import RelationType, Schema
from tests.samples import marked, write_lines


def test_inference_finds_types_symmetry_and_inverses(tmp_path):
    triples = ("A", "wed", "B"), ("B", "wed", "A"), ("A", "owns", "C"), ("C", "owned_by", "A")
    schema = Schema.infer([marked("[A:PER] [B:PER] [C:ORG]", *triples)] * 5)
    assert schema.relations == [
        RelationType("owned_by", "owned by", ["ORG"], ["PER"], inverse="owns"),
        RelationType("owns", "owns", ["PER"], ["ORG"], inverse="owned_by"),
        RelationType("wed", "wed", ["PER"], ["PER"], symmetric=True),
    ]
    assert not schema.given and Schema.load(write_lines(tmp_path / "s.json", schema.to_record())) == schema


def test_a_table_of_names_is_a_schema(tmp_path):
    schema = Schema.load(write_lines(tmp_path / "s.json", {"P19": "place of birth"}))
    assert schema.given and schema.find("place of birth").id == "P19"


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({}, "no relations"),
        ({"relations": [{"id": "a", "head_type": ["PER"]}]}, "Did you mean 'head_types'"),
        ({"relations": [{"id": "a"}, {"id": "a"}]}, "more than once"),
        ({"relations": [{"id": "a", "inverse": "b"}]}, "inverse"),
        ({"entity_types": ["PER"], "relations": [{"id": "a", "tail_types": ["LOC"]}]}, "'LOC'"),
    ],
)
def test_a_bad_schema_is_explained(tmp_path, record, cause):
    with pytest.raises(DureError, match=cause):
        Schema.load(write_lines(tmp_path / "s.json", record))
