"""Commands that use a saved model: extract and generate."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from dure_core.documents.corpus import read_inputs, write_documents
from dure_core.documents.document import Document
from dure_core.errors import DureError
from dure_core.extractor import Extractor
from dure_core.files import read_json
from dure_core.model.saved import SETTINGS, Model, load_architecture
from dure_core.selftrain.pseudo_text import described, write_samples
from dure_core.selftrain.requests import Request
from dure_core.settings import Settings
from dure_flows.adapters import console, storage
from dure_flows.cli.corpora import inputs_apart_from

if TYPE_CHECKING:
    from dure_core.selftrain.comparison import Candidate


def _folder(model: str) -> Path:
    if model.startswith("models:/"):
        from dure_flows.adapters.tracking import registry

        return registry.find(model).model()
    return storage.local(model)


def find_model(model: str) -> "Candidate":
    """A model with what its training left beside it."""
    from dure_core.selftrain.comparison import Candidate

    if model.startswith("models:/"):
        from dure_flows.adapters.tracking import registry
        from dure_flows.promotion import candidate

        return candidate(registry.find(model))
    folder, run = storage.model_and_run(model)
    load_architecture(folder)  # says so if it is no model
    return Candidate(model, folder, run, folder.stat().st_mtime)


def extract(options: Namespace) -> None:
    files = inputs_apart_from(options.out, options.corpus)
    extractor = Extractor.load(_folder(options.model), options.device)
    total, triples = sum(1 for _ in read_inputs(files)), 0  # every fault shows before the slow part
    with storage.output(options.out) as out, console.progress("Extracting") as progress:

        def counted() -> Iterator[Document]:
            nonlocal triples
            progress(0, total)
            for done, document in enumerate(extractor.stream(read_inputs(files, quiet=True)), 1):
                triples += len(document.relations or ())
                progress(done, total)
                yield document

        write_documents(counted(), out, "leaderboard" if options.format == "docred" else options.format)
    console.say(f"Wrote {triples} triples from {total} documents to {options.out}")


def generate(options: Namespace) -> None:
    folder, (head, relation, tail) = _folder(options.model), options.triple
    model = Model.load(folder, options.device, generator=True)
    trained = read_json(folder / SETTINGS)
    changes = {key: getattr(options, key) for key in ("samples", "temperature", "seed")}
    settings = Settings.of(changes=changes | {key: trained[key] for key in ("top_p", "max_tokens")})
    for name in (head, tail):
        if not model.vocabulary.text(model.vocabulary.tokens(name)).strip():
            raise DureError(f"The generator's vocabulary cannot write the name {name!r}.")
    request = Request(head, model.schema.find(relation).id, tail, settings.sampling.temperature)
    samples = write_samples(model, [request], settings.sampling, settings.training.seed)[0]
    documents = [described(model, sample, "") for sample in samples]
    rows = [(d.meta["fault"] or f"{d.meta['score']:.2f}", d.text) for d in documents]
    console.print_table(["Score", "Synthetic text"], rows)
