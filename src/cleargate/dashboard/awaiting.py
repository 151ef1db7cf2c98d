"""The runs that await a person's approval, and whether approving one would let it ship."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cleargate.dashboard.history import Brief, readable
from cleargate.dashboard.pages import Pages
from cleargate.errors import CleargateError, Refusal
from cleargate.gate.result import FixtureResult
from cleargate.release.approvals import KIND as APPROVALS
from cleargate.release.approvals import awaiting_approval
from cleargate.release.blocks import review_blocks
from cleargate.release.candidate import DAYS, load_candidate
from cleargate.runs.run import KIND as RUNS
from cleargate.runs.run import Run


@dataclass(frozen=True)
class Awaiting:
    run: Run
    fixtures: list[FixtureResult]
    blocked: bool = False
    """A block stands, so a deploy needs an override as well."""
    obstacle: str = ""
    """Why no deploy can rest on this run any more."""


def require_can_ship(pages: Pages, run: Run) -> None:
    """Refuses, as `cleargate approve` does, a run on which no deploy would rest."""
    newest = load_candidate(pages.suite.path, run.prompt_version).run
    if newest.run_id != run.run_id:
        cause = f"a deploy would use run {newest.run_id}, not on {run.run_id}."
        raise Refusal(cause, "Look at that one.")


def awaiting(pages: Pages, faults: list[str]) -> list[Awaiting]:
    """One run for each version that has fixtures to approve, newest first."""
    state, since = _state(pages), datetime.now(UTC) - timedelta(days=DAYS)
    versions: dict[str | None, list[Brief]] = {}
    for one in pages.history.read().briefs:
        if one.kind == "run" and one.whole and one.fresh and one.started_at > since:
            versions.setdefault(one.prompt_version, []).append(one)
    found = [one for briefs in versions.values() for one in _of_version(pages, briefs, faults)]
    found = [one for one in found if one.fixtures]
    pages.to_approve = {state: sum(len(one.fixtures) for one in found if not one.obstacle)}
    return found


def count_awaiting(pages: Pages) -> int:
    """For a tab. Counting reads the suite and its runs, so it waits for a new run or approval."""
    if _state(pages) not in pages.to_approve:
        awaiting(pages, [])
    return sum(pages.to_approve.values())


def _state(pages: Pages) -> tuple[int, ...]:
    return tuple(len(pages.store.names(kind)) for kind in (RUNS, APPROVALS))


def _of_version(pages: Pages, briefs: Sequence[Brief], faults: list[str]) -> Iterator[Awaiting]:
    """The run that a deploy would rest on; or else the newest, with why none can."""
    if not any(one.needs_approval for one in briefs):
        return
    try:
        candidate = load_candidate(pages.suite.path, briefs[0].prompt_version)
        run, (blocks, _) = candidate.run, review_blocks(candidate)
        yield Awaiting(run, awaiting_approval(pages.store, run), blocked=bool(blocks))
    except CleargateError as error:
        for _, run in readable(briefs[:1], pages.run, faults):
            yield Awaiting(run, awaiting_approval(pages.store, run), obstacle=str(error))
