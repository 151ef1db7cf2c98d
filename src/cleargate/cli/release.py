"""The commands that move a version on: `baseline`, `approve` and `deploy`."""

from typing import Annotated

from typer import Option

from cleargate.cli import options as flags


def baseline(
    suite: flags.Suite,
    prompt: flags.Prompt = None,
    model: flags.Model = None,
    base_url: flags.BaseUrl = None,
    draws: flags.Draws = None,
    concurrency: flags.Concurrency = None,
    accept: Annotated[
        str | None,
        Option(metavar="REASON", help="Write it although the draws fell. The reason is kept."),
    ] = None,
    new: Annotated[
        bool, Option("--new", help="Add only what is missing, drawn on the baselined version.")
    ] = False,
    fresh: Annotated[
        bool, Option("--fresh", help="Do not begin with the answers of this version's last run.")
    ] = False,
    resume: flags.Resume = False,
    max_calls: flags.MaxCalls = None,
    max_cost: flags.MaxCost = None,
    dry_run: flags.DryRun = False,
) -> int:
    """Record how a version behaves in baseline.json, for later runs to compare with.

    Example: cleargate baseline my-suite --prompt v2
    """
    from cleargate.cli.progress import showing_progress
    from cleargate.release.recording import plan_baseline, record
    from cleargate.reports.baseline import baseline_lines
    from cleargate.reports.terminal import Terminal
    from cleargate.runs.estimate import estimate
    from cleargate.runs.options import Options

    options = Options(
        prompt=prompt,
        model=model,
        base_url=base_url,
        concurrency=concurrency,
        draws=draws,
        resume=resume,
        max_calls=max_calls,
        max_cost=max_cost,
    )
    if dry_run:
        lines = estimate(plan_baseline(suite, options, new=new, fresh=True)).lines
    else:
        with showing_progress():
            recorded = record(suite, options, accept=accept, new=new, fresh=fresh)
        lines = list(baseline_lines(recorded))
    for line in lines:
        Terminal().line(line)
    return 0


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
    from cleargate.errors import Refusal, some
    from cleargate.release import approvals
    from cleargate.release.candidate import load_candidate
    from cleargate.reports.terminal import Terminal

    out, candidate = Terminal(), load_candidate(suite, prompt)
    store, newest = candidate.suite.store, candidate.run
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
    elif newest.verdict == "BLOCKED":
        out.line("The run is still BLOCKED, so a deploy needs an override too.")
    else:
        out.line(f"Next: {candidate.command('deploy')}")
    return 0


def deploy(
    suite: flags.Suite,
    prompt: flags.Prompt = None,
    override_by: Annotated[
        str | None, Option(metavar="NAME", help="Who ships it although it is BLOCKED.")
    ] = None,
    reason: Annotated[str | None, Option(metavar="TEXT", help="Why, for an override.")] = None,
    form: Annotated[
        bool, Option("--form", help="If it needs approval, wait for a form in Prefect.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Say whether it may ship; record and send nothing.")
    ] = False,
) -> int:
    """Record that a version ships, if a full CLEAR run allows it, and send the event.

    Example: cleargate deploy my-suite --prompt v2
    """
    from cleargate.errors import some
    from cleargate.monitor.review.holds import active_holds
    from cleargate.release import deploy as shipping
    from cleargate.release.approvals import awaiting_approval
    from cleargate.release.candidate import load_candidate
    from cleargate.release.event import event_of, send
    from cleargate.reports.terminal import Terminal

    out, override = Terminal(), shipping.read_override(override_by, reason)
    candidate = load_candidate(suite, prompt)
    if form and not dry_run and awaiting_approval(candidate.suite.store, candidate.run):
        from cleargate.flows.launch import ask_approval

        shipping.require_unblocked(candidate, override)
        ask_approval(candidate.suite, candidate.run, out.line)
        candidate = load_candidate(suite, prompt)  # the files and the store may have moved on
    deployment, run = shipping.allowed_deployment(candidate, override), candidate.run
    word, before = "MAY SHIP", candidate.plan.live
    if not dry_run:
        word = "DEPLOYED" if shipping.record_deployment(candidate, deployment) else "ALREADY LIVE"
    out.banner(word, "warn" if deployment.overridden_runs else "good", candidate.subject)
    out.line(f"Run {run.run_id} is {run.verdict}: {run.summary}.")
    if before and before.version != deployment.version:  # a forgotten --prompt is a rollback
        out.line(f"It {'would replace' if dry_run else 'replaces'} {before.version}.")
    if deployment.approved_by:
        out.line(f"Approved by {', '.join(deployment.approved_by)}.")
    if by := deployment.override_authorized_by:
        out.line(f"BLOCKED, and overridden by {by}: {deployment.override_reason}", "yellow")
    elif override:
        out.line("Nothing blocks it, so no override is recorded.")
    for line in shipping.cautions(candidate, deployment):
        out.line(line, "yellow")
    if held := active_holds(candidate.suite.store):
        weeks = some(hold.week for hold in held)
        out.line(
            f"Production is on hold for {weeks}, and a deploy does not release that.", "yellow"
        )
    if dry_run:
        return 0
    try:
        out.line(send(event_of(candidate.suite.name, deployment), candidate.suite.environment))
    finally:
        out.line()
        out.line("Left to do", "bold")
        for number, line in enumerate(shipping.left_to_do(candidate), 1):
            out.line(f"{number}. {line}", indent=2)
    return 0
