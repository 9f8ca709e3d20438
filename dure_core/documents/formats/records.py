"""JSON records from a file of lines or an array, gzipped or not, and typed access to their fields."""

import gzip
import io
import itertools
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from dure_core.documents.document import SOURCES
from dure_core.errors import Findings

T = TypeVar("T")
_BETWEEN = re.compile(r"[\s,\[\]]*")
_WHOLE = re.compile(r"-?\d{1,18}(\.0)?")
_KINDS = {
    str: "a string",
    int: "a whole number",
    float: "a number",
    list: "a list",
    bool: "true or false",
}


class Malformed(Exception):
    """A record lacks the shape of its format."""


def read_records(path: Path, findings: Findings) -> Iterator[tuple[str, Any]]:
    """Yield each record with its place. What cannot be read becomes a fault."""
    try:
        with path.open("rb") as raw:
            data = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            with io.TextIOWrapper(data, json.detect_encoding(data.peek(4)[:4])) as stream:
                lines = (
                    (number, line) for number, line in enumerate(iter(stream.readline, ""), 1) if not line.isspace()
                )
                head = list(itertools.islice(lines, 2))
                if _is_by_line([line.rstrip() for _, line in head]):
                    yield from _from_lines(itertools.chain(head, lines), path, findings)
                else:
                    stream.seek(0)
                    yield from _from_whole(stream.read(), path, findings)
    except UnicodeDecodeError as error:
        near = error.object[max(0, error.start - 20) : error.end + 20]
        findings.fault(str(path), f"it is not UTF-8 text (near {near!r}); save it as UTF-8")
    except (OSError, EOFError, ValueError, zlib.error) as error:
        findings.fault(str(path), f"it cannot be read: {error}")
    except RecursionError:
        findings.fault(str(path), "its JSON is nested too deeply")


def _is_by_line(head: list[str]) -> bool:
    """From the first two lines. The second tells when the first is broken."""
    if not head:
        return True
    return not head[0].lstrip().startswith("[") and (
        head[0].endswith("}") or (head[-1].startswith('{"') and len(head) > 1)
    )


def _from_lines(lines: Iterator[tuple[int, str]], path: Path, findings: Findings) -> Iterator[tuple[str, Any]]:
    for number, line in lines:
        try:
            yield f"{path}, line {number}", json.loads(line.rstrip().removeprefix("\ufeff"))  # of files joined by cat
        except json.JSONDecodeError as error:
            findings.fault(f"{path}, line {number}", _not_json(error))


def _from_whole(text: str, path: Path, findings: Findings) -> Iterator[tuple[str, Any]]:
    # One record at a time: a parsed DocRED array takes ten times the memory of its text.
    decoder, end = json.JSONDecoder(), 0
    for number in itertools.count(1):
        between = _BETWEEN.match(text, end)
        if not between or between.end() == len(text):
            break
        try:
            record, end = decoder.raw_decode(text, between.end())
        except json.JSONDecodeError as error:
            findings.fault(f"{path}, line {error.lineno}", _not_json(error))
            return
        yield f"{path}, record {number}", record
    if re.match(r"\s*\[", text) and "]" not in text[end:]:
        findings.fault(str(path), "its array is not closed; the file may be cut short")


def _not_json(error: json.JSONDecodeError) -> str:
    return f"not valid JSON at column {error.colno} ({error.msg}); DuRE reads DocRED JSON and JSON Lines"


def optional(record: Any, key: str, kind: type[T]) -> T | None:
    """A field of a record, or None if it is absent or null."""
    if not isinstance(record, dict):
        raise Malformed(f'expected an object with "{key}", found {_brief(record)}')
    value = record.get(key)
    if value is None or type(value) is kind:
        return value
    # Tools write ids as numbers, and whole numbers as 3.0 or "3".
    if (type(value) is int and kind in (str, float)) or (kind is int and _WHOLE.fullmatch(str(value))):
        return kind(int(str(value).partition(".")[0]))  # type: ignore[call-arg]
    raise Malformed(f'"{key}" must be {_KINDS[kind]}, not {_brief(value)}')


def required(record: Any, key: str, kind: type[T]) -> T:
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
