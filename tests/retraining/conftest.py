from types import SimpleNamespace

import pytest

from dure_core import Document
from dure_core.documents.formats.jsonl import to_record
from dure_core.files import write_json
from dure_flows.retraining.config import Config
from dure_flows.retraining.intake import take_in
from tests.samples import write_lines


@pytest.fixture
def inbox(tmp_path, home, backbone):
    """A folder to drop files into, and the intake that reads it."""
    folder = tmp_path / "inbox"
    folder.mkdir()

    def drop(name, *records):
        return write_lines(folder / name, *(to_record(r) if isinstance(r, Document) else r for r in records))

    def take(**changes):
        config = {"inbox": "inbox", "settle_seconds": 0, "settings": {"backbone": str(backbone)}} | changes
        write_json(tmp_path / "schedule.json", config)
        corpus, refusal = take_in(Config.load(str(tmp_path / "schedule.json")))
        return SimpleNamespace(corpus=corpus, refusal=refusal, rows=corpus.current(len(corpus)), batches=len(corpus))

    return SimpleNamespace(folder=folder, drop=drop, take=take)
