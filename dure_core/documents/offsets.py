"""Tools count positions in different units. This finds the one in which a document's spans make sense."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product

from dure_core.documents.document import covered
from dure_core.documents.sentences import Span

BOM = "\ufeff"
Claim = tuple[list[Span], str | None]
"""A mention's fragments as a file gives them, and the text that it says they cover."""
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")


def holds(text: str, spans: Sequence[Span], stated: str | None) -> bool:
    """Whether the spans lie in the text and cover what is stated, white space apart."""
    if not all(0 <= start <= end <= len(text) for start, end in spans):
        return False
    own = covered(text, spans)
    # Label Studio spells a line break as a backslash and an n.
    return stated is None or own == stated or own.split() in (stated.split(), stated.replace("\\n", " ").split())


def in_code_points(text: str, claims: Sequence[Claim], utf16: bool) -> tuple[list[list[Span]], str | None]:
    """The claims' spans, and the unit that the file counts in if that is not code points.

    One unit holds for a whole document. Stated texts decide it, else the edges of words, else `utf16`.
    """
    given, stated = [spans for spans, _ in claims], [words for _, words in claims]
    if None not in stated and all(holds(text, *claim) for claim in claims):
        return given, None

    def fit(reading: tuple[list[list[Span]], str | None]) -> tuple[int, int]:
        spans = reading[0]
        whole = sum(_is_whole(text, *span) for own in spans for span in own)
        return sum(holds(text, *claim) for claim in zip(spans, stated, strict=True)), whole

    readings: list[tuple[list[list[Span]], str | None]] = [
        ([[(place(start), place(end)) for start, end in spans] for spans in given], unit)
        for unit, place in _units(text, any(stated))
    ]
    if not readings:
        return given, None
    readings.insert(utf16 and bool(_ASTRAL.search(text)), (given, None))
    best = max(readings, key=fit)
    return best if best[0] != given and fit(best)[0] == len(claims) else (given, None)


def _is_whole(text: str, start: int, end: int) -> bool:
    if not 0 <= start < end <= len(text) or text[start].isspace() or text[end - 1].isspace():
        return False
    return not any(edge and text[edge - 1 : edge + 1].isalnum() and edge < len(text) for edge in (start, end))


def _units(text: str, checkable: bool) -> Iterator[tuple[str, Callable[[int], int]]]:
    """Each other way to count this text. The unlikely ones are tried only if stated texts can confirm them."""
    if text.isascii() and "\n" not in text:
        return
    import numpy as np  # it would be most of the start-up time of a command that only reads

    codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
    returns, astral = np.append((codes[:-1] == 13) & (codes[1:] == 10), False), (codes > 0xFFFF).astype(int)
    widths, breaks = {"UTF-16 units": astral}, {"line breaks as one character": -1 * returns}
    if checkable:
        widths["UTF-8 bytes"] = astral + (codes > 0x7FF) + (codes > 0x7F)
        breaks["line breaks as two characters"] = 1 * ((codes == 10) & ~np.roll(returns, 1))
    options = ([("", 0), *((k, v) for k, v in kind.items() if v.any())] for kind in (breaks, widths))
    for skip, *choice in product(range(1 + text.startswith(BOM)), *options):
        sizes = (np.ones(len(codes), int) + sum(extra for _, extra in choice))[skip:]
        if unit := ", ".join(filter(None, ["from after the byte-order mark" * skip, *(name for name, _ in choice)])):
            yield unit, partial(_place, [0, *np.cumsum(sizes).tolist()], skip)


def _place(edges: list[int], skip: int, offset: int) -> int:
    return skip + bisect_left(edges, offset) if offset >= 0 else offset
