"""Serving the scheduled flows as Prefect deployments."""

import asyncio
from contextlib import suppress
from datetime import timedelta
from typing import Any

from prefect import Flow, get_client
from prefect.client.schemas.actions import GlobalConcurrencyLimitUpdate
from prefect.client.schemas.filters import DeploymentFilter, FlowRunFilter
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.deployments.runner import RunnerDeployment
from prefect.runner import Runner
from prefect.schedules import Cron, Interval
from prefect.states import Crashed
from prefect.types.entrypoint import EntrypointType

from dure_core.errors import DureError
from dure_flows.adapters import console, storage
from dure_flows.flows.scheduled import refresh, retrain
from dure_flows.retraining.config import Config, Timing
from dure_flows.retraining.corpus import Corpus

# A tick that comes while a run is going is cancelled. Queued ones would pile up behind a long training.
_ONE_AT_A_TIME = ConcurrencyLimitConfig(limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW)
_POLL_SECONDS = 3


def serve(address: str, config: Config) -> None:
    wanted: list[tuple[str, Flow[..., Any], Timing | None]] = [
        ("training", retrain, config),
        ("extraction", refresh, config.extract),
    ]
    deployments = {
        purpose: _deployment(flow, timing, address, config.name) for purpose, flow, timing in wanted if timing
    }
    runner = Runner(f"dure-{config.name}", query_seconds=_POLL_SECONDS, prefetch_seconds=0)
    for purpose, deployment in deployments.items():
        identity = runner.add_deployment(deployment)
        with suppress(storage.Busy), (Corpus(config.name).place / f"{purpose}.lock").lock(wait=False):
            _close_killed_runs(identity)
        console.say(f"Serving the deployment {deployment.full_name}.")
    console.say("Press Ctrl-C to stop.")
    asyncio.run(runner.start())


def _deployment(flow: Flow[..., Any], timing: Timing, address: str, name: str) -> RunnerDeployment:
    try:
        schedule = Cron(timing.cron, timezone=timing.timezone) if timing.cron else None
        if timing.interval:
            schedule = Interval(timedelta(seconds=timing.interval), timezone=timing.timezone)
        return RunnerDeployment.from_flow(
            flow,
            name,
            schedule=schedule,
            parameters={"config": address},
            concurrency_limit=_ONE_AT_A_TIME,
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
    except ValueError as error:
        raise DureError(f"{address}: the schedule is not valid: {error}") from None


def _close_killed_runs(deployment: Any) -> None:
    """After `kill -9` a run would stay Running, and keep the one slot. The caller knows that none is alive."""
    running: Any = {"state": {"type": {"any_": ["PENDING", "RUNNING"]}}}
    own: Any = {"id": {"any_": [deployment]}}
    with get_client(sync_client=True) as client:
        runs = client.read_flow_runs(
            flow_run_filter=FlowRunFilter(**running), deployment_filter=DeploymentFilter(**own)
        )
        for run in runs:
            client.set_flow_run_state(run.id, Crashed(message="Its process was killed."), force=True)
        client.update_global_concurrency_limit(f"deployment:{deployment}", GlobalConcurrencyLimitUpdate(active_slots=0))
