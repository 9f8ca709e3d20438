"""The routes, their guards and their metrics."""

import asyncio
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import prometheus_client as prometheus
from fastapi import HTTPException, Request, Response
from starlette.requests import ClientDisconnect

from dure_core.documents.document import Document
from dure_core.documents.formats.jsonl import to_record
from dure_core.errors import DureError, Findings
from dure_core.extractor import checked_input
from dure_core.pages import documents as pages
from dure_core.pages.templates import asset, page, rendered
from dure_flows.serving import shapes
from dure_flows.serving.access import NO_TOKEN, OTHER_ORIGIN, Access, Bearer
from dure_flows.serving.batching import Batcher, Full, Served

_PROBLEMS = {
    400: "The body is not JSON.",
    401: NO_TOKEN,
    403: OTHER_ORIGIN,
    413: "The request is over a size limit.",
    422: "A document is at fault. All faults are listed.",
    503: "The queue is full. Try again after Retry-After seconds.",
}


@dataclass(frozen=True)
class Limits:
    megabytes: float
    documents: int
    queue: int


class Service:
    def __init__(self, served: Served, limits: Limits, access: Access) -> None:
        self._limits, self._admit, self._registry = limits, access.admit, prometheus.CollectorRegistry()
        kept: dict[str, Any] = {"namespace": "dure", "registry": self._registry}
        self._requests = prometheus.Counter("requests", "Extraction requests.", ["status"], **kept)
        self._seconds = prometheus.Histogram("request_seconds", "Time to answer.", **kept)
        self._model = prometheus.Info("model", "The model being served.", **kept)
        sizes = prometheus.Histogram("batch_documents", "Documents a batch.", buckets=(1, 4, 16, 64, 256), **kept)
        self.batcher = Batcher(served, limits.queue, sizes.observe)
        prometheus.Gauge("queued_documents", "Documents waiting.", **kept).set_function(lambda: self.batcher.waiting)
        prometheus.ProcessCollector(registry=self._registry)
        form = rendered(__package__, "front.html", needs_token=bool(access.token))
        script = asset(__package__, "asking.js") + asset(__package__, "front.js") + pages.script()
        self.app = access.app(page("DuRE", form, script, served=True), title="DuRE", version=version("dure"))
        self._add_routes()

    def _add_routes(self) -> None:
        @self.app.post(
            "/extract",
            response_model=shapes.Answer,
            responses={code: {"model": shapes.Problem, "description": text} for code, text in _PROBLEMS.items()},
        )
        async def extract(request: Request, credentials: Bearer) -> Response:
            """Find each document's relations, and its entities unless they are given."""
            with self._counted():
                model, found = await self._extracted(request, credentials)
                answer = json.dumps({"model": model, "documents": list(map(to_record, found))})
                return Response(answer, media_type="application/json")

        @self.app.post("/view", include_in_schema=False)
        async def view(request: Request, credentials: Bearer) -> Response:
            """The same for the front page."""
            with self._counted():
                model, found = await self._extracted(request, credentials)
                html = await asyncio.to_thread(pages.views, found, self.batcher.served.extractor.schema)
                return Response(json.dumps({"model": model, "html": html}), media_type="application/json")

        @self.app.get("/health")
        async def health() -> shapes.Health:
            return shapes.Health(status="ok", model=self.batcher.served.name)

        @self.app.get("/metrics", response_class=Response)
        async def metrics(request: Request, credentials: Bearer) -> Response:
            """In Prometheus's text format."""
            self._admit(request, credentials)
            self._model.info({"name": self.batcher.served.name})
            return Response(prometheus.generate_latest(self._registry), media_type=prometheus.CONTENT_TYPE_LATEST)

        question = shapes.Question.model_json_schema(ref_template="#/components/schemas/{model}")
        description = self.app.openapi()
        description["components"]["schemas"] |= question.pop("$defs")
        body = {"required": True, "content": {"application/json": {"schema": question}}}
        description["paths"]["/extract"]["post"]["requestBody"] = body

    @contextmanager
    def _counted(self) -> Iterator[None]:
        status, began = 500, time.monotonic()
        try:
            try:
                yield
            except DureError as error:
                raise HTTPException(422, str(error).encode(errors="backslashreplace").decode()) from None
            except Full:
                raise HTTPException(503, _PROBLEMS[503], {"Retry-After": "1"}) from None
            except ClientDisconnect:
                raise HTTPException(400, "The body was cut short.") from None
            status = 200
        except HTTPException as error:
            status = error.status_code
            raise
        finally:
            self._requests.labels(status).inc()
            self._seconds.observe(time.monotonic() - began)

    async def _extracted(self, request: Request, credentials: Bearer) -> tuple[str, list[Document]]:
        self._admit(request, credentials)
        documents = await asyncio.to_thread(self._documents, await self._body(request))
        return await asyncio.wrap_future(self.batcher.submit(documents))

    async def _body(self, request: Request) -> bytearray:
        limit, body = self._limits.megabytes * 1e6, bytearray()
        too_large = HTTPException(413, f"The body is over the limit of {self._limits.megabytes:g} MB.")
        if int(request.headers.get("content-length", 0)) > limit:
            raise too_large
        if self.batcher.waiting >= self._limits.queue:  # before the body takes memory
            raise Full
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                raise too_large
        return body

    def _documents(self, body: bytearray) -> list[Document]:
        try:
            question = json.loads(body)
        except (ValueError, RecursionError) as error:
            raise HTTPException(400, f"The body is not JSON: {error}") from None
        records = question.get("documents") if isinstance(question, dict) else None
        if not isinstance(records, list):
            raise DureError('Send an object like {"documents": [{"id": ..., "text": ...}]}.')
        if len(records) > self._limits.documents:
            raise HTTPException(413, f"A request may hold at most {self._limits.documents} documents.")
        findings = Findings()
        documents = [checked_input(record, number, findings) for number, record in enumerate(records, 1)]
        findings.raise_faults()
        return [document for document in documents if document]
