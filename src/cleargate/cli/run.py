"""`cleargate run`."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple
from urllib.parse import quote

from typer import Option

from cleargate.cli import options as flags
from cleargate.cli.outputs import Outputs, require_writable, showing_progress

if TYPE_CHECKING:
    from cleargate.reports.report import Report
    from cleargate.runs.options import Options
    from cleargate.runs.run import Run
    from cleargate.suite.load import Suite


def run(
    suites: flags.Suites,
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
    base_ref: Annotated[
        str | None,
        Option(
            metavar="REF", help="Judge by the baseline in this git revision, as a pull request."
        ),
    ] = None,
    blame: Annotated[
        bool, Option("--blame", help="If it is BLOCKED, find the part of the edit that did it.")
    ] = False,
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
    markdown: flags.Markdown = None,
) -> int:
    """Run the fixtures against the baseline: CLEAR or BLOCKED.

    Example: cleargate run my-suite --prompt v2
    """
    from cleargate.runs.options import Options
    from cleargate.suite.load import one_suite, suite_paths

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
        base_ref=base_ref,
        blame=blame,
    )
    suite = one_suite(suites)
    if suite is None:
        from cleargate.cli.many import refuse_version_as_suite

        refuse_version_as_suite(suites)
    if dry_run:
        return _estimate(suite_paths(suites), options)
    outputs = Outputs(json, html, markdown, has_step_summary=True)
    require_writable(junit)
    as_flow = flags.wants_flow(prefect) or shards not in (None, 1)
    if answers:  # the file is on this machine, and there is nothing to call
        as_flow = False
    evaluate = partial(_evaluate, options=options, slack=not no_slack, as_flow=as_flow)
    if suite is None:
        return _run_many(suite_paths(suites), evaluate, outputs, junit)
    result, report, remarks = evaluate(suite)
    _write_junit(junit, [result])
    outputs.show(report, result, remarks)
    return result.verdict.exit_code


class _Evaluated(NamedTuple):
    run: "Run"
    report: "Report"
    remarks: list[str]


def _estimate(paths: Sequence[Path], options: "Options") -> int:
    from cleargate.reports.terminal import Terminal
    from cleargate.runs.estimate import estimate
    from cleargate.runs.plan import plan_run

    for path in paths:
        plan = plan_run(path, options)
        if len(paths) > 1:
            Terminal().line(plan.suite.name, "bold")
        for line in estimate(plan).lines:
            Terminal().line(line)
    return 0


def _evaluate(path: Path, options: "Options", *, slack: bool, as_flow: bool) -> _Evaluated:
    with showing_progress():
        if as_flow:
            return _as_flow(path, options, slack)
        return _directly(path, options, slack)


def _write_junit(
    file: Path | None, runs: Sequence["Run"], errors: Sequence[tuple[str, str]] = ()
) -> None:
    if file:
        from cleargate.files.text import write_output
        from cleargate.reports.junit import run_junit

        write_output(file, run_junit(runs, errors))


def _run_many(
    paths: Sequence[Path],
    evaluate: Callable[[Path], _Evaluated],
    outputs: Outputs,
    junit: Path | None,
) -> int:
    """Prints the report of each suite that needs a look, and then one summary."""
    from cleargate.cli.many import for_each
    from cleargate.reports.terminal import Terminal, print_report
    from cleargate.reports.views.many import Runs

    reports, pages = {}, {}

    def run_one(path: Path) -> "Run":
        result, report, remarks = evaluate(path)
        reports[result.suite] = report
        if result.headline != "CLEAR" or result.obstacles:
            print_report(report)
            Terminal().line()
        Terminal().lines(remarks, "dim")
        if outputs.html:
            page = outputs.html.with_stem(f"{outputs.html.stem}-{len(reports)}")
            Outputs(html=page).write(report, None)
            pages[result.suite] = quote(page.name)
        return result

    results, unread = for_each(paths, run_one)
    runs = Runs.of(results, unread)
    summary = runs.report(pages)
    print_report(summary)
    _write_junit(junit, runs.suites, [(error.path, error.error) for error in runs.errors])
    outputs.write(summary, runs, (reports[run.suite] for run in runs.worst_first))
    return runs.exit_code


def _directly(path: Path, options: "Options", slack: bool) -> _Evaluated:
    from cleargate.release.advice import advised
    from cleargate.reports.views.run import run_report
    from cleargate.runs.caller import Caller
    from cleargate.runs.driver import drive
    from cleargate.runs.plan import plan_run

    plan = plan_run(path, options)
    evaluation = drive(Caller(plan))
    result = advised(evaluation.run, plan)
    if options.blame:
        from cleargate.analysis.blame.find import with_culprits

        result = with_culprits(evaluation, result)
    report = run_report(result, plan.suite.store)
    remarks = [_post(result, plan.suite, report)] if slack else []
    return _Evaluated(result, report, remarks)


def _post(run: "Run", suite: "Suite", report: "Report") -> str:
    """Returns what became of the post. Without Slack, the code that writes one is not imported."""
    from cleargate.posts.delivery import is_set_up, undelivered

    if not is_set_up(suite.environment):
        return undelivered(suite.environment).news
    from cleargate.posts.runs import post_run

    return post_run(run, suite, report=report).news


def _as_flow(path: Path, options: "Options", slack: bool) -> _Evaluated:
    from cleargate.flows.launch import launch_evaluate
    from cleargate.reports.views.run import run_report
    from cleargate.suite.load import load_suite

    result, remarks = launch_evaluate(path, options, slack)
    return _Evaluated(result, run_report(result, load_suite(path).store), remarks)
