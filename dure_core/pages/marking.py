"""A text with some of its spans marked, which may overlap."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

from markupsafe import Markup

from dure_core.documents.document import Document, Entity
from dure_core.documents.sentences import Span

# The two ends differ by their line as well as by their colour.
HEAD = "background: #cfe3ff; color: #1b1f24; border-bottom: 2px solid #1257b8"
TAIL = "background: #ffdfb8; color: #1b1f24; border-bottom: 3px double #a34e00"
_EVIDENCE = "background: #fff8cf; color: #1b1f24"
_MOST_PASSAGES = 6  # of one entity


def fragments_of(entity: Entity) -> list[Span]:
    return [span for mention in entity.mentions for span in mention.fragments or [(mention.start, mention.end)]]


def marked(
    text: str, marks: Iterable[tuple[Span, str]], wrap: Callable[[str, list[str]], Markup], part: Span | None = None
) -> Markup:
    """The text or a part of it, with each piece that has marks wrapped."""
    first, last = part or (0, len(text))
    changes, active, pieces = defaultdict[int, Counter[str]](Counter), Counter[str](), list[str]()
    for (start, end), mark in marks:
        if start < last and end > first:
            changes[max(start, first)][mark] += 1
            changes[min(end, last)][mark] -= 1
    for start, end in pairwise(sorted({first, last, *changes})):
        active += changes[start]
        pieces.append(wrap(text[start:end], sorted(active)) if active else text[start:end])
    return Markup().join(pieces)


def marked_pair(document: Document, head: Entity, tail: Entity, evidence: Sequence[Span], reach: int | None) -> Markup:
    """With both entities and the evidence marked. With `reach`, only that many characters around them are shown.

    At a reach of 0 the evidence is all that shows, so it needs no mark.
    """
    ends = {HEAD: fragments_of(head), TAIL: fragments_of(tail)}
    marks = [
        (span, style) for style, spans in (*ends.items(), (_EVIDENCE, () if reach == 0 else evidence)) for span in spans
    ]

    def wrap(words: str, styles: list[str]) -> Markup:
        style = next(style for style in (HEAD, TAIL, _EVIDENCE) if style in styles)
        return Markup('<mark style="{}"{}>{}</mark>').format(style, " data-evidence" * (_EVIDENCE in styles), words)

    if reach is None:
        return marked(document.text, marks, wrap)
    shown = list(evidence)
    for spans in ends.values():
        if reach or not any(a <= start < b for a, b in evidence for start, _ in spans):
            shown += sorted(spans, key=lambda span: abs(span[0] - (shown or spans)[0][0]))[
                : _MOST_PASSAGES if reach else 1
            ]
    parts: list[Span] = []
    for start, end in sorted((max(0, a - reach), min(len(document.text), b + reach)) for a, b in shown):
        if parts and start <= parts[-1][1] + 1:
            start, end = parts[-1][0], max(end, parts.pop()[1])
        parts.append((start, end))
    return Markup(" […] ").join(marked(document.text, marks, wrap, part) for part in parts)
