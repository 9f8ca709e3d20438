"""New entity pairs for requested triples: names of the corpus that resemble the labelled ones.

A text about a labelled pair would teach the classifier its names again, and a name of any kind would teach it nonsense.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dure_core.documents.corpus import in_blocks, read_documents
from dure_core.documents.document import Document
from dure_core.model.batch import ended
from dure_core.model.saved import Model
from dure_core.model.vocabulary import END, PAD
from dure_core.selftrain.requests import Request, read_requests, request_shards, write_requests
from dure_core.selftrain.resident import resident_writer
from dure_core.steps import step

SOURCE_SHARDS = 2
"""Of the unlabelled corpus. With the labelled documents, they hold names enough."""
_ENOUGH_NAMES, _NEIGHBOURS, _NAME_TOKENS = 16_000, 10, 16


@step(version=2)
def with_new_pairs(
    out: Path, drawn: Path, writer: Path, documents: Sequence[Path], seed: int, *, device: str | None = None
) -> None:
    """Each name gives way to one of its nearest of the same entity type, as the writer understands them."""
    requests = [request for shard in request_shards(drawn) for request in read_requests(shard)]
    model, rng = resident_writer(writer, device), np.random.default_rng(seed)
    names = {kind: sorted(own) for kind, own in _names(requests, read_documents(documents)).items()}
    meanings = {kind: _meanings(model, own) for kind, own in names.items()}
    torch.cuda.empty_cache()  # training shares the GPU

    @cache
    def neighbours(name: str, kind: str) -> list[str]:
        likeness = meanings[kind] @ meanings[kind][names[kind].index(name)]
        return [names[kind][n] for n in likeness.topk(min(_NEIGHBOURS, len(likeness))).indices]

    def like(name: str, kind: str) -> str:
        return (near := neighbours(name, kind))[rng.integers(len(near))]

    def renamed(request: Request, head: str) -> Request:
        companion = request.companion and renamed(request.companion, head)
        return replace(request, head=head, tail=like(request.tail, request.tail_type), companion=companion)

    write_requests(out, (renamed(request, like(request.head, request.head_type)) for request in requests))


def _names(requests: Iterable[Request], documents: Iterable[Document]) -> dict[str, set[str]]:
    """For each requested entity type."""
    found = defaultdict[str, set[str]](set)
    for part in (part for request in requests for part in request.parts):
        found[part.head_type].add(part.head)
        found[part.tail_type].add(part.tail)
    for document in documents:
        for entity in document.entities or ():
            if entity.type in found:
                found[entity.type].add(document.name_of(entity))
        if sum(map(len, found.values())) >= _ENOUGH_NAMES:
            break
    return found


def _meanings(writer: Model, names: Sequence[str]) -> Tensor:
    """[names, width] each name's mean encoder state, standardised among these names and of unit length."""
    tokens = [text.tokens[:_NAME_TOKENS] for text in writer.prompts.vocabulary.split(names)]
    order, means = np.argsort(list(map(len, tokens))), []
    with writer.inference():
        for block in in_blocks(order, 256):
            rows = ended([tokens[n] for n in block], writer.device)
            words = ((rows != PAD) & (rows != END))[..., None]
            states = writer.network.read_prompts(rows).states.float()
            means.append(((states * words).sum(1) / words.sum(1).clamp(min=1)).cpu())
    whole = torch.cat(means)[torch.from_numpy(np.argsort(order))]
    return functional.normalize((whole - whole.mean(0)) / whole.std(0, correction=0).clamp(min=1e-6))
