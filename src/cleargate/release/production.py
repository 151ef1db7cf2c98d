"""The state of production, as `status` and every Slack post give it."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from cleargate.gate.result import Verdict
from cleargate.ledger import Ledger
from cleargate.ledger.kinds import RUNS
from cleargate.ledger.outline import RunOutline
from cleargate.model.release import Deployment, EventRecord
from cleargate.runs.run import Run


@dataclass(frozen=True)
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
        return self.announced or (self.deployment.version if self.deployment else None)

    @property
    def back_to(self) -> Deployment | None:
        """Where a rollback would go."""
        return self.deployment if self.announced else next(iter(self.ledger.ways_back), None)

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
    event, live = ledger.last_event, ledger.live
    version = ledger.announced or (live.version if live else None)
    since = (past for past in ledger.events if past.deployment == len(ledger.deployments))
    own_events = [past for past in since if past.version == version]
    # A duplicate has the key of the event that it repeats, and shares that one's run.
    ran = [past.run_id for past in ledger.events if event and past.key == event.key and past.run_id]
    event_run = ledger.outlines.get(ran[-1]) if ran else None
    is_checked = event_run is not None and event_run.verdict is not Verdict.INCOMPLETE
    blocked = _blocked_in_a_row(ledger, None if ledger.announced else live, event_run)
    return Production(
        ledger,
        failing=ledger.store.get(RUNS, blocked[0].run_id, Run) if blocked else None,
        failing_since=blocked[-1].started_at if blocked else None,
        unchecked=own_events[0] if own_events and not is_checked else None,
    )


def _blocked_in_a_row(
    ledger: Ledger, live: Deployment | None, event_run: RunOutline | None
) -> list[RunOutline]:
    """Returns the live version's BLOCKED runs since its last CLEAR one, newest first."""
    blocked = []
    for run in ledger.runs if live or event_run else ():
        if run.verdict is Verdict.INCOMPLETE or not _is_of_live(run, live, event_run):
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
    own = (run for run in ledger.runs if live.is_named(run.prompt_version, run.fingerprints))
    last = next((run for run in own if run.is_full), None)
    block = ledger.block(last.run_id) if last else None
    return [last] if last and block and block.was_live else []


def _is_of_live(run: RunOutline, live: Deployment | None, event_run: RunOutline | None) -> bool:
    """Whether it is the event's run, or a full run of what is live, on the same server."""
    if run is event_run:
        return True
    if run.cannot_ship:
        return False
    if live is None:
        assert event_run
        then = event_run.fingerprints
        is_same = run.prompt_version == event_run.prompt_version and run.run_id > event_run.run_id
        is_same = is_same and not run.fingerprints.behaviour_changes(then)
    else:
        then = live.fingerprints or run.fingerprints
        is_same = run.started_at >= live.deployed_at
        is_same = is_same and live.is_named(run.prompt_version, run.fingerprints)
    return is_same and not run.fingerprints.location_changes(then)


def unreleased_announcement(ledger: Ledger, switch: timedelta, now: datetime) -> str | None:
    """Returns the version that an event calls live in place of the deployed one, unless that has
    only just replaced it. A team that records no deployments has none."""
    if not (ledger.announced and ledger.live):
        return None
    recent = ledger.live_between(now - switch, now)
    return None if any(past.version == ledger.announced for past in recent) else ledger.announced
