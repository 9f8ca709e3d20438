"""A corpus with the reviewers' decisions in it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from dure_core.documents.document import Document, Entity, Relation, Review
from dure_core.revision import layout
from dure_core.revision.ledger import Decision
from dure_core.revision.questions import document_key

_FINDERS = {layout.MISSING: "model", layout.IMPLIED: "rule"}


def revised(documents: Iterable[Document], decisions: Iterable[Decision], counts: Counter[str]) -> Iterator[Document]:
    """Every document, in order. `counts` gets what was done."""
    waiting = defaultdict(list)
    for decision in decisions:
        waiting[decision.question.document].append(decision)
    for document in documents:
        own = waiting.pop(document_key(document), None) if document.gold is not None else None
        yield _revised(document, own, counts) if own else document
    counts["decisions left out, as their document has since changed or gone"] += sum(map(len, waiting.values()))


def _revised(document: Document, decisions: Sequence[Decision], counts: Counter[str]) -> Document:
    relations, same = list(document.relations or ()), list[tuple[str, str]]()
    reviews = {(r.head, r.tail, r.type): r for r in document.reviews or ()}
    labels = {(r.head, r.tail, r.type) for r in document.gold or ()}
    for decision in decisions:
        for claim in decision.question.claims:
            if claim in reviews and reviews[claim].accepted == decision.accepted:  # the corpus has it from before
                continue
            head, tail, kind = claim
            reviews[claim] = Review(*claim, decision.accepted, decision.reviewers)
            if kind is None:
                same += [(head, tail)] * decision.accepted
                counts["entities merged" if decision.accepted else "entities kept apart"] += 1
            elif decision.accepted == (claim in labels):
                counts["labels confirmed" if decision.accepted else "candidates rejected"] += 1
            else:
                relations = [r for r in relations if (r.head, r.tail, r.type) != claim]
                if decision.accepted:  # without the evidence, which no one has checked
                    relations.append(Relation(head, tail, kind, found_by=_FINDERS.get(decision.question.kind)))
                labels ^= {(head, tail, kind)}
                counts["triples added" if decision.accepted else "labels removed"] += 1
    document = replace(document, relations=relations, reviews=list(reviews.values()), source="human")
    document = _merged(document, same, counts) if same else document
    if document.gold is None:  # a model's relations alone would make it count as unlabelled
        counts["relations by a model dropped, as no label is left beside them"] += len(document.relations or ())
        document.relations = []
    return document


def _merged(document: Document, same: Sequence[tuple[str, str]], counts: Counter[str]) -> Document:
    """An entity's mentions, triples and reviews go to the one that it is merged into."""
    heirs = {entity.id: entity.id for entity in document.entities or ()}
    for first, second in same:
        heirs = {name: heirs[first] if heir == heirs[second] else heir for name, heir in heirs.items()}
    entities: dict[str, Entity] = {}
    for entity in sorted(document.entities or (), key=lambda entity: heirs[entity.id] != entity.id):
        if (heir := entities.setdefault(heirs[entity.id], entity)) is not entity:
            mentions = {(m.start, m.end): m for m in (*entity.mentions, *heir.mentions)}
            names = heir.kb_id or entity.kb_id, heir.name or entity.name
            entities[heir.id] = Entity(heir.id, heir.type, [mentions[span] for span in sorted(mentions)], *names)
    relations: dict[tuple[str, str, str, str], Relation] = {}
    for r in document.relations or ():
        head, tail = heirs[r.head], heirs[r.tail]
        if head == tail and r.head != r.tail:
            counts["triples dropped, as their ends were merged into one"] += 1
        else:
            kept = relations.setdefault((head, tail, r.type, r.source), replace(r, head=head, tail=tail))
            kept.evidence = sorted({*(kept.evidence or ()), *(r.evidence or ())}) or kept.evidence
    reviews = [
        r
        if r.type is None and r.accepted
        else replace(r, head=heirs.get(r.head, r.head), tail=heirs.get(r.tail, r.tail))
        for r in document.reviews or ()
    ]
    return replace(document, entities=list(entities.values()), relations=list(relations.values()), reviews=reviews)
