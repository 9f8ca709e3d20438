import pytest

from dure_core import write_documents
from dure_core.documents.schema import RelationType, Schema
from dure_core.files import fingerprint, write_json
from dure_core.revision import layout
from tests.samples import write_lines


@pytest.fixture
def audited(tmp_path):
    """Write an audit's folder from documents and lists of (document, head, tail, type), without training."""

    def write(documents, **lists):
        (folder := tmp_path / "audit").mkdir(exist_ok=True)
        write_documents(documents := list(documents), tmp_path / "original.jsonl")
        write_documents(documents, folder / layout.CORPUS)
        kinds = [RelationType(kind, kind, symmetric=kind == "knows") for kind in ("born in", "works in", "knows")]
        write_json(folder / layout.SCHEMA, Schema(kinds).to_record())
        write_json(folder / layout.SUMMARY, {"version": 1, "originals": [fingerprint([tmp_path / "original.jsonl"])]})
        for kind, name in layout.LISTS.items():
            records = (dict(zip(("document", "head", "tail", "type"), row, strict=True)) for row in lists.get(kind, ()))
            write_lines(folder / name, *(r | {"score": 0.5, "evidence": [{"start": 0, "end": 20}]} for r in records))
        return folder

    return write
