"""The network that a run starts from: the backbone's, or an earlier model's, extended to today's relations."""

from pathlib import Path

import torch

from dure_core.documents.schema import Schema
from dure_core.model import saved
from dure_core.model.network import Network
from dure_core.model.pretrained import pretrained_network, pretrained_shape
from dure_core.settings import ModelSettings
from dure_core.steps import step


def mismatch(parent: Path, settings: ModelSettings) -> str | None:
    """Why training with these settings cannot start from a model, if it cannot."""
    architecture = saved.load_architecture(parent)
    if architecture.head != settings.head:
        return f"its head is {architecture.head}, not {settings.head}"
    if architecture.shape != pretrained_shape(settings.backbone):
        return f"its backbone is not {settings.backbone}"
    return None


@step(version=1)
def initial(out: Path, lexicon: Path, settings: ModelSettings, generator: bool, seed: int, parent: Path | None) -> None:
    """Whatever the parent lacks, such as a generator or a relation, starts as it would without one."""
    schema = Schema.load(lexicon / saved.SCHEMA)
    torch.manual_seed(seed)
    network = pretrained_network(settings.backbone, settings.head, len(schema.relations), settings.window, generator)
    if parent:
        _inherit(network, schema, parent)
    saved.save_network(out, network.architecture, network.state_dict())


def _inherit(network: Network, schema: Schema, parent: Path) -> None:
    generator = network.architecture.generator and saved.load_architecture(parent).generator
    weights, known = saved.load_network(parent, generator).state_dict(), Schema.load(parent / saved.SCHEMA).index
    # Row 0 is the threshold class.
    rows = [(0, 0), *((n + 1, known[kind] + 1) for kind, n in schema.index.items() if kind in known)]
    ours, theirs = map(list, zip(*rows, strict=True))
    layer = "classifier.scorer.output" if network.classifier.light else "classifier.scorer"
    for name in (f"{layer}.weight", f"{layer}.bias"):
        extended = network.state_dict()[name].clone()
        extended[ours] = weights[name][theirs]
        weights[name] = extended
    network.load_state_dict(weights, strict=False)
