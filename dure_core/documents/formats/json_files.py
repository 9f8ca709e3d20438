"""JSON records, one at a time, from a file of lines, an array, or an object's list of "documents"."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from dure_core.documents.source import Source
from dure_core.errors import Findings

_CHUNK, _LARGEST = 1 << 20, 1 << 28
_BETWEEN = re.compile(r"[\s,]*")
_LIST = re.compile(r'"(?:documents|PubTator3)"\s*:\s*\[')
_HEADING = r'"\w+"\s*:\s*(?:"[^"]*"|\w+|\{[^{}]*\})\s*,\s*'
_COLLECTION = re.compile(rf'\[?\s*\{{\s*(?:(?!"text"|"data"){_HEADING}){{0,9}}{_LIST.pattern}')


def read_json_records(source: Source, findings: Findings) -> Iterator[tuple[str, Any]]:
    """Yield each record with its place. What cannot be read becomes a fault."""
    with source.guarded(findings), source.text() as stream:
        head = stream.read(_CHUNK).lstrip()
        stream.seek(0)
        first, _, rest = head.partition("\n")
        collection = bool(_COLLECTION.match(head))
        # The second line tells when the first is broken.
        by_line = not head.startswith("[") and (first.rstrip().endswith("}") or rest.lstrip("\n").startswith('{"'))
        if not collection and (by_line or (len(first) > _CHUNK // 2 and head.startswith("{"))):
            yield from read_lines(stream, source.place, findings)
        else:
            yield from _from_values(_Buffer(stream), source.place, collection, findings)


def read_lines(stream: TextIO, place: str, findings: Findings, first: int = 1) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(stream, first):
        if not line.isspace():
            try:
                yield f"{place}, line {number}", json.loads(line.rstrip().removeprefix("\ufeff"))  # files joined by cat
            except json.JSONDecodeError as error:
                findings.fault(f"{place}, line {number}", _not_json(error))
            except (RecursionError, ValueError) as error:  # nested too deeply, or a number of absurd length
                findings.fault(f"{place}, line {number}", f"it cannot be read ({error})")


class _Buffer:
    """The part of a text that is being decoded."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._decoder = stream, json.JSONDecoder()
        self.text, self.at, self.lines = "", 0, 0

    def extend(self) -> bool:
        more = self._stream.read(max(_CHUNK, len(self.text) - self.at))
        if more:
            self.lines += self.text.count("\n", 0, self.at)
            self.text, self.at = self.text[self.at :] + more, 0
        return bool(more)

    def next_sign(self) -> str:
        """The next character that is not a separator, or none at the end."""
        while True:
            self.at = between.end() if (between := _BETWEEN.match(self.text, self.at)) else self.at
            if self.at < len(self.text) or not self.extend():
                return self.text[self.at : self.at + 1]

    def value(self) -> Any:
        while True:
            try:
                value, self.at = self._decoder.raw_decode(self.text, self.at)
                return value
            except json.JSONDecodeError as error:
                cut = error.msg.startswith("Unterminated") or error.pos > len(self.text) - 16
                if not (cut and len(self.text) < _LARGEST and self.extend()):
                    raise

    def skip_to_list(self) -> bool:
        while not (found := _LIST.search(self.text, self.at)):
            if not self.extend():
                return False
        self.at = found.end() - 1
        return True


def _from_values(buffer: _Buffer, place: str, collection: bool, findings: Findings) -> Iterator[tuple[str, Any]]:
    depth, numbers = 0, itertools.count(1)
    while (depth or not collection or buffer.skip_to_list()) and (sign := buffer.next_sign()):
        if sign in "[]":
            depth += 1 if sign == "[" else -1
            buffer.at += 1
            continue
        try:
            yield f"{place}, record {next(numbers)}", buffer.value()
        except json.JSONDecodeError as error:
            findings.fault(f"{place}, line {buffer.lines + error.lineno}", _not_json(error))
            return
    if depth > 0:
        findings.fault(place, "its array is not closed; the file may be cut short")


def _not_json(error: json.JSONDecodeError) -> str:
    return f"not valid JSON at column {error.colno} ({error.msg}); mend it, or name its format with --input-format"
