"""Sentence spans for documents that bring none."""

import re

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
