"""The child process of `cleargate serve` that registers the deployments and runs their flows."""

import asyncio
import json
import os
import signal
import sys
import threading
import time
from typing import Any

_STOP_SECONDS = 20


async def _run(deployments: list[dict[str, Any]], ready: int) -> None:
    from prefect.client.schemas.actions import DeploymentScheduleCreate
    from prefect.client.schemas.schedules import CronSchedule
    from prefect.events import DeploymentEventTrigger
    from prefect.flows import load_flow_from_entrypoint
    from prefect.runner import Runner
    from prefect.types.entrypoint import EntrypointType

    runner = Runner(name="cleargate", pause_on_shutdown=False)
    for one in deployments:
        schedules: list[Any] = [
            DeploymentScheduleCreate(
                schedule=CronSchedule(cron=each.pop("cron"), timezone=each.pop("timezone")), **each
            )
            for each in one.get("schedules", ())
        ]
        deployment = await load_flow_from_entrypoint(one["entrypoint"]).ato_deployment(
            name=one["name"],
            parameters=one["parameters"],
            schedules=schedules,
            triggers=[DeploymentEventTrigger(**each) for each in one.get("triggers", ())],
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        await runner.aadd_deployment(deployment)
    os.write(ready, b"ready\n")
    await runner.start()


def _follow_parent(pipe: int) -> None:
    os.read(pipe, 1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(_STOP_SECONDS)
    _end_all()


def _end_all() -> None:
    """This process leads a group of its own, which holds any flow that is still running."""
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
