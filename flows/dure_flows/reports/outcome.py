"""A training's dev scores by relation and by frequency, before and after self-training."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from dure_core.documents.schema import Schema

_GROUPS = 5


def compared_rounds(report: Mapping[str, Any]) -> list[int]:
    """Round 0 and the best of any later ones. The chosen round is one of them."""
    later = report["rounds"][1:]
    return [0, max(later, key=lambda summary: summary["dev"]["f1"])["round"]] if later else [0]


@dataclass(frozen=True)
class Tally:
    gold: int
    predicted: int
    correct: int

    @classmethod
    def of(cls, scores: Mapping[str, Any], relations: Iterable[str]) -> Self:
        own = [scores["per_relation"].get(relation, {}) for relation in relations]
        return cls(*(sum(counts.get(key, 0) for counts in own) for key in ("gold", "predicted", "correct")))

    @property
    def precision(self) -> float | None:
        return self.correct / self.predicted if self.predicted else None

    @property
    def recall(self) -> float | None:
        return self.correct / self.gold if self.gold else None

    @property
    def f1(self) -> float | None:
        return 2 * self.correct / (self.gold + self.predicted) if self.gold else None


@dataclass(frozen=True)
class Row:
    """A relation, or a group of them."""

    name: str
    relations: list[str]
    trained: int
    pseudo_labels: int
    tallies: list[Tally]
    """For each compared round."""

    @property
    def gold(self) -> int:
        return self.tallies[0].gold

    @property
    def change(self) -> float | None:
        before, after = self.tallies[0].f1, self.tallies[-1].f1
        return None if before is None or after is None else after - before


@dataclass(frozen=True)
class Outcome:
    report: Mapping[str, Any]
    schema: Schema
    trained: Counter[str]
    """The training triples of each relation."""

    @cached_property
    def compared(self) -> list[dict[str, Any]]:
        return [self.report["rounds"][number] for number in compared_rounds(self.report)]

    @property
    def chosen(self) -> dict[str, Any]:
        return dict(self.report["rounds"][self.report["chosen"]])

    @cached_property
    def relations(self) -> list[Row]:
        """The commonest first."""
        kinds = dict.fromkeys([*self.schema.index, *(kind for s in self.compared for kind in s["dev"]["per_relation"])])
        return [self._row(self.schema.name_of(kind), [kind]) for kind in sorted(kinds, key=lambda k: -self.trained[k])]

    @cached_property
    def groups(self) -> list[Row]:
        """Fifths of the relations, the rarest first."""
        kinds, groups = [row.relations[0] for row in reversed(self.relations)], []
        for part in np.array_split(range(len(kinds)), min(_GROUPS, len(kinds))):
            counts = dict.fromkeys(f"{self.trained[kinds[n]]:,}" for n in part[[0, -1]])
            groups.append(self._row("\N{EN DASH}".join(counts), [kinds[n] for n in part]))
        return groups

    def _row(self, name: str, kinds: list[str]) -> Row:
        trained, pseudo = (
            sum(own.get(k, 0) for k in kinds) for own in (self.trained, self.compared[-1]["pseudo_labels"])
        )
        return Row(name, kinds, trained, pseudo, [Tally.of(summary["dev"], kinds) for summary in self.compared])
