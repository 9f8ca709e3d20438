"""What each rank does, wherever it is placed. Under torchrun: `python -m dure_core.training.rank FOLDER cpu|cuda`."""

import os
import pickle
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch

from dure_core.errors import DureError, explained
from dure_core.evaluation.threshold import calibrate
from dure_core.hardware import choose_device, out_of_memory
from dure_core.model import saved
from dure_core.progress import Progress
from dure_core.training import loop
from dure_core.training.checkpoints import Checkpoints
from dure_core.training.job import Job

ASSIGNMENT = "assignment.pickle"
PROGRESS_LINE, ERROR_LINE, MEMORY_LINE = "dure-progress ", "dure-error ", "dure-out-of-memory"


@dataclass(frozen=True)
class Assignment:
    job: Job
    dev: Path
    checkpoints: Checkpoints


def work(assignment: Assignment, rank: int, device: torch.device, progress: Progress) -> None:
    """Train. The first rank then calibrates the model on dev, and stores it as the checkpoints' result."""
    job, checkpoints = assignment.job, assignment.checkpoints
    checkpoints.store.need([job, assignment.dev, checkpoints.start])
    with checkpoints.scratch(rank, "model") as out:
        loop.run(job, out, checkpoints, device, progress)
        if rank == 0:
            saved.copy_lexicon(job.lexicon, out)
            saved.save_calibration(out, *calibrate(saved.Model.load(out, str(device)), assignment.dev))
            checkpoints.store.keep(out, checkpoints.result.name)


@contextmanager
def joined(meeting: torch.distributed.Store, rank: int, ranks: int, device: torch.device) -> Iterator[None]:
    """Make this process one of DeepSpeed's ranks."""
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(ranks), DS_ACCELERATOR=device.type)
    os.environ.setdefault("LOCAL_RANK", str(device.index or 0))
    os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])  # for ninja
    if device.type == "cuda":
        torch.cuda.set_device(device)
    backend = "nccl" if device.type == "cuda" else "gloo"
    torch.distributed.init_process_group(backend, store=meeting, rank=rank, world_size=ranks)
    yield
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()


def main(folder: str, kind: str) -> None:
    def progress(done: int, total: int) -> None:
        if rank == 0:
            print(f"\n{PROGRESS_LINE}{done} {total}", flush=True)

    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    device = choose_device(f"cuda:{os.environ['LOCAL_RANK']}" if kind == "cuda" else "cpu")
    assignment = pickle.loads(Path(folder, ASSIGNMENT).read_bytes())  # the launcher's own, in a private folder
    try:
        # The ranks meet through a file, because torch's TCP store listens on every interface.
        with explained(), joined(torch.distributed.FileStore(f"{folder}/meeting", ranks), rank, ranks, device):
            work(assignment, rank, device, progress)
    except DureError as error:
        sys.exit(f"\n{ERROR_LINE}{' '.join(str(error).split())}")
    except (RuntimeError, MemoryError) as error:
        if out_of_memory(error):
            sys.exit(f"\n{MEMORY_LINE}")
        raise


if __name__ == "__main__":
    main(*sys.argv[1:])
