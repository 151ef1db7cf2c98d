"""The runs that await a person's approval, and whether approving one would let it ship."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from cleargate.dashboard.briefs import Brief, readable
from cleargate.dashboard.pages import Pages
from cleargate.errors import CleargateError, Refusal
from cleargate.gate.result import FixtureResult
from cleargate.ledger import Ledger
from cleargate.ledger.kinds import APPROVALS, WITHDRAWALS
from cleargate.model.release import Approval
from cleargate.release.approvals import awaiting_approval, needs_sign_off, withdrawable, withdrawals
from cleargate.release.candidate import DAYS, load_candidate
from cleargate.release.shipping import may_ship, require_run
from cleargate.reports.report import Case
from cleargate.reports.views.approval import sample_of
from cleargate.runs.run import KIND as RUNS
from cleargate.runs.run import Run


@dataclass(frozen=True)
class Awaiting:
    run: Run
    fixtures: list[FixtureResult]
    blocked: bool = False
    """A block stands, so a deploy needs an override as well."""
    sample: Sequence[Case] = ()
    """Set if it needs a sign-off."""
    obstacle: str = ""
    """Why no deploy can rest on this run any more."""
    approvals: Sequence[Approval] = ()
    """Those that can still be withdrawn."""
    decisions: int = 0
    """How many approvals it was ever given."""
    withdrawals: int = 0

    @property
    def is_open(self) -> bool:
        return bool(self.fixtures or self.sample) and not self.obstacle


def require_can_ship(pages: Pages, run: Run) -> None:
    """Refuses, as `cleargate approve` does, a run on which no deploy would rest."""
    newest = require_run(load_candidate(pages.suite.path, run.prompt_version))
    if newest.run_id != run.run_id:
        cause = f"a deploy would use run {newest.run_id}, not {run.run_id}."
        raise Refusal(cause, "Look at that one.")


def awaiting(pages: Pages, faults: list[str]) -> list[Awaiting]:
    """Returns one run for each version that awaits an approval or has one, newest first."""
    state, since = _state(pages), datetime.now(UTC) - timedelta(days=DAYS)
    versions: dict[str | None, list[Brief]] = {}
    for brief in pages.briefs.read().briefs:
        if brief.kind == "run" and brief.whole and brief.fresh and brief.started_at > since:
            versions.setdefault(brief.prompt_version, []).append(brief)
    found = [run for briefs in versions.values() for run in _of_version(pages, briefs, faults)]
    found = [run for run in found if run.fixtures or run.sample or run.approvals]
    pages.to_approve = {state: sum(len(run.fixtures) or 1 for run in found if run.is_open)}
    return found


def count_awaiting(pages: Pages) -> int:
    """For a tab. Counting reads the suite and its runs, so it waits for a new run or approval."""
    if _state(pages) not in pages.to_approve:
        awaiting(pages, [])
    return sum(pages.to_approve.values())


def _state(pages: Pages) -> tuple[int, ...]:
    return tuple(len(pages.store.names(kind)) for kind in (RUNS, APPROVALS, WITHDRAWALS))


def _of_version(pages: Pages, briefs: Sequence[Brief], faults: list[str]) -> Iterator[Awaiting]:
    """The run that a deploy would rest on; or else the newest, with why none can."""
    ledger = Ledger(pages.store)
    is_signing = needs_sign_off(pages.suite, ledger)
    if not (is_signing or any(brief.needs_approval for brief in briefs)):
        return
    try:
        candidate = load_candidate(pages.suite.path, briefs[0].prompt_version)
        run, obstacles = require_run(candidate), may_ship(candidate).obstacles
        is_blocked = any(obstacle.kind == "block" for obstacle in obstacles)
        needs_approval = any(obstacle.kind == "approval" for obstacle in obstacles)
        was_released = any(past.run_id == run.run_id for past in ledger.deployments)
        is_unsigned = is_signing and needs_approval and not was_released
        sample = sample_of(pages.store, run) if is_unsigned else []
        yield replace(_decided(ledger, run), blocked=is_blocked, sample=sample)
    except CleargateError as error:
        for _, run in readable(briefs[:1], pages.run, faults):
            yield replace(_decided(ledger, run), obstacle=str(error))


def _decided(ledger: Ledger, run: Run) -> Awaiting:
    """Returns the run with what people have decided on it so far."""
    return Awaiting(
        run,
        awaiting_approval(ledger, run),
        approvals=list(withdrawable(ledger, run.run_id).values()),
        decisions=len(ledger.named_approvals(run.run_id)),
        withdrawals=withdrawals(ledger, run.run_id),
    )
