"""The commands that move a version on: `baseline`, `approve`, `deploy`, `release`, `rollback`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

from typer import Option

from cleargate.cli import options as flags

if TYPE_CHECKING:
    from cleargate.suite.load import Suite

OverrideBy = Annotated[
    str | None, Option(metavar="NAME", help="Who ships it although it is BLOCKED.")
]
OverrideReason = Annotated[str | None, Option(metavar="TEXT", help="Why, for an override.")]


def baseline(
    suite: flags.Suite,
    prompt: flags.Prompt = None,
    model: flags.Model = None,
    base_url: flags.BaseUrl = None,
    draws: flags.Draws = None,
    concurrency: flags.Concurrency = None,
    accept: Annotated[
        str | None,
        Option(
            metavar="REASON", help="Write it although the version did worse. The reason is kept."
        ),
    ] = None,
    new: Annotated[
        bool, Option("--new", help="Add only what is missing, using the baseline's version.")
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
        plan = plan_baseline(suite, options, new=new, accepting=accept is not None, fresh=fresh)
        lines = estimate(plan).lines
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
    no_slack: flags.NoSlack = False,
) -> int:
    """List or approve the confidence shifts and suspect fixtures that hold up a deploy.

    Example: cleargate approve my-suite --prompt v2 --by "Your Name"
    """
    from cleargate.errors import Refusal, some
    from cleargate.release import approvals
    from cleargate.release.candidate import load_candidate
    from cleargate.reports.decision_posts import post_approval, post_owed_approvals
    from cleargate.reports.terminal import Terminal

    out, candidate = Terminal(), load_candidate(suite, prompt)
    store, newest = candidate.suite.store, candidate.run
    if run not in (None, newest.run_id):
        cause = f"a deploy would use run {newest.run_id}, not on {run}."
        raise Refusal(cause, f"Look at that one: {candidate.command('approve')}")
    waiting = approvals.awaiting_approval(store, newest)
    out.line(f"{candidate.subject}: run {newest.run_id} is {newest.verdict}.", "bold")
    for one in waiting:
        out.line(f"{one.id}  {one.status}  {'; '.join(one.reasons)}", indent=2)
    owed = [] if no_slack else post_owed_approvals(candidate.suite, newest)
    for delivery in owed:
        out.line(delivery.line, "dim")
    if by is None or (owed and not waiting):
        command = f'{candidate.command("approve")} --run {newest.run_id} --by "Your Name"'
        out.line(f"To approve: {command}" if waiting else "Nothing awaits approval.")
        return 0
    approval = approvals.approve(store, newest, by, note, id or ())
    out.line(f"{approval.approved_by} approved {some(approval.fixtures)}.")
    if not no_slack:
        out.line(post_approval(candidate.suite, newest, approval).line, "dim")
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
    override_by: OverrideBy = None,
    reason: OverrideReason = None,
    form: Annotated[
        bool, Option("--form", help="If it needs approval, wait for a form in Prefect.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Say whether it may ship; record and send nothing.")
    ] = False,
    no_slack: flags.NoSlack = False,
) -> int:
    """Record that a version ships, if a full CLEAR run allows it, and send the event.

    Example: cleargate deploy my-suite --prompt v2
    """
    from cleargate.release import deploy as shipping
    from cleargate.release.approvals import awaiting_approval
    from cleargate.release.candidate import load_candidate
    from cleargate.release.event import send_deployment
    from cleargate.reports.decision_posts import post_deployment
    from cleargate.reports.terminal import Terminal
    from cleargate.store.deployments import live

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
    loaded, cautions = candidate.suite, list(shipping.cautions(candidate, deployment))
    _warn(loaded, cautions, "deploy")
    if dry_run:
        return 0
    if not no_slack:
        out.line(post_deployment(loaded, live(loaded.store) or deployment, cautions).line, "dim")
    try:
        out.line(send_deployment(loaded, deployment))
    finally:
        _list("Left to do", shipping.left_to_do(candidate))
    return 0


def release(
    suite: flags.Suite,
    prompt: flags.Prompt = None,
    override_by: OverrideBy = None,
    reason: OverrideReason = None,
    accept: Annotated[
        str | None,
        Option(metavar="REASON", help="Write the baseline although the version did worse."),
    ] = None,
    concurrency: flags.Concurrency = None,
    no_slack: flags.NoSlack = False,
) -> int:
    """Run, deploy, record the next baseline and set target.prompt. Repeat it to finish.

    Example: cleargate release my-suite --prompt v2
    """
    from cleargate.cli.progress import showing_progress
    from cleargate.release.deploy import left_in_production, read_override
    from cleargate.reports.baseline import baseline_lines
    from cleargate.reports.briefing import way_back
    from cleargate.reports.decision_posts import release_and_post
    from cleargate.reports.terminal import Terminal, print_run
    from cleargate.runs.options import Options
    from cleargate.store.deployments import deployments, version_before

    out, override = Terminal(), read_override(override_by, reason)
    options = Options(prompt=prompt, concurrency=concurrency)
    with showing_progress():
        state, posts = release_and_post(suite, options, override, accept, slack=not no_slack)
    candidate, deployment, left = state.candidate, state.deployment, state.left
    if deployment is None:
        if state.run:
            print_run(state.run)
            out.line()
        now = candidate.plan.live
        is_live = now and now.version == candidate.version and candidate.plan.is_deployed_as(now)
        out.banner(
            "ALREADY LIVE, BUT STOPPED" if is_live else "NOT RELEASED", "bad", candidate.subject
        )
    else:
        word = "DEPLOYED, NOT FINISHED" if state.error else "RELEASED"
        plain = not (state.error or deployment.overridden_runs)
        out.banner(word, "good" if plain else "warn", candidate.subject)
        if by := deployment.override_authorized_by:
            out.line(f"BLOCKED, and overridden by {by}: {deployment.override_reason}", "yellow")
        _warn(candidate.suite, state.cautions, "release")
        for line in list(baseline_lines(state.recorded))[:-1] if state.recorded else ():
            out.line(line)
        if (before := version_before(deployments(candidate.suite.store))) is None:
            out.line("No earlier version is recorded as live, so a rollback has nowhere to go.")
        if state.fell_after_deploy:
            left = [f"Keep {deployment.version} out of production: with more tries, it fell."]
            if before:
                why = f"{deployment.version} fell"
                step = way_back(candidate.suite.argument, before.version, why)
                left.append(f"Record that {before.version} is live: {step.command}")
        else:
            left += left_in_production(candidate)
            left += ["Commit the changed files, and push them."] * state.has_baseline
    for delivery in posts:
        out.line(delivery.line, "dim")
    _list("Done", state.done)
    _list("Left to do", left)
    if state.error:
        out.line()
        out.line("If you repeat this command, it goes on from here.")
        raise state.error
    return 0


def rollback(
    suite: flags.Suite,
    prompt: Annotated[
        str | None, Option(metavar="VERSION", help="One that was live. By default, the one before.")
    ] = None,
    by: Annotated[str, Option(metavar="NAME", help="Who decides.")] = "",
    reason: Annotated[str, Option(metavar="TEXT", help="What went wrong.")] = "",
    no_slack: flags.NoSlack = False,
) -> int:
    """Go back to a version that was live, and to its baseline. It calls no model.

    Example: cleargate rollback my-suite --by "Your Name" --reason "v2 misroutes refunds"
    """
    from cleargate.release.event import send_deployment
    from cleargate.release.rollback import roll_back
    from cleargate.reports.decision_posts import post_deployment
    from cleargate.reports.terminal import Terminal

    out, result = Terminal(), roll_back(suite, prompt, by, reason)
    loaded, deployment = result.suite, result.deployment
    word = "ALREADY LIVE" if result.was_live else "ROLLED BACK"
    out.banner(word, "good", f"{loaded.name} {deployment.version}")
    if back := deployment.rollback:
        out.line(f"{back.by} rolled back {back.replaced}: {back.reason}")
    for line in result.done:
        out.line(line)
    _warn(loaded, result.cautions, "rollback")
    try:
        if back and not no_slack:
            out.line(post_deployment(loaded, deployment, result.cautions).line, "dim")
        out.line(send_deployment(loaded, deployment))
    finally:
        _list("Left to do", result.left)
    return 0


def _warn(suite: "Suite", cautions: Iterable[str], verb: str) -> None:
    from cleargate.errors import some
    from cleargate.monitor.review.holds import active_holds
    from cleargate.reports.terminal import Terminal

    lines = list(cautions)
    if weeks := some(hold.week for hold in active_holds(suite.store)):
        lines.append(f"Production is on hold for {weeks}, and a {verb} does not release that.")
    for line in lines:
        Terminal().line(line, "yellow")


def _list(title: str, lines: Iterable[str]) -> None:
    from cleargate.reports.terminal import Terminal

    out = Terminal()
    for number, line in enumerate(lines, 1):
        if number == 1:
            out.line()
            out.line(title, "bold")
        out.line(f"{number}. {line}", indent=2)
