"""The two kinds of writer: what each is asked, and how the entities are read off its text."""

import re
import shutil
from pathlib import Path

from dure_core.documents.document import Document, Entity, Mention, Relation
from dure_core.documents.schema import Schema
from dure_core.model import saved
from dure_core.model.pretrained import pretrained_network, pretrained_vocabularies
from dure_core.model.prompts import Tokens
from dure_core.model.saved import Model
from dure_core.selftrain.requests import Request
from dure_core.settings import ModelSettings
from dure_core.steps import step

Reading = tuple[Document, tuple[int, int] | None, str | None]
"""A text, the head's and the tail's index among its entities, and why it has none."""


class MarkingWriter:
    """A generator that has learnt to mark its mentions."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def prompt(self, request: Request) -> Tokens:
        prompts, relation = self.model.prompts, self.model.schema.index[request.relation]
        return prompts.prompt(
            [(prompts.vocabulary.tokens(request.head), relation, prompts.vocabulary.tokens(request.tail))]
        )

    def read(self, request: Request, tokens: Tokens) -> Reading:
        prompts = self.model.prompts
        if (document := prompts.read(tokens)) is None:
            unmarked = Document("", prompts.vocabulary.text(tokens).strip(), [], source="synthetic")
            return unmarked, None, "its markers do not pair up"
        head, tail = (prompts.find(document, prompts.vocabulary.tokens(name)) for name in (request.head, request.tail))
        if head is None or tail is None or head == tail:
            return document, None, "it does not mark both entities"
        entities = document.entities or []
        entities[head].type, entities[tail].type = request.head_type, request.tail_type
        return document, (head, tail), None


class PlainWriter:
    """Flan-T5 as it was published, which has learnt to put triples into words."""

    def __init__(self, model: Model) -> None:
        self.model, self._vocabulary = model, model.prompts.vocabulary

    def prompt(self, request: Request) -> Tokens:
        triples = (f"{request.head}, {self.model.schema.name_of(r.relation)}, {r.tail}" for r in request.parts)
        return self._vocabulary.tokens(f"Generate a sentence about this data: {'; '.join(triples)}")

    def read(self, request: Request, tokens: Tokens) -> Reading:
        """The document has the requested labels, as far as its text names their entities."""
        text = self._vocabulary.text(tokens).strip()
        named = [(request.head, request.head_type), *((part.tail, part.tail_type) for part in request.parts)]
        found = [self._mentions(name, text) for name, _ in named]
        # "Leeds" within "Leeds University" is no mention of the city.
        own = [[m for m in ms if not any(_within(m, others) for others in found if others is not ms)] for ms in found]
        if not (own[0] and own[1]):
            return Document("", text, [], source="synthetic"), None, "it does not name both entities"
        entities = [Entity(f"e{n}", kind, own[n]) for n, (_, kind) in enumerate(named) if own[n]]
        relations = [
            Relation(*ends, kind, "synthetic")
            for part, tail in zip(request.parts, entities[1:], strict=False)
            for ends, kinds in ((("e0", tail.id), part.forward), ((tail.id, "e0"), part.backward))
            for kind in kinds
        ]
        return Document("", text, entities, relations, source="synthetic"), (0, 1), None

    def _mentions(self, name: str, text: str) -> list[Mention]:
        """As the writer can spell the name, in any case and spacing."""
        parts = re.findall(r"\w+|\S", self._vocabulary.text(self._vocabulary.tokens(name)))
        pattern = r"(?<!\w)" + r"\s*".join(map(re.escape, parts)) + r"(?!\w)"
        return [Mention(*found.span()) for found in re.finditer(pattern, text, re.IGNORECASE) if parts]


Writer = MarkingWriter | PlainWriter


def _within(mention: Mention, others: list[Mention]) -> bool:
    return any(other.start <= mention.start and mention.end <= other.end for other in others)


def writer_of(model: Model) -> Writer:
    """A pretrained writer's model has no relations to classify."""
    return MarkingWriter(model) if model.network.architecture.relation_count else PlainWriter(model)


@step(version=1)
def pretrained_writer(out: Path, backbone: str | Path, schema: Path) -> None:
    network = pretrained_network(ModelSettings(str(backbone), finder=False), Schema([]), True)
    saved.save_network(out, network.architecture, network.state_dict())
    pretrained_vocabularies(backbone)[0].save(out)
    shutil.copyfile(schema, out / saved.SCHEMA)
