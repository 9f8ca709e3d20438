"""Prefect flows and their tasks."""

from dure_flows.adapters.processes import collect_rarely

collect_rarely()  # workers and deployments start here, and have Prefect and torch still to import
