"""Who labels a round's documents, with what weight, and which of the labels are kept."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dure_core.documents.corpus import in_blocks
from dure_core.documents.schema import Schema
from dure_core.files import read_json
from dure_core.model.saved import SCHEMA
from dure_core.steps import step
from dure_core.training.shards import Shards, write_windows

_REBALANCING = 1 / 3  # CReST's alpha


@dataclass(frozen=True)
class Teacher:
    name: str
    model: Path
    lexicon: Path
    dev: Path
    """Its scores."""
    training: tuple[Path, ...] = ()
    """The steps that made it, if this run did."""


def shares(teachers: Sequence[Teacher], last: Teacher, schema: Schema) -> dict[Teacher, list[float]]:
    """Each relation is shared evenly among the teachers that know it. The `last` round's model takes the rest."""
    known = {t: np.isin(list(schema.index), list(Schema.load(t.model / SCHEMA).index)) for t in teachers}
    counts = sum(known.values(), np.zeros(len(schema.index)))
    weights = {teacher: own / counts.clip(min=1) for teacher, own in known.items()} | {last: 1.0 * (counts == 0)}
    return {teacher: own.tolist() for teacher, own in weights.items() if own.any()}


def rebalanced_chances(counts: Mapping[str, int], schema: Schema) -> list[float]:
    """CREST: the rarest relation keeps every label, and the n-th commonest as the n-th rarest is to the commonest."""
    own = np.array([counts.get(relation, 0) for relation in schema.index])
    order = [n for n in np.argsort(own, kind="stable") if own[n]]
    chances = np.ones(len(own))
    chances[order] = (own[order[::-1]] / own.max()) ** _REBALANCING
    return list(chances.tolist())


def adaptive_chances(teachers: Sequence[Teacher], schema: Schema) -> list[float]:
    """CAST: precision times (1 - recall) on dev, as a mean over the teachers."""
    scores = [read_json(teacher.dev)["per_relation"] for teacher in teachers]
    return [
        sum(own[relation]["precision"] * (1 - own[relation]["recall"]) for own in scores if relation in own)
        / len(scores)
        for relation in schema.index
    ]


@step(version=1)
def fold(out: Path, windows: Path, number: int, count: int, inside: bool) -> None:
    """The windows of every `count`-th document, or of all the others."""
    chosen = (window for window in Shards([windows]) if (window.document % count == number) == inside)
    write_windows(out, in_blocks(chosen, 512))
