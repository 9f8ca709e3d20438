"""Compiling the encoder's layers, once a job is long enough to repay it."""

import logging
from collections.abc import Callable
from functools import cache
from types import MethodType
from typing import Any

import torch

from dure_core.model.encoder import Encoder, EncoderLayer

WORTHWHILE_TOKENS = 50_000_000
"""For a device to read. About 150,000 documents."""


def fuse(encoder: Encoder) -> None:
    """All layers share one graph, for batches of any shape. Torch keeps the kernels on disk."""
    for layer in encoder.layers:
        layer.forward = MethodType(_compiled(), layer)


@cache
def _compiled() -> Callable[..., Any]:
    from torch._dynamo.exc import TorchDynamoException  # it takes seconds, which a small job must not pay

    chosen = torch.compile(EncoderLayer.forward, dynamic=True)

    def forward(*arguments: Any) -> Any:
        nonlocal chosen
        try:
            return chosen(*arguments)
        except TorchDynamoException as error:
            reason = str(error).strip().partition("\n")[0]
            logging.getLogger("dure_core").warning("the encoder cannot be compiled, so it runs slower: %s", reason)
            chosen = EncoderLayer.forward
            return chosen(*arguments)

    return forward
