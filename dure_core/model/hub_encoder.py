"""Any encoder of Transformers, behind the interface of DuRE's own."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from dure_core.hardware import sent
from dure_core.model.layers import Embedding
from dure_core.model.vocabulary import HUB_FIRST, HUB_MARKER, PAD


@dataclass(frozen=True)
class HubShape:
    config: dict[str, Any]
    width: int
    start: int | None
    """The token that opens every input, if the encoder expects one."""
    controls: list[int]
    """The encoder's own tokens for padding, the end, the unknown and `*`."""


def encoder_of(model: Any) -> Any:
    """The part of a Transformers model that turns tokens into states."""
    if getattr(model, "pooler", None):
        model.pooler = None
    return model.get_encoder() if model.config.is_encoder_decoder else model


class HubEncoder(nn.Module):
    def __init__(self, shape: HubShape) -> None:
        super().__init__()
        from transformers import AutoConfig, AutoModel, initialization  # it takes seconds, which T5 need not pay

        self._shape = shape
        # Not on the meta device: buffers such as rotary frequencies are made here, and are in no file.
        with torch.device("cpu"), initialization.no_init_weights():
            config = AutoConfig.for_model(**shape.config)
            options = {"attn_implementation": "eager", "dtype": torch.float32, "trust_remote_code": False}
            self.model = encoder_of(AutoModel.from_config(config, **options))
        self.marker = Embedding(1, self.model.get_input_embeddings().embedding_dim)

    def forward(self, tokens: Tensor, rows: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """The states, and the last layer's [batch, heads, rows, length] attention from the given rows."""
        shape, skip = self._shape, int(self._shape.start is not None)
        tokens = functional.pad(tokens, (skip, 0), value=HUB_FIRST + (shape.start or 0))
        controls = sent(shape.controls, tokens.device)[tokens.clamp(max=HUB_FIRST - 1)]
        embedded = self.model.get_input_embeddings()(torch.where(tokens < HUB_FIRST, controls, tokens - HUB_FIRST))
        # A marker is `*` plus a learnt difference, so a `*` in the text is not one.
        embedded = embedded + (tokens == HUB_MARKER)[..., None] * self.marker(tokens.new_zeros(1))
        output = self.model(inputs_embeds=embedded, attention_mask=tokens != PAD, output_attentions=rows is not None)
        states = output.last_hidden_state[:, skip:].float()
        if rows is None:
            return states, None
        batch = torch.arange(len(rows), device=rows.device)[:, None]
        return states, output.attentions[-1][batch, :, rows + skip, skip:].transpose(1, 2).float()
