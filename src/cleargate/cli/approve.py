"""`cleargate approve`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from cleargate.cli import options as flags
from cleargate.cli.outputs import Outputs
from cleargate.errors import InputError, Refusal


def approve(
    suite: flags.Suite,
    prompt: flags.Prompt = None,
    by: Annotated[
        str | None, Option(metavar="NAME", help="Who approves. Without it, they are only listed.")
    ] = None,
    note: Annotated[str, Option(metavar="TEXT", help="Kept with the approval.")] = "",
    id: flags.Ids = None,
    run: Annotated[
        str | None, Option(metavar="RUN", help="Refuse if a newer run has replaced this one.")
    ] = None,
    withdraw: Annotated[
        bool, Option("--withdraw", help="Take back the run's approvals, before its release.")
    ] = False,
    no_slack: flags.NoSlack = False,
) -> int:
    """List or approve what holds up a release: shifts, suspect fixtures, or a sign-off.

    Example: cleargate approve my-suite --prompt v2 --by "Your Name"
    """
    from cleargate.posts.decisions import post_approval, post_owed_approvals
    from cleargate.release import approvals
    from cleargate.release.candidate import load_candidate
    from cleargate.release.shipping import require_run
    from cleargate.reports.views.approval import approval_report

    if withdraw:
        if by is None or id:
            raise InputError("--withdraw takes back all approvals.", "Give it --by, and no --id.")
        return _withdraw(suite, prompt, run, by, note, slack=not no_slack)
    candidate = load_candidate(suite, prompt)
    loaded, newest = candidate.suite, require_run(candidate)
    if run not in (None, newest.run_id):
        cause = f"a deploy would use run {newest.run_id}, not {run}."
        raise Refusal(cause, f"Look at that one: {candidate.command('approve')}")
    posts = [] if no_slack else post_owed_approvals(loaded, newest)
    approval = None
    # Repeating the command makes up for a post that failed.
    if by is not None and (not posts or approvals.is_waiting(loaded, candidate.ledger, newest)):
        approval = approvals.approve(loaded, newest, by, note, id)
        if not no_slack:
            posts.append(post_approval(loaded, newest, approval))
    report = approval_report(candidate, newest, approval)
    Outputs().show(report, remarks=(delivery.news for delivery in posts))
    return 0


def _withdraw(
    path: Path, version: str | None, run_id: str | None, by: str, note: str, *, slack: bool
) -> int:
    """It takes the newest approved run, whatever has become of the suite's files since."""
    from cleargate.ledger import Ledger
    from cleargate.posts.decisions import post_withdrawal
    from cleargate.release.approvals import withdraw, withdrawable
    from cleargate.reports.report import Report
    from cleargate.runs.run import find_run
    from cleargate.suite.load import load_suite

    suite = load_suite(path)
    ledger = Ledger(suite.store)
    approved = {approval.run_id for approval in withdrawable(ledger).values()}
    of_version = [run.run_id for run in ledger.runs if version in (None, run.prompt_version)]
    newest = next((id for id in of_version if id in approved), None)
    run = find_run(suite.store, run_id or newest or next(iter(of_version), "last"))
    reasons = [
        f"The approval of {approval.approved_by} for run {run.run_id} no longer counts."
        for approval in withdraw(suite, run.run_id, by, note)
    ]
    remarks = [post_withdrawal(suite, run, by, note).news] if slack else []
    Outputs().show(Report("WITHDRAWN", run.subject, "warn", reasons=reasons), remarks=remarks)
    return 0
