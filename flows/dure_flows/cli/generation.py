"""The generate command."""

import tempfile
from argparse import Namespace
from pathlib import Path

from dure_core.errors import DureError
from dure_core.files import read_json
from dure_core.model.pretrained import can_write
from dure_core.model.saved import SCHEMA, SETTINGS, Model, load_architecture
from dure_core.selftrain.pseudo_text import described, write_samples
from dure_core.selftrain.requests import Request
from dure_core.selftrain.writers import pretrained_writer, writer_of
from dure_core.settings import Settings
from dure_core.store import Store
from dure_flows.adapters import console
from dure_flows.adapters.models import model_folder


def _pretrained(backbone: str, model: Path, device: str | None) -> Model:
    if not can_write(backbone):
        raise DureError(f"{model} has no generator, and {backbone} cannot write. Train with generator_backbone.")
    with tempfile.TemporaryDirectory() as scratch:
        return Model.load(pretrained_writer(Store(Path(scratch)), backbone, model / SCHEMA), device, generator=True)


def generate(options: Namespace) -> None:
    folder, (head, relation, tail) = model_folder(options.model), options.triple
    learnt = load_architecture(folder).generator
    model, trained = Model.load(folder, options.device, generator=learnt), read_json(folder / SETTINGS)
    kind = model.schema.find(relation).id
    changes = {key: getattr(options, key) for key in ("samples", "temperature", "seed")}
    settings = Settings.of(changes=changes | {key: trained[key] for key in ("top_p", "max_tokens")})
    writer = (
        model if learnt else _pretrained(trained["generator_backbone"] or trained["backbone"], folder, options.device)
    )
    for name in (head, tail):
        if not writer.prompts.vocabulary.text(writer.prompts.vocabulary.tokens(name)).strip():
            raise DureError(f"The generator's vocabulary cannot write the name {name!r}.")
    request = Request(head, kind, tail, settings.sampling.temperature)
    samples = write_samples(writer_of(writer), model, [request], settings.sampling, settings.training.seed)[0]
    documents = [described(model, sample, "") for sample in samples]
    rows = [(d.meta["fault"] or f"{d.meta['score']:.2f}", d.text) for d in documents]
    console.print_table(["Score", "Synthetic text"], rows)
