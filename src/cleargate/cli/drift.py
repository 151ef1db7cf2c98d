"""`cleargate drift`: has production drifted?"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from cleargate.cli import options as flags
from cleargate.errors import InputError

if TYPE_CHECKING:
    from cleargate.drift.report import DriftReport
    from cleargate.drift.watch import Watch


def drift(
    suite: flags.Suite,
    executions: Annotated[
        str | None,
        Option(
            metavar="PATH",
            help="CSV, XLSX, JSON Lines or Parquet (a file, folder or zip), or 'hubspot'. "
            "By default, the suite's drift.executions.",
        ),
    ] = None,
    week: Annotated[
        str | None,
        Option(metavar="2026-W50", help="An ISO week. By default, the last complete one."),
    ] = None,
    json: flags.Json = None,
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
            help="Accept a shift as intended: the reference starts afresh at --week.",
        ),
    ] = False,
    by: Annotated[str, Option(metavar="NAME", help="Who accepts it.")] = "",
    reason: Annotated[str, Option(metavar="TEXT", help="Why it is intended.")] = "",
) -> int:
    """Compare a week of production with the four before it.

    Example: cleargate drift fixtures/advisory --synthetic model
    """
    from cleargate.drift.watch import watch
    from cleargate.reports.terminal import Terminal
    from cleargate.suite.load import load_suite

    if acknowledge and (executions or synthetic or json):
        raise InputError("--acknowledge reads no executions.", "Give it --week, --by and --reason.")
    if (by or reason) and not acknowledge:
        raise InputError("--by and --reason belong to --acknowledge.", "Add --acknowledge.")
    if synthetic and executions:
        raise InputError("--synthetic stands in for --executions.", "Give one of them.")
    if write and not synthetic:
        raise InputError("--write saves synthetic executions.", "Add --synthetic STORY.")
    watched = watch(load_suite(suite))
    if acknowledge:
        from cleargate.drift import history

        accepted = history.acknowledge(watched.store, week, by, reason)
        Terminal().line(f"Acknowledged: the reference now starts at {accepted.week}.")
        return 0
    flags.require_writable(json)
    report = _check(watched, executions, week, synthetic, write)
    _tell(watched, report, json, slack=not no_slack and not report.synthetic)
    if write:
        Terminal().line(f"The synthetic executions are in {write}.")
    return report.exit_code


def _check(
    watch: "Watch", executions: str | None, week: str | None, story: str | None, write: Path | None
) -> "DriftReport":
    from cleargate.drift import steps, synthetic

    if story is None:
        return steps.check_drift(watch, executions, week)[0]
    plans, week = synthetic.story(story, watch), steps.choose_week(watch, week)
    if write:
        synthetic.write(synthetic.generate(watch, plans, week), write)
    return steps.check_drift(watch, synthetic.from_plans(watch, plans, week), week)[0]


def _tell(watch: "Watch", report: "DriftReport", json: Path | None, *, slack: bool) -> None:
    from cleargate.drift.announce import post_once
    from cleargate.files.text import write_output
    from cleargate.reports.drift_slack import drift_message
    from cleargate.reports.drift_terminal import print_drift
    from cleargate.reports.terminal import Terminal

    print_drift(report)
    if json:
        write_output(json, report.model_dump_json(indent=2) + "\n")
    if slack:
        Terminal().line(post_once(watch, report, drift_message(report)).line, "dim")
