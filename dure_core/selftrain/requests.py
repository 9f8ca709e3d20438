"""Self-adaptive generation (Eq. 5): which triples to write about, and at what temperature."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from dure_core.documents.corpus import in_blocks, read_documents
from dure_core.documents.document import UNTYPED, Document
from dure_core.files import read_json, write_json
from dure_core.steps import step

Scores = Mapping[str, Mapping[str, float]]
ARTICLE_TEXTS = 8
_SUBJECT_TEXTS = 5  # an article's others each have a subject of their own
_SHARD_REQUESTS, _ACCOMPANIED_SHARE, _ENOUGH_LABELS = 32 * ARTICLE_TEXTS, 0.7, 30


@dataclass(frozen=True)
class Request:
    head: str
    relation: str
    tail: str
    temperature: float
    head_type: str = UNTYPED
    tail_type: str = UNTYPED
    forward: Sequence[str] = ()
    """The relations that usually hold from the head to the tail when this one does, itself among them."""
    backward: Sequence[str] = ()
    companion: "Request | None" = None
    """A second triple of the same head, so that the text has tails to tell apart. Its own head is not used."""
    subject: int = 0
    """Within an article, the texts with the same number are made to speak of one head."""

    @property
    def parts(self) -> list["Request"]:
        return [self, self.companion] if self.companion else [self]


def draw_requests(
    labelled: Iterable[Document],
    dev_scores: Scores | None,
    count: int,
    temperature: float,
    seed: int,
    in_articles: bool = False,
) -> list[Request]:
    """Draw relation r in proportion to 1 - recall(r), to be written at `temperature` + precision(r).

    Dev shows nothing of a relation that it lacks, so that one counts as unlearnt: recall and precision 0.
    Without scores, all relations count so. If `in_articles`, most requests get a companion, and each article opens
    with several whose relations can share a head.
    """
    (pools, sharing_heads), rng = _pools(labelled), np.random.default_rng(seed)
    scores = {kind: (dev_scores or {}).get(kind, {"precision": 0.0, "recall": 0.0}) for kind in pools}

    def lottery(own: Mapping[str, list[Request]]) -> Callable[[], Request]:
        kinds = sorted(own)
        weights = np.array([1.0 - scores[kind]["recall"] for kind in kinds])
        if in_articles:  # a relation with a label or two has too few names to write much about
            weights *= np.sqrt([min(len(own[kind]), _ENOUGH_LABELS) for kind in kinds])
        chances = weights / weights.sum() if weights.any() else None

        def drawn() -> Request:
            kind = kinds[rng.choice(len(kinds), p=chances)]
            return replace(own[kind][rng.integers(len(own[kind]))], temperature=temperature + scores[kind]["precision"])

        return drawn

    @cache
    def beside(relation: str, head_type: str) -> Callable[[], Request] | None:
        alike = {k: [r for r in pools[k] if r.head_type == head_type] for k in sharing_heads[relation] - {relation}}
        return lottery(others) if (others := {kind: own for kind, own in alike.items() if own}) else None

    def with_companion(request: Request) -> Request:
        other = beside(request.relation, request.head_type)
        return replace(request, companion=other()) if other and rng.random() < _ACCOMPANIED_SHARE else request

    def articles() -> Iterator[Request]:
        while True:
            yield (lead := every())
            sequel = beside(lead.relation, lead.head_type)
            for n in range(1, ARTICLE_TEXTS):
                yield sequel() if sequel and n < _SUBJECT_TEXTS else replace(every(), subject=n)

    every = lottery(pools)
    return list(map(with_companion, islice(articles(), count))) if in_articles else [every() for _ in range(count)]


def _pools(labelled: Iterable[Document]) -> tuple[dict[str, list[Request]], dict[str, set[str]]]:
    """For each relation its labelled triples, and the relations that have shared a head with it."""
    pools, sharing_heads = defaultdict[str, list[Request]](list), defaultdict[str, set[str]](set)
    for document in labelled:
        entities, gold = (
            {e.id: e for e in document.entities or ()},
            [r for r in document.gold or () if r.head != r.tail],
        )
        between, leaving = defaultdict[tuple[str, str], set[str]](set), defaultdict[str, set[str]](set)
        for r in gold:
            between[r.head, r.tail].add(r.type)
            leaving[r.head].add(r.type)
        for r in gold:
            head, tail = entities[r.head], entities[r.tail]
            names = document.name_of(head), r.type, document.name_of(tail)
            both = sorted(between[r.head, r.tail]), sorted(between[r.tail, r.head])
            pools[r.type].append(Request(*names, 0.0, head.type, tail.type, *both))
            sharing_heads[r.type] |= leaving[r.head]
    for kind, own in pools.items():
        forward, backward = _usual([r.forward for r in own]), _usual([r.backward for r in own])
        pools[kind] = [replace(request, forward=forward, backward=backward) for request in own]
    return pools, sharing_heads


def _usual(lists: Sequence[Sequence[str]]) -> list[str]:
    """What more than half of the lists hold."""
    return sorted(kind for kind, n in Counter(chain.from_iterable(lists)).items() if 2 * n > len(lists))


@step(version=4)
def draw(
    out: Path,
    labelled: Path,
    dev_metrics: Path | None,
    count: int,
    temperature: float,
    seed: int,
    in_articles: bool = False,
) -> None:
    scores = read_json(dev_metrics)["per_relation"] if dev_metrics else None
    write_requests(out, draw_requests(read_documents(labelled), scores, count, temperature, seed, in_articles))


def write_requests(folder: Path, requests: Iterable[Request]) -> None:
    for number, block in enumerate(in_blocks(requests, _SHARD_REQUESTS)):
        write_json(folder / f"requests-{number:06}.json", list(map(asdict, block)))


def read_requests(shard: Path) -> list[Request]:
    def request(record: dict[str, Any]) -> Request:
        return replace(Request(**record), companion=request(record["companion"]) if record["companion"] else None)

    return list(map(request, read_json(shard)))


def request_shards(drawn: Path) -> list[Path]:
    return sorted(drawn.glob("requests-*.json"))
