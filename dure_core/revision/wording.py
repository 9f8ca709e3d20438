"""A question as a reviewer reads it."""

from markupsafe import Markup

from dure_core.documents.document import Document
from dure_core.documents.schema import Schema
from dure_core.pages.marking import HEAD, TAIL, marked_pair
from dure_core.revision import layout
from dure_core.revision.questions import Claim, Question

_LONG = 8000  # characters
_CLAIM = Markup('<mark style="{}">{}</mark> {} <mark style="{}">{}</mark>')
_QUESTION = Markup(  # Label Studio takes away the usual margins
    '<p>{}</p><h2 style="margin: .6em 0">{}</h2>'
    '<p style="margin: 1em 0; white-space: pre-wrap; overflow-wrap: anywhere">{}</p><p><small>{}</small></p>'
)
_REASONS = {
    layout.MISSING: "It is not labelled, and a scorer finds it likely ({:.2f}).",
    layout.IMPLIED: "It is not labelled, and a rule implies it ({:.2f}).",
    layout.WRONG: "It is labelled, and a scorer doubts it ({:.2f}). Rejecting it removes the label.",
    layout.DUPLICATES: "They have one type and share a name. Accepting merges them.",
}


def is_long(document: Document) -> bool:
    return len(document.text) > _LONG


def as_html(question: Question, document: Document, schema: Schema, whole: bool = False) -> Markup:
    """It needs no style sheet. Of a long document it shows the passages that matter, unless `whole` asks for all."""
    entities = {entity.id: entity for entity in document.entities or ()}

    def worded(claim: Claim) -> Markup:
        head, tail = (document.name_of(entities[end]) for end in claim[:2])
        return _CLAIM.format(HEAD, head, f"→ {schema.name_of(claim[2])} →" if claim[2] else "and", TAIL, tail)

    head, tail, kind = question.claims[0]
    cut = is_long(document) and not whole
    notes = [Markup.escape(_REASONS[question.kind].format(question.score))]
    notes += [Markup("Rule: {}.").format(question.rule)] if question.rule else []
    notes += [Markup("The scorer prefers {}.").format(worded(question.instead))] if question.instead else []
    notes += [Markup("The answer also holds for {}.").format(worded(image)) for image in question.claims[1:]]
    return _QUESTION.format(
        "Does the text state this?" if kind else "Are these one entity?",
        worded(question.claims[0]),
        marked_pair(document, entities[head], entities[tail], question.evidence, 400 if cut else None),
        Markup(" ").join([*notes, f"From {'passages of ' * cut}{document.id}."]),
    )
