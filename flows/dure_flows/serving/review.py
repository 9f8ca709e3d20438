"""The review page's routes."""

import json
from typing import Annotated

from fastapi import Depends, FastAPI, Request, Response
from pydantic import AfterValidator, BaseModel

from dure_core.errors import DureError
from dure_core.pages.templates import asset, page, rendered
from dure_core.revision.layout import TITLES
from dure_core.revision.ledger import Ledger, Verdict, reviewer_name
from dure_core.revision.questions import Question
from dure_core.revision.wording import as_html, is_long
from dure_flows.serving.access import Access


class _Asking(BaseModel):
    reviewer: Annotated[str, AfterValidator(reviewer_name)]
    kind: str | None = None


class _About(_Asking):
    key: str


class _Answering(_About):
    verdict: Verdict


def review_app(ledger: Ledger, access: Access) -> FastAPI:
    body = rendered(__package__, "review.html", lists=TITLES, needs_token=bool(access.token))
    app = access.app(
        page("Review", body, asset(__package__, "asking.js") + asset(__package__, "review.js"), served=True)
    )
    app.router.dependencies.append(Depends(access.admit))

    def shown(question: Question | None, whole: bool = False, **more: object) -> Response:
        if not question:
            return _reply({"key": None, "html": "<p></p><h2>Nothing is left for you in this list.</h2>", **more})
        document = ledger.document(question)
        html = as_html(question, document, ledger.schema, whole)
        return _reply({"key": question.key, "html": html, "cut": is_long(document) and not whole, **more})

    @app.exception_handler(DureError)
    async def explained(request: Request, error: DureError) -> Response:
        return _reply({"detail": str(error)}, 422)

    @app.post("/next")
    def next_question(asking: _Asking) -> Response:
        return shown(ledger.next(asking.reviewer, asking.kind))

    @app.post("/answer")
    def answer(answering: _Answering) -> Response:
        ledger.answer([(answering.reviewer, answering.key, answering.verdict)])
        return next_question(answering)

    @app.post("/undo")
    def undo(asking: _Asking) -> Response:
        if question := ledger.undo(asking.reviewer):
            return shown(question, said="Your answer to this one is taken back.")
        return shown(ledger.next(asking.reviewer, asking.kind), said="There is nothing to undo.")

    @app.post("/unskip")
    def unskip(asking: _Asking) -> Response:
        ledger.unskip(asking.reviewer)
        return next_question(asking)

    @app.post("/whole")
    def whole(about: _About) -> Response:
        return shown(ledger.question(about.key), whole=True)

    @app.post("/progress")
    def progress(asking: _Asking) -> Response:
        own = ledger.progress(asking.reviewer, asking.kind)
        return _reply({"reviewer": asking.reviewer} | own | ledger.standing(asking.reviewer))

    return app


def _reply(content: object, status: int = 200) -> Response:
    """In ASCII, which also holds half of a UTF-16 character."""
    return Response(json.dumps(content), status, media_type="application/json")
