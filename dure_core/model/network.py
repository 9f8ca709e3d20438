"""The classifier and the generator on one encoder."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from dure_core.hardware import uses_bf16
from dure_core.model.batch import Batch
from dure_core.model.classifier import Classifier
from dure_core.model.decoder import Decoder
from dure_core.model.encoder import Encoder, padding_bias
from dure_core.model.layers import Attention, Dropout, Embedding, PackedLinear, PositionBias, Shape
from dure_core.model.vocabulary import PAD


@dataclass(frozen=True)
class Architecture:
    shape: Shape
    head: str
    relation_count: int
    window: int
    generator: bool


class Network(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture, shape = architecture, architecture.shape
        self.embedding = Embedding(shape.vocabulary, shape.width)
        self.encoder = Encoder(shape)
        self.classifier = Classifier(architecture.head, shape.width, architecture.relation_count)
        if architecture.generator:
            self.decoder = Decoder(shape)

    def classify(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Pair logits and context weights: see `Classifier`."""
        states, attention = self.encoder(self.embedding(batch.tokens), batch.tokens == PAD, batch.opens)
        logits, weights = self.classifier(states, attention, batch)
        return logits, weights

    def read_prompts(self, prompts: Tensor) -> tuple[Tensor, Tensor]:
        """The prompts' states, and the bias that hides their padding."""
        states, _ = self.encoder(self.embedding(prompts), prompts == PAD, None)
        return states, padding_bias(prompts == PAD)

    def log_likelihood(self, prompts: Tensor, texts: Tensor) -> Tensor:
        """[rows] log P(text | prompt), summed over each text's tokens."""
        inputs = self.embedding(functional.pad(texts[:, :-1], (1, 0), value=PAD))
        bias = self.decoder.position_bias(texts.shape[1], inputs)
        states = self.decoder(inputs, bias, *self.read_prompts(prompts), None)
        rows, places = torch.where(texts != PAD)
        logits = self.decoder.output(states[rows, places])
        losses = functional.cross_entropy(logits, texts[rows, places], reduction="none")
        return -losses.new_zeros(len(texts)).index_add(0, rows, losses)

    def set_dropout(self, states: float, attention: float) -> None:
        for module in self.modules():
            if isinstance(module, Dropout):
                module.p = states
        for module in self.modules():
            if isinstance(module, Attention):
                module.dropout.p = attention

    def freeze_embeddings(self) -> None:
        """Keep the token tables and the position bias as they were pre-trained."""
        for module in self.modules():
            if module is self.embedding or isinstance(module, PositionBias):
                module.requires_grad_(False)
        if self.architecture.generator:
            self.decoder.output.requires_grad_(False)

    def cast_for_inference(self, device: torch.device) -> None:
        """Round the backbone's matrices to bf16 once, where autocast would do so at every call."""
        packs = device.type == "cpu" and uses_bf16(device)
        for name, module in list(self.named_modules()):
            if isinstance(module, nn.Linear) and not name.startswith("classifier."):
                self.set_submodule(name, PackedLinear(module.weight) if packs else module.bfloat16())
