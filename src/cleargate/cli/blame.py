"""`cleargate blame`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from cleargate.cli import options as flags
from cleargate.cli.outputs import Outputs, require_writable


def blame(
    suite: flags.Suite,
    prompt: flags.Prompt = None,
    model: flags.Model = None,
    base_url: flags.BaseUrl = None,
    concurrency: flags.Concurrency = None,
    base_ref: Annotated[
        str | None, Option(metavar="REF", help="Compare with the baseline in this git revision.")
    ] = None,
    write: Annotated[
        Path | None, Option(metavar="FILE", help="Save the candidate less the culprits.")
    ] = None,
    max_calls: flags.MaxCalls = None,
    max_cost: flags.MaxCost = None,
    dry_run: flags.DryRun = False,
    json: flags.Json = None,
    html: flags.Html = None,
    markdown: flags.Markdown = None,
) -> int:
    """Find the part of the edit that broke the cases that fell.

    Example: cleargate blame my-suite --prompt v2
    """
    from cleargate.analysis.blame import find, repair
    from cleargate.cli.progress import showing_progress
    from cleargate.reports.terminal import Terminal
    from cleargate.reports.views.blame import blame_report
    from cleargate.runs.options import Options

    outputs = Outputs(json, html, markdown, has_step_summary=True)
    require_writable(write)
    options = Options(
        prompt=prompt,
        model=model,
        base_url=base_url,
        concurrency=concurrency,
        base_ref=base_ref,
        max_calls=max_calls,
        max_cost=max_cost,
    )
    plan = find.plan_blame(suite, options)
    if write:
        repair.require_free(plan, write)
    if dry_run:
        Terminal().lines(find.estimate_lines(plan))
        return 0
    with showing_progress("Asking mixtures"):
        blamed = find.blame(plan)
    result = blamed.result
    try:
        if write and blamed.edit and result.culprits:
            step = repair.write_repair(plan, blamed.edit, blamed.without_culprits, write)
            result = result.model_copy(update={"next_step": step})
    finally:  # it is paid for, even if it cannot be written
        outputs.show(blame_report(result), result)
    return result.exit_code
