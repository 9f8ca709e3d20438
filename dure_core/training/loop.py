"""The one training loop: base training and rounds, one process or many."""

import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from dure_core.documents.schema import Schema
from dure_core.errors import DureError
from dure_core.files import read_json, write_json
from dure_core.hardware import sent, uses_bf16
from dure_core.model import saved
from dure_core.model.network import HEADS, HUB, Network
from dure_core.model.vocabulary import load_vocabulary
from dure_core.progress import Progress
from dure_core.settings import TrainingSettings
from dure_core.training.checkpoints import Checkpoints
from dure_core.training.engine import Engine, PlainEngine
from dure_core.training.job import Job
from dure_core.training.mix import Mix
from dure_core.training.objective import LOSSES, Objective
from dure_core.training.shards import Shards

LOSS_FILE = "losses.json"
_UNREAD_STEPS = {"cpu": 1, "cuda": 16}  # to read a loss, the loop must wait for the GPU, which then waits for it


def run(job: Job, out: Path, checkpoints: Checkpoints, device: torch.device, progress: Progress) -> None:
    """Train from the last checkpoint, if there is one. The first rank writes the weights and each step's losses."""
    settings, mix = job.training, Mix(job)
    schema, vocabulary = Schema.load(job.lexicon / saved.SCHEMA), load_vocabulary(job.lexicon)
    network = _network(job).to(device)
    if not job.ranks.uses_zero:  # its hooks would break the graph
        network.fuse_for(3 * mix.tokens)  # the backward pass counts double
    prompts = saved.load_prompts(job.lexicon, vocabulary, schema) if settings.generator else None
    rates = Shards([job.labelled]).rates(len(schema.relations))
    objective = Objective(network, vocabulary, prompts, settings, uses_bf16(device, settings.precision), rates)
    optimizer = _optimizer(network, settings)
    engine = _engine(job, objective, optimizer, device)
    losses = _resume(engine, checkpoints.start)
    steps, parts, saved_at = len(mix.batches), job.ranks.accumulation, time.monotonic()
    unread: list[torch.Tensor] = []
    progress(len(losses), steps)
    for step in range(len(losses), steps):
        for group in optimizer.param_groups:
            group["lr"] = group["peak"] * _rate(step, steps, settings.warmup)
        # Seeding by the step makes a resumed run the same as an unbroken one.
        rng = np.random.default_rng([settings.seed, step])
        lesson = objective.lesson([mix.windows[n] for n in mix.batches[step]], mix.pairs_per_step, rng)
        torch.manual_seed(int(rng.integers(2**62)) + engine.rank)
        own = [lesson.part(engine.rank * parts + n, engine.ranks * parts) for n in range(parts)]
        unread.append(torch.stack([engine.learn(part, part is own[-1]) for part in own]).sum(0))
        if len(unread) < _UNREAD_STEPS[device.type] and step + 1 < steps:
            continue
        due = time.monotonic() - saved_at >= job.ranks.checkpoint_seconds
        *terms, anyone_due = engine.total(torch.cat([*unread, sent([float(due)], device)])).tolist()
        for values in np.reshape(terms, (len(unread), -1)).tolist():
            losses.append(values)
            if not np.isfinite(values).all():
                raise DureError(f"The loss is not finite at step {len(losses)} of {steps}. Lower learning_rate.")
        unread.clear()
        if anyone_due and step + 1 < steps:
            _checkpoint(engine, checkpoints, losses)
            saved_at = time.monotonic()
        progress(step + 1, steps)
    weights = engine.weights()
    if engine.rank == 0:
        saved.save_network(out, network.architecture, weights)
        write_json(out / LOSS_FILE, dict(zip(LOSSES, zip(*losses, strict=True), strict=True)))


def _network(job: Job) -> Network:
    settings = job.training
    network = saved.load_network(job.start, bool(settings.generator))
    network.set_dropout(settings.dropout, settings.attention_dropout)
    if settings.freeze_embeddings:
        network.freeze_embeddings()
    return network.train()


def _optimizer(network: Network, settings: TrainingSettings) -> torch.optim.Optimizer:
    rates = {HEADS: settings.head_learning_rate, (HUB,): settings.encoder_learning_rate, ("",): settings.learning_rate}
    members = defaultdict(list)
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            members[next(filter(name.startswith, rates))].append(parameter)
    groups = [{"params": parameters, "peak": rates[prefixes]} for prefixes, parameters in members.items()]
    return torch.optim.AdamW(groups, weight_decay=settings.weight_decay, fused=True)


def _engine(job: Job, objective: Objective, optimizer: torch.optim.Optimizer, device: torch.device) -> Engine:
    if job.ranks.uses_zero:
        from dure_core.training.zero import ZeroEngine

        return ZeroEngine(objective, optimizer, job.training.clip, device, job.ranks)
    return PlainEngine(objective, optimizer, job.training.clip, device)


def _rate(step: int, steps: int, warmup: float) -> float:
    """The share of the peak rate: a linear rise, then a linear fall."""
    rising = max(1.0, warmup * steps)
    return min(1.0, (step + 1) / rising, (steps - step) / max(1.0, steps - rising))


def _checkpoint(engine: Engine, checkpoints: Checkpoints, losses: list[list[float]]) -> None:
    with checkpoints.part(len(losses), engine.rank) as folder:
        engine.save(folder)
        write_json(folder / LOSS_FILE, losses)
    engine.total(torch.zeros(1)).item()  # the older checkpoint stays until every rank has stored its part
    checkpoints.drop_others(len(losses), engine.rank)


def _resume(engine: Engine, parts: Sequence[Path]) -> list[list[float]]:
    if not parts:
        return []
    engine.load(parts)
    return list(read_json(parts[0] / LOSS_FILE))
