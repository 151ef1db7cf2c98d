"""A named person's consent to one run: to its shifts and suspect fixtures, or to its release."""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import pairwise

from cleargate.errors import InputError, Refusal, suggest
from cleargate.gate.result import FixtureResult, Verdict
from cleargate.ledger import Ledger
from cleargate.ledger.kinds import APPROVALS, WITHDRAWALS
from cleargate.model.record import new_id
from cleargate.model.release import Approval, Withdrawal, is_same_person, person, remark
from cleargate.redaction import ERASED
from cleargate.runs.run import Run
from cleargate.suite.load import Suite


def awaiting_approval(ledger: Ledger, run: Run) -> list[FixtureResult]:
    """Returns the fixtures that still need an approval; none if the run cannot ship. A BLOCKED run
    can, on an override."""
    if run.verdict is Verdict.INCOMPLETE or run.cannot_ship:
        return []
    needing = [result for result in run.fixtures if result.needs_approval]
    if not needing:
        return []
    approved = {id for approval in ledger.approvals(run.run_id) for id in approval.fixtures}
    return [result for result in needing if result.id not in approved]


def needs_sign_off(suite: Suite, ledger: Ledger) -> bool:
    """Whether a release needs a second person. One that drops the rule does too, or anyone could
    ship alone."""
    return suite.spec.release.sign_off or bool(ledger.live and ledger.live.needed_sign_off)


def signers(ledger: Ledger, run: Run) -> list[str]:
    """Returns who has signed off the run, since it was last rolled back. An erased name does not
    count, as it could be the releaser's."""
    rollback_times = (
        later.deployed_at
        for earlier, later in pairwise(ledger.deployments)
        if later.rollback and earlier.run_id == run.run_id
    )
    rolled_back_at = max(rollback_times, default=None)
    return [
        approval.approved_by
        for approval in ledger.approvals(run.run_id)
        if approval.signs_off and ERASED not in approval.approved_by
        if rolled_back_at is None or approval.approved_at > rolled_back_at
    ]


def is_waiting(suite: Suite, ledger: Ledger, run: Run) -> bool:
    """Whether the run lacks an approval or a sign-off."""
    lacks_sign_off = needs_sign_off(suite, ledger) and not signers(ledger, run)
    return lacks_sign_off or bool(awaiting_approval(ledger, run))


def approve(
    suite: Suite, run: Run, by: str, note: str = "", ids: Sequence[str] | None = None
) -> Approval:
    """Approves these fixtures of the run, or all that await it. Where releases need a sign-off, an
    approval that leaves nothing waiting is one."""
    by, ledger = person(by), Ledger(suite.store)
    if run.verdict is Verdict.INCOMPLETE or run.cannot_ship:
        why = run.cannot_ship[0] if run.cannot_ship else f"it is {run.verdict}"
        raise Refusal(
            f"run {run.run_id} cannot be approved: {why}.", "Approve a full run that has a verdict."
        )
    waiting = [result.id for result in awaiting_approval(ledger, run)]
    has_signed = any(is_same_person(by, name) for name in signers(ledger, run))
    can_sign = needs_sign_off(suite, ledger) and not has_signed
    if not (waiting or can_sign):
        raise Refusal(
            f"nothing in run {run.run_id} awaits approval.", "The run needs no further approval."
        )
    for id in ids or ():
        if id not in waiting:
            raise InputError(f"the fixture {id!r} does not await approval.", suggest(id, waiting))
    fixtures = tuple(dict.fromkeys(ids or waiting))
    approval = Approval(
        run_id=run.run_id,
        fixtures=fixtures,
        approved_by=by,
        approved_at=datetime.now(UTC),
        note=remark(note),
        signs_off=can_sign and len(fixtures) == len(waiting),
    )
    suite.store.put(APPROVALS, f"{run.run_id}.{new_id()}", approval)
    return approval


def withdrawable(ledger: Ledger, run_id: str | None = None) -> dict[str, Approval]:
    """Returns the approvals that stand and have not been released on, by their names."""
    released_at = {past.run_id: past.deployed_at for past in ledger.deployments}
    return {
        name: approval
        for name, approval in ledger.named_approvals(run_id).items()
        if not ledger.withdrawal(name)
        if approval.run_id not in released_at or approval.approved_at > released_at[approval.run_id]
    }


def withdrawals(ledger: Ledger, run_id: str) -> int:
    """Returns how many of the run's approvals were withdrawn."""
    return len(ledger.named_approvals(run_id)) - len(ledger.approvals(run_id))


def withdraw(suite: Suite, run_id: str, by: str, reason: str = "") -> list[Approval]:
    """Takes back the run's approvals, and returns them. Anyone may, as it only stops a release."""
    withdrawal = Withdrawal(by=person(by), reason=remark(reason), at=datetime.now(UTC))
    standing = withdrawable(Ledger(suite.store), run_id)
    if not standing:
        fix = "After a release it is too late, and only a rollback undoes that."
        raise Refusal(f"run {run_id} has no approval to withdraw.", fix)
    for name in standing:
        suite.store.put(WITHDRAWALS, name, withdrawal)
    return list(standing.values())
