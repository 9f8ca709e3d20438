"""The knowledge graph: facts merged across documents, and the files that hold them."""
