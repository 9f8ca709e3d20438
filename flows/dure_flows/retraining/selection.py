"""Which documents of the lasting corpus a run trains on."""

from collections.abc import Iterable
from dataclasses import dataclass

from dure_flows.retraining.corpus import LABELLED, UNLABELLED, Row, short_hash


@dataclass(frozen=True)
class Selection:
    labelled: list[Row]
    new: list[Row]
    replayed: list[Row]
    copies: int


def select(current: Iterable[Row], learnt_through: int, replay: int) -> Selection:
    """All labelled documents, the unlabelled ones that came after a batch, and a sample of those before it.

    A document that arrived under several ids counts once, as its first copy.
    """
    rows = sorted(current, key=lambda row: (row.batch, row.number), reverse=True)
    labelled = {row.content: row for row in rows if row.kind == LABELLED}
    texts = {row.text for row in labelled.values()}
    unlabelled = {row.text: row for row in rows if row.kind == UNLABELLED and row.text not in texts}
    older = [row for row in unlabelled.values() if row.batch <= learnt_through]
    older.sort(key=lambda row: short_hash(row.text, learnt_through))  # another sample after each promotion
    new = [row for row in unlabelled.values() if row.batch > learnt_through]
    return Selection(list(labelled.values()), new, older[:replay], len(rows) - len(labelled) - len(unlabelled))
