"""Documents with their entities, triples and graph."""

import zlib
from collections.abc import Iterable, Sequence
from itertools import islice

from markupsafe import Markup

from dure_core.documents.document import Document
from dure_core.documents.schema import Schema
from dure_core.errors import DureError
from dure_core.pages.graph import laid_out
from dure_core.pages.marking import fragments_of, marked
from dure_core.pages.templates import asset, page, rendered

MOST_DOCUMENTS = 2000
_OPENED, _IN_NOTEBOOK = 5, 20
_HUES = 210, 32, 130, 330, 265, 55, 180, 0, 90, 295


def view(document: Document, schema: Schema | None = None, opened: bool = True) -> Markup:
    entities, schema = document.entities or [], schema or Schema([])
    numbers, names = {e.id: n for n, e in enumerate(entities)}, {e.id: document.name_of(e) for e in entities}
    hues = {kind: _hue(kind, schema) for kind in sorted({entity.type for entity in entities})}
    relations = sorted(document.relations or (), key=lambda r: -(r.score or 0))
    cited = {span: f"s{n}" for n, span in enumerate({span: None for r in relations for span in r.evidence or ()})}
    triples = [(numbers[r.head], numbers[r.tail], schema.name_of(r.type)) for r in relations]
    rows = [
        (r, name, " ".join([f"e{head} e{tail} p{head}-{tail}", *map(cited.__getitem__, r.evidence or ())]))
        for r, (head, tail, name) in zip(relations, triples, strict=True)
    ]

    def wrap(words: str, marks: list[str]) -> Markup:
        if not (own := [mark for mark in marks if mark[0] == "e"]):
            return Markup('<span data-is="{}">{}</span>').format(" ".join(marks), words)
        entity = entities[int(own[0][1:])]
        return Markup('<mark data-is="{}" style="--hue: {}" title="{} ({})">{}</mark>').format(
            " ".join(own), hues[entity.type], names[entity.id], entity.type, words
        )

    mentions = [(span, f"e{n}") for n, entity in enumerate(entities) for span in fragments_of(entity)]
    text, graph = marked(document.text, [*mentions, *cited.items()], wrap), laid_out(list(names.values()), triples)
    return rendered(
        __package__,
        "document.html",
        document=document,
        opened=opened,
        names=names,
        hues=hues,
        rows=rows,
        text=text,
        graph=graph,
    )


def _hue(kind: str, schema: Schema) -> int:
    """The same in every document."""
    types = schema.entity_types or []
    return _HUES[types.index(kind) % len(_HUES)] if kind in types else zlib.crc32(ascii(kind).encode()) % 360


def views(documents: Sequence[Document], schema: Schema | None) -> Markup:
    return Markup("\n").join(view(document, schema, number < _OPENED) for number, document in enumerate(documents))


def few_enough(documents: Iterable[Document]) -> list[Document]:
    if len(listed := list(islice(documents, MOST_DOCUMENTS + 1))) > MOST_DOCUMENTS:
        raise DureError(f"A page shows at most {MOST_DOCUMENTS:,} documents. Name fewer, or choose another format.")
    return listed


def script() -> Markup:
    return asset(__package__, "documents.js")


def as_page(documents: Iterable[Document], schema: Schema | None) -> str:
    listed = few_enough(documents)
    body = Markup("<h1>{} triples in {} documents</h1><p class='quiet'>{}</p>{}").format(
        sum(len(document.relations or ()) for document in listed),
        len(listed),
        "Point at a triple or a node, or reach a triple with Tab and the arrow keys, to see where it comes from.",
        views(listed, schema),
    )
    return page("Documents and their triples", body, script())


def in_notebook(documents: Sequence[Document], schema: Schema | None) -> str:
    """The classes keep the notebook from reading two dollar signs as a formula."""
    rest = f"{len(documents) - _IN_NOTEBOOK} more documents are not shown." if documents[_IN_NOTEBOOK:] else ""
    frame = Markup('<style>{}</style><div class="tex2jax_ignore mathjax_ignore">{}{}</div>')
    return str(frame.format(asset(__package__, "documents.css"), views(documents[:_IN_NOTEBOOK], schema), rest))
