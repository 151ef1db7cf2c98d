"""After an outage, scheduled weekly checks start late and together. Each week still gets one."""

import time
from datetime import UTC, datetime, timedelta

from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext

from cleargate.monitor.drift import history, weeks
from cleargate.monitor.drift.settings import DriftSettings

MOST_MISSED = 8
_PATIENCE = timedelta(minutes=30)
_POLL_SECONDS = 2


def weeks_due(settings: DriftSettings) -> list[str]:
    """The weeks that this flow run has to check, oldest first.

    The last is the week before the one in which the run was due, however late it starts. Any others
    have had no run: Prefect schedules only three ahead, and a run may have failed.
    """
    context = FlowRunContext.get()
    flow_run = context.flow_run if context else None
    now = datetime.now(UTC)
    if not (flow_run and flow_run.deployment_id and flow_run.expected_start_time):
        return [weeks.last_complete(now, settings.zone)]
    while _earlier_is_running(flow_run):  # a week's report builds on that of the week before
        time.sleep(_POLL_SECONDS)
    own = weeks.last_complete(min(flow_run.expected_start_time, now), settings.zone)
    newest = max(history.reported_weeks(settings.store), default=own)
    before = (weeks.shift(own, -back) for back in range(MOST_MISSED, 0, -1))
    return [*(week for week in before if week > newest), own]


def _earlier_is_running(flow_run: FlowRun) -> bool:
    """A run whose worker died stays Running for ever, so one that began long ago does not count."""
    started = FlowRunFilter.model_validate(
        {
            "deployment_id": {"any_": [flow_run.deployment_id]},
            "expected_start_time": {"before_": flow_run.expected_start_time},
            "state": {"type": {"any_": ["PENDING", "RUNNING"]}},
        }
    )
    with get_client(sync_client=True) as client:
        others = client.read_flow_runs(flow_run_filter=started)
    return any(
        other.expected_start_time != flow_run.expected_start_time
        and other.parameters.get("suite") == flow_run.parameters.get("suite")
        and other.state
        and datetime.now(UTC) - other.state.timestamp < _PATIENCE
        for other in others
    )
