"""The commands that check production: `drift`, `replay` and `shadow`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from cleargate.cli import options as flags
from cleargate.cli.outputs import Outputs, showing_progress
from cleargate.errors import InputError

if TYPE_CHECKING:
    from cleargate.monitor.drift.report import DriftReport
    from cleargate.monitor.drift.settings import DriftSettings
    from cleargate.suite.load import Suite


def drift(
    suite: flags.Suite,
    executions: Annotated[
        str | None,
        Option(
            metavar="PATH",
            help="CSV, XLSX, JSON Lines, OTLP JSON or Parquet (a file, compressed or not, a folder "
            "or a zip), or 'hubspot'. By default, the suite's drift.executions.",
        ),
    ] = None,
    week: flags.Week = None,
    json: flags.Json = None,
    html: flags.Html = None,
    markdown: flags.Markdown = None,
    no_replay: Annotated[
        bool, Option("--no-replay", help="Do not replay the baseline on today's model.")
    ] = False,
    prefect: flags.AsFlow = False,
    no_slack: flags.NoSlack = False,
    synthetic: Annotated[
        str | None,
        Option(
            metavar="STORY",
            help="Made-up executions: quiet, model, prompt, input-mix or slow. "
            "Nothing is stored or posted.",
        ),
    ] = None,
    write: Annotated[
        Path | None,
        Option(metavar="FILE", help="Also write them to a new .csv, .jsonl or .parquet file."),
    ] = None,
    acknowledge: Annotated[
        bool,
        Option(
            "--acknowledge",
            help="Accept a shift as the new normal: the reference starts again at --week.",
        ),
    ] = False,
    by: Annotated[str, Option(metavar="NAME", help="Who accepts it.")] = "",
    reason: Annotated[str, Option(metavar="TEXT", help="Why it is intended.")] = "",
) -> int:
    """Compare a week of production with the four before it, and queue its reviews.

    Example: cleargate drift my-suite --executions export.csv
    """
    from cleargate.ledger import Ledger
    from cleargate.monitor.drift.settings import drift_settings
    from cleargate.release.production import production
    from cleargate.reports.views.drift import drift_report
    from cleargate.suite.load import load_suite

    if acknowledge and (executions or synthetic or json or html or markdown):
        raise InputError("--acknowledge reads no executions.", "Give it --week, --by and --reason.")
    if (by or reason) and not acknowledge:
        raise InputError("--by and --reason belong to --acknowledge.", "Add --acknowledge.")
    if synthetic and executions:
        raise InputError(
            "--synthetic and --executions cannot be used together.", "Give one of them."
        )
    if write and not synthetic:
        raise InputError("--write saves synthetic executions.", "Add --synthetic STORY.")
    if prefect and (synthetic or acknowledge):
        raise InputError("--synthetic and --acknowledge run no flow.", "Leave out --prefect.")
    loaded = load_suite(suite)
    settings = drift_settings(loaded)
    if acknowledge:
        return _acknowledge(loaded, week, by, reason)
    outputs = Outputs(json, html, markdown)
    if synthetic:
        report = _synthetic(settings, week, synthetic, write)
        remarks = [f"The synthetic executions are in {write}."] if write else []
    else:
        check = _drift_as_flow if flags.wants_flow(prefect) else _drift_directly
        with showing_progress():
            report, remarks = check(
                loaded, executions, week, slack=not no_slack, replay=not no_replay
            )
    outputs.show(drift_report(report, loaded, production(Ledger(loaded.store))), report, remarks)
    return report.exit_code


def replay(
    suite: flags.Suite,
    no_slack: flags.NoSlack = False,
    json: flags.Json = None,
    html: flags.Html = None,
    markdown: flags.Markdown = None,
) -> int:
    """Run the baseline's version on today's model. It posts only if the result changed.

    Example: cleargate replay my-suite
    """
    from cleargate.ledger import Ledger
    from cleargate.monitor.daily import check_today
    from cleargate.posts.drift import announce_replay
    from cleargate.reports.views.drift import replay_report
    from cleargate.suite.load import load_suite

    loaded, outputs = load_suite(suite), Outputs(json, html, markdown)
    with showing_progress():
        result = check_today(loaded)
    remarks = [] if no_slack else [announce_replay(loaded, result).news]
    outputs.show(replay_report(result, loaded, Ledger(loaded.store)), result, remarks)
    return result.exit_code


def _acknowledge(suite: "Suite", week: str | None, by: str, reason: str) -> int:
    from cleargate.ledger import Ledger
    from cleargate.monitor.drift import history
    from cleargate.reports.terminal import Terminal

    accepted = history.acknowledge(suite.store, week, by, reason)
    Terminal().line(f"Acknowledged as the new normal: the reference now starts at {accepted.week}.")
    if Ledger(suite.store).active_holds:
        command = f"cleargate review release {suite.argument} --by NAME --reason TEXT"
        Terminal().line(f"The hold is still set. To end it without reviews: {command}")
    return 0


def _synthetic(
    settings: "DriftSettings", week: str | None, story: str, write: Path | None
) -> "DriftReport":
    from cleargate.monitor.drift import steps, synthetic

    plans = synthetic.story(story, settings)
    week = steps.choose_week(settings, week)
    if write:
        synthetic.write(synthetic.generate(settings, plans, week), write)
    report, _ = steps.check_drift(settings, synthetic.from_plans(settings, plans, week), week)
    return report


def _drift_directly(
    suite: "Suite", executions: str | None, week: str | None, *, slack: bool, replay: bool
) -> tuple["DriftReport", list[str]]:
    from cleargate.monitor.drift.settings import drift_settings
    from cleargate.monitor.weekly import check_week
    from cleargate.posts.drift import announce

    report = check_week(suite, executions, week, replay=replay)
    remarks = [announce(drift_settings(suite), report).news] if slack else []
    return report, remarks


def _drift_as_flow(
    suite: "Suite", executions: str | None, week: str | None, *, slack: bool, replay: bool
) -> tuple["DriftReport", list[str]]:
    from cleargate.flows.launch import connected, outcome

    with connected() as temporary:
        from cleargate.flows.weekly_drift import weekly_drift

        state = weekly_drift(str(suite.path), executions, week, slack, replay, return_state=True)
        result, line = outcome(state, temporary)
    return result.report, [line, result.slack or ""]


if TYPE_CHECKING:
    from cleargate.monitor.shadow.plan import ShadowPlan, TrafficChoice
    from cleargate.monitor.shadow.report import ShadowReport
    from cleargate.runs.options import Options


def shadow(
    suite: flags.Suite,
    prompt: flags.Prompt = None,
    executions: Annotated[
        str | None,
        Option(metavar="PATH", help="The log, as for drift. By default, drift.executions."),
    ] = None,
    week: flags.Week = None,
    rows: Annotated[
        int | None, Option(metavar="N", help="How many executions to sample. By default, 300.")
    ] = None,
    against: Annotated[
        str | None,
        Option(metavar="VERSION", help="The live version, if not the one that was deployed."),
    ] = None,
    allowance: Annotated[
        float | None,
        Option(metavar="SHARE", help="The share of answers that may change. By default, 0.05."),
    ] = None,
    queue: Annotated[
        bool, Option("--queue", help="Send up to 50 changed rows to the review queue.")
    ] = False,
    model: flags.Model = None,
    base_url: flags.BaseUrl = None,
    concurrency: flags.Concurrency = None,
    resume: flags.Resume = False,
    max_calls: flags.MaxCalls = None,
    max_cost: flags.MaxCost = None,
    dry_run: flags.DryRun = False,
    prefect: flags.AsFlow = False,
    no_slack: flags.NoSlack = False,
    json: flags.Json = None,
    html: flags.Html = None,
    markdown: flags.Markdown = None,
) -> int:
    """Run a candidate beside the live version on logged inputs: CLEAR or BLOCKED.

    Example: cleargate shadow my-suite --prompt v2 --executions export.csv
    """
    from cleargate.monitor.shadow.plan import TrafficChoice, plan_shadow
    from cleargate.monitor.shadow.running import run_shadow
    from cleargate.posts.runs import post_shadow
    from cleargate.reports.terminal import Terminal
    from cleargate.reports.views.shadow import plan_lines, shadow_report
    from cleargate.runs.options import Options

    outputs = Outputs(json, html, markdown)
    options = Options(
        prompt, model, base_url, concurrency, resume=resume, max_calls=max_calls, max_cost=max_cost
    )
    traffic = TrafficChoice(executions, week, rows, against, allowance)
    planned, out = plan_shadow(suite, options, traffic), Terminal()
    for line in plan_lines(planned):
        out.line(line)
    if dry_run:
        out.line("Nothing was called.")
        return 0
    out.line()
    with showing_progress():
        if flags.wants_flow(prefect):
            report, remarks = _shadow_as_flow(planned, options, traffic, queue, not no_slack)
        else:
            report = run_shadow(planned, queue=queue)
            remarks = [] if no_slack else [post_shadow(report, planned.plan.suite).news]
    outputs.show(shadow_report(report, planned.plan.suite.argument), report, remarks)
    return report.verdict.exit_code


def _shadow_as_flow(
    planned: "ShadowPlan", options: "Options", traffic: "TrafficChoice", queue: bool, slack: bool
) -> tuple["ShadowReport", list[str]]:
    from cleargate.flows.launch import connected, outcome, require_no_secret

    require_no_secret(options.base_url)
    with connected() as temporary:
        from cleargate.flows.shadow import shadow

        state = shadow(
            str(planned.plan.suite.path),
            **options.target_changes,
            **asdict(traffic) | {"week": planned.week},
            queue=queue,
            resume=options.resume,
            max_calls=options.max_calls,
            max_cost=options.max_cost,
            slack=slack,
            return_state=True,
        )
        result, line = outcome(state, temporary)
    return result.report, [line, result.slack or ""]
