"""`cleargate drill`."""

from typing import Annotated

from typer import Option

from cleargate.cli import options as flags
from cleargate.errors import InputError


def drill(
    suite: flags.Suite,
    listed: Annotated[
        bool, Option("--listed", help="Only the breaks that the suite lists.")
    ] = False,
    rephrase: Annotated[
        bool, Option("--rephrase", help="Make harmless changes to the inputs; none may block.")
    ] = False,
    prompt: flags.Prompt = None,
    model: flags.Model = None,
    base_url: flags.BaseUrl = None,
    draws: flags.Draws = None,
    concurrency: flags.Concurrency = None,
    tag: flags.Tags = None,
    id: flags.Ids = None,
    cache: flags.Cache = False,
    max_calls: flags.MaxCalls = None,
    dry_run: Annotated[bool, Option("--dry-run", help="State the calls, and make none.")] = False,
    json: flags.Json = None,
) -> int:
    """Break the prompt on purpose, and see whether the gate notices.

    Exits 1 if a listed break gets through or a fixture is brittle, and 3 if that is undecided.

    Example: cleargate drill my-suite --dry-run
    """
    from cleargate.cli.progress import showing_progress
    from cleargate.drill.plan import plan_drill, plan_rephrasing
    from cleargate.drill.running import run_drill
    from cleargate.reports.drill import announcement, print_drill
    from cleargate.reports.terminal import Terminal
    from cleargate.runs.options import Options

    if listed and rephrase:
        raise InputError("--listed and --rephrase are two different drills.", "Give one of them.")
    options = Options(
        prompt=prompt,
        model=model,
        base_url=base_url,
        concurrency=concurrency,
        draws=draws,
        tags=tuple(tag or ()),
        ids=tuple(id or ()),
        cache=cache,
        max_calls=max_calls,
    )
    flags.require_writable(json)
    if rephrase:
        plan = plan_rephrasing(suite, options)
    else:
        plan = plan_drill(suite, options, listed_only=listed)
    Terminal().line(announcement(plan))
    if dry_run:
        return 0
    with showing_progress("Drilling"):
        result = run_drill(plan)
    print_drill(result)
    flags.write_json(json, result)
    return result.exit_code
