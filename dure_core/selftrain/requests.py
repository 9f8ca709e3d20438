"""Self-adaptive generation (Eq. 5): which triples to write about, and at what temperature."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from dure_core.documents.corpus import in_blocks, read_documents
from dure_core.documents.document import UNTYPED, Document
from dure_core.files import read_json, write_json
from dure_core.steps import step

_SHARD_REQUESTS = 128


@dataclass(frozen=True)
class Request:
    head: str
    relation: str
    tail: str
    temperature: float
    head_type: str = UNTYPED
    tail_type: str = UNTYPED


def draw_requests(
    labelled: Iterable[Document],
    dev_scores: Mapping[str, Mapping[str, float]],
    count: int | None,
    temperature: float,
    seed: int,
) -> list[Request]:
    """Draw relation r in proportion to 1 - recall(r), to be written at `temperature` + precision(r).

    Dev shows nothing of a relation that it lacks, so that one counts as unlearnt: recall and precision 0.
    Without a `count`, as many triples are drawn as there are labelled documents.
    """
    pools: dict[str, list[Request]] = defaultdict(list)
    documents = 0
    for document in labelled:
        documents += 1
        entities = {entity.id: entity for entity in document.entities or ()}
        for r in document.gold or ():
            if r.head != r.tail:
                head, tail = entities[r.head], entities[r.tail]
                heat = temperature + dev_scores.get(r.type, {}).get("precision", 0.0)
                names = document.name_of(head), r.type, document.name_of(tail)
                pools[r.type].append(Request(*names, heat, head.type, tail.type))
    kinds, rng = sorted(pools), np.random.default_rng(seed)
    weights = np.array([1 - dev_scores.get(kind, {}).get("recall", 0.0) for kind in kinds])
    chances = weights / weights.sum() if weights.any() else None
    drawn = rng.choice(kinds, documents if count is None else count, p=chances)
    return [pools[kind][rng.integers(len(pools[kind]))] for kind in drawn]


@step(version=1)
def draw(out: Path, labelled: Path, dev_metrics: Path, count: int | None, temperature: float, seed: int) -> None:
    scores = read_json(dev_metrics)["per_relation"]
    requests = draw_requests(read_documents(labelled), scores, count, temperature, seed)
    for number, block in enumerate(in_blocks(requests, _SHARD_REQUESTS)):
        write_json(out / f"requests-{number:06}.json", list(map(asdict, block)))


def request_shards(drawn: Path) -> list[Path]:
    return sorted(drawn.glob("requests-*.json"))
