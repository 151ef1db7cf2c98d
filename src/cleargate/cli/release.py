"""The commands that move a version on: `baseline`, `deploy`, `release`, `rollback`, `approve`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from cleargate.cli import options as flags
from cleargate.cli.outputs import Outputs, showing_progress
from cleargate.errors import InputError, Refusal, place, short_list
from cleargate.model.note import Step

if TYPE_CHECKING:
    from cleargate.model.release import Deployment
    from cleargate.reports.report import Report
    from cleargate.suite.load import Suite

OverrideBy = Annotated[
    str | None, Option(metavar="NAME", help="Who ships it although it is BLOCKED.")
]
By = Annotated[
    str | None, Option(metavar="NAME", help="Who ships it. By default, CI's actor or git's user.")
]
Reason = Annotated[str | None, Option(metavar="TEXT", help="Why. An override needs it.")]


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
    merge: Annotated[
        bool, Option("--merge", help="Resolve git's conflict in the file, with no calls.")
    ] = False,
    restore: Annotated[
        bool, Option("--restore", help="Write the live version's baseline from the store.")
    ] = False,
    resume: flags.Resume = False,
    max_calls: flags.MaxCalls = None,
    max_cost: flags.MaxCost = None,
    dry_run: flags.DryRun = False,
    html: flags.Html = None,
    markdown: flags.Markdown = None,
) -> int:
    """Record how a version behaves in baseline.json, for later runs to compare with.

    Example: cleargate baseline my-suite --prompt v2
    """
    from cleargate.release.recording import plan_baseline, record
    from cleargate.reports.terminal import Terminal
    from cleargate.reports.views.release import baseline_report
    from cleargate.runs.estimate import estimate
    from cleargate.runs.options import Options
    from cleargate.suite.load import load_suite

    outputs = Outputs(html=html, markdown=markdown)
    if merge or restore:
        if (merge and restore) or new or dry_run or prompt:
            cause = "--merge and --restore take no --new, --prompt or --dry-run, nor each other."
            raise InputError(cause, "Give one of them by itself.")
        outputs.show(_repair_baseline(suite, accept, merge=merge))
        return 0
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
        Terminal().lines(estimate(plan).lines)
        return 0
    with showing_progress():
        recorded = record(suite, options, accept=accept, new=new, fresh=fresh)
    outputs.show(baseline_report(recorded, load_suite(suite).store))
    return 0


def _repair_baseline(path: Path, accept: str | None, *, merge: bool) -> "Report":
    from cleargate.release.baseline_repair import merge_baseline, restore_baseline
    from cleargate.reports.report import Report
    from cleargate.runs.baseline_file import changes
    from cleargate.suite.load import load_suite

    suite = load_suite(path)
    written = merge_baseline(suite) if merge else restore_baseline(suite, accept)
    version = written.prompt_version or "the code that it was recorded on"
    wrote = f"Wrote {place(suite.baseline_path)}: the baseline of {version}. Nothing was called."
    steps = []
    with suppress(InputError):  # the fixtures may be in conflict too
        changed = changes(written, suite.fixtures)
        if lacking := short_list([*changed.new, *changed.edited]):
            command = f"cleargate baseline {suite.argument} --new"
            steps.append(Step(f"It lacks {lacking}. Add them:", command))
    steps.append(Step("Commit it. The next run compares your version with it."))
    return Report("BASELINE", suite.name, "plain", reasons=[wrote], steps=steps)


def deploy(
    suite: flags.Suite,
    prompt: flags.Prompt = None,
    override_by: OverrideBy = None,
    by: By = None,
    reason: Reason = None,
    form: Annotated[
        bool, Option("--form", help="If it needs approval, wait for a form in Prefect.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Say whether it may ship; record and send nothing.")
    ] = False,
    no_slack: flags.NoSlack = False,
    html: flags.Html = None,
    markdown: flags.Markdown = None,
) -> int:
    """Record that a version ships, if a full CLEAR run allows it, and send the event.

    Example: cleargate deploy my-suite --prompt v2
    """
    from cleargate.release import deploy as shipping
    from cleargate.release.candidate import load_candidate
    from cleargate.release.shipping import may_ship
    from cleargate.reports.terminal import Terminal
    from cleargate.reports.views.release import decided_report

    outputs = Outputs(html=html, markdown=markdown)
    signature = shipping.Signature.of(by, reason, override_by)
    candidate = load_candidate(suite, prompt)
    if form and not dry_run:
        clearance = may_ship(candidate, signature.releaser(candidate.suite))
        obstacle = clearance.first(overridden=bool(override_by))
        if obstacle and obstacle.kind == "approval":
            from cleargate.flows.launch import ask_approval

            ask_approval(candidate.suite, candidate.run, Terminal().line)
            candidate = load_candidate(suite, prompt)  # the files and the store may have moved on
    deployment = shipping.allowed_deployment(candidate, signature)
    before = candidate.plan.live
    if dry_run:
        recorded, verdict = deployment, "MAY SHIP"
    else:
        recorded, is_new = shipping.record_deployment(candidate, deployment)
        verdict = "DEPLOYED" if is_new else "ALREADY LIVE"
    done = [f"Run {candidate.run.run_id} is {candidate.run.verdict}: {candidate.run.summary}."]
    if before and before.version != deployment.version:  # a forgotten --prompt is a rollback
        verb = "would replace" if dry_run else "replaces"
        done.append(f"It {verb} {before.version}.")
    if override_by and not deployment.override_authorized_by:
        done.append("Nothing blocks it, so no override is recorded.")
    loaded, cautions = candidate.suite, list(shipping.cautions(candidate, deployment))
    left = [] if dry_run else list(shipping.left_to_do(candidate))
    try:
        report = decided_report(loaded, recorded, "deploy", done=done, cautions=cautions, left=left)
        outputs.show(replace(report, verdict=verdict))
    finally:  # it is recorded, so the team must hear of it
        if not dry_run:
            _announce(loaded, recorded, cautions, slack=not no_slack)
    return 0


def _announce(
    suite: "Suite", deployment: "Deployment", cautions: Sequence[str], slack: bool
) -> None:
    """Posts it, and sends its event."""
    from cleargate.posts.decisions import post_deployment
    from cleargate.release.event import send_deployment
    from cleargate.reports.terminal import Terminal

    if slack:
        Terminal().lines([post_deployment(suite, deployment, cautions).news], "dim")
    Terminal().line(send_deployment(suite, deployment))


def release(
    suite: flags.Suite,
    prompt: flags.Prompt = None,
    override_by: OverrideBy = None,
    by: By = None,
    reason: Reason = None,
    accept: Annotated[
        str | None,
        Option(metavar="REASON", help="Write the baseline although the version did worse."),
    ] = None,
    concurrency: flags.Concurrency = None,
    no_slack: flags.NoSlack = False,
    html: flags.Html = None,
    markdown: flags.Markdown = None,
) -> int:
    """Run, deploy, record the next baseline and set target.prompt. Repeat it to finish.

    Example: cleargate release my-suite --prompt v2
    """
    from cleargate.posts.decisions import release_and_post
    from cleargate.release.deploy import Signature
    from cleargate.reports.views.release import release_report
    from cleargate.runs.options import Options

    outputs = Outputs(html=html, markdown=markdown, has_step_summary=True)
    signature = Signature.of(by, reason, override_by)
    options = Options(prompt=prompt, concurrency=concurrency)
    with showing_progress():
        state, posts = release_and_post(suite, options, signature, accept, slack=not no_slack)
    outputs.show(release_report(state), remarks=(delivery.news for delivery in posts))
    if state.error:
        raise state.error
    return 0


def rollback(
    suite: flags.Suite,
    prompt: Annotated[
        str | None, Option(metavar="VERSION", help="One that was live. By default, the one before.")
    ] = None,
    to: Annotated[
        int | None, Option(metavar="N", help="A deployment's number, as `history` gives it.")
    ] = None,
    by: Annotated[str, Option(metavar="NAME", help="Who decides.")] = "",
    reason: Annotated[str, Option(metavar="TEXT", help="What went wrong.")] = "",
    no_slack: flags.NoSlack = False,
    html: flags.Html = None,
    markdown: flags.Markdown = None,
) -> int:
    """Go back to the deployment before, and to its baseline. It calls no model.

    Example: cleargate rollback my-suite --by "Your Name" --reason "v2 misroutes refunds"
    """
    from cleargate.release.rollback import roll_back
    from cleargate.reports.views.release import decided_report

    outputs = Outputs(html=html, markdown=markdown)
    result = roll_back(suite, prompt, by, reason, to)
    loaded, deployment, cautions = result.suite, result.deployment, result.cautions
    try:
        report = decided_report(
            loaded, deployment, "rollback", done=result.done, cautions=cautions, left=result.left
        )
        report = replace(report, subject=f"{loaded.name} {deployment.version}")
        if result.was_live:
            report = replace(report, verdict="ALREADY LIVE")
        outputs.show(report)
    finally:
        _announce(loaded, deployment, cautions, slack=bool(deployment.rollback) and not no_slack)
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
    from cleargate.reports.views.release import approval_report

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
    newest_approved = next((id for id in of_version if id in approved), None)
    newest = next(iter(of_version), "last")
    run = find_run(suite.store, run_id or newest_approved or newest)
    reasons = [
        f"The approval of {approval.approved_by} for run {run.run_id} no longer counts."
        for approval in withdraw(suite, run.run_id, by, note)
    ]
    remarks = [post_withdrawal(suite, run, by, note).news] if slack else []
    Outputs().show(Report("WITHDRAWN", run.subject, "warn", reasons=reasons), remarks=remarks)
    return 0
