"""`cleargate shadow`: how would the candidate have answered last week's traffic?"""

import os
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Option

from cleargate.cli import options as flags
from cleargate.cli.outputs import Outputs

if TYPE_CHECKING:
    from cleargate.monitor.shadow.plan import ShadowPlan, Traffic
    from cleargate.monitor.shadow.report import ShadowReport
    from cleargate.runs.options import Options


def shadow(
    suite: flags.Suite,
    prompt: flags.Prompt = None,
    executions: Annotated[
        str | None,
        Option(metavar="PATH", help="The log, as for drift. By default, drift.executions."),
    ] = None,
    week: Annotated[
        str | None,
        Option(metavar="2026-W50", help="An ISO week. By default, the last complete one."),
    ] = None,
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
    from cleargate.cli.progress import showing_progress
    from cleargate.monitor.shadow.plan import Traffic, plan_shadow
    from cleargate.monitor.shadow.running import run_shadow
    from cleargate.posts.runs import post_shadow
    from cleargate.reports.terminal import Terminal
    from cleargate.reports.views.shadow import plan_lines, shadow_report
    from cleargate.runs.options import Options

    outputs = Outputs(json, html, markdown)
    options = Options(
        prompt, model, base_url, concurrency, resume=resume, max_calls=max_calls, max_cost=max_cost
    )
    traffic = Traffic(executions, week, rows, against, allowance)
    planned, out = plan_shadow(suite, options, traffic), Terminal()
    for line in plan_lines(planned):
        out.line(line)
    out.line("Nothing was called." if dry_run else "")
    if dry_run:
        return 0
    with showing_progress():
        if prefect or os.environ.get("PREFECT_API_URL"):
            report, lines = _as_flow(planned, options, traffic, queue, not no_slack)
        else:
            report = run_shadow(planned, queue=queue)
            lines = [] if no_slack else [post_shadow(report, planned.plan.suite).news]
    outputs.show(shadow_report(report, planned.plan.suite.argument), report, lines)
    return report.verdict.exit_code


def _as_flow(
    planned: "ShadowPlan", options: "Options", traffic: "Traffic", queue: bool, slack: bool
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
    return result.report, [line, *filter(None, [result.slack])]
