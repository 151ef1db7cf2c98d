"""`cleargate wobble`."""

from typing import Annotated, Any

from typer import Option

from cleargate.cli import options as flags
from cleargate.errors import InputError


def wobble(
    suite: flags.Suite,
    param: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=VALUE", help="A model's parameter or a function's setting. Repeatable."
        ),
    ] = None,
    draws: Annotated[
        int | None, Option(metavar="N", help="Draws for each fixture; 20 by default.")
    ] = None,
    stored: Annotated[
        str | None,
        Option("--from", metavar="RUN|last", help="Use a stored run's draws, with no calls."),
    ] = None,
    prompt: flags.Prompt = None,
    model: flags.Model = None,
    base_url: flags.BaseUrl = None,
    concurrency: flags.Concurrency = None,
    tag: flags.Tags = None,
    id: flags.Ids = None,
    resume: flags.Resume = False,
    max_calls: flags.MaxCalls = None,
    max_cost: flags.MaxCost = None,
    dry_run: flags.DryRun = False,
    json: flags.Json = None,
) -> int:
    """Rerun the unchanged version: what flips, and how often would the gate block it?

    Example: cleargate wobble my-suite --param temperature=0.7
    """
    from cleargate.cli.progress import showing_progress
    from cleargate.reports.terminal import Terminal
    from cleargate.reports.wobble import print_wobble
    from cleargate.runs.estimate import estimate
    from cleargate.runs.options import Options
    from cleargate.runs.recording import DRAWS
    from cleargate.wobble.drawing import draw, plan_stored, plan_wobble
    from cleargate.wobble.measure import measure

    if stored and (param or draws or prompt or model or base_url or resume or dry_run):
        cause = "--from takes a run's draws as they were made, and calls nothing."
        raise InputError(cause, "Give it with --tag, --id or --json only.")
    options = Options(
        prompt=prompt,
        model=model,
        base_url=base_url,
        concurrency=concurrency,
        draws=DRAWS if draws is None else draws,
        tags=tuple(tag or ()),
        ids=tuple(id or ()),
        resume=resume,
        max_calls=max_calls,
        max_cost=max_cost,
    )
    flags.require_writable(json)
    if stored:
        plan, run = plan_stored(suite, options, stored)
    else:
        plan = plan_wobble(suite, options, dict(map(_assignment, param or ())))
        if dry_run:
            for line in estimate(plan).lines:
                Terminal().line(line)
            return 0
        Terminal().line(f"Calls: {len(plan.requests) * plan.gate.looks[0]:,}.")
        with showing_progress():
            run = draw(plan)
    result = measure(plan, run, stored=bool(stored))
    print_wobble(result)
    flags.write_json(json, result)
    return 0


def _assignment(text: str) -> tuple[str, Any]:
    from cleargate.files.document import plain, scalar

    name, equals, value = (part.strip() for part in text.partition("="))
    if not (name and equals and value):
        raise InputError(f"--param is {text!r}.", "Write NAME=VALUE, such as temperature=0.7.")
    return name, plain(scalar(value))
