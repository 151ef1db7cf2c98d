"""A named person's consent to the confidence shifts and suspect fixtures of one run."""

from collections.abc import Sequence
from datetime import UTC, datetime

from cleargate.errors import InputError, Refusal, suggest
from cleargate.gate.result import FixtureResult, Verdict
from cleargate.model.record import Record, new_id
from cleargate.model.signature import person, remark
from cleargate.runs.run import Run
from cleargate.store import Store

KIND = "approvals"


class Approval(Record):
    run_id: str
    """It counts for this run alone: another run has other answers."""
    fixtures: tuple[str, ...]
    approved_by: str
    approved_at: datetime
    note: str = ""


def approvals(store: Store, run: Run) -> list[Approval]:
    """Oldest first."""
    names = [name for name in store.names(KIND) if name.startswith(f"{run.run_id}.")]
    return [found for name in names if (found := store.get(KIND, name, Approval))]


def awaiting_approval(store: Store, run: Run) -> list[FixtureResult]:
    """None for a run that cannot ship. A BLOCKED one can, and an override is no approval."""
    if run.verdict is Verdict.INCOMPLETE or run.cannot_ship:
        return []
    approved = {id for approval in approvals(store, run) for id in approval.fixtures}
    return [one for one in run.fixtures if one.needs_approval and one.id not in approved]


def approve(store: Store, run: Run, by: str, note: str = "", ids: Sequence[str] = ()) -> Approval:
    """Approve these fixtures of the run, or all that await it."""
    by = person(by)
    if run.verdict is Verdict.INCOMPLETE or run.cannot_ship:
        why = run.cannot_ship[0] if run.cannot_ship else f"it is {run.verdict}"
        raise Refusal(
            f"run {run.run_id} cannot be approved: {why}.", "Approve a full run that has a verdict."
        )
    waiting = [one.id for one in awaiting_approval(store, run)]
    if not waiting:
        raise Refusal(
            f"nothing in run {run.run_id} awaits approval.", "The run needs no further approval."
        )
    for id in ids:
        if id not in waiting:
            raise InputError(f"the fixture {id!r} does not await approval.", suggest(id, waiting))
    approval = Approval(
        run_id=run.run_id,
        fixtures=tuple(dict.fromkeys(ids or waiting)),
        approved_by=by,
        approved_at=datetime.now(UTC),
        note=remark(note),
    )
    store.put(KIND, f"{run.run_id}.{new_id()}", approval)
    return approval
