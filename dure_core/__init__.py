"""Document-level relation extraction by dual self-training: the method, as a library."""

from typing import TYPE_CHECKING

from dure_core.documents.corpus import read_documents
from dure_core.documents.document import Document, Entity, Mention, Relation
from dure_core.documents.writing import write_documents
from dure_core.errors import DureError

if TYPE_CHECKING:
    from dure_core.extractor import Extractor

__all__ = [
    "Document",
    "DureError",
    "Entity",
    "Extractor",
    "Mention",
    "Relation",
    "read_documents",
    "write_documents",
]


def __getattr__(name: str) -> object:
    # Importing torch takes seconds, which a program that only reads documents should not pay.
    if name == "Extractor":
        from dure_core.extractor import Extractor

        return Extractor
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
