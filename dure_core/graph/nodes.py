"""The id that an entity has in every document and in every export."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from dure_core.documents.document import Document, Entity
from dure_core.documents.formats.sheets import sheets
from dure_core.documents.names import is_bare_surname, is_person_type, is_vague
from dure_core.documents.recognition import TABLE_FORMATS, recognise
from dure_core.documents.source import Source
from dure_core.errors import Findings

_ALIAS, _NODE = ("alias", "name", "mention"), ("id", "kb_id", "canonical", "entity", "node", "name")


@dataclass(frozen=True)
class Naming:
    aliases: Mapping[tuple[str, str], str] = field(default_factory=dict)
    """Ids by type and `plain` name. The empty type stands for any."""
    person_types: Collection[str] = ()
    """Beside those whose name shows it."""

    def id_of(self, document: Document, entity: Entity) -> str:
        """Its `kb_id`, else its alias's id, else its type and fullest name."""
        if entity.kb_id:  # gene 9606 is not species 9606
            return f"{entity.type}:{entity.kb_id}" if entity.kb_id.isdecimal() else entity.kb_id
        person, name = entity.type in self.person_types or is_person_type(entity.type), document.name_of(entity)

        def is_own(words: str) -> bool:
            return not is_vague(words) and not (person and is_bare_surname(words))

        for words in [name] * (not is_vague(name)) + list(filter(is_own, map(document.quote, entity.mentions))):
            if listed := self.aliases.get((entity.type, plain(words))) or self.aliases.get(("", plain(words))):
                return listed
        return f"{entity.type}:{plain(name)}" + ("" if is_own(name) else f"@{document.id}#{entity.id}")


def plain(name: str) -> str:
    """The name without differences of case, Unicode form and spacing."""
    words = " ".join(unicodedata.normalize("NFKC", name).casefold().replace("\u2019", "'").split())
    return re.sub(r" ?([^\w ]) ?", r"\1", words)


def read_aliases(path: Path) -> dict[tuple[str, str], str]:
    """From a table with the columns `alias` and `id`, and optionally `type`."""
    source, findings, aliases = Source.at(path), Findings(), dict[tuple[str, str], str]()
    format = recognise(source)
    with source.guarded(findings):
        for sheet in sheets(source, format if format and format in TABLE_FORMATS else "csv"):
            header = [name.strip().casefold() for name in sheet.header]
            alias = next((name for name in _ALIAS if name in header), None)
            node = next((name for name in _NODE if name in header and name != alias), None)
            if not (alias and node):
                findings.fault(sheet.place, "the first row must name the columns `alias` and `id`")
                continue
            for place, cells in sheet.rows:
                row = dict(zip(header, map(str.strip, cells), strict=False))
                if not (row.get(alias) and row.get(node)) or any(cells[len(header) :]):
                    findings.fault(
                        place, "it must have one alias and one id; put a name with a comma in quotation marks"
                    )
                elif (first := aliases.setdefault((row.get("type", ""), plain(row[alias])), row[node])) != row[node]:
                    findings.fault(
                        place, f"{row[alias]!r} already stands for {first!r}; give each its type, or drop one"
                    )
    findings.raise_faults()
    return aliases
