"""Shards as child flow runs, on whichever workers serve the `shard` deployment's pool."""

from contextlib import suppress
from typing import cast
from uuid import UUID

import httpx
from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import FlowRun
from prefect.deployments import run_deployment
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled, Crashed

from cleargate.errors import InputError
from cleargate.runs.plan import Plan
from cleargate.runs.shards.mail import ShardJob
from cleargate.runs.shards.source import Sharded, Spread
from cleargate.runs.shards.worker import run_shard
from cleargate.tasks.step import step

DEPLOYMENT = "shard/shard"


@step
def call_model(job: ShardJob) -> int:
    return run_shard(job)


def shards_for(plan: Plan, shards: int | None) -> Sharded | None:
    """Returns the source that spreads the run's calls over workers, if it is to have one."""
    spread = Spread.of(plan.suite.environment, shards)
    if not spread.applies_to(plan):
        return None
    return Sharded(plan, spread, Pool())


class Pool:
    """Starts and follows the shards' flow runs.

    Answers travel through the store, so a shard outlasts a restart of Prefect's server.
    """

    def __init__(self) -> None:
        self._flow_runs: dict[str, UUID] = {}
        try:
            with get_client(sync_client=True) as client:
                self._deployment = client.read_deployment_by_name(DEPLOYMENT).id
        except ObjectNotFound:
            raise InputError(
                f"shards need the deployment {DEPLOYMENT}, which Prefect's server does not have.",
                "Set PREFECT_API_URL to a server set up as in deployments/servers.md, or use "
                "--shards 1.",
            ) from None

    def start(self, job: ShardJob) -> None:
        flow_run = run_deployment(
            self._deployment,
            parameters={"errand": job.model_dump(mode="json")},
            flow_run_name=f"shard-{job.shard}",
            idempotency_key=f"{job.mailbox}/{job.shard}",
            timeout=0,
        )
        self._flow_runs[job.shard] = cast(FlowRun, flow_run).id

    def failure(self, shard: str) -> str | None:
        """Returns why the shard's flow run is over, or None if it may still be working."""
        try:
            with get_client(sync_client=True) as client:
                state = client.read_flow_run(self._flow_runs[shard]).state
        except ObjectNotFound:
            return "its flow run was deleted"
        except httpx.HTTPError:
            return None
        if not (state and state.is_final()):
            return None
        message = state.message or str(state.name)
        return " ".join(message.split())

    def give_up(self, shard: str, why: str) -> None:
        """Ends the flow run. A dead worker's would stay Running, and hold its place in the pool."""
        with (
            suppress(KeyError, ObjectNotFound, httpx.HTTPError),
            get_client(sync_client=True) as client,
        ):
            flow_run = client.read_flow_run(self._flow_runs[shard])
            if flow_run.state and not flow_run.state.is_final():
                end = Crashed if flow_run.state.is_running() else Cancelled
                client.set_flow_run_state(flow_run.id, end(message=f"Given up: {why}."), force=True)
