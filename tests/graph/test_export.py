import csv
import json
from dataclasses import replace

import pytest
import rdflib

from dure_core import DureError, write_documents
from dure_core.graph.nodes import Naming, read_aliases
from tests.samples import marked

ODD = 'x" ; <y>\n\\z'


def stating(head, id, score):
    document = marked(f"First page.\f[{head}:PER] is in [Rome:LOC].", (head, "is in", "Rome"), id=id)
    relation = replace(document.relations[0], source="model", score=score, evidence=[(12, len(document.text))])
    return replace(document, relations=[relation])


CORPUS = [stating("Ada Byron", "a", 0.5), stating("ada  BYRON", "b", 0.75), stating("Byron", "c", 0.5)]
CORPUS += [stating("Byron", ODD, 0.5)]


def test_neo4j_gets_each_fact_once_with_its_sources(tmp_path):
    write_documents(CORPUS, tmp_path / "graph", "neo4j")
    nodes, edges = (list(csv.DictReader(f.read_text().splitlines())) for f in sorted((tmp_path / "graph").iterdir()))
    assert len(nodes) == 4 and {e[end] for e in edges for end in (":START_ID", ":END_ID")} == {
        n["id:ID"] for n in nodes
    }
    assert [(e["documents:int"], e["score:double"]) for e in edges] == [("2", "0.75"), ("1", "0.5"), ("1", "0.5")]
    sources = [source for edge in edges for source in json.loads(edge["sources"])]
    assert [source["document"] for source in sources] == ["a", "b", "c", ODD]
    assert sources[0]["evidence"] == [{"start": 12, "end": 33, "text": "Ada Byron is in Rome.", "page": 2}]
    (tmp_path / "graph/notes.txt").touch()
    with pytest.raises(DureError, match="would be replaced"):
        write_documents(CORPUS, tmp_path / "graph", "neo4j")


def test_rdf_answers_a_query(tmp_path):
    write_documents(CORPUS, tmp_path / "a.ttl")
    query = """select ?score { <urn:dure:entity:PER:ada%20byron> ?relation ?place . ?place rdfs:label "Rome" .
        [] rdf:subject <urn:dure:entity:PER:ada%20byron> ; <urn:dure:term:finding>/<urn:dure:term:score> ?score }"""
    assert sorted(float(row.score) for row in rdflib.Graph().parse(tmp_path / "a.ttl").query(query)) == [0.5, 0.75]


@pytest.mark.parametrize(
    ("mention", "merges"),
    [
        *((name, True) for name in ("Ada Byron:PER", "London:LOC", "US:LOC", "aspirin:Drug", "毛泽东:PER")),
        *(
            (name, False)
            for name in ("Byron:PER", "Dr. de Vries:Person", "Byron:Poet", "She:PER", "it:ORG", "the firm:ORG")
        ),
    ],
)
def test_only_a_full_name_merges_documents(mention, merges):
    a, b = (marked(f"[{mention}]", id=name) for name in "ab")
    naming = Naming(person_types=["Poet"])
    assert (naming.id_of(a, a.entities[0]) == naming.id_of(b, b.entities[0])) == merges


def test_a_kb_id_comes_before_an_alias_and_an_alias_before_the_name(tmp_path):
    (tmp_path / "a.csv").write_text("Alias;ID;Type\nNYC;Q60;\nParis;Q90;LOC\n")
    document, naming = marked("[nyc:LOC] [Paris:ORG] [Paris.:X] [NYC:X]"), Naming(read_aliases(tmp_path / "a.csv"))
    document.entities[2].kb_id, document.entities[3].kb_id = "9606", "Q1"
    assert [naming.id_of(document, e) for e in document.entities] == ["Q60", "ORG:paris", "X:9606", "Q1"]
    (tmp_path / "a.csv").write_text("alias,id\nNYC,Q60\nnyc,Q1\n")
    with pytest.raises(DureError, match="line 3: 'nyc' already stands for 'Q60'"):
        read_aliases(tmp_path / "a.csv")
