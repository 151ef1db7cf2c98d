"""`cleargate compare`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from cleargate.cli import options as flags


def compare(
    suite: flags.Suite,
    model: Annotated[
        list[str] | None, Option(metavar="PROVIDER/NAME", help="A model to compare. Repeatable.")
    ] = None,
    prompt: Annotated[
        list[str] | None, Option(metavar="VERSION", help="A version to compare. Repeatable.")
    ] = None,
    base_url: flags.BaseUrl = None,
    draws: Annotated[
        str | None,
        Option(metavar="N", help="Draws for each fixture: the suite's fixed number, or else 3."),
    ] = None,
    concurrency: flags.Concurrency = None,
    tag: flags.Tags = None,
    id: flags.Ids = None,
    resume: flags.Resume = False,
    max_calls: Annotated[
        int | None, Option(metavar="N", help="Refuse to start if it takes more calls in all.")
    ] = None,
    max_cost: flags.MaxCost = None,
    dry_run: flags.DryRun = False,
    json: flags.Json = None,
    markdown: Annotated[
        Path | None, Option(metavar="FILE", help="Write a summary for a pull request.")
    ] = None,
) -> int:
    """Compare models or prompt versions: scores, latency and cost.

    Example: cleargate compare my-suite --prompt v1 --prompt v2
    """
    from cleargate.cli.progress import showing_progress
    from cleargate.compare.running import plan_contest, run_contest
    from cleargate.files.text import write_output
    from cleargate.reports.comparison import comparison_markdown, print_comparison
    from cleargate.reports.step_summary import add_to_step_summary
    from cleargate.reports.terminal import Terminal
    from cleargate.runs.estimate import estimate
    from cleargate.runs.options import Options

    options = Options(
        base_url=base_url,
        concurrency=concurrency,
        draws=draws,
        tags=tuple(tag or ()),
        ids=tuple(id or ()),
        resume=resume,
        max_calls=max_calls,
        max_cost=max_cost,
    )
    contest = plan_contest(suite, model or (), prompt or (), options)
    if dry_run:
        for name, plan in contest.plans.items():
            Terminal().line(f"{name}: {' '.join(estimate(plan).lines[:-1])}")
        Terminal().line(f"Calls in all: {contest.calls:,}. Nothing was called.")
        return 0
    flags.require_writable(json, markdown)
    with showing_progress():
        comparison = run_contest(contest)
    print_comparison(comparison)
    flags.write_json(json, comparison)
    summary = comparison_markdown(comparison)
    add_to_step_summary(summary)
    if markdown:
        write_output(markdown, summary)
    return comparison.conclusion.exit_code
