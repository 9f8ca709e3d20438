"""Linear layers for inference on a CPU, laid out for oneDNN once instead of at every call."""

import torch
from torch import Tensor, nn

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
        hadamard = torch.ones(1, 1)
        while len(hadamard) < _BLOCK:
            hadamard = torch.kron(hadamard, torch.tensor([[1.0, 1.0], [1.0, -1.0]]))
        self._rotate = PackedLinear(hadamard)
        rotated = (weight.reshape(-1, _BLOCK) @ (hadamard / _BLOCK)).view_as(weight)
        scales = _scales(rotated.bfloat16()).float()
        whole = rotated.div_(scales).round_()
        self._packed = torch.ops.onednn.qlinear_prepack(whole.to(torch.int8), [_USUAL_ROWS, weight.shape[1]])
        self._scales, self._zeros = scales[:, 0], torch.zeros(len(weight), dtype=torch.int64)
        self._offsets = -_ZERO * whole.sum(1) * self._scales

    @staticmethod
    def suits(weight: Tensor) -> bool:
        """A narrow layer would spend more on rounding than it saves."""
        return weight.shape[1] % _BLOCK == 0 and min(weight.shape) >= 256

    def forward(self, states: Tensor) -> Tensor:
        rotated = self._rotate(states.reshape(-1, _BLOCK)).view(states.shape)
        scales = _scales(rotated)
        whole = rotated.float().mul_(1 / scales.float()).round_().to(torch.int8).view(torch.uint8).add_(_ZERO)
        weights = self._packed, self._scales, self._zeros, self._offsets
        product: Tensor = torch.ops.onednn.qlinear_pointwise(
            whole, 1.0, 0, *weights, 1.0, 0, torch.bfloat16, "none", [], ""
        )
        return product.mul_(scales)


def _scales(rows: Tensor) -> Tensor:
    """[rows, 1] what brings each bf16 row within 127, with room for rounding."""
    largest = (rows.view(torch.int16) & 0x7FFF).amax(-1, keepdim=True)  # three times as fast as on floats
    return largest.view(torch.bfloat16).clamp_(min=1e-20) / 126
