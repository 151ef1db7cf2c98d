"""The state of production, as `status` and every Slack post give it."""

from datetime import datetime, timedelta

from cleargate.gate.result import Verdict
from cleargate.ledger import Ledger
from cleargate.ledger.kinds import RUNS
from cleargate.ledger.snapshot import RunOutline
from cleargate.model.release import Deployment, EventRecord
from cleargate.model.value import value_class
from cleargate.runs.run import Run


@value_class
class Production:
    ledger: Ledger
    failing: Run | None
    """The BLOCKED run of the live version, unless a later full run was CLEAR."""
    failing_since: datetime | None
    """When the first of the BLOCKED runs in a row began."""
    unchecked: EventRecord | None
    """The live version's event, if no run has given it a verdict."""

    @property
    def deployment(self) -> Deployment | None:
        """The last one that was recorded."""
        return self.ledger.live

    @property
    def announced(self) -> str | None:
        """Another version, which an event has since called live with no deploy."""
        return self.ledger.announced

    @property
    def version(self) -> str | None:
        return _live_version(self.ledger)

    @property
    def back_to(self) -> Deployment | None:
        """Where a rollback would go."""
        if self.announced:
            return self.deployment
        return next(iter(self.ledger.ways_back), None)

    @property
    def held(self) -> tuple[str, ...]:
        """The weeks that have a hold."""
        return tuple(dict.fromkeys(hold.week for hold in self.ledger.active_holds))

    def is_live(self, run: Run) -> bool:
        """Whether the run is of what production serves."""
        if self.announced:
            return self.announced == run.prompt_version
        return bool(
            self.deployment and self.deployment.is_named(run.prompt_version, run.fingerprints)
        )


def production(ledger: Ledger) -> Production:
    event_run = _run_of_last_event(ledger)
    live = None if ledger.announced else ledger.live
    failing = failing_since = None
    if blocked := _blocked_in_a_row(ledger, live, event_run):
        failing = ledger.store.get(RUNS, blocked[0].run_id, Run)
        failing_since = blocked[-1].started_at
    return Production(ledger, failing, failing_since, _unchecked_event(ledger, event_run))


def _live_version(ledger: Ledger) -> str | None:
    if ledger.announced:
        return ledger.announced
    return ledger.live.version if ledger.live else None


def _run_of_last_event(ledger: Ledger) -> RunOutline | None:
    last = ledger.last_event
    if last is None:
        return None
    # A duplicate has the key of the event that it repeats, and shares that one's run.
    run_ids = [event.run_id for event in ledger.events if event.key == last.key and event.run_id]
    return ledger.outlines.get(run_ids[-1]) if run_ids else None


def _unchecked_event(ledger: Ledger, event_run: RunOutline | None) -> EventRecord | None:
    if event_run and event_run.verdict is not Verdict.INCOMPLETE:
        return None
    version = _live_version(ledger)
    since = (event for event in ledger.events if event.deployment == len(ledger.deployments))
    return next((event for event in since if event.version == version), None)


def _blocked_in_a_row(
    ledger: Ledger, live: Deployment | None, event_run: RunOutline | None
) -> list[RunOutline]:
    """Returns the live version's BLOCKED runs since its last CLEAR one, newest first."""
    if not (live or event_run):
        return []
    blocked = []
    for run in ledger.runs:
        if run.verdict is Verdict.INCOMPLETE:
            continue
        if not (_is_of_live(run, live, event_run) or _is_refused_baseline(run, live, ledger)):
            continue
        if run.verdict is Verdict.CLEAR:
            break
        blocked.append(run)
    if live and live.rollback and not blocked:
        blocked = _failing_when_left(ledger, live)
    # A run that only met a floor with no baseline, say, establishes nothing about production.
    is_shown = any(run is event_run or ledger.block(run.run_id) for run in blocked)
    return blocked if is_shown else []


def _failing_when_left(ledger: Ledger, live: Deployment) -> list[RunOutline]:
    """Returns the last full run of what a rollback went back to, if it failed while it was live."""
    its_runs = (run for run in ledger.runs if live.is_named(run.prompt_version, run.fingerprints))
    last = next((run for run in its_runs if run.is_full), None)
    block = ledger.block(last.run_id) if last else None
    return [last] if last and block and block.was_live else []


def _is_of_live(run: RunOutline, live: Deployment | None, event_run: RunOutline | None) -> bool:
    """Whether it is the event's run, or a full run of what is live, on the same server."""
    if run is event_run:
        return True
    if run.cannot_ship:
        return False
    if live:
        return _ran_as_deployed(run, live)
    assert event_run
    then = event_run.fingerprints
    if run.prompt_version != event_run.prompt_version or run.run_id <= event_run.run_id:
        return False
    return not (run.fingerprints.behaviour_changes(then) or run.fingerprints.location_changes(then))


def _is_refused_baseline(run: RunOutline, live: Deployment | None, ledger: Ledger) -> bool:
    """Whether the draws for the live version's baseline showed a fall that nobody has accepted."""
    if run.kind != "baseline" or run.verdict is not Verdict.BLOCKED:
        return False
    if live is None or live.overridden_runs or ledger.baseline_name(live):
        return False
    return _ran_as_deployed(run, live) and ledger.block(run.run_id) is not None


def _ran_as_deployed(run: RunOutline, live: Deployment) -> bool:
    """Whether the run is of this deployment, since it was made, and on the same server."""
    if run.started_at < live.deployed_at:
        return False
    if not live.is_named(run.prompt_version, run.fingerprints):
        return False
    return not run.fingerprints.location_changes(live.fingerprints or run.fingerprints)


def unreleased_announcement(ledger: Ledger, switch: timedelta, now: datetime) -> str | None:
    """Returns the version that an event calls live in place of the deployed one, unless that has
    only just replaced it. A team that records no deployments has none."""
    if not (ledger.announced and ledger.live):
        return None
    recent = ledger.live_between(now - switch, now)
    if any(past.version == ledger.announced for past in recent):
        return None
    return ledger.announced
