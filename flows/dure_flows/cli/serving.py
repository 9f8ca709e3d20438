"""The serve command."""

import ipaddress
import logging
import os
import socket
import threading
from argparse import Namespace
from functools import partial

import uvicorn

from dure_core.errors import DureError
from dure_core.extractor import Extractor
from dure_flows.adapters import console, storage
from dure_flows.adapters.processes import collect_rarely
from dure_flows.serving.app import Limits, Service
from dure_flows.serving.batching import Served

_LEAST_TOKEN = 16


def serve(options: Namespace) -> None:
    collect_rarely()
    token = os.environ.get("DURE_TOKEN", "").strip()
    if token and len(token) < _LEAST_TOKEN:
        raise DureError(f"DURE_TOKEN must have at least {_LEAST_TOKEN} characters.")
    wishes = {key: getattr(options, key) for key in ("device", "min_score", "min_precision")}
    load = partial(Extractor.load, **wishes, compile=False)  # a pause would fail the requests that wait
    with _listening(options.host, options.port, bool(token)) as listener:
        if options.model.startswith("models:/"):
            from dure_flows.serving import following

            served = following.load_registered(options.model, load)
        else:
            served = Served.load(options.model, storage.local(options.model), load)
        host, port = listener.getsockname()[:2]
        host = f"[{host}]" if ":" in host else host
        limits = Limits(options.max_megabytes, options.max_documents, options.queue)
        service = Service(served, limits, token, ["localhost", host, options.host])
        if options.model.startswith("models:/") and "@" in options.model:
            arguments = options.model, service.batcher, load, options.poll
            threading.Thread(target=following.follow, args=arguments, daemon=True).start()
        logging.getLogger("dure_core").setLevel(logging.ERROR)  # notices would name clients' documents in the log
        print(f"http://{host}:{port}", flush=True)
        console.say(f"Serving {served.name}. POST documents to /extract; /openapi.json describes it. Ctrl-C stops.")
        uvicorn.Server(uvicorn.Config(service.app, log_level="warning", timeout_keep_alive=75)).run([listener])


def _listening(host: str, port: int, has_token: bool) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, None, socket.AF_INET6 if ":" in host else socket.AF_INET)[0]
        if not (has_token or ipaddress.ip_address(address[0]).is_loopback):
            raise DureError(f"{host} is not loopback, so the service needs a token. Put one in DURE_TOKEN.")
        listener = socket.create_server((str(address[0]), port), family=family)
    except (OSError, OverflowError) as error:
        raise DureError(f"{host}, port {port}, cannot be used: {error}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or an answer's body waits 40 ms behind its headers
    return listener
