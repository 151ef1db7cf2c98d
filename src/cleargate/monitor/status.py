"""Where a suite stands: what is live, the last verdict, drift, the queue and any hold."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from cleargate.errors import InputError
from cleargate.gate.result import Verdict
from cleargate.model.record import Record
from cleargate.model.release import Rollback
from cleargate.monitor.drift import weeks
from cleargate.monitor.drift.history import latest_report
from cleargate.monitor.drift.moves import Level
from cleargate.monitor.drift.report import DriftCause, DriftReport
from cleargate.monitor.production import Production, production
from cleargate.monitor.review.holds import Hold, holds
from cleargate.monitor.review.listing import Counts, counts
from cleargate.runs.run import runs
from cleargate.store.blobs import Folder
from cleargate.store.deployments import deployments
from cleargate.suite.load import Suite

_CHECK_GRACE = timedelta(days=1)
"""A week's check runs on Monday, so it is overdue from Tuesday."""
_EVENT_GRACE = timedelta(minutes=15)


@dataclass(frozen=True)
class Live:
    version: str
    deployed_at: datetime
    override_authorized_by: str | None
    rollback: Rollback | None = None


@dataclass(frozen=True)
class Failing:
    version: str
    run_id: str
    reason: str
    back_to: str | None
    """Where a rollback would go."""


@dataclass(frozen=True)
class UncheckedEvent:
    """The live version's event, which no run has given a verdict."""

    version: str
    at: datetime
    overdue: bool


@dataclass(frozen=True)
class LastRun:
    run_id: str
    prompt_version: str | None
    verdict: Verdict
    headline: str
    summary: str
    started_at: datetime


@dataclass(frozen=True)
class Drift:
    week: str
    level: Level
    cause: DriftCause | None
    headline: str
    rows: int
    alarms: tuple[str, ...]
    synthetic: bool


class SuiteStatus(Record):
    suite: str
    hold: bool
    holds: tuple[Hold, ...]
    """The active ones."""
    last_hold: Hold | None
    """The newest that has ended."""
    live: Live | None
    last_run: LastRun | None
    drift: Drift | None
    queue: Counts
    store: str = ""
    """Where the records were looked for."""
    has_records: bool = True
    """If not, `hold: false` says nothing: the team's records may be in another store."""
    announced: str | None = None
    """A version that an event has called live since the last deployment, with no deploy."""
    failing: Failing | None = None
    unchecked_event: UncheckedEvent | None = None
    overdue_week: str | None = None
    """The last complete week, if its drift check should have run by now and has not."""

    @property
    def strict_exit_code(self) -> int:
        """0 only if the records say that all is well."""
        if self.hold or self.failing:
            return 1
        if not self.has_records:
            return 2
        late = self.overdue_week or (self.unchecked_event and self.unchecked_event.overdue)
        return 3 if late else 0

    @property
    def exit_code(self) -> int:
        return int(self.hold)


def status(suite: Suite) -> SuiteStatus:
    store, clock = suite.store, datetime.now(UTC)
    _require_store(suite)
    live = last_run = drift = None
    if shipped := deployments(store):
        last = shipped[-1]
        live = Live(last.version, last.deployed_at, last.override_authorized_by, last.rollback)
    if run := next((one for one in runs(store) if one.kind == "run"), None):
        about = (run.verdict, run.headline, run.summary, run.started_at)
        last_run = LastRun(run.run_id, run.prompt_version, *about)
    if report := latest_report(store):
        alarms = tuple(alarm.message for alarm in report.alarms)
        found = (report.level, report.cause, report.headline, report.rows)
        drift = Drift(report.week, *found, alarms, report.made_up)
    known, now = holds(store), production(store)
    event = now.unchecked
    return SuiteStatus(
        suite=suite.name,
        hold=any(hold.active for hold in known),
        holds=tuple(hold for hold in known if hold.active),
        last_hold=next((hold for hold in reversed(known) if not hold.active), None),
        live=live,
        last_run=last_run,
        drift=drift,
        queue=counts(store),
        store=str(store.blobs),
        has_records=bool(shipped or report or known or now.version or last_run),
        announced=now.announced,
        failing=_failing(now),
        unchecked_event=event
        and UncheckedEvent(event.version, event.at, clock - event.at > _EVENT_GRACE),
        overdue_week=_overdue_week(
            suite, report, shipped[0].deployed_at if shipped else None, clock
        ),
    )


def _failing(now: Production) -> Failing | None:
    if not (now.failing and now.version):
        return None
    return Failing(now.version, now.failing.run_id, now.failing.reasons[0], now.back_to)


def _overdue_week(
    suite: Suite, last: DriftReport | None, first_deploy: datetime | None, clock: datetime
) -> str | None:
    """With no check so far, one is due once a version has been live for a whole week."""
    if suite.spec.drift is None:
        return None
    zone = ZoneInfo(suite.spec.drift.timezone)
    due = weeks.last_complete(clock - _CHECK_GRACE, zone)
    if last:
        checked = last.week if last.complete else weeks.shift(last.week, -1)
        return due if checked < due else None
    return due if first_deploy and first_deploy < weeks.start(due, zone) else None


def _require_store(suite: Suite) -> None:
    """A misspelt or unmounted folder must not pass for an empty store, which has no holds."""
    blobs, named = suite.store.blobs, suite.environment.get("CLEARGATE_STORE")
    if named and isinstance(blobs, Folder) and not blobs.root.is_dir():
        fix = "Mount or create it, or correct CLEARGATE_STORE."
        raise InputError("there is no such folder, so a hold could go unseen.", fix, blobs.root)
