"""A model with all that it needs to run, and the versioned folder that holds it."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import chain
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
from dure_core.hardware import choose_device, gains_from_int8, shrinking, uses_bf16
from dure_core.model.adjustment import Adjustment
from dure_core.model.hub_encoder import HubShape
from dure_core.model.layers import Shape
from dure_core.model.network import Architecture, Network
from dure_core.model.prompts import Prompts
from dure_core.model.vocabulary import FILES, T5Vocabulary, Tokenised, Vocabulary, load_vocabulary
from dure_core.model.windows import Refuse, Window, raising, to_windows
from dure_core.sharing import asked_workers, batch_memory, in_lanes

VERSION = 2
MANIFEST, WEIGHTS, SCHEMA, SETTINGS = "dure.json", "model.safetensors", "schema.json", "settings.json"
_CALIBRATIONS = "calibration", "raw_calibration"
# On a CPU, small batches stay in cache. On a GPU, larger ones only add padding.
BATCH_TOKENS = {"cpu": 1024, "cuda": 65_536}
_BYTES_A_STATE = 128  # a token's share of a batch's peak, for each unit of the model's width


@dataclass
class Model:
    network: Network
    vocabulary: Vocabulary
    schema: Schema
    calibration: Calibration
    raw_calibration: Calibration
    """For triples between entities that the model found itself."""
    _prompts: Prompts | None
    """If the generator is loaded."""
    device: torch.device
    bf16: bool
    adjustment: Adjustment = field(default_factory=Adjustment)
    compiles: bool = True
    """Whether it may stop for a while to compile, once it has read a great deal."""
    _tokens_read: int = 0

    @classmethod
    def load(cls, folder: Path, device: str | None = None, precision: str = "auto", generator: bool = False) -> Self:
        """Load for inference. The decoder is read only if `generator` asks for it."""
        chosen = choose_device(device)
        with _reading(folder):
            network = load_network(folder, generator).eval().requires_grad_(False)
            given, raw = load_calibrations(folder)
            adjustment = load_adjustment(folder)
            vocabulary, schema = load_vocabulary(folder), Schema.load(folder / SCHEMA)
            prompts = load_prompts(folder, vocabulary, schema) if generator else None
        if bf16 := uses_bf16(chosen, precision):
            network.cast_for_inference(chosen, precision == "auto" and gains_from_int8(chosen))
        return cls(network.to(chosen), vocabulary, schema, given, raw, prompts, chosen, bf16, adjustment)

    @property
    def finds_entities(self) -> bool:
        return self.network.architecture.type_count > 0

    @property
    def prompts(self) -> Prompts:
        assert self._prompts, "the generator was not loaded"
        return self._prompts

    @cached_property
    def allowed(self) -> Tensor | None:
        """[head types + 1, tail types + 1, relations]. The last row and column stand for every other type."""
        schema = self.schema
        if all(r.head_types is None and r.tail_types is None for r in schema.relations):
            return None
        kinds = [*(schema.entity_types or ()), ""]
        table = torch.tensor([[[r.allows(head, tail) for r in schema.relations] for tail in kinds] for head in kinds])
        if not schema.given:  # an inferred schema says nothing of a type that it never saw
            table[-1] = table.any(0)
            table[:, -1] = table.any(1)
        return table.to(self.device)

    @contextmanager
    def inference(self) -> Iterator[None]:
        with torch.inference_mode(), torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
            yield

    @property
    def batch_tokens(self) -> int:
        fitting = batch_memory(self.device) // (_BYTES_A_STATE * self.network.architecture.width)
        return min(BATCH_TOKENS[self.device.type], fitting)

    def run[R, T](self, work: Callable[[Sequence[T]], R], batches: Sequence[Sequence[T]]) -> Iterator[R]:
        """Each batch's result, or its parts' where memory runs out. `work` may run in several threads."""

        def parts(batch: Sequence[T]) -> list[R]:
            with self.inference():
                return list(shrinking(work, batch))

        # A stream does not tell its length, so what was read so far stands for what is to come.
        if self.compiles:
            self.network.fuse_for(self._tokens_read * (asked_workers() or 1))
            self._tokens_read += max(0, len(batches) - 1) * self.batch_tokens
        return chain.from_iterable(in_lanes(parts, batches, self.device))

    def windows(
        self, documents: Sequence[Document], refuse: Refuse = raising, texts: Sequence[Tokenised] | None = None
    ) -> list[Window]:
        """Those that hold a pair of entities."""
        windows = to_windows(documents, self.vocabulary, self.schema, self.network.architecture.window, refuse, texts)
        return [window for window in windows if window.pair_count]


def load_architecture(folder: Path) -> Architecture:
    with _reading(folder):
        stored = read_versioned(folder / MANIFEST, VERSION)["architecture"]
        shapes = {key: stored[key] and kind(**stored[key]) for key, kind in (("shape", Shape), ("hub", HubShape))}
        return Architecture(**stored | shapes)


def load_calibrations(folder: Path) -> list[Calibration]:
    """With entities given, and for raw text."""
    with _reading(folder):
        manifest = read_versioned(folder / MANIFEST, VERSION)
        return [Calibration(**manifest[key]) for key in _CALIBRATIONS]


def load_adjustment(folder: Path) -> Adjustment:
    """Format version 1 has none."""
    return Adjustment.of(read_versioned(folder / MANIFEST, VERSION))


def load_prompts(folder: Path, vocabulary: Vocabulary, schema: Schema) -> Prompts:
    """`vocabulary` is the classifier's."""
    return Prompts(
        vocabulary if isinstance(vocabulary, T5Vocabulary) else T5Vocabulary.load(folder), schema, vocabulary
    )


def copy_lexicon(source: Path, folder: Path) -> None:
    """The tokenizers and the schema."""
    for name in (*FILES, SCHEMA):
        if (source / name).exists():
            shutil.copyfile(source / name, folder / name)


def load_network(folder: Path, generator: bool) -> Network:
    """The network in fp32 on the CPU."""
    architecture = load_architecture(folder)
    if generator and not architecture.generator:
        raise DureError(f"{folder} has no generator. Train with generator=true and writer=latest.")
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
        **dict.fromkeys(_CALIBRATIONS, asdict(Calibration())),
    }
    write_json(folder / MANIFEST, manifest)
    save_file({name: tensor.contiguous() for name, tensor in weights.items()}, folder / WEIGHTS)
    (folder / WEIGHTS).chmod((folder / MANIFEST).stat().st_mode)  # safetensors ignores the umask


def save_calibration(folder: Path, *given_and_raw: Calibration) -> None:
    fitted = dict(zip(_CALIBRATIONS, map(asdict, given_and_raw), strict=True))
    write_json(folder / MANIFEST, read_json(folder / MANIFEST) | fitted)


def save_adjusted(folder: Path, model: Model) -> None:
    write_json(folder / MANIFEST, read_json(folder / MANIFEST) | {"version": VERSION} | asdict(model.adjustment))
    save_calibration(folder, model.calibration, model.raw_calibration)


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
