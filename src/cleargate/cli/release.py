"""The commands that move a version on: `baseline`, `deploy`, `release`, `rollback`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from cleargate.cli import options as flags
from cleargate.cli.outputs import Outputs
from cleargate.errors import InputError, place, some
from cleargate.model.step import Step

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
    from cleargate.cli.progress import showing_progress
    from cleargate.release.recording import plan_baseline, record
    from cleargate.reports.terminal import Terminal
    from cleargate.reports.views.baseline import baseline_report
    from cleargate.runs.estimate import estimate
    from cleargate.runs.options import Options
    from cleargate.suite.load import load_suite

    outputs = Outputs(html=html, markdown=markdown)
    if merge or restore:
        if merge == restore or new or dry_run or prompt:
            cause = "--merge and --restore take no --new, --prompt or --dry-run, nor each other."
            raise InputError(cause, "Give one of them by itself.")
        outputs.show(_repair(suite, accept, merge=merge))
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


def _repair(path: Path, accept: str | None, *, merge: bool) -> "Report":
    from cleargate.release.baseline_repair import merge_baseline, restore_baseline
    from cleargate.reports.report import Report
    from cleargate.runs.baseline_file import changes
    from cleargate.suite.load import load_suite

    suite, steps = load_suite(path), []
    written = merge_baseline(suite) if merge else restore_baseline(suite, accept)
    version = written.prompt_version or "the code that it was recorded on"
    wrote = f"Wrote {place(suite.baseline_path)}: the baseline of {version}. Nothing was called."
    with suppress(InputError):  # the fixtures may be in conflict too
        changed = changes(written, suite.fixtures)
        if lacking := some([*changed.new, *changed.edited]):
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

    outputs, signature = (
        Outputs(html=html, markdown=markdown),
        shipping.Signature.of(by, reason, override_by),
    )
    candidate = load_candidate(suite, prompt)
    if form and not dry_run:
        clearance = may_ship(candidate, signature.releaser(candidate.suite))
        obstacle = clearance.first(overridden=bool(override_by))
        if obstacle and obstacle.kind == "approval":
            from cleargate.flows.launch import ask_approval

            ask_approval(candidate.suite, candidate.run, Terminal().line)
            candidate = load_candidate(suite, prompt)  # the files and the store may have moved on
    deployment = shipping.allowed_deployment(candidate, signature)
    verdict, before, recorded = "MAY SHIP", candidate.plan.live, deployment
    if not dry_run:
        recorded, is_new = shipping.record_deployment(candidate, deployment)
        verdict = "DEPLOYED" if is_new else "ALREADY LIVE"
    done = [f"Run {candidate.run.run_id} is {candidate.run.verdict}: {candidate.run.summary}."]
    if before and before.version != deployment.version:  # a forgotten --prompt is a rollback
        done.append(f"It {'would replace' if dry_run else 'replaces'} {before.version}.")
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
    from cleargate.cli.progress import showing_progress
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

    outputs, result = (
        Outputs(html=html, markdown=markdown),
        roll_back(suite, prompt, by, reason, to),
    )
    loaded, deployment, cautions = result.suite, result.deployment, result.cautions
    try:
        report = decided_report(
            loaded, deployment, "rollback", done=result.done, cautions=cautions, left=result.left
        )
        report = replace(report, subject=f"{loaded.name} {deployment.version}")
        outputs.show(replace(report, verdict="ALREADY LIVE") if result.was_live else report)
    finally:
        _announce(loaded, deployment, cautions, slack=bool(deployment.rollback) and not no_slack)
    return 0
