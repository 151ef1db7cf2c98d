"""The commands that analyse a suite: `blame`, `wobble`, `drill`, `compare` and `judge`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from cleargate.cli import options as flags
from cleargate.cli.outputs import Outputs, require_writable, showing_progress
from cleargate.errors import InputError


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
    from cleargate.reports.terminal import Terminal
    from cleargate.reports.views.analysis import blame_report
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


def wobble(
    suite: flags.Suite,
    param: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=VALUE", help="A model's parameter or a function's setting. Repeatable."
        ),
    ] = None,
    draws: Annotated[
        int | None, Option(metavar="N", help="Tries of each fixture; 20 by default.")
    ] = None,
    stored: Annotated[
        str | None,
        Option("--from", metavar="RUN|last", help="Use a stored run's answers, with no calls."),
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
    html: flags.Html = None,
    markdown: flags.Markdown = None,
) -> int:
    """Rerun the unchanged version: what flips, and how often would the gate block it?

    Example: cleargate wobble my-suite --param temperature=0.7
    """
    from cleargate.analysis.wobble_runs import draw, measure, plan_stored, plan_wobble
    from cleargate.gate.rules import DEEP_BASELINE_DRAWS
    from cleargate.reports.terminal import Terminal
    from cleargate.reports.views.analysis import wobble_report
    from cleargate.runs.estimate import estimate
    from cleargate.runs.options import Options
    from cleargate.runs.results import save_result

    if stored and (param or draws or prompt or model or base_url or resume or dry_run):
        cause = "--from takes a stored run's answers, and calls nothing."
        raise InputError(cause, "Give it only with --tag, --id, or a file to write.")
    options = Options(
        prompt=prompt,
        model=model,
        base_url=base_url,
        concurrency=concurrency,
        draws=DEEP_BASELINE_DRAWS if draws is None else draws,
        tags=tuple(tag or ()),
        ids=tuple(id or ()),
        resume=resume,
        max_calls=max_calls,
        max_cost=max_cost,
    )
    outputs = Outputs(json, html, markdown)
    if stored:
        plan, run = plan_stored(suite, options, stored)
    else:
        plan = plan_wobble(suite, options, dict(map(_parse_param, param or ())))
        if dry_run:
            for line in estimate(plan).lines:
                Terminal().line(line)
            return 0
        Terminal().line(f"Calls: {len(plan.requests) * plan.gate.looks[0]:,}.")
        with showing_progress():
            run = draw(plan)
    result = measure(plan, run, stored=bool(stored))
    run_ids = [run.run_id] if run.kind == "wobble" else []
    save_result(plan.suite.store, "wobble", result, run_ids)
    outputs.show(wobble_report(result), result)
    return 0


def _parse_param(text: str) -> tuple[str, Any]:
    from cleargate.files.document import plain, scalar

    name, equals, value = (part.strip() for part in text.partition("="))
    if not (name and equals and value):
        raise InputError(f"--param is {text!r}.", "Write NAME=VALUE, such as temperature=0.7.")
    return name, plain(scalar(value))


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
    html: flags.Html = None,
    markdown: flags.Markdown = None,
) -> int:
    """Break the prompt on purpose, and see whether the gate notices.

    Exits 1 if a listed break gets through or a fixture is brittle, and 3 if that is undecided.

    Example: cleargate drill my-suite --dry-run
    """
    from cleargate.analysis.drill.running import plan_drill, plan_rephrasing, run_drill
    from cleargate.reports.terminal import Terminal
    from cleargate.reports.views.analysis import drill_plan_line, drill_report
    from cleargate.runs.options import Options
    from cleargate.runs.results import save_result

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
    outputs = Outputs(json, html, markdown)
    if rephrase:
        plan = plan_rephrasing(suite, options)
    else:
        plan = plan_drill(suite, options, listed_only=listed)
    Terminal().line(drill_plan_line(plan))
    if dry_run:
        return 0
    with showing_progress("Drilling"):
        result = run_drill(plan)
    save_result(plan.unchanged.suite.store, "drill", result)
    outputs.show(drill_report(result), result)
    return result.exit_code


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
        Option(metavar="N", help="Tries of each fixture: the suite's fixed number, or else 3."),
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
    html: flags.Html = None,
    markdown: flags.Markdown = None,
) -> int:
    """Compare models or prompt versions: scores, latency and cost.

    Example: cleargate compare my-suite --prompt v1 --prompt v2
    """
    from cleargate.analysis.comparison_runs import plan_comparison, run_comparison
    from cleargate.reports.terminal import Terminal
    from cleargate.reports.views.analysis import comparison_report
    from cleargate.runs.estimate import estimate
    from cleargate.runs.options import Options
    from cleargate.runs.results import save_result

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
    planned = plan_comparison(suite, model or (), prompt or (), options)
    if dry_run:
        for name, plan in planned.plans.items():
            Terminal().line(f"{name}: {' '.join(estimate(plan).lines[:-1])}")
        Terminal().line(f"Calls in all: {planned.calls:,}. Nothing was called.")
        return 0
    outputs = Outputs(json, html, markdown, has_step_summary=True)
    with showing_progress():
        comparison = run_comparison(planned)
    store = next(iter(planned.plans.values())).suite.store
    save_result(store, "compare", comparison, (variant.run_id for variant in comparison.variants))
    outputs.show(comparison_report(comparison), comparison)
    return comparison.conclusion.exit_code


def judge(
    suite: flags.Suite,
    labels: Annotated[
        Path, Option(metavar="FILE", help="A table with the columns answer and label.")
    ],
    check: Annotated[
        str | None, Option(metavar="NAME", help="The judged check, if there are several.")
    ] = None,
    min_kappa: Annotated[
        float | None, Option(metavar="K", help="Exit with 1 if kappa is under this.")
    ] = None,
    json: flags.Json = None,
    html: flags.Html = None,
    markdown: flags.Markdown = None,
) -> int:
    """Measure a judge against labelled answers: agreement and kappa.

    Example: cleargate judge my-suite --labels labels.csv --min-kappa 0.6
    """
    from cleargate.analysis.judge_trial import try_judge
    from cleargate.reports.views.analysis import judge_report
    from cleargate.runs.results import save_result
    from cleargate.suite.load import load_suite

    if min_kappa is not None and not -1 <= min_kappa <= 1:
        raise InputError(f"min-kappa is {min_kappa}.", "Give a number from -1 to 1, such as 0.6.")
    outputs = Outputs(json, html, markdown)
    loaded = load_suite(suite)
    with showing_progress():
        trial = try_judge(loaded, labels, check, min_kappa)
    save_result(loaded.store, "judge", trial)
    outputs.show(judge_report(trial), trial)
    return trial.exit_code
