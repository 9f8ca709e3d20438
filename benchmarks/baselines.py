"""What Transformers gives without DuRE's work, on documents that are tokenised already."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from transformers import LogitsProcessor, LogitsProcessorList

from benchmarks.paths import SAMPLING, prompts_for, temperatures
from benchmarks.plain import plain_logits
from benchmarks.setup import timed
from dure_core import read_documents
from dure_core.documents.corpus import in_blocks
from dure_core.hardware import choose_device, uses_bf16
from dure_core.model.batch import ended, pair_targets
from dure_core.model.classifier import Classifier
from dure_core.model.losses import adaptive_threshold_loss
from dure_core.model.pretrained import from_hub
from dure_core.model.saved import Model
from dure_core.model.vocabulary import PAD
from dure_core.model.windows import Window

# The baselines get DuRE's faster allocation, but keep oneDNN's own large cache of kernels.
os.environ.update(ONEDNN_PRIMITIVE_CACHE_CAPACITY="1024", LRU_CACHE_CAPACITY="1024")
DEVICE = choose_device(None)
FASTER = torch.bfloat16 if uses_bf16(DEVICE) else torch.float32


def _parts(folder: str, backbone: str, corpus: str, dtype: torch.dtype) -> tuple:
    model = Model.load(Path(folder), "cpu", "fp32")
    encoder = from_hub("T5EncoderModel", backbone, attn_implementation="eager").to(DEVICE, dtype)
    head = Classifier("atlop", encoder.config.d_model, len(model.schema.relations)).to(DEVICE, dtype)
    documents = list(read_documents(corpus))
    return encoder, head, model.windows(documents), len(documents)


def _rate(work: Callable[[list[Window]], object], windows: list[Window], size: int, count: int) -> dict:
    work(windows[:size])
    return {"count": count, "seconds": sum(timed(lambda b=block: work(b)) for block in in_blocks(windows, size))}


@torch.no_grad()
def plain(folder: str, backbone: str, corpus: str) -> dict:
    """ATLOP's model in its batches of 8, with the weights cast to the faster precision."""
    encoder, head, windows, count = _parts(folder, backbone, corpus, FASTER)
    return _rate(lambda block: plain_logits(encoder, head, block), windows, 8, count)


@torch.no_grad()
def plain_one(folder: str, backbone: str, corpus: str) -> dict:
    encoder, head, windows, _ = _parts(folder, backbone, corpus, FASTER)
    plain_logits(encoder, head, windows[:1])
    times = [timed(lambda w=w: plain_logits(encoder, head, [w])) for w in windows]
    return {"count": 1, "seconds": np.median(np.bincount([w.document for w in windows], times))}


@torch.no_grad()
def encoder(folder: str, backbone: str, corpus: str) -> dict:
    """The bare encoder in fp32, in batches of 8."""
    bare, _, windows, count = _parts(folder, backbone, corpus, torch.float32)

    def read(block: list[Window]) -> None:
        bare(tokens := ended([window.tokens for window in block], DEVICE), tokens != PAD)

    return _rate(read, windows, 8, count)


def plain_training(folder: str, backbone: str, corpus: str) -> dict:
    """In ATLOP's batches of 4, under autocast where there is bf16."""
    encoder, head, windows, count = _parts(folder, backbone, corpus, torch.float32)
    parameters = [*encoder.train().parameters(), *head.parameters()]
    optimizer = torch.optim.AdamW(parameters, 5e-5)

    def step(block: list[Window]) -> None:
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=uses_bf16(DEVICE)):
            logits = plain_logits(encoder, head, block).float()
        (adaptive_threshold_loss(logits, pair_targets(block, logits.shape[1] - 1, DEVICE)) / len(logits)).backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        optimizer.zero_grad()

    return _rate(step, windows, 4, count)


class RowTemperatures(LogitsProcessor):
    def __call__(self, tokens: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        return scores / scores.new_tensor(temperatures(len(scores)))[:, None]


def generate(folder: str, backbone: str, corpus: str) -> dict:
    """At the best of several batch sizes."""
    prompts = prompts_for(Model.load(Path(folder), "cpu", "fp32", generator=True), corpus, corpus)
    writer, length = from_hub("T5ForConditionalGeneration", backbone).to(DEVICE, FASTER), SAMPLING.max_tokens
    options = {"do_sample": True, "top_k": 0, "top_p": SAMPLING.top_p, "num_return_sequences": SAMPLING.samples}
    options["logits_processor"] = LogitsProcessorList([RowTemperatures()])

    def seconds_a_token(size: int, length: int) -> float:
        inputs, limits = ended(prompts[:size], DEVICE), {"min_new_tokens": length, "max_new_tokens": length}
        took = timed(lambda: writer.generate(inputs, attention_mask=inputs != PAD, **limits, **options))
        return took / (len(inputs) * SAMPLING.samples * length)

    seconds_a_token(1, 2)
    sizes = (4, 8, 16) if DEVICE.type == "cpu" else (128, 256, 512)
    return {"count": 1, "seconds": min(seconds_a_token(size, length) for size in sizes)}
