"""`cleargate run`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from cleargate.cli import options as flags

if TYPE_CHECKING:
    from cleargate.runs.options import Options
    from cleargate.runs.run import Run


def run(
    suite: flags.Suite,
    prompt: flags.Prompt = None,
    model: flags.Model = None,
    base_url: flags.BaseUrl = None,
    draws: flags.Draws = None,
    concurrency: flags.Concurrency = None,
    tag: flags.Tags = None,
    id: flags.Ids = None,
    resume: flags.Resume = False,
    cache: flags.Cache = False,
    rejudge: Annotated[
        str | None,
        Option(metavar="RUN|last", help="Judge a stored run's answers again, with no calls."),
    ] = None,
    answers: Annotated[
        Path | None,
        Option(metavar="FILE", help="Grade answers made elsewhere: rows of id and answer."),
    ] = None,
    max_calls: flags.MaxCalls = None,
    max_cost: flags.MaxCost = None,
    dry_run: flags.DryRun = False,
    prefect: flags.AsFlow = False,
    shards: Annotated[
        int | None, Option(metavar="N", help="Spread large rounds over a Prefect pool's workers.")
    ] = None,
    no_slack: flags.NoSlack = False,
    json: flags.Json = None,
    html: flags.Html = None,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Write JUnit XML.")] = None,
    markdown: Annotated[
        Path | None, Option(metavar="FILE", help="Write a summary for a pull request.")
    ] = None,
) -> int:
    """Run the fixtures against the baseline: CLEAR or BLOCKED.

    Example: cleargate run my-suite --prompt v2
    """
    from cleargate.cli.progress import showing_progress
    from cleargate.files.text import write_output
    from cleargate.reports.junit import run_junit
    from cleargate.reports.markdown import add_to_step_summary, run_markdown
    from cleargate.reports.terminal import Terminal, print_run
    from cleargate.runs.options import Options

    options = Options(
        prompt=prompt,
        model=model,
        base_url=base_url,
        concurrency=concurrency,
        draws=draws,
        tags=tuple(tag or ()),
        ids=tuple(id or ()),
        resume=resume,
        cache=cache,
        rejudge=rejudge,
        max_calls=max_calls,
        max_cost=max_cost,
        shards=shards,
        answers=None if answers is None else str(answers),
    )
    if dry_run:
        from cleargate.runs.estimate import estimate
        from cleargate.runs.plan import plan_run

        for line in estimate(plan_run(suite, options)).lines:
            Terminal().line(line)
        return 0
    flags.require_writable(json, html, junit, markdown)
    as_flow = prefect or shards not in (None, 1) or bool(os.environ.get("PREFECT_API_URL"))
    as_flow = as_flow and not answers  # the file is on this machine, and there is nothing to call
    with showing_progress():
        result, lines = (_as_flow if as_flow else _directly)(suite, options, not no_slack)
    print_run(result)
    for line in lines:
        Terminal().line(line, "dim")
    flags.write_json(json, result)
    if junit:
        write_output(junit, run_junit(result))
    summary = run_markdown(result)
    add_to_step_summary(summary)
    if markdown:
        write_output(markdown, summary)
    if html:
        from cleargate.reports.html import run_html
        from cleargate.suite.load import load_suite

        write_output(html, run_html(result, load_suite(suite).store))
    return result.verdict.exit_code


def _directly(path: Path, options: "Options", slack: bool) -> tuple["Run", list[str]]:
    from cleargate.reports.run_slack import post_run
    from cleargate.runs.caller import Caller
    from cleargate.runs.driver import drive
    from cleargate.runs.plan import plan_run

    plan = plan_run(path, options)
    result = drive(Caller(plan)).run
    return result, [post_run(result, plan.suite).line] if slack else []


def _as_flow(path: Path, options: "Options", slack: bool) -> tuple["Run", list[str]]:
    from cleargate.flows.launch import launch_evaluate

    return launch_evaluate(path, options, slack)
