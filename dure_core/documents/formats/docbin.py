"""spaCy's DocBin: entities, span groups, coreference clusters, and the relations of `doc._.rel`."""

from collections.abc import Iterator
from typing import Any

from dure_core.documents.source import Source
from dure_core.documents.standoff import Link, Mark, Standoff
from dure_core.errors import Findings

_RELATIONS = ("._.", "rel", None, None)


def read(source: Source, findings: Findings) -> Iterator[tuple[str, Standoff]]:
    try:
        from spacy.tokens import DocBin
        from spacy.vocab import Vocab
    except ImportError:
        findings.fault(source.place, "reading a DocBin needs spaCy; run: pip install spacy")
        return
    with source.guarded(findings, KeyError, TypeError, AttributeError), source.bytes() as data:
        for number, doc in enumerate(DocBin(store_user_data=True).from_bytes(data.read()).get_docs(Vocab()), 1):
            yield f"{source.place}, record {number}", _standoff(doc, f"{source.id}:{number}")


def _standoff(doc: Any, name: str) -> Standoff:
    standoff = Standoff(str(doc.user_data.get("id", name)), doc.text)
    marks: dict[str, Mark] = {}
    firsts: dict[int, str] = {}
    clusters = [group for key, group in doc.spans.items() if key.startswith("coref")]
    groups = [doc.ents, *(group for key, group in doc.spans.items() if not key.startswith("coref"))]
    for span in (span for group in (*groups, *clusters) for span in group):
        key, ids = f"{span.start}-{span.end}", [i for i in (span.kb_id_, span.id_) if i and i != "NIL"][:1]
        marks.setdefault(key, Mark(key, [(span.start_char, span.end_char)], span.label_, span.text, ids))
        firsts.setdefault(span.start, key)
    standoff.same = [[f"{span.start}-{span.end}" for span in cluster] for cluster in clusters]
    if marks or doc.has_annotation("ENT_IOB"):
        standoff.marks = list(marks.values())
    if (relations := doc.user_data.get(_RELATIONS)) is not None:  # by the first tokens of two entities
        standoff.marks = standoff.marks or []
        standoff.links = [
            Link(firsts.get(head, f"token {head}"), firsts.get(tail, f"token {tail}"), label)
            for (head, tail), labels in relations.items()
            for label, truth in labels.items()
            if truth >= 0.5
        ]
        if any(0 < truth < 1 for labels in relations.values() for truth in labels.values()):
            standoff.source = "model"
    standoff.notices += ["user data of a Doc, left out"] * len(doc.user_data.keys() - {"id", _RELATIONS})
    return standoff
