"""Which documents to label next: those that hold much that the model is unsure of, above all of rare relations."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from dure_core.documents.document import Document

LEAST_SCORE = 0.05
"""Of the triples that are to be extracted for `ranked`."""
_KNOWN_DOCUMENTS = 100  # the model counts as having been taught by this many ordinary ones
_LEAST_KNOWN = 0.5


@dataclass(frozen=True)
class Lesson:
    document: str
    text: bytes
    """Its `content_hash`, since ids may repeat."""
    gains: dict[str, float]
    """By relation, the greatest first."""

    @property
    def value(self) -> float:
        return sum(self.gains.values())


def ranked(documents: Iterable[Document]) -> Iterator[Lesson]:
    """Each next document is the best beside those before it, for the length that is to be read.

    A triple with the score p has the doubt p(1 - p). What is learnt of a relation grows with the square root of the
    doubt that is settled, so a rare relation counts for more, and each for less with every document about it.
    """
    doubts, lengths, totals = list[dict[str, float]](), list[int](), Counter[str]()
    names = []
    for document in documents:
        names.append((document.id, document.content_hash()))
        own: dict[str, float] = {}
        for relation in document.relations or ():
            own[relation.type] = own.get(relation.type, 0) + (score := relation.score or 0) * (1 - score)
        doubts.append(own)
        lengths.append(document.weight)
        totals.update(own)
    settled = {kind: _LEAST_KNOWN + total * _KNOWN_DOCUMENTS / sum(lengths) for kind, total in totals.items()}

    def gains(number: int) -> dict[str, float]:
        own = doubts[number].items()
        return {kind: ((settled[kind] + doubt) ** 0.5 - settled[kind] ** 0.5) / lengths[number] for kind, doubt in own}

    # Gains only ever fall, so a document that still leads after its own are brought up to date is the best.
    heapq.heapify(queue := [(-sum(gains(number).values()), number) for number in range(len(doubts))])
    while queue:
        _, number = heapq.heappop(queue)
        entry = -sum((own := gains(number)).values()), number
        if queue and entry > queue[0]:
            heapq.heappush(queue, entry)
            continue
        yield Lesson(*names[number], dict(sorted(own.items(), key=lambda item: -item[1])))
        settled |= {kind: settled[kind] + doubt for kind, doubt in doubts[number].items()}
