"""Predicted entities need not be the gold ones. This says which predicted triple is which gold triple."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import product

from dure_core.documents.document import Entity
from dure_core.documents.sentences import Span

Triple = tuple[int, int, str]
"""The head's and the tail's index among a document's entities, and the relation."""


def spans_of(entity: Entity) -> frozenset[Span]:
    return frozenset((m.start, m.end) for m in entity.mentions)


def counterparts(gold: Sequence[Entity], predicted: Sequence[Entity], strict: bool = False) -> list[list[int]]:
    """For each predicted entity, the gold ones that share a mention with it or, if `strict`, all mentions.

    An entity that was given stands for itself alone, even if it shares a mention with another.
    """
    owners, keys = defaultdict(list), [spans_of(entity) for entity in gold]
    for number, spans in enumerate(keys):
        for span in spans:
            owners[span].append(number)
    given = {(entity.id, spans): number for number, (entity, spans) in enumerate(zip(gold, keys, strict=True))}
    if all((entity.id, spans_of(entity)) in given for entity in predicted) and len(predicted) == len(gold):
        return [[given[entity.id, spans_of(entity)]] for entity in predicted]
    return [
        sorted({n for span in spans for n in owners.get(span, ()) if not strict or keys[n] == spans})
        for spans in map(spans_of, predicted)
    ]


def match(gold: set[Triple], predicted: Iterable[Triple], ends: Sequence[Sequence[int]]) -> dict[Triple, Triple]:
    """The gold triple of each right prediction. As many as can be are matched, each once; earlier ones go first."""
    claims: dict[Triple, Triple] = {}

    def options(triple: Triple) -> list[Triple]:
        return [option for option in product(ends[triple[0]], ends[triple[1]], [triple[2]]) if option in gold]

    for triple in predicted:
        # Search for a chain of predictions that can each move on to another gold triple.
        chains, tried = [[(triple, option)] for option in options(triple)], set(options(triple))
        for chain in chains:
            if (holder := claims.get(chain[-1][1])) is None:
                claims |= {option: claimant for claimant, option in chain}
                break
            chains += [[*chain, (holder, option)] for option in options(holder) if option not in tried]
            tried.update(options(holder))
    return {triple: option for option, triple in claims.items()}
