"""The training engine on DeepSpeed ZeRO. Weights stay in fp32; the objective applies autocast itself."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import deepspeed
import torch
from torch import Tensor, distributed

from dure_core.settings import RankSettings
from dure_core.training.objective import Lesson, Objective

DEFAULT_STAGE = 2
_TAG = "state"
_BUCKET = 20_000_000  # elements; DeepSpeed's default reserves 2 GB a bucket
# On a CPU, DeepSpeed would spend minutes compiling this extension, which only its inference uses.
deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False


class ZeroEngine:
    def __init__(
        self,
        objective: Objective,
        optimizer: torch.optim.Optimizer,
        clip: float,
        device: torch.device,
        settings: RankSettings,
    ) -> None:
        stage = settings.zero_stage or DEFAULT_STAGE
        zero: dict[str, object] = {
            "stage": stage,
            "reduce_bucket_size": _BUCKET,
            "allgather_bucket_size": _BUCKET,
        }
        if settings.offload:
            zero["offload_optimizer"] = {"device": "cpu"}
            if stage == 3:
                zero["offload_param"] = {"device": "cpu"}
        config = {
            "train_micro_batch_size_per_gpu": 1,  # the loop cuts the batches; this only feeds statistics
            "gradient_accumulation_steps": settings.accumulation,
            "gradient_clipping": clip,
            "zero_optimization": zero,
            "zero_force_ds_cpu_optimizer": False,
        }
        self._engine = deepspeed.initialize(model=objective, optimizer=optimizer, config=config)[0]
        self._network, self._device = objective.network, device
        self.rank, self.ranks = distributed.get_rank(), distributed.get_world_size()
        self._parts = self.ranks * settings.accumulation

    def learn(self, part: Lesson, last: bool) -> Tensor:
        terms: Tensor
        loss, terms = self._engine(part, self._device)
        self._engine.backward(loss * self._parts)  # DeepSpeed averages the parts, which must add up
        self._engine.step()  # it counts the parts itself
        # DeepSpeed would pass over every step whose gradients are not finite, and call the result trained.
        return terms * torch.nan if last and not self._engine.was_step_applied() else terms

    def total(self, values: Tensor) -> Tensor:
        values = values.to(self._device, copy=True)
        distributed.all_reduce(values)
        return values

    def save(self, folder: Path) -> None:
        (folder / _TAG).mkdir()
        self._engine.save_checkpoint(str(folder), tag=_TAG, save_latest=False)

    def load(self, parts: Sequence[Path]) -> None:
        with tempfile.TemporaryDirectory() as merged:  # DeepSpeed expects all ranks' files side by side
            Path(merged, _TAG).mkdir()
            for file in (file for part in parts for file in (part / _TAG).iterdir()):
                Path(merged, _TAG, file.name).symlink_to(file.resolve())
            self._engine.load_checkpoint(merged, tag=_TAG)

    def weights(self) -> dict[str, Tensor]:
        weights = {name: buffer.cpu() for name, buffer in self._network.named_buffers()}
        for name, parameter in self._network.named_parameters():
            with deepspeed.zero.GatheredParameters([parameter]):
                if self.rank == 0:
                    weights[name] = parameter.detach().to("cpu", copy=True)
        return weights
