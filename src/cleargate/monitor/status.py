"""Where a suite stands: what is live, the last verdict, drift, the queue and any hold."""

from dataclasses import dataclass
from datetime import datetime

from cleargate.errors import InputError
from cleargate.gate.result import Verdict
from cleargate.model.record import Record
from cleargate.monitor.drift.history import latest_report
from cleargate.monitor.drift.report import DriftCause, Level
from cleargate.monitor.review.holds import Hold, holds
from cleargate.monitor.review.listing import Counts, counts
from cleargate.runs.run import runs
from cleargate.store.blobs import Folder
from cleargate.store.deployments import deployments
from cleargate.suite.load import Suite


@dataclass(frozen=True)
class Live:
    version: str
    deployed_at: datetime
    override_authorized_by: str | None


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

    @property
    def exit_code(self) -> int:
        return int(self.hold)


def status(suite: Suite) -> SuiteStatus:
    store = suite.store
    _require_store(suite)
    live = last_run = drift = None
    if shipped := deployments(store):
        last = shipped[-1]
        live = Live(last.version, last.deployed_at, last.override_authorized_by)
    if run := next((one for one in runs(store) if one.kind == "run"), None):
        about = (run.verdict, run.headline, run.summary, run.started_at)
        last_run = LastRun(run.run_id, run.prompt_version, *about)
    if report := latest_report(store):
        alarms = tuple(alarm.message for alarm in report.alarms)
        found = (report.level, report.cause, report.headline, report.rows)
        drift = Drift(report.week, *found, alarms, report.made_up)
    known = holds(store)
    return SuiteStatus(
        suite=suite.name,
        hold=any(hold.active for hold in known),
        holds=tuple(hold for hold in known if hold.active),
        last_hold=next((hold for hold in reversed(known) if not hold.active), None),
        live=live,
        last_run=last_run,
        drift=drift,
        queue=counts(store),
    )


def _require_store(suite: Suite) -> None:
    """A misspelt or unmounted folder must not pass for an empty store, which has no holds."""
    blobs, named = suite.store.blobs, suite.environment.get("CLEARGATE_STORE")
    if named and isinstance(blobs, Folder) and not blobs.root.is_dir():
        fix = "Mount or create it, or correct CLEARGATE_STORE."
        raise InputError("there is no such folder, so a hold could go unseen.", fix, blobs.root)
