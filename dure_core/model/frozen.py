"""Layers for inference on a CPU, laid out for oneDNN once instead of at every call."""

from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional

from dure_core.model.encoder import Encoder
from dure_core.model.layers import FeedForward, Shape

NARROWEST = 768
_USUAL_ROWS = 512
_BLOCK = 32
_ZERO = 128  # oneDNN's fast kernel takes unsigned inputs


class PackedLinear(nn.Module):
    """Multiplies in bf16."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self._packed = torch.ops.mkldnn._reorder_linear_weight(weight.bfloat16(), _USUAL_ROWS)

    def forward(self, states: Tensor) -> Tensor:
        result: Tensor = torch.ops.mkldnn._linear_pointwise(states.bfloat16(), self._packed, None, "none", [], "")
        return result


class Int8Linear(nn.Module):
    """Multiplies in 8 bits, with a scale for each token and each output, so no token affects another.

    T5's few huge activations would leave the others no precision. So blocks of the inputs and of the weights
    first go through one Hadamard rotation, which spreads the outliers and cancels in the product.
    """

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        hadamard, self._rotate = _rotation()
        rotated = (weight.reshape(-1, _BLOCK) @ (hadamard / _BLOCK)).view_as(weight)
        scales = _scales(rotated.bfloat16()).float()
        whole = rotated.div_(scales).round_()
        packed = torch.ops.onednn.qlinear_prepack(whole.to(torch.int8), [_USUAL_ROWS, weight.shape[1]])
        offsets = -_ZERO * whole.sum(1) * scales[:, 0]
        self._weights = packed, scales[:, 0], torch.zeros(len(weight), dtype=torch.int64), offsets

    def rounded(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """The states as bytes, and their [tokens, 1] scales."""
        rotated = self._rotate(states.reshape(-1, _BLOCK)).view(states.shape)
        scales = _scales(rotated)
        return rotated.float().mul_(1 / scales.float()).round_().to(torch.int8).view(torch.uint8).add_(_ZERO), scales

    def product(self, whole: Tensor) -> Tensor:
        result: Tensor = torch.ops.onednn.qlinear_pointwise(
            whole, 1.0, 0, *self._weights, 1.0, 0, torch.bfloat16, "none", [], ""
        )
        return result

    def forward(self, states: Tensor) -> Tensor:
        whole, scales = self.rounded(states)
        return self.product(whole).mul_(scales)


class Int8FeedForward(nn.Module):
    """It rounds its input once for both products, and leaves each token's scale for last where it can."""

    def __init__(self, original: FeedForward) -> None:
        super().__init__()
        self._norm = original.norm
        self._gate, self._up, self._down = (Int8Linear(o.weight) for o in (original.gate, original.up, original.down))

    def forward(self, states: Tensor) -> Tensor:
        whole, scales = self._gate.rounded(self._norm(states))
        hidden = functional.gelu(self._gate.product(whole).mul_(scales)).mul_(self._up.product(whole))
        whole, more = self._down.rounded(hidden)
        return self._down.product(whole).float().mul_(scales.float() * more).add_(states)


def is_wide(shape: Shape) -> bool:
    """In a narrower encoder, rounding to 8 bits costs about as much as it saves."""
    sizes = shape.width, shape.hidden, shape.heads * shape.head_width
    return all(size >= NARROWEST and size % _BLOCK == 0 for size in sizes)


def round_to_int8(encoder: Encoder) -> None:
    for name, module in list(encoder.named_modules()):
        if isinstance(module, FeedForward):
            encoder.set_submodule(name, Int8FeedForward(module))
        elif isinstance(module, nn.Linear) and "feed_forward" not in name:
            encoder.set_submodule(name, Int8Linear(module.weight))


@cache
def _rotation() -> tuple[Tensor, PackedLinear]:
    hadamard = torch.ones(1, 1)
    while len(hadamard) < _BLOCK:
        hadamard = torch.kron(hadamard, torch.tensor([[1.0, 1.0], [1.0, -1.0]]))
    return hadamard, PackedLinear(hadamard)


def _scales(rows: Tensor) -> Tensor:
    """[rows, 1] what brings each bf16 row within 127, with room for rounding."""
    largest = (rows.view(torch.int16) & 0x7FFF).amax(-1, keepdim=True)  # three times as fast as on floats
    return largest.view(torch.bfloat16).clamp_(min=1e-20) / 126
