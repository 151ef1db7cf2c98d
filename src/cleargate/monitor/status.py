"""Where a suite stands: what is live, the last verdict, drift, the queue and any hold."""

from datetime import UTC, datetime, timedelta

from cleargate.errors import InputError
from cleargate.gate.result import Verdict
from cleargate.ledger import Ledger
from cleargate.ledger.holds import Hold
from cleargate.ledger.kinds import RUNS
from cleargate.model.fall import Cause
from cleargate.model.note import Step
from cleargate.model.record import Record
from cleargate.model.release import Rollback
from cleargate.model.value import value_class
from cleargate.monitor.drift import weeks
from cleargate.monitor.drift.history import DailyReplay, last_replay, report_as_of_now
from cleargate.monitor.drift.report import AlarmLevel, DriftCause, DriftReport
from cleargate.monitor.review.listing import Counts, counts
from cleargate.release.advice import step_for_failing_version
from cleargate.release.production import Production, production, unreleased_announcement
from cleargate.runs.run import Run
from cleargate.store.blobs import Folder
from cleargate.suite.load import Suite

_CHECK_GRACE = timedelta(days=1)
"""A week's check runs on Monday, so it is overdue from Tuesday."""
_EVENT_GRACE = timedelta(minutes=15)


@value_class
class LiveVersion:
    version: str
    deployed_at: datetime
    override_authorized_by: str | None
    rollback: Rollback | None = None
    by: str | None = None


@value_class
class Failing:
    version: str
    run_id: str
    reason: str
    back_to: str | None
    """Where a rollback would go."""
    cause: Cause | None
    next_step: Step


@value_class
class UncheckedEvent:
    """The live version's event, which no run has given a verdict."""

    version: str
    at: datetime
    overdue: bool


@value_class
class LastRun:
    run_id: str
    prompt_version: str | None
    verdict: Verdict
    headline: str
    summary: str
    started_at: datetime


@value_class
class Drift:
    week: str
    level: AlarmLevel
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
    live: LiveVersion | None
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
        if self.overdue_week or (self.unchecked_event and self.unchecked_event.overdue):
            return 3
        return 0

    @property
    def exit_code(self) -> int:
        return int(self.hold)


def status(suite: Suite) -> SuiteStatus:
    store, now = suite.store, datetime.now(UTC)
    require_store(suite)
    ledger = Ledger(store)
    deployments, holds = ledger.deployments, ledger.holds
    last_run = _last_run(ledger)
    report = report_as_of_now(store)
    serving = production(ledger)
    return SuiteStatus(
        suite=suite.name,
        hold=any(hold.active for hold in holds),
        holds=tuple(hold for hold in holds if hold.active),
        last_hold=next((hold for hold in reversed(holds) if not hold.active), None),
        live=_live_version(ledger),
        last_run=last_run,
        drift=_drift(report),
        queue=counts(store),
        store=str(store.blobs),
        has_records=bool(deployments or report or holds or serving.version or last_run),
        announced=serving.announced,
        failing=_failing(suite, serving),
        not_live=_not_live(suite, ledger, report, now),
        replay=last_replay(store),
        unchecked_event=_unchecked_event(serving, now),
        overdue_week=_overdue_week(suite, ledger, report, now),
    )


def _live_version(ledger: Ledger) -> LiveVersion | None:
    live = ledger.live
    if live is None:
        return None
    return LiveVersion(
        live.version, live.deployed_at, live.override_authorized_by, live.rollback, live.by
    )


def _last_run(ledger: Ledger) -> LastRun | None:
    newest = next((run for run in ledger.runs if run.kind == "run"), None)
    run = ledger.store.get(RUNS, newest.run_id, Run) if newest else None
    if run is None:
        return None
    return LastRun(
        run.run_id, run.prompt_version, run.verdict, run.headline, run.summary, run.started_at
    )


def _drift(report: DriftReport | None) -> Drift | None:
    if report is None:
        return None
    acknowledged_by = None
    if report.acknowledgement and report.is_acknowledged:
        acknowledged_by = report.acknowledgement.by
    return Drift(
        week=report.week,
        level=report.level,
        cause=report.cause,
        headline=report.headline,
        rows=report.rows,
        alarms=tuple(alarm.message for alarm in report.alarms),
        synthetic=report.made_up,
        acknowledged_by=acknowledged_by,
    )


def _unchecked_event(serving: Production, now: datetime) -> UncheckedEvent | None:
    event = serving.unchecked
    if event is None:
        return None
    return UncheckedEvent(event.version, event.at, overdue=now - event.at > _EVENT_GRACE)


def _failing(suite: Suite, serving: Production) -> Failing | None:
    run = serving.failing
    if not (run and serving.version):
        return None
    back_to = serving.back_to.version if serving.back_to else None
    step = step_for_failing_version(suite, serving, run)
    return Failing(serving.version, run.run_id, run.reasons[0], back_to, run.cause, step)


def _not_live(
    suite: Suite, ledger: Ledger, report: DriftReport | None, now: datetime
) -> tuple[str, ...]:
    """Returns the versions that an event or the log shows in production, though not live."""
    announced = unreleased_announcement(ledger, suite.spec.release.switch_time, now)
    versions = [announced, *sorted(_logged_but_not_live(ledger, report))]
    return tuple(dict.fromkeys(version for version in versions if version))


def _logged_but_not_live(ledger: Ledger, report: DriftReport | None) -> set[str]:
    """A version counts until it is released, or someone has dealt with the report's week."""
    if not (report and report.not_live and ledger.live):
        return set()
    a_person_ended_its_hold = any(
        hold.week == report.week and hold.release for hold in ledger.holds
    )
    if a_person_ended_its_hold:
        return set()
    versions = set(report.not_live) - {ledger.live.version}
    if report.is_acknowledged:  # that excuses only the names which no run has tested
        versions &= {run.prompt_version for run in ledger.runs}
    return versions


def _overdue_week(
    suite: Suite, ledger: Ledger, report: DriftReport | None, now: datetime
) -> str | None:
    """With no check so far, one is due once a version has been live for a whole week."""
    if suite.spec.drift is None:
        return None
    due = weeks.last_complete(now - _CHECK_GRACE, suite.zone)
    if report:
        checked = report.week if report.complete else weeks.shift(report.week, -1)
        return due if checked < due else None
    if ledger.deployments and ledger.deployments[0].deployed_at < weeks.start(due, suite.zone):
        return due
    return None


def require_store(suite: Suite) -> None:
    """A misspelt or unmounted folder must not pass for an empty store, which has no holds."""
    blobs, named = suite.store.blobs, suite.environment.get("CLEARGATE_STORE")
    if named and isinstance(blobs, Folder) and not blobs.root.is_dir():
        fix = "Mount or create it, or correct CLEARGATE_STORE."
        raise InputError("there is no such folder, so a hold could go unseen.", fix, blobs.root)
