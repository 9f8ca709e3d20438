import json
import random
from dataclasses import replace

from dure_core import Extractor, read_documents, write_documents
from dure_flows.adapters import storage
from dure_flows.retraining import corpus as lasting
from dure_flows.retraining.output import Edition, Update
from tests.samples import easy


def triples(documents):
    names = {(d.id, e.id): e.name for d in documents for e in d.entities}
    return {(d.id, names[d.id, r.head], r.type, names[d.id, r.tail]) for d in documents for r in d.relations}


def test_the_output_is_always_a_full_extraction_and_the_changes_add_up_to_it(inbox, trained, tmp_path, monkeypatch):
    monkeypatch.setattr(lasting, "PART_DOCUMENTS", 3)
    extractor, rng, versions = Extractor.load(trained.model), random.Random(0), easy(99, 1, labelled=False)
    out, edition, summed, work = storage.place(str(tmp_path / "out")), Edition(), set(), []

    def extract(model, file):
        """The second model finds only one of the two relations."""
        found = extractor.extract(read_documents(file))
        return [replace(d, relations=[r for r in d.relations if model == "a" or r.type == "born in"]) for d in found]

    for week, model in enumerate("aaabba", 1):
        names = rng.sample("abcdefghijkl", 7)
        inbox.drop(
            f"{week}.jsonl",
            *(replace(next(versions), id=n) for n in names[2:]),
            *({"id": n, "withdrawn": True} for n in names[:2]),
        )
        taken = inbox.take()
        wanted = Edition(week, model, "", week)
        for _ in range(2):  # the second time as after a kill, with the output already replaced
            update, extracted = Update(taken.corpus, out, edition, wanted), {}
            for part in update.to_extract:
                extracted[part] = tmp_path / f"{part}.jsonl"
                write_documents(
                    extract(model, taken.corpus.export(update.rows[part], tmp_path / "in")), extracted[part]
                )
            update.list_changes(extracted, tmp_path)
            update.apply(extracted)
        work.append(sum(len(update.rows[part]) for part in extracted) == len(taken.rows))
        for change in map(json.loads, update.changes.read().splitlines()):
            triple = tuple(change[key] for key in ("document", "head", "type", "tail"))
            assert (triple in summed) == (change["change"] == "removed")
            summed ^= {triple}
        written, edition = list(read_documents(tmp_path / "out/documents")), wanted
        assert sorted(d.id for d in written) == sorted(taken.rows)
        assert (
            summed
            == triples(written)
            == triples(extract(model, taken.corpus.export(taken.rows.values(), tmp_path / "in")))
        )
    assert work == [True, False, False, True, False, True]
