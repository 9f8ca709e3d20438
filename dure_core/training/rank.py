"""What each rank runs under torchrun: `python -m dure_core.training.rank JOB OUT CHECKPOINTS cpu|cuda`."""

import os
import sys
from pathlib import Path

import torch

from dure_core.errors import DureError
from dure_core.files import read_json
from dure_core.hardware import choose_device
from dure_core.training import loop
from dure_core.training.job import Job
from dure_core.training.launch import ERROR_LINE, MEETING_FILE, PROGRESS_LINE


def main(job: str, out: str, checkpoints: str, kind: str) -> None:
    def progress(done: int, total: int) -> None:
        if os.environ["RANK"] == "0":
            print(f"\n{PROGRESS_LINE}{done} {total}", flush=True)

    device = choose_device(f"cuda:{os.environ['LOCAL_RANK']}" if kind == "cuda" else "cpu")
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    if kind == "cuda":
        torch.cuda.set_device(device)
    backend, meeting = "nccl" if kind == "cuda" else "gloo", Path(checkpoints).resolve() / MEETING_FILE
    torch.distributed.init_process_group(backend, f"file://{meeting}", rank=rank, world_size=ranks)
    try:
        loop.run(Job.from_record(read_json(Path(job))), Path(out), Path(checkpoints), device, progress)
    except DureError as error:
        sys.exit(f"\n{ERROR_LINE}{' '.join(str(error).split())}")
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
