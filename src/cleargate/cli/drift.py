"""`cleargate drift`: has production drifted?"""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from cleargate.cli import options as flags
from cleargate.cli.outputs import Outputs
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
    week: Annotated[
        str | None,
        Option(metavar="2026-W50", help="An ISO week. By default, the last complete one."),
    ] = None,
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
        Option(
            metavar="FILE",
            help="Also write them to a new .csv, .jsonl or .parquet file.",
        ),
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
    from cleargate.cli.progress import showing_progress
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
    watched = drift_settings(loaded)
    if acknowledge:
        return _acknowledge(loaded, week, by, reason)
    outputs = Outputs(json, html, markdown)
    if synthetic:
        report = _synthetic(watched, week, synthetic, write)
        lines = [f"The synthetic executions are in {write}."] if write else []
    else:
        check = _as_flow if prefect or os.environ.get("PREFECT_API_URL") else _directly
        with showing_progress():
            report, lines = check(loaded, executions, week, not no_slack, not no_replay)
    outputs.show(drift_report(report, loaded, production(Ledger(loaded.store))), report, lines)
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
    from cleargate.cli.progress import showing_progress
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
    watch: "DriftSettings", week: str | None, story: str, write: Path | None
) -> "DriftReport":
    from cleargate.monitor.drift import steps, synthetic

    plans, week = synthetic.story(story, watch), steps.choose_week(watch, week)
    if write:
        synthetic.write(synthetic.generate(watch, plans, week), write)
    return steps.check_drift(watch, synthetic.from_plans(watch, plans, week), week)[0]


def _directly(
    suite: "Suite", executions: str | None, week: str | None, slack: bool, replay: bool
) -> tuple["DriftReport", list[str]]:
    from cleargate.monitor.drift.settings import drift_settings
    from cleargate.monitor.weekly import check_week
    from cleargate.posts.drift import announce

    report = check_week(suite, executions, week, replay=replay)
    return report, [announce(drift_settings(suite), report).news] if slack else []


def _as_flow(
    suite: "Suite", executions: str | None, week: str | None, slack: bool, replay: bool
) -> tuple["DriftReport", list[str]]:
    from cleargate.flows.launch import connected, outcome

    with connected() as temporary:
        from cleargate.flows.weekly_drift import weekly_drift

        state = weekly_drift(str(suite.path), executions, week, slack, replay, return_state=True)
        result, line = outcome(state, temporary)
    return result.report, [line, *filter(None, [result.slack])]
