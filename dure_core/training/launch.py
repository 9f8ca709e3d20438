"""Running the training loop: in this process, or as DeepSpeed ranks under torchrun."""

import importlib.util
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import torch

from dure_core.errors import DureError
from dure_core.files import remove, write_json
from dure_core.hardware import choose_device, devices
from dure_core.progress import Progress
from dure_core.training import loop
from dure_core.training.job import Job

PROGRESS_LINE, ERROR_LINE = "dure-progress ", "dure-error "
MEETING_FILE = "ranks.store"


def launch(job: Job, out: Path, checkpoints: Path, device: str | None, progress: Progress) -> None:
    checkpoints.mkdir(exist_ok=True)
    chosen = choose_device(device)
    if job.ranks.uses_zero:
        _run_ranks(job, out, checkpoints, chosen.type, progress)
    else:
        loop.run(job, out, checkpoints, chosen, progress)
        torch.cuda.empty_cache()


def _run_ranks(job: Job, out: Path, checkpoints: Path, kind: str, progress: Progress) -> None:
    ranks, job_file, log_file = job.ranks.ranks, checkpoints / "job.json", checkpoints / "ranks.log"
    if importlib.util.find_spec("deepspeed") is None:
        raise DureError("Several ranks, zero_stage and offload need DeepSpeed, which is not installed.")
    if kind == "cuda" and ranks > len(devices()):
        raise DureError(f"ranks={ranks} needs as many GPUs, and this machine has {len(devices())}.")
    write_json(job_file, job.to_record())
    command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    # The ranks meet through files, because torch's TCP store listens on every interface.
    remove(checkpoints / MEETING_FILE)
    command += ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file", "--rdzv-id=dure", "--local-addr=127.0.0.1"]
    command += ["-m", "dure_core.training.rank", str(job_file), str(out), str(checkpoints), kind]
    environment = os.environ | {
        "DS_ACCELERATOR": kind,
        "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
        "GLOO_SOCKET_IFNAME": "lo",
        "NCCL_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": str(max(1, torch.get_num_threads() // ranks)),
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")]),  # for ninja
    }
    error = f"A training rank failed. Its output is in {log_file}."
    with (
        log_file.open("w", buffering=1) as log,
        subprocess.Popen(
            command, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        ) as process,
    ):
        try:
            for line in process.stdout or ():
                log.write(line)
                if line.startswith(PROGRESS_LINE):
                    done, total = map(int, line.split()[1:3])
                    progress(done, total)
                elif line.startswith(ERROR_LINE):
                    error = line.removeprefix(ERROR_LINE).strip()
        except BaseException:
            process.terminate()
            raise
    if process.returncode:
        raise DureError(error)
