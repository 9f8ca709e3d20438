"""The network that a run starts from: the backbone's, or an earlier model's, extended to today's schema."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from dure_core.documents.schema import Schema
from dure_core.model import saved
from dure_core.model.network import Network
from dure_core.model.pretrained import pretrained_architecture, pretrained_network
from dure_core.settings import ModelSettings
from dure_core.steps import step


def mismatch(parent: Path, settings: ModelSettings) -> str | None:
    """Why training with these settings cannot start from a model, if it cannot."""
    architecture = saved.load_architecture(parent)
    if architecture.head != settings.head:
        return f"its head is {architecture.head}, not {settings.head}"
    wanted = pretrained_architecture(replace(settings, window=None), Schema([]), False)
    if (architecture.hub or architecture.shape) != (wanted.hub or wanted.shape):
        return f"its backbone is not {settings.backbone}"
    return None


@step(version=2)
def initial(out: Path, lexicon: Path, settings: ModelSettings, generator: bool, seed: int, parent: Path | None) -> None:
    """Whatever the parent lacks, such as a generator or a relation, starts as it would without one."""
    schema = Schema.load(lexicon / saved.SCHEMA)
    torch.manual_seed(seed)
    network = pretrained_network(settings, schema, generator)
    if parent:
        _inherit(network, schema, parent)
    saved.save_network(out, network.architecture, network.state_dict())


def _inherit(network: Network, schema: Schema, parent: Path) -> None:
    ours, theirs = network.architecture, saved.load_architecture(parent)
    generator = ours.generator and theirs.generator and ours.shape == theirs.shape
    weights, known = saved.load_network(parent, generator).state_dict(), Schema.load(parent / saved.SCHEMA)
    # The rows of each output layer, today and in the parent. None is the threshold class.
    relations = "classifier.scorer.output" if network.classifier.light else "classifier.scorer"
    layers: dict[str, list[Sequence[str | None]]] = {relations: [[None, *s.index] for s in (schema, known)]}
    if ours.type_count and theirs.type_count:
        layers["finder.types"] = [s.entity_types or () for s in (schema, known)]
    for layer, (rows, inherited) in layers.items():
        shared = [row for row in rows if row in inherited]
        for name in (f"{layer}.weight", f"{layer}.bias"):
            extended = network.state_dict()[name].clone()
            extended[list(map(rows.index, shared))] = weights[name][list(map(inherited.index, shared))]
            weights[name] = extended
    network.load_state_dict(weights, strict=False)
