"""What the training loop asks of an optimiser, and the answer for one process."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import torch
from torch import Tensor

from dure_core.training.objective import Lesson, Objective

_STATE = "state.pt"


class Engine(Protocol):
    rank: int
    ranks: int

    def learn(self, part: Lesson, last: bool) -> Tensor:
        """Add a part's gradients and return its loss terms. After the last part, update the weights.

        The terms are not finite if the gradients are not.
        """

    def total(self, values: Tensor) -> Tensor:
        """The sum over all ranks."""

    def save(self, folder: Path) -> None:
        """Write this rank's part of a checkpoint."""

    def load(self, parts: Sequence[Path]) -> None:
        """Go on from every rank's part."""

    def weights(self) -> dict[str, Tensor]:
        """The network's weights on the CPU. Every rank calls this; the first one gets them."""


class PlainEngine:
    rank, ranks = 0, 1

    def __init__(
        self, objective: Objective, optimizer: torch.optim.Optimizer, clip: float, device: torch.device
    ) -> None:
        self._objective, self._optimizer, self._clip, self._device = objective, optimizer, clip, device
        self._trained = {name: p for name, p in objective.named_parameters() if p.requires_grad}

    def learn(self, part: Lesson, last: bool) -> Tensor:
        loss, terms = self._objective.forward(part, self._device)
        loss.backward()
        if last:
            norm = torch.nn.utils.clip_grad_norm_(self._trained.values(), self._clip, foreach=True)
            terms = terms.where(norm.isfinite(), torch.nan)
            self._optimizer.step()
            self._optimizer.zero_grad()
        return terms

    def total(self, values: Tensor) -> Tensor:
        return values

    def save(self, folder: Path) -> None:
        with (folder / _STATE).open("wb") as stream:  # given a path, torch would hide why a write failed
            torch.save({"weights": self._trained, "optimizer": self._optimizer.state_dict()}, stream)

    def load(self, parts: Sequence[Path]) -> None:
        state = torch.load(parts[0] / _STATE, map_location="cpu", weights_only=True)
        self._objective.load_state_dict(state["weights"], strict=False)
        self._optimizer.load_state_dict(state["optimizer"])

    def weights(self) -> dict[str, Tensor]:
        return {name: tensor.cpu() for name, tensor in self._objective.network.state_dict().items()}
