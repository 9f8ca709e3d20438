"""Print a corpus's triples by name: python examples/triples.py MODEL CORPUS"""

import sys

from dure_core import Extractor, read_documents

model, corpus = sys.argv[1:]
extractor = Extractor.load(model)
for document in extractor.stream(read_documents(corpus)):
    names = {entity.id: entity.name for entity in document.entities}
    for relation in document.relations:
        kind = extractor.schema.name_of(relation.type)
        print(f"{document.id}: {names[relation.head]} | {kind} | {names[relation.tail]} ({relation.score:.2f})")
