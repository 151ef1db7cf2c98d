"""`cleargate drift`: has production drifted?"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cleargate.errors import InputError

if TYPE_CHECKING:
    from cleargate.drift.report import DriftReport
    from cleargate.drift.watch import Watch

_TRY = "Try it without executions"
_ACCEPT = "Accept an intended shift"


def drift(
    suite: Annotated[Path, typer.Argument(metavar="SUITE", help="A suite file or its folder.")],
    executions: Annotated[
        str | None,
        typer.Option(
            metavar="PATH",
            help="CSV, XLSX, JSON Lines or Parquet (a file, folder or zip), or 'hubspot'. "
            "By default, the suite's drift.executions.",
        ),
    ] = None,
    week: Annotated[
        str | None,
        typer.Option(metavar="2026-W50", help="An ISO week. By default, the last complete one."),
    ] = None,
    json: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the report as JSON.")
    ] = None,
    no_slack: Annotated[bool, typer.Option("--no-slack", help="Do not post to Slack.")] = False,
    synthetic: Annotated[
        str | None,
        typer.Option(
            metavar="STORY",
            help="Made-up executions: quiet, model, prompt, input-mix or slow. "
            "Nothing is stored or posted.",
            rich_help_panel=_TRY,
        ),
    ] = None,
    write: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Also write them to a new .csv, .jsonl or .parquet file.",
            rich_help_panel=_TRY,
        ),
    ] = None,
    acknowledge: Annotated[
        bool,
        typer.Option(
            "--acknowledge",
            help="Start the reference afresh at --week, or at the last week reported.",
            rich_help_panel=_ACCEPT,
        ),
    ] = False,
    by: Annotated[
        str, typer.Option(metavar="NAME", help="Who accepts it.", rich_help_panel=_ACCEPT)
    ] = "",
    reason: Annotated[
        str, typer.Option(metavar="TEXT", help="Why it is intended.", rich_help_panel=_ACCEPT)
    ] = "",
) -> None:
    """Compare a week of production with the four before it."""
    from cleargate.drift.watch import watch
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
        typer.echo(f"Acknowledged: the reference now starts at {accepted.week}.")
        return
    report = _check(watched, executions, week, synthetic, write)
    _tell(watched, report, json, slack=not no_slack and not report.synthetic)
    if write:
        typer.echo(f"The synthetic executions are in {write}.")
    raise typer.Exit(report.exit_code)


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
    from rich.console import Console

    from cleargate.drift.announce import post_once
    from cleargate.files.text import write_whole
    from cleargate.reports.drift_slack import drift_message
    from cleargate.reports.drift_terminal import print_drift

    print_drift(report, Console(highlight=False))
    if json:
        try:
            write_whole(json, report.model_dump_json(indent=2).encode() + b"\n")
        except OSError as error:
            mend = "Name a file that you may write."
            raise InputError(f"cannot be written: {error.strerror}.", mend, json) from None
    if slack:
        typer.echo(post_once(watch, report, drift_message(report)).line, err=True)
