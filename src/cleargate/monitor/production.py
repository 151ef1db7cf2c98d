"""The state of production, as `status` and every Slack post give it."""

from collections.abc import Sequence
from dataclasses import dataclass

from cleargate.gate.result import Verdict
from cleargate.model.release import Block, Deployment, EventRecord
from cleargate.monitor.review.holds import active_holds
from cleargate.runs.run import KIND, Run
from cleargate.store import Store
from cleargate.store.deployments import BLOCKS, deployments, events, last_announced, version_before


@dataclass(frozen=True)
class Production:
    deployment: Deployment | None
    """The last one that was recorded."""
    announced: str | None
    """Another version, which an event has since called live with no deploy."""
    failing: Run | None
    """The BLOCKED run of the live version, unless a later full run was CLEAR."""
    back_to: str | None
    """Where a rollback would go."""
    unchecked: EventRecord | None
    """The live version's event, if no run has given it a verdict."""
    held: tuple[str, ...]
    """The weeks that have a hold."""
    needs_release: str | None
    """A week whose hold has nothing left to review, so that only a person can end it."""

    @property
    def version(self) -> str | None:
        return self.announced or (self.deployment.version if self.deployment else None)

    def is_live(self, run: Run) -> bool:
        """Whether the run is of what production serves."""
        if self.announced:
            return self.announced == run.prompt_version
        return bool(
            self.deployment and self.deployment.is_named(run.prompt_version, run.fingerprints)
        )


def production(store: Store) -> Production:
    shipped, event, known = deployments(store), last_announced(store), events(store)
    now = shipped[-1] if shipped else None
    announced = event.version if event and (not now or event.version != now.version) else None
    version = announced or (now.version if now else None)
    own = [one for one in known if one.deployment == len(shipped) and one.version == version]
    # A duplicate has the key of the event that it repeats, and shares that one's run.
    key = event.key if event else None
    run_id = next((one.run_id for one in reversed(known) if one.key == key and one.run_id), None)
    failing, checked = _health(store, None if announced else now, run_id)
    earlier = now if announced else version_before(shipped)
    holds = active_holds(store)
    return Production(
        deployment=now,
        announced=announced,
        failing=failing,
        back_to=earlier.version if earlier else None,
        unchecked=own[0] if own and not checked else None,
        held=tuple(dict.fromkeys(hold.week for hold in holds)),
        needs_release=next((hold.week for hold in holds if not hold.waiting), None),
    )


def _health(store: Store, now: Deployment | None, of_event: str | None) -> tuple[Run | None, bool]:
    """The run that shows the live version to fail, and whether its event has had a verdict.

    Runs are large, so only those are read that came after a sign of failure.
    """
    event_run = store.get(KIND, of_event, Run) if of_event else None
    checked = bool(event_run and event_run.verdict is not Verdict.INCOMPLETE)
    signs = [event_run.run_id] if event_run and event_run.verdict is Verdict.BLOCKED else []
    signs += _blocks_while_live(store, now) if now else []
    for name in reversed(store.names(KIND) if signs else []):
        if name < min(signs):
            break
        run = store.get(KIND, name, Run)
        if run and run.verdict is not Verdict.INCOMPLETE and _is_of_live(run, now, event_run):
            return (run if run.verdict is Verdict.BLOCKED else None), checked
    return None, checked


def _blocks_while_live(store: Store, now: Deployment) -> Sequence[str]:
    names = [name for name in store.names(BLOCKS) if name > (now.run_id or "")]
    blocks = filter(None, (store.get(BLOCKS, name, Block) for name in names))
    return [one.run_id for one in blocks if one.was_live and one.seen_at >= now.deployed_at]


def _is_of_live(run: Run, now: Deployment | None, event_run: Run | None) -> bool:
    """Whether it is the event's run, or a full run of what is live, on the same server."""
    if event_run and run.run_id == event_run.run_id:
        return True
    if run.cannot_ship:
        return False
    if now is None:
        assert event_run
        then = event_run.fingerprints
        same = run.prompt_version == event_run.prompt_version
        same = same and not run.fingerprints.behaviour_changes(then)
    else:
        then = now.fingerprints or run.fingerprints
        same = now.is_named(run.prompt_version, run.fingerprints)
        same = same and run.started_at >= now.deployed_at
    return same and not run.fingerprints.location_changes(then)
