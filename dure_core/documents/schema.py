"""The relation types of a task, inferred from labelled documents or given as a file."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from dure_core.documents.document import Document
from dure_core.documents.formats.records import Malformed, optional, read_records, required
from dure_core.errors import DureError, Findings, nearest

VERSION = 1
_RELATION_KEYS = ("id", "name", "head_types", "tail_types", "symmetric", "inverse")
_MIRRORED_SHARE, _MIRRORED_COUNT = 0.9, 5


@dataclass(frozen=True)
class RelationType:
    id: str
    name: str
    head_types: list[str] | None = None
    tail_types: list[str] | None = None
    symmetric: bool = False
    inverse: str | None = None

    def allows(self, head_type: str, tail_type: str) -> bool:
        return (self.head_types is None or head_type in self.head_types) and (
            self.tail_types is None or tail_type in self.tail_types
        )


@dataclass(frozen=True)
class Schema:
    relations: list[RelationType]
    entity_types: list[str] | None = None
    given: bool = True
    """A given schema refuses what it does not list. An inferred one only describes what was seen."""

    @cached_property
    def index(self) -> dict[str, int]:
        return {relation.id: n for n, relation in enumerate(self.relations)}

    def name_of(self, relation: str) -> str:
        return self.relations[self.index[relation]].name if relation in self.index else relation

    def find(self, id_or_name: str) -> RelationType:
        known = {r.name: r for r in self.relations} | {r.id: r for r in self.relations}
        if id_or_name not in known:
            raise DureError(f"The schema has no relation {id_or_name!r}.{nearest(id_or_name, known)}")
        return known[id_or_name]

    def to_record(self) -> dict[str, Any]:
        return {"version": VERSION, **asdict(self)}

    @classmethod
    def infer(cls, documents: Iterable[Document]) -> Self:
        entity_types: set[str] = set()
        pairs: dict[str, set[tuple[str, str]]] = defaultdict(set)
        counts: Counter[str] = Counter()
        mirrored: dict[str, Counter[str]] = defaultdict(Counter)
        for document in documents:
            types = {entity.id: entity.type for entity in document.entities or ()}
            entity_types.update(types.values())
            between: dict[tuple[str, str], set[str]] = defaultdict(set)
            for r in document.gold or ():
                if r.head in types and r.tail in types:
                    between[r.head, r.tail].add(r.type)
            for (head, tail), kinds in between.items():
                for kind in kinds:
                    counts[kind] += 1
                    pairs[kind].add((types[head], types[tail]))
                    mirrored[kind].update(between.get((tail, head), ()))

        def described(kind: str) -> RelationType:
            mirrors = sorted(
                other
                for other, n in mirrored[kind].items()
                if n >= max(_MIRRORED_COUNT, _MIRRORED_SHARE * max(counts[kind], counts[other]))
            )
            heads, tails = (sorted(set(side)) for side in zip(*pairs[kind], strict=True))
            inverse = next((other for other in mirrors if other != kind), None)
            return RelationType(kind, kind.replace("_", " "), heads, tails, kind in mirrors, inverse)

        return cls([described(kind) for kind in sorted(counts)], sorted(entity_types), given=False)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read DuRE's schema file, or a plain object of relation ids and names like DocRED's."""
        findings = Findings()
        records = [record for _, record in read_records(path, findings)]
        findings.raise_faults()
        try:
            if len(records) != 1 or not isinstance(records[0], dict):
                raise Malformed("a schema is one JSON object")
            return cls._parse(records[0])
        except Malformed as error:
            raise DureError(f"{path}: {error}") from None

    @classmethod
    def _parse(cls, record: dict[str, Any]) -> Self:
        if all(isinstance(name, str) for name in record.values()):
            record = {"relations": [{"id": key, "name": name} for key, name in record.items()]}
        _refuse_unknown(record, ("version", "relations", "entity_types", "given"))
        if (optional(record, "version", int) or VERSION) > VERSION:
            raise Malformed(f"its format version is {record['version']}, and this DuRE reads {VERSION}")
        relations = [_relation_type(part) for part in required(record, "relations", list)]
        entity_types, ids = _names(record, "entity_types"), Counter(r.id for r in relations)
        if not relations:
            raise Malformed("it lists no relations")
        for r in relations:
            if ids[r.id] > 1:
                raise Malformed(f"relation {r.id!r} is listed more than once")
            if r.inverse is not None and r.inverse not in ids:
                raise Malformed(f"the inverse of {r.id!r} is {r.inverse!r}, which it does not list")
            for kind in (*(r.head_types or ()), *(r.tail_types or ())):
                if entity_types is not None and kind not in entity_types:
                    raise Malformed(f'relation {r.id!r} allows {kind!r}, which is not in "entity_types"')
        return cls(relations, entity_types, optional(record, "given", bool) is not False)


def _relation_type(part: Any) -> RelationType:
    key = required(part, "id", str)
    _refuse_unknown(part, _RELATION_KEYS)
    return RelationType(
        key,
        optional(part, "name", str) or key.replace("_", " "),
        _names(part, "head_types"),
        _names(part, "tail_types"),
        bool(optional(part, "symmetric", bool)),
        optional(part, "inverse", str),
    )


def _names(part: Any, key: str) -> list[str] | None:
    names = optional(part, key, list)
    return None if names is None else list(map(str, names))


def _refuse_unknown(part: dict[str, Any], keys: tuple[str, ...]) -> None:
    for key in part:
        if key not in keys:
            raise Malformed(f"{key!r} is not a key of a schema.{nearest(key, keys)}")
