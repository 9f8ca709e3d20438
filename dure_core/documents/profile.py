"""What corpora hold, and what in them would mislead training."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from dure_core.documents.document import Document
from dure_core.errors import Findings

LEAST_TO_LEARN, LEAST_TO_MEASURE = 10, 30
"""In triples. With fewer than the second, a dev set of 15% holds under five."""


class Profile:
    """It keeps one hash for each document, and nothing else that grows."""

    def __init__(self, findings: Findings) -> None:
        self._findings, self._corpora = findings, list[str]()
        self._holders: dict[bytes, int] = {}
        """For each text, a bit for each corpus that has it."""
        self.documents, self.types, self.relations = Counter[str](), Counter[str](), Counter[str]()
        self.leaks: Counter[tuple[str, str]] = Counter()

    def watching(self, corpus: str, documents: Iterable[Document]) -> Iterator[Document]:
        """The documents, each counted as it passes."""
        if corpus not in self._corpora:
            self._corpora.append(corpus)
        own = 1 << self._corpora.index(corpus)
        for document in documents:
            gold, content = document.gold, document.content_hash()
            kind = "raw" if document.entities is None else "unlabelled" if gold is None else "labelled"
            self.documents[kind] += 1
            self.types.update([entity.type for entity in document.entities or ()])
            self.relations.update([relation.type for relation in gold or ()])
            holders = self._holders.get(content, 0)
            self._holders[content] = holders | own
            if holders & own:
                self.documents["duplicates"] += 1
                self._findings.notice(document.place, "duplicates of an earlier text in the same corpus")
            elif holders:
                for other in (name for number, name in enumerate(self._corpora) if holders >> number & 1):
                    self.leaks[other, corpus] += 1
                    self._findings.notice(document.place, f"leaks: texts that are also in {other}")
            yield document

    def to_record(self) -> dict[str, Any]:
        counts = dict(self.relations.most_common())
        return {
            **{kind: self.documents[kind] for kind in ("labelled", "unlabelled", "raw", "duplicates")},
            "entity_types": dict(self.types.most_common()),
            "relations": counts,
            "too_rare_to_learn": [kind for kind, count in counts.items() if count < LEAST_TO_LEARN],
            "too_rare_to_measure": [kind for kind, count in counts.items() if count < LEAST_TO_MEASURE],
            "leaks": [{"corpora": list(pair), "documents": count} for pair, count in self.leaks.items()],
        }
