"""Seeing a training through: its ranks are placed, and placed again with smaller parts if memory runs out."""

import importlib.util
import logging
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch

from dure_core.errors import DureError
from dure_core.hardware import choose_device, devices, out_of_memory
from dure_core.progress import Progress
from dure_core.training import rank
from dure_core.training.checkpoints import Checkpoints
from dure_core.training.job import Job
from dure_core.training.mix import Mix
from dure_core.training.rank import Assignment

Placement = Callable[[Assignment, Progress], None]
"""Runs `rank.work` once for each rank."""


def launch(job: Job, dev: Path, checkpoints: Checkpoints, place: Placement, progress: Progress) -> Path:
    """The folder of the trained and calibrated model."""
    while not checkpoints.store.holds(checkpoints.result):
        layout = job.ranks
        try:
            place(Assignment(job, dev, checkpoints.at_latest(layout.ranks)), progress)
            checkpoints.store.need(checkpoints.result)
        except (RuntimeError, MemoryError) as error:
            if not out_of_memory(error):
                raise
            if layout.ranks * layout.accumulation >= Mix(job).batches.shape[1]:
                raise DureError(
                    "Training ran out of memory with one window at a time. "
                    "Lower window, set offload=true, or choose a smaller backbone."
                ) from error
            job = replace(job, ranks=replace(layout, accumulation=2 * layout.accumulation))
            message = "training ran out of memory, and goes on with accumulation=%d"
            logging.getLogger("dure_core").warning(message, job.ranks.accumulation)
    return checkpoints.result


def on_this_machine(assignment: Assignment, progress: Progress, device_name: str | None = None) -> None:
    """In this process, or as DeepSpeed ranks under torchrun."""
    device = choose_device(device_name)
    if assignment.job.ranks.uses_zero:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, rank.ASSIGNMENT).write_bytes(pickle.dumps(assignment))
            _run_ranks(assignment, folder, device.type, progress)
    else:
        rank.work(assignment, 0, device, progress)
        torch.cuda.empty_cache()


def _run_ranks(assignment: Assignment, folder: str, kind: str, progress: Progress) -> None:
    ranks, checkpoints = assignment.job.ranks.ranks, assignment.checkpoints
    log_file = checkpoints.store.root / f"{checkpoints.prefix}log"
    if importlib.util.find_spec("deepspeed") is None:
        raise DureError("Several ranks, zero_stage and offload need DeepSpeed, which is not installed.")
    if kind == "cuda" and ranks > len(devices()):
        raise DureError(f"ranks={ranks} needs as many GPUs, and this machine has {len(devices())}.")
    command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    command += ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file", "--rdzv-id=dure", "--local-addr=127.0.0.1"]
    command += ["-m", rank.__name__, folder, kind]
    environment = os.environ | {
        "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
        "GLOO_SOCKET_IFNAME": "lo",
        "NCCL_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": str(max(1, torch.get_num_threads() // ranks)),
    }
    error: Exception = DureError(f"A training rank failed. Its output is in {log_file}. Run again to resume.")
    with (
        log_file.open("w", buffering=1) as log,
        subprocess.Popen(
            command, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        ) as process,
    ):
        try:
            for line in process.stdout or ():
                log.write(line)
                if line.startswith(rank.PROGRESS_LINE):
                    done, total = map(int, line.split()[1:3])
                    progress(done, total)
                elif line.startswith(rank.ERROR_LINE):
                    error = DureError(line.removeprefix(rank.ERROR_LINE).strip())
                elif line.startswith(rank.MEMORY_LINE):
                    error = MemoryError()
        except BaseException:
            process.terminate()
            raise
    if process.returncode:
        raise error
