"""The bodies of requests and answers, for OpenAPI. The document reader is what checks a request."""

from typing import Any

from pydantic import BaseModel, Field


class Span(BaseModel):
    start: int = Field(description="Counts code points of the text.")
    end: int = Field(description="Exclusive.")


class Mention(Span):
    fragments: list[Span] | None = None
    name: str | None = None


class Evidence(Span):
    page: int | None = Field(None, description="If form feeds end the text's pages.")


class Entity(BaseModel):
    id: str
    type: str
    mentions: list[Mention]
    name: str | None = None
    kb_id: str | None = None


class Relation(BaseModel):
    head: str = Field(description="An entity's id.")
    tail: str
    type: str
    source: str
    score: float = Field(description="A calibrated probability.")
    evidence: list[Evidence]


class Document(BaseModel):
    id: str | None = Field(None, description="By default its number in the request.")
    text: str
    entities: list[Entity] | None = Field(None, description="The model finds them when they are absent.")
    sentences: list[Span] | None = None
    meta: Any = None


class Extracted(Document):
    id: str
    entities: list[Entity]
    source: str
    relations: list[Relation]


class Question(BaseModel):
    documents: list[Document | str]


class Answer(BaseModel):
    model: str = Field(description="The version or folder that answered.")
    documents: list[Extracted]


class Health(BaseModel):
    status: str
    model: str


class Problem(BaseModel):
    detail: str
