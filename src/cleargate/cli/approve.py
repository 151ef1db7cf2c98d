"""`cleargate approve`."""

from typing import Annotated

from typer import Option

from cleargate.cli import options as flags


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
) -> int:
    """List or approve the confidence shifts and suspect fixtures that hold up a deploy.

    Example: cleargate approve my-suite --prompt v2 --by "Your Name"
    """
    from cleargate.deploy import approvals
    from cleargate.deploy.candidate import load_candidate
    from cleargate.deploy.shipping import evidence_for
    from cleargate.errors import Refusal, some
    from cleargate.reports.terminal import Terminal

    out, candidate = Terminal(), load_candidate(suite, prompt)
    store, newest = candidate.suite.store, evidence_for(candidate).run
    if run not in (None, newest.run_id):
        cause = f"a deploy would rest on run {newest.run_id}, not on {run}."
        raise Refusal(cause, f"Look at that one: {candidate.command('approve')}")
    waiting = approvals.awaiting_approval(store, newest)
    out.line(f"{candidate.subject}: run {newest.run_id} is {newest.verdict}.", "bold")
    for one in waiting:
        out.line(f"{one.id}  {one.status}  {'; '.join(one.reasons)}", indent=2)
    if by is None:
        command = f'{candidate.command("approve")} --run {newest.run_id} --by "Your Name"'
        out.line(f"To approve: {command}" if waiting else "Nothing awaits approval.")
        return 0
    approval = approvals.approve(store, newest, by, note, id or ())
    out.line(f"{approval.approved_by} approved {some(approval.fixtures)}.")
    if left := approvals.awaiting_approval(store, newest):
        out.line(f"Still awaiting approval: {some(one.id for one in left)}.")
    else:
        out.line(f"Next: {candidate.command('deploy')}")
    return 0
