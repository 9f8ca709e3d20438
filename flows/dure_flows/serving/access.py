"""Who may reach a server: this machine's own programs and pages, or whoever has its token."""

import ipaddress
import os
import secrets
import socket
from dataclasses import dataclass
from typing import Annotated, Self

import uvicorn
from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from dure_core.errors import DureError

NO_TOKEN, OTHER_ORIGIN = "The token is missing or wrong.", "A web page of another origin sent the request."
Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]
_LEAST_TOKEN = 16


@dataclass(frozen=True)
class Access:
    listener: socket.socket
    token: str
    named: str
    """The host as the user gave it."""

    @classmethod
    def open(cls, host: str, port: int) -> Self:
        token = os.environ.get("DURE_TOKEN", "").strip()
        if token and len(token) < _LEAST_TOKEN:
            raise DureError(f"DURE_TOKEN must have at least {_LEAST_TOKEN} characters.")
        try:
            family, _, _, _, address = socket.getaddrinfo(
                host, None, socket.AF_INET6 if ":" in host else socket.AF_INET
            )[0]
            if not (token or ipaddress.ip_address(address[0]).is_loopback):
                raise DureError(f"{host} is not loopback, so the service needs a token. Put one in DURE_TOKEN.")
            listener = socket.create_server((str(address[0]), port), family=family)
        except (OSError, OverflowError) as error:
            raise DureError(f"{host}, port {port}, cannot be used: {error}") from None
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or a body waits 40 ms behind its headers
        return cls(listener, token, host)

    @property
    def _host(self) -> str:
        host: str = self.listener.getsockname()[0]
        return f"[{host}]" if ":" in host else host

    @property
    def address(self) -> str:
        return f"http://{self._host}:{self.listener.getsockname()[1]}"

    def app(self, front_page: str, **described: str) -> FastAPI:
        """The front page holds no data, so it needs no token."""
        # The interactive pages would load their scripts from the internet.
        app = FastAPI(docs_url=None, redoc_url=None, **described)  # type: ignore[arg-type]
        if not self.token:  # a web page could otherwise reach loopback under a name of its own
            app.add_middleware(TrustedHostMiddleware, allowed_hosts=["localhost", self._host, self.named])

        @app.get("/", include_in_schema=False)
        async def front() -> HTMLResponse:
            return HTMLResponse(front_page, headers={"X-Frame-Options": "DENY"})

        return app

    def admit(self, request: Request, credentials: Bearer) -> None:
        if self.token:
            if not secrets.compare_digest(
                (credentials.credentials if credentials else "").encode(), self.token.encode()
            ):
                raise HTTPException(401, NO_TOKEN, {"WWW-Authenticate": "Bearer"})
        elif request.headers.get("origin") not in (None, f"http://{request.headers['host']}"):
            raise HTTPException(403, OTHER_ORIGIN)

    def serve(self, app: FastAPI) -> None:
        uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_keep_alive=75)).run([self.listener])
