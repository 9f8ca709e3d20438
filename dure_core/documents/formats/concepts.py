"""The conventions that PubTator and BioC share: mentions name concepts by id, and relations join concepts."""

import re
from itertools import product

from dure_core.documents.standoff import Link, Standoff

_NO_ID = {"", "-", "-1", "None", "MESH:-1"}
_VARIANT = re.compile(r"\|(SUB|DEL|INS|INDEL|DELINS|DUP|FS|Allele)\||RS#:|HGVS:|tmVar:")
_UNDIRECTED = {
    *("Association", "Positive_Correlation", "Negative_Correlation", "Bind"),
    *("Cotreatment", "Comparison", "Drug_Interaction", "Conversion"),
}
"""BioRED's relations."""
NOVELTY = ("Novel", "No")
_TYPED = re.compile(r"([a-z]+)_([a-z]+):")


def ids_in(identifier: str) -> list[str]:
    """A composite mention, such as "ERK1/2", has several. A variant's id has bars of its own."""
    parts = (
        part.strip()
        for listed in identifier.split(",")
        for part in ([listed] if _VARIANT.search(listed) else re.split("[;|]", listed))
    )
    return list(dict.fromkeys(part for part in parts if part not in _NO_ID))


def add_relation(standoff: Standoff, head: str, kind: str, tail: str, novelty: str | None = None) -> None:
    """Call it once the marks are in place."""
    if standoff.links is None:
        standoff.links = []
    if novelty:
        standoff.notices.append("marks of a relation's novelty or score, left out")
    for pair in product(ids_in(head) or [head], ids_in(tail) or [tail]):
        if _is_backwards(standoff, kind, pair):
            standoff.notices.append("relations listed with the object first, turned to match their name")
            pair = pair[1], pair[0]
        standoff.links.append(Link(*pair, kind, kind in _UNDIRECTED or novelty in NOVELTY))


def _is_backwards(standoff: Standoff, kind: str, pair: tuple[str, str]) -> bool:
    """A name such as `chem_disease:therapeutic` says which type is the subject."""
    if not (named := _TYPED.match(kind)):
        return False
    first, second = (next((m.type.lower() for m in standoff.marks or () if end in m.ids), "") for end in pair)
    as_listed = first.startswith(named[1]) + second.startswith(named[2])
    turned = second.startswith(named[1]) + first.startswith(named[2])
    return turned > as_listed
