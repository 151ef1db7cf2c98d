"""The run that a deploy rests on, and the BLOCKED runs that stand against it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from cleargate.errors import Refusal
from cleargate.gate.result import FixtureResult, Status, Verdict
from cleargate.release.candidate import Candidate, behaviour
from cleargate.release.protection import held_to_another, is_of_live, require_protection
from cleargate.runs.run import Run
from cleargate.store.deployments import Deployment

DAYS = 7
_CLOCK_SKEW = timedelta(hours=1)
_WORDS = {
    "prompt": "the version's text",
    "model": "the model",
    "params": "the parameters",
    "target": "the target's address, code or set-up",
    "contracts": "the contracts or routing",
    "checks": "the checks",
    "fixtures": "the fixtures",
    "gate": "the gate's rules",
}


@dataclass(frozen=True)
class Evidence:
    run: Run
    """The newest full run with a verdict on today's files."""
    blocks: tuple[Run, ...]
    """The BLOCKED runs that need an override, newest first."""
    lapsed: tuple[Run, ...]
    """The BLOCKED runs of this text that no longer count, as the suite has changed."""


def weigh(
    candidate: Candidate, runs: Iterable[Run], shipped: Sequence[Deployment], now: datetime
) -> Evidence:
    """`runs` come newest first. Refuses for anything that no approval or override can fix."""
    require_protection(candidate, shipped)
    live = shipped[-1] if shipped else None
    chosen: Run | None = None
    nearest: tuple[bool, str] | None = None
    blocked = []
    for run in runs:
        if run.kind != "run":
            continue
        same = behaviour(run.fingerprints) == behaviour(candidate.fingerprints)
        if same and run.verdict is Verdict.BLOCKED and not run.cannot_ship:
            blocked.append(run)
        if chosen or run.prompt_version != candidate.named:
            continue
        if (why := _unfit(run, candidate, live, now)) is None:
            chosen = run
        elif nearest is None or not (nearest[0] or run.cannot_ship):
            nearest = (not run.cannot_ship, f"Run {run.run_id} does not count: {why}.")
    if chosen is None:
        found = nearest[1] if nearest else "The store has no run of it."
        cause = f"{candidate.subject} needs a full CLEAR run from the last {DAYS} days. {found}"
        raise Refusal(cause, f"Make one: {candidate.command('run')}")
    settled = {id for one in shipped for id in one.overridden_runs} - {chosen.run_id}
    blocked = [run for run in blocked if run.run_id not in settled]
    stands = {run.run_id for run in blocked if _stands(run, chosen, candidate, live)}
    return Evidence(
        chosen,
        tuple(run for run in blocked if run.run_id in stands),
        tuple(run for run in blocked if run.run_id not in stands and run.baseline),
    )


def _unfit(run: Run, candidate: Candidate, live: Deployment | None, now: datetime) -> str | None:
    if run.cannot_ship:
        return "; ".join(run.cannot_ship)
    if changed := run.fingerprints.differences(candidate.fingerprints):
        return f"{' and '.join(_WORDS.get(name, name) for name in changed)} changed since"
    if now - run.started_at > timedelta(days=DAYS):
        return f"it was made on {run.started_at:%Y-%m-%d}, over {DAYS} days ago"
    if run.started_at - now > _CLOCK_SKEW:
        return f"it is dated {run.started_at:%Y-%m-%d %H:%M} UTC, so a clock is wrong"
    if run.verdict is Verdict.INCOMPLETE:
        return "it is INCOMPLETE"
    return held_to_another(run, candidate, live)


def _stands(block: Run, chosen: Run, candidate: Candidate, live: Deployment | None) -> bool:
    """A block goes with the text, whatever its name, and does not age."""
    changed = block.fingerprints.differences(candidate.fingerprints)
    if changed not in ([], ["fixtures"]):
        return False
    # Adding or editing some other fixture must not buy a new roll.
    unedited = [one for one in block.fixtures if not changed or _unedited(one, candidate)]
    if blocking := [one for one in unedited if one.status.blocks]:
        return not _now_known_failures(blocking, block, chosen, candidate, live)
    return len(unedited) == len(block.fixtures)  # a score, the mix or a field blocked


def _unedited(result: FixtureResult, candidate: Candidate) -> bool:
    fixture = candidate.plan.fixtures.get(result.id)
    if fixture is None or result.fingerprint not in (None, fixture.fingerprint):
        return False
    critical = fixture.critical or any(check.critical for check in fixture.checks)
    return critical or result.status is not Status.CRITICAL_FAILURE


def _now_known_failures(
    blocking: Sequence[FixtureResult],
    block: Run,
    chosen: Run,
    candidate: Candidate,
    live: Deployment | None,
) -> bool:
    """It blocked only for want of baseline entries, which now show that production fails too."""
    gate, against = candidate.suite.spec.gate, chosen.baseline
    if live and not (against and is_of_live(against.prompt_version, against.fingerprints, live)):
        return False
    if gate.bounds or (gate.watch and block.baseline):  # a run keeps their falls only as words
        return False
    if any(score.blocks for score in block.scores) or any(path.fell for path in block.paths):
        return False
    known = {one.id: one for one in chosen.fixtures if one.status is Status.KNOWN_FAILURE}
    return all(one.id in known and _failed_before(one, known[one.id]) for one in blocking)


def _failed_before(blocked: FixtureResult, known: FixtureResult) -> bool:
    """Each check that blocked had no counts then, and fails in the baseline now."""
    failing = {n for n, one in known.checks.items() if one.baseline and not one.baseline.passing}
    return blocked.status is Status.REGRESSION and all(
        check.baseline is None and name in failing
        for name, check in blocked.checks.items()
        if check.fell
    )
