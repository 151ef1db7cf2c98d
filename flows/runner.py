"""The child process of `cleargate serve` that registers the deployments and runs their flows."""

import asyncio
import json
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import UUID

_STOP_SECONDS = 20
_STOPPED = "stopped"
"""A file in Prefect's home, whose time is when the last runner was told to stop."""


async def _run(deployments: list[dict[str, Any]], ready: int) -> None:
    from prefect.client.schemas.actions import DeploymentScheduleCreate
    from prefect.client.schemas.schedules import CronSchedule
    from prefect.events import DeploymentEventTrigger
    from prefect.flows import load_flow_from_entrypoint
    from prefect.runner import Runner
    from prefect.types.entrypoint import EntrypointType

    runner = Runner(name="cleargate", pause_on_shutdown=False)
    ids = []
    for spec in deployments:
        schedules: list[Any] = []
        for schedule in spec.get("schedules", ()):
            cron = CronSchedule(cron=schedule.pop("cron"), timezone=schedule.pop("timezone"))
            schedules.append(DeploymentScheduleCreate(schedule=cron, **schedule))
        deployment = await load_flow_from_entrypoint(spec["entrypoint"]).ato_deployment(
            name=spec["name"],
            parameters=spec["parameters"],
            tags=spec["tags"],
            schedules=schedules,
            triggers=[DeploymentEventTrigger(**trigger) for trigger in spec.get("triggers", ())],
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        ids.append(await runner.aadd_deployment(deployment))
    await _schedule_interrupted(ids)
    os.write(ready, b"ready\n")
    await runner.start()


async def _schedule_interrupted(deployments: list[UUID]) -> None:
    """Runs again what the last stop cut short. A run that a person cancelled stays cancelled.

    Only one runner at a time uses this database, so nothing is working on a run that is Running.
    """
    from prefect.client.orchestration import get_client
    from prefect.client.schemas.filters import FlowRunFilter
    from prefect.client.schemas.objects import State
    from prefect.client.schemas.sorting import FlowRunSort
    from prefect.states import Scheduled

    note = _stop_note()
    stopped = note.stat().st_mtime - 1 if note.exists() else time.time()
    unfinished = FlowRunFilter.model_validate(
        {
            "deployment_id": {"any_": deployments},
            "state": {
                "type": {"any_": ["PENDING", "RUNNING", "CANCELLING", "CANCELLED", "CRASHED"]}
            },
        }
    )
    async with get_client() as client:
        newest = FlowRunSort.EXPECTED_START_TIME_DESC
        for run in await client.read_flow_runs(flow_run_filter=unfinished, sort=newest):
            state = run.state
            assert state
            if state.is_pending() or state.is_running() or state.timestamp.timestamp() >= stopped:
                again: State[Any] = Scheduled(
                    scheduled_time=run.expected_start_time,
                    message="`cleargate serve` was stopped during this run.",
                )
                await client.set_flow_run_state(run.id, again, force=True)
    note.unlink(missing_ok=True)


def _stop_note() -> Path:
    return Path(os.environ["PREFECT_HOME"], _STOPPED)


def _follow_parent(pipe: int) -> None:
    """Waits until the parent closes the pipe, and then stops this process."""
    os.read(pipe, 1)
    with suppress(OSError):  # an earlier note stays, as its runs have not been scheduled yet
        _stop_note().touch(exist_ok=False)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(_STOP_SECONDS)
    _end_all()


def _end_all() -> None:
    """Kills the group that this process leads, which holds any flow that is still running."""
    sys.stderr.flush()
    if sys.platform == "win32":
        os._exit(1)
    os.killpg(os.getpid(), signal.SIGKILL)


def _main() -> None:
    # The pipes are kept from the flows, which would otherwise read one and fill the other.
    from_parent, to_parent = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    threading.Thread(target=_follow_parent, args=[from_parent], daemon=True).start()
    try:
        asyncio.run(_run(json.loads(sys.argv[1]), to_parent))
    except Exception:
        sys.excepthook(*sys.exc_info())
    finally:
        _end_all()


if __name__ == "__main__":
    _main()
