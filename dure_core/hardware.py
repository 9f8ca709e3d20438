"""The devices at hand and the precision that suits them."""

import ctypes
import os
import platform
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path

import torch
from numpy.typing import ArrayLike

from dure_core.errors import DureError


def devices() -> list[str]:
    """Every GPU, or else the CPU as one device."""
    return [f"cuda:{index}" for index in range(torch.cuda.device_count())] or ["cpu"]


def choose_device(name: str | None) -> torch.device:
    """The named device, or the first one, made ready for work."""
    if name not in (None, "cpu", *devices(), devices()[0].partition(":")[0]):
        raise DureError(f"There is no device {name!r}. This machine has: {', '.join(devices())}.")
    device = torch.device(name or devices()[0])
    if device.type == "cpu":
        _tune_memory()
    else:
        torch.backends.cuda.enable_cudnn_sdp(False)  # it builds a kernel for every new length
        # Torch's default is under /tmp, which others can write and a restart empties.
        caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(Path(caches, "dure", "kernels")))
    return device


def sent(values: ArrayLike, device: torch.device) -> torch.Tensor:
    """The values on the device. A plain copy would first wait until a GPU has done all that it was given."""
    tensor = torch.as_tensor(values)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def visible_as(name: str) -> str:
    """The CUDA_VISIBLE_DEVICES under which a new process sees only this device."""
    device, listed = torch.device(name), os.environ.get("CUDA_VISIBLE_DEVICES")
    return "" if device.type == "cpu" else listed.split(",")[device.index or 0] if listed else str(device.index or 0)


def uses_bf16(device: torch.device, precision: str = "auto") -> bool:
    """Whether to multiply in bf16. The alternative is fp32, because T5 overflows in fp16."""
    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return bool(torch.cpu._is_avx512_bf16_supported())


def gains_from_int8(device: torch.device) -> bool:
    """AVX-512 multiplies bytes twice as fast as bf16. With AMX, bf16 is too fast for the rounding to pay."""
    return device.type == "cpu" and torch.cpu._is_vnni_supported() and not torch.cpu._is_amx_tile_supported()


def out_of_memory(error: BaseException) -> bool:
    """Torch has a class for a GPU's failure, and only a message for the CPU's."""
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error)


def shrinking[T, R](work: Callable[[Sequence[T]], R], batch: Sequence[T]) -> Iterator[R]:
    """The result for a batch or, if memory runs out, for each of its halves."""
    results = []
    try:
        results.append(work(batch))
    except (RuntimeError, MemoryError) as error:
        if not out_of_memory(error):
            raise
        if len(batch) == 1:
            raise DureError("The device has too little memory, even for a batch of one.") from error
    yield from results
    if not results:  # outside the handler, whose traceback holds the failed batch's tensors
        for half in (batch[: len(batch) // 2], batch[len(batch) // 2 :]):
            yield from shrinking(work, half)


@cache
def _tune_memory() -> None:
    # oneDNN keeps buffers for each of its last 1,024 shapes, which costs gigabytes when lengths vary.
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "64")
    # glibc returns large blocks to the kernel at once, and faulting them in again halves a product's speed.
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 1 << 30)
        libc.mallopt(mmap_threshold, 1 << 28)
