"""Self-adaptive generation (Eq. 5): which triples to write about, and at what temperature."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np

from dure_core.documents.corpus import in_blocks, read_documents
from dure_core.documents.document import UNTYPED, Document
from dure_core.files import read_json, write_json
from dure_core.steps import step

Scores = Mapping[str, Mapping[str, float]]
_SHARD_REQUESTS = 256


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


def draw_requests(
    labelled: Iterable[Document], dev_scores: Scores | None, count: int, temperature: float, seed: int
) -> list[Request]:
    """Draw relation r in proportion to 1 - recall(r), to be written at `temperature` + precision(r).

    Dev shows nothing of a relation that it lacks, so that one counts as unlearnt: recall and precision 0.
    Without scores, all relations count so.
    """
    pools, scores = defaultdict[str, list[Request]](list), dev_scores or {}
    for document in labelled:
        entities, between = {e.id: e for e in document.entities or ()}, defaultdict[tuple[str, str], set[str]](set)
        for r in document.gold or ():
            between[r.head, r.tail].add(r.type)
        for r in document.gold or ():
            if r.head != r.tail:
                head, tail = entities[r.head], entities[r.tail]
                heat = temperature + scores.get(r.type, {}).get("precision", 0.0)
                names = document.name_of(head), r.type, document.name_of(tail)
                both = sorted(between[r.head, r.tail]), sorted(between[r.tail, r.head])
                pools[r.type].append(Request(*names, heat, head.type, tail.type, *both))
    kinds, rng = sorted(pools), np.random.default_rng(seed)
    weights = np.array([1 - scores.get(kind, {}).get("recall", 0.0) for kind in kinds])
    drawn = rng.choice(kinds, count, p=weights / weights.sum() if weights.any() else None)
    usual = {k: (_usual([r.forward for r in own]), _usual([r.backward for r in own])) for k, own in pools.items()}
    return [replace(pools[k][rng.integers(len(pools[k]))], forward=usual[k][0], backward=usual[k][1]) for k in drawn]


def _usual(lists: Sequence[Sequence[str]]) -> list[str]:
    """What more than half of the lists hold."""
    return sorted(kind for kind, n in Counter(chain.from_iterable(lists)).items() if 2 * n > len(lists))


@step(version=2)
def draw(out: Path, labelled: Path, dev_metrics: Path | None, count: int, temperature: float, seed: int) -> None:
    scores = read_json(dev_metrics)["per_relation"] if dev_metrics else None
    write_requests(out, draw_requests(read_documents(labelled), scores, count, temperature, seed))


def write_requests(folder: Path, requests: Iterable[Request]) -> None:
    for number, block in enumerate(in_blocks(requests, _SHARD_REQUESTS)):
        write_json(folder / f"requests-{number:06}.json", list(map(asdict, block)))


def read_requests(shard: Path) -> list[Request]:
    return [Request(**record) for record in read_json(shard)]


def request_shards(drawn: Path) -> list[Path]:
    return sorted(drawn.glob("requests-*.json"))
