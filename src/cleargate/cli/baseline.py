"""`cleargate baseline`."""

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
    resume: flags.Resume = False,
    max_calls: flags.MaxCalls = None,
    max_cost: flags.MaxCost = None,
    dry_run: flags.DryRun = False,
) -> int:
    """Draw afresh, and write the accepted behaviour to baseline.json.

    Example: cleargate baseline my-suite --prompt v2
    """
    from cleargate.cli.progress import showing_progress
    from cleargate.reports.baseline import baseline_lines
    from cleargate.reports.terminal import Terminal
    from cleargate.runs.estimate import estimate
    from cleargate.runs.options import Options
    from cleargate.runs.recording import plan_baseline, record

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
        lines = estimate(plan_baseline(suite, options, new=new)).lines
    else:
        with showing_progress():
            recorded = record(suite, options, accept=accept, new=new)
        lines = list(baseline_lines(recorded))
    for line in lines:
        Terminal().line(line)
    return 0
