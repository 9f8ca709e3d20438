"""New entity pairs for requested triples: names of the corpus that resemble the labelled ones.

A text about a labelled pair would teach the classifier its names again, and a name of any kind would teach it nonsense.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor
from torch.nn import functional

from dure_core.documents.corpus import read_documents
from dure_core.model.saved import WEIGHTS
from dure_core.model.vocabulary import T5Vocabulary
from dure_core.selftrain.requests import Request, read_requests, request_shards, write_requests
from dure_core.steps import step

SOURCE_SHARDS = 4
"""Of the unlabelled corpus. With the labelled documents, they hold names enough."""
_MOST_DOCUMENTS, _NEIGHBOURS = 5000, 25


@step(version=1)
def with_new_pairs(out: Path, drawn: Path, writer: Path, documents: Sequence[Path], seed: int) -> None:
    """Each name gives way to one of its nearest of the same entity type, by the writer's token vectors."""
    found: dict[str, set[str]] = defaultdict(set)
    for document in islice(read_documents(documents), _MOST_DOCUMENTS):
        for entity in document.entities or ():
            found[entity.type].add(document.name_of(entity))
    vocabulary, rng = T5Vocabulary.load(writer), np.random.default_rng(seed)
    with safe_open(writer / WEIGHTS, "pt") as file:
        table = file.get_tensor("embedding.weight")
    table = functional.normalize(table - table.mean(0))

    def vectors(names: Sequence[str]) -> Tensor:
        return functional.normalize(torch.stack([table[text.tokens].sum(0) for text in vocabulary.split(names)]))

    known = {kind: (ordered := sorted(names), vectors(ordered)) for kind, names in found.items()}

    @cache
    def neighbours(name: str, kind: str) -> list[str]:
        names, own = known.get(kind) or ([name], vectors([name]))
        return [names[n] for n in (own @ vectors([name])[0]).topk(min(_NEIGHBOURS, len(names))).indices]

    def like(name: str, kind: str) -> str:
        return (near := neighbours(name, kind))[rng.integers(len(near))]

    def renamed(request: Request, head: str) -> Request:
        companion = request.companion and renamed(request.companion, head)
        return replace(request, head=head, tail=like(request.tail, request.tail_type), companion=companion)

    requests = (request for shard in request_shards(drawn) for request in read_requests(shard))
    write_requests(out, (renamed(request, like(request.head, request.head_type)) for request in requests))
