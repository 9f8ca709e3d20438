"""The schedule and prune commands."""

import importlib
import os
import sys
from argparse import Namespace
from pathlib import Path

from dure_core.errors import DureError
from dure_flows import pruning
from dure_flows.adapters import storage
from dure_flows.adapters.home import home
from dure_flows.flows.server import orchestration
from dure_flows.retraining.config import Config


def schedule(options: Namespace) -> None:
    address = options.config if options.config.startswith("s3://") else str(Path(options.config).expanduser().resolve())
    os.environ["DURE_HOME"] = str(home())  # a served run may start in another folder
    if os.environ.get("DURE_STORE"):
        os.environ["DURE_STORE"] = str(storage.state())
    config = Config.load(address)
    if options.once:
        with orchestration(meanwhile=_import_flows):
            from dure_flows.flows.scheduled import refresh, retrain

            flows = [retrain, refresh] if config.extract else [retrain]
            states = [flow(address, return_state=True) for flow in flows]
        sys.exit(0 if all(state.is_completed() for state in states) else 1)
    if not (config.cron or config.interval or config.extract):
        raise DureError(f"{address} has no schedule. Give it `cron` or `interval`, or run it with --once.")
    with orchestration(ui_port=options.port):
        from dure_flows.flows.deployments import serve

        serve(address, config)


def _import_flows() -> None:
    importlib.import_module("dure_flows.flows.scheduled")


def prune(options: Namespace) -> None:
    freed = pruning.prune(options.days, options.dry_run)
    print(f"{'Would free' if options.dry_run else 'Freed'} {freed / 1e6:,.1f} MB of intermediate files.")
