"""A model with all that it needs to run, and the versioned folder that holds it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from dure_core.documents.document import Document
from dure_core.documents.schema import Schema
from dure_core.errors import DureError
from dure_core.evaluation.calibration import Calibration
from dure_core.files import read_json, read_versioned, write_json
from dure_core.hardware import choose_device, uses_bf16
from dure_core.model.layers import Shape
from dure_core.model.network import Architecture, Network
from dure_core.model.vocabulary import Vocabulary
from dure_core.model.windows import Window, to_windows

VERSION = 1
MANIFEST, WEIGHTS, SCHEMA, SETTINGS = "dure.json", "model.safetensors", "schema.json", "settings.json"


@dataclass
class Model:
    network: Network
    vocabulary: Vocabulary
    schema: Schema
    calibration: Calibration
    device: torch.device
    bf16: bool

    @classmethod
    def load(cls, folder: Path, device: str | None = None, precision: str = "auto", generator: bool = False) -> Self:
        """Load for inference. The decoder is read only if `generator` asks for it."""
        chosen = choose_device(device)
        with _reading(folder):
            network = load_network(folder, generator).eval().requires_grad_(False)
            calibration = Calibration(**read_json(folder / MANIFEST)["calibration"])
            vocabulary, schema = Vocabulary.load(folder), Schema.load(folder / SCHEMA)
        if bf16 := uses_bf16(chosen, precision):
            network.cast_for_inference(chosen)
        return cls(network.to(chosen), vocabulary, schema, calibration, chosen, bf16)

    @contextmanager
    def inference(self) -> Iterator[None]:
        with torch.inference_mode(), torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
            yield

    def windows(self, documents: Sequence[Document]) -> list[Window]:
        return to_windows(documents, self.vocabulary, self.schema, self.network.architecture.window)


def load_architecture(folder: Path) -> Architecture:
    with _reading(folder):
        stored = read_versioned(folder / MANIFEST, VERSION)["architecture"]
        return Architecture(**stored | {"shape": Shape(**stored["shape"])})


def load_network(folder: Path, generator: bool) -> Network:
    """The network in fp32 on the CPU."""
    architecture = load_architecture(folder)
    if generator and not architecture.generator:
        raise DureError(f"{folder} has no generator. Train with rounds=1 or more, or with generator=true.")
    with torch.device("meta"):
        network = Network(replace(architecture, generator=generator))
    with safe_open(folder / WEIGHTS, "pt") as file:
        network.load_state_dict({name: file.get_tensor(name) for name in network.state_dict()}, assign=True)
    return network


def save_network(folder: Path, architecture: Architecture, weights: dict[str, Tensor]) -> None:
    """Write the weights and a manifest whose calibration is not yet fitted."""
    manifest = {
        "version": VERSION,
        "architecture": asdict(architecture),
        "calibration": asdict(Calibration()),
    }
    write_json(folder / MANIFEST, manifest)
    save_file({name: tensor.contiguous() for name, tensor in weights.items()}, folder / WEIGHTS)
    (folder / WEIGHTS).chmod((folder / MANIFEST).stat().st_mode)  # safetensors ignores the umask


def save_calibration(folder: Path, calibration: Calibration) -> None:
    write_json(folder / MANIFEST, read_json(folder / MANIFEST) | {"calibration": asdict(calibration)})


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    if not (folder / MANIFEST).is_file():
        hint = f" Try {folder / 'model'}." if (folder / "model" / MANIFEST).is_file() else ""
        raise DureError(f"{folder} is not a DuRE model: it has no {MANIFEST}.{hint}")
    try:
        yield
    except DureError:
        raise
    except Exception as error:  # the tokenizer raises nothing more specific
        raise DureError(f"{folder}: the model is damaged or incomplete ({error})") from error
