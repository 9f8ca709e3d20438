"""Whether work runs on this machine or on Ray, and whether it has GPUs there."""

import importlib.util
import os

from dure_core.errors import DureError


def on_ray() -> bool:
    if os.environ.get("RAY_ADDRESS") and not importlib.util.find_spec("prefect_ray"):
        raise DureError("RAY_ADDRESS needs DuRE's `cluster` extra: pip install '.[cluster]' in a clone.")
    return bool(os.environ.get("RAY_ADDRESS"))


def has_gpus() -> bool:
    if on_ray():
        from dure_flows.adapters import cluster

        return cluster.has_gpus()
    from dure_core.hardware import devices

    return devices() != ["cpu"]
