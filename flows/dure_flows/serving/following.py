"""Keeping a service on whichever version holds a stage."""

import time

from dure_flows.adapters import console
from dure_flows.adapters.tracking import registry
from dure_flows.serving.batching import Batcher, Loader, Served


def load_registered(address: str, load: Loader) -> Served:
    version = registry.find(address)
    return Served.load(str(version), version.model(), load)


def follow(address: str, batcher: Batcher, load: Loader, seconds: float) -> None:
    """The old model answers while the new one loads, and goes on answering if that fails."""
    complaint = None
    while True:
        time.sleep(seconds)
        try:
            if (wanted := str(registry.find(address))) != batcher.served.name:
                batcher.served = load_registered(wanted, load)
                console.say(f"Now serving {wanted}.")
            complaint = None
        except Exception as error:
            if str(error) != complaint:
                console.notice(f"still serving {batcher.served.name}, because: {error}")
            complaint = str(error)
