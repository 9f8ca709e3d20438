"""brat's standoff: a `.txt` file, an `.ann` file beside it, and optionally `annotation.conf`."""

import re
from collections.abc import Iterator

from dure_core.documents.document import MAX_CHARACTERS
from dure_core.documents.source import Source
from dure_core.documents.standoff import Link, Mark, Standoff
from dure_core.errors import Findings

CONFIGURATION = "annotation.conf"
_SPANS = re.compile(r"(\S+) (\d+ \d+(?: ?; ?\d+ \d+)*)(?:\s(.*))?")
_SYMMETRIC = re.compile(r"^[ \t]*([^\s#]+)[ \t].*<REL-TYPE>:\S*symmetric", re.MULTILINE)
_LEFT_OUT = {"A": "attributes", "M": "attributes", "#": "annotators' notes"}


def symmetric_types(source: Source, findings: Findings) -> set[str]:
    with source.guarded(findings), source.text() as stream:
        return set(_SYMMETRIC.findall(stream.read()))
    return set()


def read(
    annotations: Source, text: Source | None, symmetric: set[str], findings: Findings
) -> Iterator[tuple[str, Standoff]]:
    if text is None:
        findings.fault(annotations.place, f"its text is missing; put {annotations.id}.txt beside it")
        return
    with text.guarded(findings), text.text(newline="", keep_mark=True) as words:
        standoff = Standoff(text.id, words.read(MAX_CHARACTERS + 1))
        with annotations.guarded(findings), annotations.text() as stream:
            lines = [(number, line.rstrip("\n")) for number, line in enumerate(stream, 1) if line.strip()]
            if lines:
                _annotate(standoff, lines, symmetric)
            else:  # brat makes an empty file for every text, opened or not
                standoff.notices.append("texts whose .ann file is empty, taken as unlabelled")
            yield annotations.place, standoff


def _annotate(standoff: Standoff, lines: list[tuple[int, str]], symmetric: set[str]) -> None:
    """An event stands for its trigger, and each of its arguments is a relation from there."""
    marks, triggers, negated = dict[str, Mark](), dict[str, str](), set[str]()
    links, references = list[tuple[str, Link]](), list[tuple[int, str, str]]()
    for number, line in lines:
        key, *rest = line.split(maxsplit=1)
        words = "".join(rest).partition("\t")[0].split()
        roles = [word.rpartition(":") for word in words]
        if key[0] == "T" and (found := _SPANS.fullmatch("".join(rest))):
            if key in marks:
                standoff.faults.append(f"line {number} uses the id {key} again; give it one of its own")
            spans = [(int(a), int(b)) for a, b in map(str.split, found[2].split(";"))]
            marks[key] = Mark(key, spans, found[1], found[3] or None, line=number)
        elif key[0] == "R" and len(words) == 3:
            head, tail = (role[2] for role in sorted(roles[1:], key=lambda role: role[0].lower() == "arg2"))
            links.append((key, Link(head, tail, words[0], words[0] in symmetric, number)))
        elif key[0] == "E" and words:
            triggers[key] = roles[0][2]
            links += [(key, Link(key, end, role.rstrip("0123456789"), line=number)) for role, _, end in roles[1:]]
        elif key == "*" and len(words) > 2:
            standoff.same.append(words[1:])
            references += [(number, end, "") for end in words[1:]]
        elif key[0] == "N" and len(words) == 3:
            references.append((number, words[1], words[2]))
        elif key[0] in _LEFT_OUT:
            standoff.notices.append(f"{_LEFT_OUT[key[0]]}, left out")
            negated.update(words[1:2] if words[:1] in (["Negation"], ["Negated"]) else ())
        else:
            standoff.faults.append(f"line {number} is not an annotation of brat's: {line[:60]!r}; mend or delete it")
    for number, end, concept in references:
        if mark := marks.get(triggers.get(end, end)):
            mark.ids = mark.ids or [concept] * bool(concept)
        else:
            standoff.faults.append(f"line {number} names {end!r}, which is no mention; restore it or delete the line")
    standoff.marks, standoff.links = list(marks.values()), []
    standoff.same = [[triggers.get(key, key) for key in keys] for keys in standoff.same]
    for key, link in links:
        link.head, link.tail = (triggers.get(end, end) for end in (link.head, link.tail))
        if key in negated:
            standoff.notices.append("negated relations, left out")
        else:
            standoff.links.append(link)
