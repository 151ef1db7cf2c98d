"""Where a suite stands: what is live, the last verdict, drift, the queue and any hold."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cleargate.errors import InputError
from cleargate.gate.result import Verdict
from cleargate.ledger import Ledger
from cleargate.ledger.holds import Hold
from cleargate.ledger.kinds import RUNS
from cleargate.model.fall import Cause
from cleargate.model.record import Record
from cleargate.model.release import Rollback
from cleargate.model.step import Step
from cleargate.monitor.drift import weeks
from cleargate.monitor.drift.history import report_as_of_now
from cleargate.monitor.drift.moves import Level
from cleargate.monitor.drift.replays import DailyReplay, last_replay
from cleargate.monitor.drift.report import DriftCause, DriftReport
from cleargate.monitor.review.listing import Counts, counts
from cleargate.release.advice import way_out
from cleargate.release.production import Production, production, unreleased_announcement
from cleargate.runs.run import Run
from cleargate.store.blobs import Folder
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
    by: str | None = None


@dataclass(frozen=True)
class Failing:
    version: str
    run_id: str
    reason: str
    back_to: str | None
    """Where a rollback would go."""
    cause: Cause | None
    next_step: Step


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
    acknowledged_by: str | None = None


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
    not_live: tuple[str, ...] = ()
    """The versions that an event or last week's log shows in place of the live one."""
    replay: DailyReplay | None = None

    @property
    def strict_exit_code(self) -> int:
        """0 only if the records say that all is well."""
        if self.hold or self.failing or self.not_live:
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
    require_store(suite)
    live = last_run = drift = None
    ledger = Ledger(store)
    shipped, known = ledger.deployments, ledger.holds
    if last := ledger.live:
        about_live = (last.override_authorized_by, last.rollback, last.by)
        live = Live(last.version, last.deployed_at, *about_live)
    newest = next((run for run in ledger.runs if run.kind == "run"), None)
    if run := store.get(RUNS, newest.run_id, Run) if newest else None:
        about = (run.verdict, run.headline, run.summary, run.started_at)
        last_run = LastRun(run.run_id, run.prompt_version, *about)
    if report := report_as_of_now(store):
        alarms = tuple(alarm.message for alarm in report.alarms)
        found = (report.level, report.cause, report.headline, report.rows)
        by = (
            report.acknowledgement.by if report.acknowledgement and report.is_acknowledged else None
        )
        drift = Drift(report.week, *found, alarms, report.made_up, by)
    now = production(ledger)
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
        failing=_failing(suite, now),
        not_live=_not_live(suite, ledger, report, clock),
        replay=last_replay(store),
        unchecked_event=event
        and UncheckedEvent(event.version, event.at, clock - event.at > _EVENT_GRACE),
        overdue_week=_overdue_week(
            suite, report, shipped[0].deployed_at if shipped else None, clock
        ),
    )


def _failing(suite: Suite, now: Production) -> Failing | None:
    run = now.failing
    if not (run and now.version):
        return None
    back_to = now.back_to.version if now.back_to else None
    step = way_out(suite, now, run)
    return Failing(now.version, run.run_id, run.reasons[0], back_to, run.cause, step)


def _not_live(
    suite: Suite, ledger: Ledger, report: DriftReport | None, clock: datetime
) -> tuple[str, ...]:
    """Returns the versions that were seen in production, until they are released or someone has
    dealt with that week."""
    announced = unreleased_announcement(ledger, suite.spec.release.switch_time, clock)
    logged: tuple[str, ...] = ()
    if report and report.not_live and ledger.live:
        is_released = any(hold.week == report.week and hold.release for hold in ledger.holds)
        logged = () if is_released else tuple(set(report.not_live) - {ledger.live.version})
        if report.is_acknowledged:
            known = {run.prompt_version for run in ledger.runs}
            logged = tuple(name for name in logged if name in known)
    return tuple(dict.fromkeys(filter(None, [announced, *sorted(logged)])))


def _overdue_week(
    suite: Suite, last: DriftReport | None, first_deploy: datetime | None, clock: datetime
) -> str | None:
    """With no check so far, one is due once a version has been live for a whole week."""
    if suite.spec.drift is None:
        return None
    zone = suite.zone
    due = weeks.last_complete(clock - _CHECK_GRACE, zone)
    if last:
        checked = last.week if last.complete else weeks.shift(last.week, -1)
        return due if checked < due else None
    return due if first_deploy and first_deploy < weeks.start(due, zone) else None


def require_store(suite: Suite) -> None:
    """A misspelt or unmounted folder must not pass for an empty store, which has no holds."""
    blobs, named = suite.store.blobs, suite.environment.get("CLEARGATE_STORE")
    if named and isinstance(blobs, Folder) and not blobs.root.is_dir():
        fix = "Mount or create it, or correct CLEARGATE_STORE."
        raise InputError("there is no such folder, so a hold could go unseen.", fix, blobs.root)
