"""Entities of one document that may be one."""

from collections import defaultdict
from collections.abc import Iterator

from dure_core.documents.document import Document, Entity, squeeze
from dure_core.documents.names import is_vague


def namesakes(document: Document) -> Iterator[tuple[Entity, Entity, float]]:
    """Each entity after the first earlier one that shares its type and a name, and the share of names in common.

    Those that different `kb_id`s or a review have told apart are not paired.
    """
    apart = {frozenset((review.head, review.tail)) for review in document.reviews or () if review.type is None}
    earlier = defaultdict[tuple[str, str], list[tuple[Entity, set[str]]]](list)
    for entity in document.entities or ():
        names = {squeeze(words) for words in map(document.quote, entity.mentions) if not is_vague(words)}
        for other, theirs in (found for name in sorted(names) for found in earlier[entity.type, name]):
            if len({other.kb_id, entity.kb_id} - {None}) < 2 and frozenset((other.id, entity.id)) not in apart:
                yield other, entity, len(names & theirs) / len(names | theirs)
                break
        for name in names:
            earlier[entity.type, name].append((entity, names))
