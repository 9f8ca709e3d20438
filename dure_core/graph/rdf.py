"""The graph as N-Triples, which every Turtle parser reads too. A fact's sources hang on its `rdf:Statement`."""

import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any, TextIO
from urllib.parse import quote

from dure_core.documents.corpus import in_blocks
from dure_core.graph.merging import Graph


def write(graph: Graph, stream: TextIO) -> None:
    import rdflib

    for block in in_blocks(_statements(graph), 10_000):
        part = rdflib.Graph("SimpleMemory")
        for statement in block:
            part.add(statement)
        stream.writelines(f"{line}\n" for line in sorted(part.serialize(format="nt").split("\n")) if line)


def _statements(graph: Graph) -> Iterator[tuple[Any, Any, Any]]:
    from rdflib import PROV, RDF, RDFS, Literal, Namespace, URIRef

    def iri(kind: str, name: str) -> URIRef:
        """A name that is a web address stays one."""
        is_address = re.match("https?://", name)
        return URIRef(quote(name, safe=":/#?&=%+,;@()") if is_address else f"urn:dure:{kind}:{quote(name, safe=':')}")

    own = Namespace("urn:dure:term:")
    for node in graph.nodes():
        yield iri("entity", node.id), RDF.type, iri("type", node.type)
        yield iri("entity", node.id), RDFS.label, Literal(node.name)
    for fact in graph.facts():
        triple = iri("entity", fact.head), iri("relation", fact.type), iri("entity", fact.tail)
        key = hashlib.blake2b(json.dumps(fact[:3]).encode(), digest_size=12).hexdigest()
        statement = iri("fact", key)
        yield triple
        yield statement, RDF.type, RDF.Statement
        yield from zip([statement] * 3, (RDF.subject, RDF.predicate, RDF.object), triple, strict=True)
        for source in fact.sources:
            document, finding = iri("document", source["document"]), iri("finding", f"{key}:{source['document']}")
            yield statement, PROV.wasDerivedFrom, document
            yield statement, own.finding, finding
            yield finding, own.document, document
            yield finding, own.source, Literal(source["source"])
            if source["score"] is not None:
                yield finding, own.score, Literal(source["score"])
            for span in source["evidence"]:
                sentence = iri("sentence", f"{source['document']}:{span['start']}-{span['end']}")
                yield finding, own.evidence, sentence
                yield from ((sentence, own[name], Literal(value)) for name, value in span.items())
