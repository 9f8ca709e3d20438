"""Texts written for triples, judged by the classifier: x+ to learn from, and x- to rank below it."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from dure_core.documents.corpus import in_blocks
from dure_core.documents.document import Document
from dure_core.documents.writing import write_documents
from dure_core.model.prompts import Tokens
from dure_core.model.sampler import sample
from dure_core.model.saved import Model
from dure_core.model.scoring import score, to_relations
from dure_core.model.vocabulary import END
from dure_core.model.windows import Window
from dure_core.selftrain.articles import article
from dure_core.selftrain.pseudo_labels import Labels, worth_labelling
from dure_core.selftrain.requests import ARTICLE_TEXTS, Request, read_requests
from dure_core.selftrain.resident import resident_model, resident_writer
from dure_core.selftrain.writers import PlainWriter, Writer, writer_of
from dure_core.settings import SamplingSettings
from dure_core.steps import step
from dure_core.training.shards import write_windows

TEXTS = "texts.jsonl"


@dataclass
class Sample:
    request: Request
    prompt: Tokens
    tokens: Tokens
    document: Document
    ends: tuple[int, int] | None
    """The head's and the tail's index among the document's entities, if the sample is well formed."""
    fault: str | None
    margin: float = -math.inf
    """The classifier's margin for the requested triple."""
    role: str = "unused"


def write_samples(
    writer: Writer, judge: Model, requests: Sequence[Request], settings: SamplingSettings, seed: int
) -> list[list[Sample]]:
    """For each request its samples, the likeliest to express the triple first."""
    prompts = list(map(writer.prompt, requests))
    written = sample(writer.model, prompts, [request.temperature for request in requests], settings, seed)
    groups = [
        [_read(writer, request, prompt, text) for text in texts]
        for request, prompt, texts in zip(requests, prompts, written, strict=True)
    ]
    for block in in_blocks((s for group in groups for s in group if s.ends), 256):
        _judge(judge, block)
    return [sorted(group, key=lambda s: -s.margin) for group in groups]


def _read(writer: Writer, request: Request, prompt: Tokens, text: Tokens) -> Sample:
    tokens = [token for token in text if token != END]
    document, ends, fault = writer.read(request, tokens)
    if END not in text:
        ends, fault = None, "it did not end within max_tokens"
    return Sample(request, prompt, tokens, document, ends, fault)


def _judge(model: Model, samples: list[Sample]) -> None:
    windows = model.windows([s.document for s in samples], lambda document, cause: None)
    found = score(model, windows, -math.inf, constrained=False)
    relations = np.array([model.schema.index[samples[w.document].request.relation] for w in windows], int)
    found = found[found.relations == relations[found.groups]].by_document(windows)
    for s, own in zip(samples, found.split(len(samples)), strict=True):
        asked = own.margins[(np.stack([own.heads, own.tails], 1) == s.ends).all(1)]
        if len(asked):
            s.margin = float(asked[0])
        else:
            s.ends, s.fault = None, "the classifier cannot read it, or its entities are more than a window apart"


@step(version=6)
def pseudo_text(
    out: Path,
    writing: Path,
    judging: Path,
    requests: Path,
    settings: SamplingSettings,
    softness: float,
    seed: int,
    *,
    device: str | None = None,
) -> None:
    """Windows of each x+, and every sample as a document."""
    with resident_model(judging, device) as judge:
        writer = writer_of(judge if writing == judging else resident_writer(writing, device))
        groups = write_samples(writer, judge, read_requests(requests), settings, seed)
        chosen = [pair for pair in map(choose, groups) if pair]
        plain = isinstance(writer, PlainWriter)
        windows = _as_requested(judge, groups, seed) if plain else _as_judged(judge, chosen, softness)
    for window in windows:  # a text marks only some of its entities, so the finder must not learn from it
        window.types = np.full_like(window.types, -1)
    write_windows(out, [windows])
    shard = requests.stem.rpartition("-")[2]
    named = ((f"synthetic-{shard}-{g}-{n}", s) for g, group in enumerate(groups) for n, s in enumerate(group))
    write_documents((described(judge, s, name) for name, s in named), out / TEXTS)


def _as_requested(model: Model, groups: list[list[Sample]], seed: int) -> list[Window]:
    """The best texts as articles, with the labels that were asked for.

    The classifier's own labels would teach it only what it knows. But the writer says more than it was asked, so
    the other pairs get the classifier's chances: learnt as unrelated, they would cost it recall.
    """
    rng, blocks = np.random.default_rng(seed), in_blocks((ranked[0] for ranked in groups), ARTICLE_TEXTS)
    texts = ([(s.request.subject, s.document) for s in block if not s.fault] for block in blocks)
    windows = model.windows([article(own, rng).trusted() for own in texts if own])
    found = worth_labelling(model, windows, softness=1)
    asked = {
        (w.document, *pair) for w in windows for pair in zip(w.entities[w.heads], w.entities[w.tails], strict=True)
    }
    unasked = np.array([pair not in asked for pair in zip(found.groups, found.heads, found.tails, strict=True)], bool)
    return Labels.of(found[unasked], threshold=0, softness=1).taught(windows)


def _as_judged(model: Model, chosen: list[tuple[Sample, Sample | None]], softness: float) -> list[Window]:
    """Label each x+, in its windows and in its document, and attach its x-."""
    # The types of the entities that a prompt does not name are unknown, so type constraints cannot apply.
    windows = model.windows([best.document for best, _ in chosen])
    found, threshold = worth_labelling(model, windows, softness, constrained=False), model.calibration.threshold
    windows, triples = Labels.of(found, threshold, softness).taught(windows), found[found.margins > threshold]
    first_windows = {window.document: window for window in reversed(windows)}
    for number, ((best, worst), own) in enumerate(zip(chosen, triples.split(len(chosen)), strict=True)):
        best.document.relations = to_relations(model.schema, model.calibration, best.document, own, "synthetic")
        if worst:
            window, arrays = first_windows[number], (best.prompt, best.tokens, worst.tokens)
            window.prompt, window.better, window.worse = (np.array(tokens, np.int32) for tokens in arrays)
    return windows


def choose(ranked: list[Sample]) -> tuple[Sample, Sample | None] | None:
    """x+ and x- from one request's ranked samples, or None if none is well formed.

    x- is the lowest well-formed text that differs from x+, or failing that a malformed one.
    """
    best = ranked[0]
    if best.fault:
        return None
    others = [s for s in ranked if s.tokens and s.tokens != best.tokens]
    worst = min(others, key=lambda s: (s.fault is not None, s.margin), default=None)
    best.role = "x+"
    if worst:
        worst.role = "x-"
    return best, worst


def described(model: Model, s: Sample, name: str) -> Document:
    """The sample as a synthetic document, with its request and the classifier's verdict in `meta`."""
    probability = None if s.fault else round(float(model.calibration.probability(np.array(s.margin))), 4)
    meta = {"request": asdict(s.request), "role": s.role, "fault": s.fault, "score": probability}
    return replace(s.document, id=name, meta=meta | {"accepted": s.margin > model.calibration.threshold})
