"""The relation types of a task, inferred from labelled documents or given as a file."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from dure_core.documents.document import Document, Relation
from dure_core.documents.formats.json_files import read_json_records
from dure_core.documents.formats.records import Malformed, optional, required
from dure_core.documents.source import Source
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

    @property
    def mirror(self) -> str | None:
        """The relation that then holds from the tail to the head."""
        return self.id if self.symmetric else self.inverse

    def allows(self, head_type: str, tail_type: str) -> bool:
        """A symmetric relation allows its types in either order."""
        return any(
            (self.head_types is None or head in self.head_types)
            and (self.tail_types is None or tail in self.tail_types)
            for head, tail in [(head_type, tail_type), (tail_type, head_type)][: 1 + self.symmetric]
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

    @cached_property
    def mirrors(self) -> list[tuple[int, int]]:
        """The index of each relation that has a mirror image, and of that image."""
        return [(n, self.index[r.mirror]) for n, r in enumerate(self.relations) if r.mirror]

    def name_of(self, relation: str) -> str:
        return self.relations[self.index[relation]].name if relation in self.index else relation

    def find(self, id_or_name: str) -> RelationType:
        known = {r.name: r for r in self.relations} | {r.id: r for r in self.relations}
        if id_or_name not in known:
            raise DureError(f"The schema has no relation {id_or_name!r}.{nearest(id_or_name, known)}")
        return known[id_or_name]

    def completed(self, document: Document) -> Document:
        """The document with the triples that symmetry and inverses imply."""
        if not (gold := document.gold):
            return document
        mirrors, known = {r.id: r.mirror for r in self.relations}, {(r.head, r.tail, r.type) for r in gold}
        implied = {(r.tail, r.head, kind): r.evidence for r in gold if (kind := mirrors.get(r.type))}
        added = [Relation(*triple, "rule", evidence=cited) for triple, cited in implied.items() if triple not in known]
        return replace(document, relations=[*gold, *added])

    def with_types(self, seen: Iterable[str]) -> Self:
        """If it lists no entity types, those that were seen or that its relations name."""
        named = (kind for r in self.relations for kind in (*(r.head_types or ()), *(r.tail_types or ())))
        return replace(self, entity_types=self.entity_types or sorted({*seen, *named}))

    def to_record(self) -> dict[str, Any]:
        return {"version": VERSION, **asdict(self)}

    @classmethod
    def of(cls, documents: Iterable[Document], stated: Self | None) -> Self:
        """The stated one with the documents' entity types, or else theirs alone."""
        inferred = cls.infer(documents)
        return stated.with_types(inferred.entity_types or ()) if stated else inferred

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
                or (other == kind and n == counts[kind])
            )
            heads, tails = (sorted(set(side)) for side in zip(*pairs[kind], strict=True))
            inverse = None if kind in mirrors else next(iter(mirrors), None)
            return RelationType(kind, kind.replace("_", " "), heads, tails, kind in mirrors, inverse)

        found = {kind: described(kind) for kind in sorted(counts)}
        mutual = [
            r if r.inverse and found[r.inverse].inverse == r.id else replace(r, inverse=None) for r in found.values()
        ]
        return cls(mutual, sorted(entity_types), given=False)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read DuRE's schema file, or a plain object of relation ids and names like DocRED's."""
        findings = Findings()
        records = [record for _, record in read_json_records(Source.at(path), findings)]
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
        return cls(_with_inverses(relations), entity_types, optional(record, "given", bool) is not False)


def _with_inverses(relations: list[RelationType]) -> list[RelationType]:
    """An inverse that one relation states holds for both."""
    mirrors: dict[str, str] = {}
    for r in relations:
        for other in filter(None, (r.id if r.symmetric else None, r.inverse)):
            for a, b in ((r.id, other), (other, r.id)):
                if mirrors.setdefault(a, b) != b:
                    raise Malformed(f"the reverse of {a!r} is both {mirrors[a]!r} and {b!r}")
    return [
        replace(r, symmetric=True, inverse=None) if mirrors.get(r.id) == r.id else replace(r, inverse=mirrors.get(r.id))
        for r in relations
    ]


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
