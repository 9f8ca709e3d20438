"""The serve command."""

import logging
import threading
from argparse import Namespace
from functools import partial

from dure_core.extractor import Extractor
from dure_flows.adapters import console, storage
from dure_flows.serving.access import Access
from dure_flows.serving.app import Limits, Service
from dure_flows.serving.batching import Served


def serve(options: Namespace) -> None:
    wishes = {key: getattr(options, key) for key in ("device", "min_score", "min_precision")}
    load = partial(Extractor.load, **wishes, compile=False)  # a pause would fail the requests that wait
    access = Access.open(options.host, options.port)
    with access.listener:
        if options.model.startswith("models:/"):
            from dure_flows.serving import following

            served = following.load_registered(options.model, load)
        else:
            served = Served.load(options.model, storage.local(options.model), load)
        service = Service(served, Limits(options.max_megabytes, options.max_documents, options.queue), access)
        if options.model.startswith("models:/") and "@" in options.model:
            arguments = options.model, service.batcher, load, options.poll
            threading.Thread(target=following.follow, args=arguments, daemon=True).start()
        logging.getLogger("dure_core").setLevel(logging.ERROR)  # notices would name clients' documents in the log
        print(access.address, flush=True)
        console.say(
            f"Serving {served.name}. Paste a text at that address, or POST documents to /extract. Ctrl-C stops."
        )
        access.serve(service.app)
