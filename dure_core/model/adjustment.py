"""What dev adds to a classifier's margins: rules that imply triples, and an offset for each relation."""

from dataclasses import dataclass, field
from typing import Any, Literal, Self

import torch
from torch import Tensor

from dure_core.documents.schema import Schema
from dure_core.model.batch import Batch


@dataclass(frozen=True)
class Rule:
    kind: Literal["same", "inverse", "chain"]
    """`given` holds from a to b, from b to a, or from a to some x, from which `onward` holds to b."""
    given: str
    onward: str | None
    implied: str
    """From a to b."""
    cap: float = 0.0
    """The highest margin that the rule gives, since it is not always right."""

    def described(self, schema: Schema) -> str:
        given, onward, implied = (schema.name_of(kind or "") for kind in (self.given, self.onward, self.implied))
        bodies = {
            "same": f"(a, {given}, b)",
            "inverse": f"(b, {given}, a)",
            "chain": f"(a, {given}, x), (x, {onward}, b)",
        }
        return f"{bodies[self.kind]} → (a, {implied}, b)"


@dataclass(frozen=True)
class Adjustment:
    rules: list[Rule] = field(default_factory=list)
    offsets: list[float] = field(default_factory=list)
    """In the schema's order, or none."""

    @classmethod
    def of(cls, record: dict[str, Any]) -> Self:
        return cls([Rule(**rule) for rule in record.get("rules", ())], record.get("offsets", []))

    def implied(self, margins: Tensor, batch: Batch, schema: Schema) -> Tensor:
        """[pairs, relations] margins, each raised to that of the weakest premise of a rule that implies it."""
        places, raised = tuple(batch.pairs), margins.clone()

        def grid(relation: str) -> Tensor:
            empty = margins.new_full((len(batch.tokens), batch.entity_count, batch.entity_count), -torch.inf)
            return empty.index_put_(places, margins[:, schema.index[relation]])

        for rule in self.rules:
            premise = grid(rule.given).mT if rule.kind == "inverse" else grid(rule.given)
            if rule.onward:
                premise = torch.minimum(premise[..., None], grid(rule.onward)[:, None]).amax(2)
            kind = schema.relations[schema.index[rule.implied]]
            for relation, side in ((kind.id, premise), (kind.mirror, premise.mT)):
                if relation:
                    raised[:, schema.index[relation]].clamp_(min=side[places].clamp(max=rule.cap))
        return raised
