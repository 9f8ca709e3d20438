"""The rules that an audit applies: those of a file, those of the schema, and those that the labels follow."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from dure_core.configuration import read_config
from dure_core.documents.schema import Schema
from dure_core.errors import DureError
from dure_core.evaluation.rule_mining import Fact, mined
from dure_core.model.adjustment import Rule

_FORM = (
    "{if: RELATION, then: RELATION}, {if: RELATION, inverse: RELATION} or {if: [RELATION, RELATION], then: RELATION}"
)


def read_rules(path: Path, schema: Schema) -> list[Rule]:
    content, rules = read_config(path), []
    if content.keys() != {"rules"} or not isinstance(content["rules"], list):
        raise DureError(f"{path}: it must have one key, `rules`, with a list of {_FORM}")
    for number, record in enumerate(content["rules"], 1):
        try:
            rules.append(_rule(record, schema))
        except DureError as error:
            raise DureError(f"{path}, rule {number}: {error}") from None
    return rules


def _rule(record: Any, schema: Schema) -> Rule:
    def known(name: object) -> str:
        return schema.find(str(name)).id

    match record:
        case {"if": [first, second], "then": implied, **rest} if not rest:
            return Rule("chain", known(first), known(second), known(implied))
        case {"if": str() | int() as given, "then": implied, **rest} if not rest:
            return Rule("same", known(given), None, known(implied))
        case {"if": str() | int() as given, "inverse": implied, **rest} if not rest:
            return Rule("inverse", known(given), None, known(implied))
    raise DureError(f"a rule is {_FORM}")


def confidences(labels: Collection[Fact]) -> dict[Rule, float]:
    """Of the mined rules. Two imagined exceptions hold back a rule with few cases."""
    return {rule: holds / (cases + 2) for rule, (holds, cases) in mined(labels).items()}


def mirror_rules(schema: Schema) -> Iterator[Rule]:
    """Those that a given schema states. An inferred one knows nothing that mining does not find."""
    return (Rule("inverse", r.id, None, r.mirror) for r in schema.relations if r.mirror and schema.given)
