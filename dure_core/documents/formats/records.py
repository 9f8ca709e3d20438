"""Typed access to the fields of JSON records."""

import json
import re
from typing import Any

from dure_core.documents.document import SOURCES

_WHOLE = re.compile(r"-?\d{1,18}(\.0)?")
_KINDS = {
    str: "a string",
    int: "a whole number",
    float: "a number",
    list: "a list",
    dict: "an object",
    bool: "true or false",
}


class Malformed(Exception):
    """A record lacks the shape of its format. Each argument is one cause."""


def optional[T](record: Any, key: str, kind: type[T]) -> T | None:
    """A field of a record, or None if it is absent or null."""
    if not isinstance(record, dict):
        raise Malformed(f'expected an object with "{key}", found {_brief(record)}')
    value = record.get(key)
    if value is None or type(value) is kind:
        return value
    # Tools write ids as numbers, and whole numbers as 3.0 or "3".
    if (type(value) is int and kind in (str, float)) or (kind in (int, str) and _WHOLE.fullmatch(str(value))):
        return kind(int(str(value).partition(".")[0]))  # type: ignore[call-arg]
    raise Malformed(f'"{key}" must be {_KINDS[kind]}, not {_brief(value)}')


def required[T](record: Any, key: str, kind: type[T]) -> T:
    if type(record) is dict and type(found := record.get(key)) is kind:
        return found
    value = optional(record, key, kind)
    if value is None:
        raise Malformed(f'"{key}" is missing from {_brief(record)}')
    return value


def read_source(record: Any, key: str) -> str:
    source = optional(record, key, str) or "human"
    if source not in SOURCES:
        raise Malformed(f'"{key}" must be one of {", ".join(SOURCES)}, not {source!r}; use "meta" for that')
    return source


def _brief(value: object) -> str:
    text = json.dumps(value, default=repr)
    return text if len(text) <= 70 else text[:67] + "..."
