"""Sentence spans for documents that bring none."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import pairwise

Span = tuple[int, int]

_BREAK = re.compile(r"""[.!?]["'\u201d\u2019)\]]{0,3}(?=\s)|[\u3002\uff01\uff1f]|\n[ \t\r]*\n|\f""")
_ABBREVIATION = re.compile(r"\b(?:[A-Z]|Mrs?|Ms|Dr|Prof|St|Mt|Gen|Lt|Rev|No|Fig|vs|e\.g|i\.e)\.\Z")
_LOWER_CASE = re.compile(r"\s+[a-z]")
_CONTENT = re.compile(r"\S(?:.*\S)?", re.DOTALL)


def find_sentences(text: str) -> list[Span]:
    """Split at closing punctuation, blank lines and page ends, but not after an initial or before lower case."""
    ends = [
        found.end()
        for found in _BREAK.finditer(text)
        if found[0].isspace()
        or not (
            _ABBREVIATION.search(text, max(0, found.end() - 6), found.end()) or _LOWER_CASE.match(text, found.end())
        )
    ]
    pieces = (_CONTENT.search(text, a, b) for a, b in zip([0, *ends], [*ends, len(text)], strict=True))
    return [piece.span() for piece in pieces if piece]


def mentioning(sentences: Sequence[Span], heads: Iterable[int], tails: Iterable[int]) -> list[Span]:
    """The sentence, or else the two nearest sentences, with one of each of these offsets."""

    def number(offset: int) -> int:
        return max(0, bisect_right(sentences, offset, key=lambda span: span[0]) - 1)

    marks = sorted({(number(offset), side) for side, offsets in enumerate((heads, tails)) for offset in offsets})
    _, *nearest = min((b - a, a, b) for (a, one), (b, other) in pairwise(marks) if one != other)
    return [sentences[n] for n in sorted(set(nearest))] if sentences else []
