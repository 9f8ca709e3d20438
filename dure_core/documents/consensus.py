"""Several annotators' versions of one text, as one document."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, product

from dure_core.documents.document import Document
from dure_core.documents.standoff import Link, Mark, Notice, Standoff


def agree(versions: Sequence[Document], notice: Notice) -> Document:
    """What at least half of those who labelled the text have marked. A span takes its commonest type."""
    voters = [version for version in versions if version.entities is not None]
    if len(voters) < 2:
        return (voters or versions)[0]
    notice("documents with several annotators, where what at least half of them marked is kept")
    marks: dict[str, list[Mark]] = defaultdict(list)
    joined, linked = Counter[tuple[str, ...]](), Counter[tuple[str, str, str]]()
    for version in voters:
        own: dict[str, Mark] = {}
        keys: dict[str, list[str]] = defaultdict(list)
        for entity in version.entities or ():
            for m in entity.mentions:
                key, ids = f"{m.start}-{m.end}", [entity.kb_id] if entity.kb_id else []
                own[key] = Mark(key, m.fragments or [(m.start, m.end)], entity.type, version.quote(m), ids)
                keys[entity.id].append(key)
        for key, mark in own.items():
            marks[key].append(mark)
        joined.update(pair for group in keys.values() for pair in combinations(sorted(group), 2))
        ends = ((product(keys[r.head], keys[r.tail]), r.type) for r in version.relations or ())
        linked.update(list(dict.fromkeys((head, tail, kind) for pairs, kind in ends for head, tail in pairs)))
    judges = sum(version.relations is not None for version in voters)
    kept = {key: _commonest(votes) for key, votes in marks.items() if 2 * len(votes) >= len(voters)}
    links = [Link(*triple) for triple, n in linked.items() if 2 * n >= judges and kept.keys() >= set(triple[:2])]
    same = [list(pair) for pair, votes in joined.items() if 2 * votes >= len(voters)]
    first = voters[0]
    agreed = Standoff(first.id, first.text, list(kept.values()), links if judges else None, same, meta=first.meta)
    agreed.notices += ["mentions that too few annotators marked, left out"] * (len(marks) - len(kept))
    agreed.notices += ["relations that too few annotators marked, left out"] * (len(linked) - len(links))
    return agreed.document(notice, labels=True)


def _commonest(votes: list[Mark]) -> Mark:
    ids = next((mark.ids for mark in votes if mark.ids), [])
    return replace(votes[0], type=Counter(mark.type for mark in votes).most_common(1)[0][0], ids=ids)
