"""The classifier, the entity finder and the generator."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from dure_core.hardware import uses_bf16
from dure_core.model import fusing
from dure_core.model.batch import Batch
from dure_core.model.classifier import Classifier
from dure_core.model.decoder import Decoder, Prompted
from dure_core.model.encoder import Encoder, padding_bias
from dure_core.model.evidence import Evidence
from dure_core.model.finder import Finder
from dure_core.model.frozen import PackedLinear, is_wide, round_to_int8
from dure_core.model.hub_encoder import HubEncoder, HubShape
from dure_core.model.layers import Attention, Dropout, Embedding, PositionBias, Shape
from dure_core.model.vocabulary import PAD

HEADS, HUB = ("classifier.", "evidence.", "finder."), "hub."
"""How the names of weights begin that no pre-training has made, and those of an encoder that is not T5."""


@dataclass(frozen=True)
class Architecture:
    shape: Shape | None
    """Flan-T5, which is the generator and, unless there is `hub`, the encoder of all else."""
    hub: HubShape | None
    head: str
    relation_count: int
    type_count: int
    """0 without an entity finder."""
    window: int
    generator: bool

    @property
    def width(self) -> int:
        """Of the classifier's encoder."""
        return next(part.width for part in (self.hub, self.shape) if part)

    @property
    def suits_int8(self) -> bool:
        return self.shape is not None and not self.hub and is_wide(self.shape)


class Network(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture, shape, hub = architecture, architecture.shape, architecture.hub
        if hub:
            self.hub = HubEncoder(hub)
        if shape and (architecture.generator or not hub):
            self.embedding = Embedding(shape.vocabulary, shape.width)
            self.encoder = Encoder(shape)
        if shape and architecture.generator:
            self.decoder = Decoder(shape)
        self.add_heads()

    def add_heads(self) -> None:
        """With new weights."""
        architecture = self.architecture
        self.classifier = Classifier(architecture.head, architecture.width, architecture.relation_count)
        self.evidence = Evidence()
        if architecture.type_count:
            self.finder = Finder(architecture.width, architecture.type_count)

    def classify(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Pair logits and context weights: see `Classifier`."""
        logits, weights = self.classifier(*self._read(batch.tokens, batch.opens), batch)
        return logits, weights

    def find(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """States and span logits of unmarked text: see `Finder`."""
        hidden, logits = self.finder(self._read(tokens, None)[0], tokens)
        return hidden, logits

    def _read(self, tokens: Tensor, rows: Tensor | None) -> tuple[Tensor, Tensor | None]:
        states, attention = (
            self.hub(tokens, rows)
            if self.architecture.hub
            else self.encoder(self.embedding(tokens), tokens == PAD, rows)
        )
        return states, attention

    def read_prompts(self, prompts: Tensor) -> Prompted:
        states, _ = self.encoder(self.embedding(prompts), prompts == PAD, None)
        return Prompted(states, padding_bias(prompts == PAD))

    def log_likelihood(self, prompts: Tensor, texts: Tensor) -> Tensor:
        """[rows] log P(text | prompt), summed over each text's tokens."""
        inputs = self.embedding(functional.pad(texts[:, :-1], (1, 0), value=PAD))
        bias = self.decoder.position_bias(texts.shape[1], inputs)
        states = self.decoder(inputs, bias, self.read_prompts(prompts), None)
        rows, places = torch.where(texts != PAD)
        logits = self.decoder.output(states[rows, places])
        losses = functional.cross_entropy(logits, texts[rows, places], reduction="none")
        return -losses.new_zeros(len(texts)).index_add(0, rows, losses)

    def fuse_for(self, tokens: int) -> None:
        """Compile T5's encoder if a GPU is to read that many tokens. A CPU would gain less than it costs in memory."""
        if tokens >= fusing.WORTHWHILE_TOKENS and not self.architecture.hub and self.embedding.weight.is_cuda:
            fusing.fuse(self.encoder)

    def set_dropout(self, states: float, attention: float) -> None:
        for module in self.modules():
            if isinstance(module, Dropout):
                module.p = states
        for module in self.modules():
            if isinstance(module, Attention):
                module.dropout.p = attention

    def freeze_embeddings(self) -> None:
        """Keep the token tables and the position bias as they were pre-trained."""
        for name, module in self.named_modules():
            if name == "embedding" or isinstance(module, PositionBias):
                module.requires_grad_(False)
        if self.architecture.hub:
            self.hub.model.get_input_embeddings().requires_grad_(False)
        if self.architecture.generator:
            self.decoder.output.requires_grad_(False)

    def cast_for_inference(self, device: torch.device, int8: bool = False) -> None:
        """Round the backbone's matrices to bf16 once, where autocast would do so at every call.

        With `int8`, T5's encoder goes further.
        """
        if int8 and self.architecture.suits_int8:
            round_to_int8(self.encoder)
        packs = device.type == "cpu" and uses_bf16(device)
        for name, module in list(self.named_modules()):
            if isinstance(module, nn.Linear) and not name.startswith(HEADS):
                packed = packs and not name.startswith(HUB)
                self.set_submodule(name, PackedLinear(module.weight) if packed else module.bfloat16())
