"""`cleargate review`: people judge a sample of production."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from cleargate.cli import options as flags
from cleargate.cli.app import Command, CommandGroup
from cleargate.cli.outputs import Outputs
from cleargate.errors import InputError

if TYPE_CHECKING:
    from cleargate.suite.load import Suite


class _ListsByDefault(CommandGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """`review SUITE` lists. A word that is no path is left to be a misspelt command."""
        if args and args[0] not in (*self.commands, *ctx.help_option_names):
            word = args[0]
            if len(args) > 1 and args[1] in self.commands and Path(word).exists():
                args = [args[1], word, *args[2:]]  # every other command takes its suite second
            elif word.startswith("-") or not word.isalpha() or Path(word).exists():
                args = ["list", *args]
        return super().parse_args(ctx, args)


review = Typer(
    cls=_ListsByDefault,
    help="Judge a sample of production, and turn its mistakes into fixtures.\n\n"
    "With a suite and no command, it lists what waits.\n\n"
    "Example: cleargate review my-suite",
    rich_markup_mode=None,
    no_args_is_help=True,
)

Names = Annotated[list[str], Argument(metavar="ID...", help="Executions, by id or by ref.")]
Sheet = Annotated[Path, Argument(metavar="FILE", help="The sheet.")]
By = Annotated[str, Option(metavar="NAME", help="Your name.")]
Note = Annotated[str, Option(metavar="TEXT", help="Why.")]
Week = Annotated[str | None, Option(metavar="2026-W50", help="Only this week.")]
NewPath = Annotated[bool, Option("--new-path", help="Accept a new path that looks like a typo.")]
All = Annotated[bool, Option("--all", help="Include those that are already reviewed.")]


@review.command("list", cls=Command)
def list_queue(
    suite: flags.Suite,
    week: Week = None,
    all: All = False,
    limit: Annotated[int, Option(metavar="N", min=1, help="The most to list.")] = 30,
) -> int:
    """List what waits, the flagged executions first.

    Example: cleargate review my-suite --limit 10
    """
    from cleargate.ledger import Ledger
    from cleargate.monitor.review.listing import counts, entries
    from cleargate.reports.views.review import queue_report

    loaded = _load(suite)
    store = loaded.store
    waiting = None if all else True
    queued = entries(store, waiting=waiting, week=_week(week), limit=limit + 1)
    holds, has_more = Ledger(store).active_holds, len(queued) > limit
    Outputs().show(queue_report(loaded, queued[:limit], counts(store), holds, has_more))
    return 0


@review.command(cls=Command)
def show(
    suite: flags.Suite, name: Annotated[str, Argument(metavar="ID", help="An id or a ref.")]
) -> int:
    """Show one execution with its whole input and answer.

    Example: cleargate review show my-suite 8841
    """
    from cleargate.monitor.review.listing import entry
    from cleargate.reports.views.review import entry_report

    Outputs().show(entry_report(entry(_load(suite).store, name)))
    return 0


@review.command(cls=Command)
def agree(suite: flags.Suite, names: Names, by: By = "", note: Note = "") -> int:
    """Record that production took the right path, or that its answer was good.

    Example: cleargate review agree my-suite 8841 8852 --by "Your Name"
    """
    from cleargate.monitor.review.decisions import record_review

    with _reviewing(suite) as loaded:
        reviews = record_review(loaded, *names, agree=True, note=note, by=by)
        _say(f"Agreed with {len(reviews):,}.")
    return 0


@review.command(cls=Command)
def disagree(
    suite: flags.Suite,
    names: Names,
    path: Annotated[str, Option("--path", metavar="PATH", help="The right path.")] = "",
    by: By = "",
    note: Note = "",
    must_say: Annotated[str, Option(metavar="WORDS", help="A good answer has these.")] = "",
    must_not_say: Annotated[str, Option(metavar="WORDS", help="No good answer has these.")] = "",
    new_path: NewPath = False,
) -> int:
    """Record that production took the wrong path, or that its answer was bad.

    Example: cleargate review disagree my-suite 8841 --path billing --by "Your Name"
    """
    from cleargate.monitor.review.decisions import record_review

    with _reviewing(suite) as loaded:
        given = {"note": note, "by": by, "must_say": must_say, "must_not_say": must_not_say}
        reviews = record_review(
            loaded, *names, agree=False, right_path=path, new_path=new_path, **given
        )
        why = f"the right path is {reviews[0].right_path}" if path.strip() else "the answer is bad"
        _say(f"Disagreed with {len(reviews):,}: {why}.")
    return 0


@review.command(cls=Command)
def export(suite: flags.Suite, file: Sheet, week: Week = None, all: All = False) -> int:
    """Write what waits to a new CSV or TSV sheet.

    Example: cleargate review export my-suite reviews.csv
    """
    from shlex import quote

    from cleargate.model.text import plural
    from cleargate.monitor.review.listing import entries
    from cleargate.monitor.review.paths import Paths
    from cleargate.monitor.review.sheet import columns_to_fill, export_sheet

    loaded = _load(suite)
    waiting = None if all else True
    queued = entries(loaded.store, waiting=waiting, week=_week(week))
    if not queued:
        subject = f"nothing of {week}" if week else "nothing"
        cause = f"{subject} is queued." if all else f"{subject} waits."
        raise InputError(cause, f"See the queue: cleargate review {loaded.argument} --all")
    to_fill = columns_to_fill(Paths(loaded), queued)
    export_sheet(queued, file, to_fill)
    executions = plural(len(queued), "execution")
    _say(f"Wrote {executions} to {file}. It holds inputs: keep it out of git.")
    choices = "agree or disagree" if "right_path" in to_fill else "good or bad"
    _say(f"Fill in decision ({choices}), {', '.join(to_fill[1:-1])} and {to_fill[-1]}.")
    _say(f"Then: cleargate review import {loaded.argument} {quote(str(file))}")
    return 0


@review.command("import", cls=Command)
def import_(
    suite: flags.Suite,
    file: Sheet,
    by: Annotated[str, Option(metavar="NAME", help="The reviewer of rows that have no name.")] = "",
    replace: Annotated[
        bool, Option("--replace", help="Let rows change reviews that are already recorded.")
    ] = False,
    new_path: NewPath = False,
) -> int:
    """Record the filled rows of a CSV, TSV or XLSX sheet: all of them, or none.

    Example: cleargate review import my-suite reviews.csv --by "Your Name"
    """
    from cleargate.model.text import plural
    from cleargate.monitor.review.sheet import import_sheet

    with _reviewing(suite) as loaded:
        done = import_sheet(loaded, file, by, change=replace, new_path=new_path)
        agreed = sum(decision.agree for decision in done.recorded)
        _say(
            f"Recorded {plural(len(done.recorded), 'review')}: {agreed:,} agree, "
            f"{len(done.recorded) - agreed:,} disagree. "
            f"Already recorded: {done.unchanged:,}. Blank: {done.blank:,}."
        )
    return 0


@review.command(cls=Command)
def promote(
    suite: flags.Suite,
    names: Annotated[
        list[str] | None,
        Argument(metavar="[ID...]", help="By default, every disagreement not yet promoted."),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the text; write nothing.")] = False,
    edit: Annotated[bool, Option("--edit", help="Change the text in $EDITOR first.")] = False,
) -> int:
    """Turn disagreements into regression fixtures, with personal data masked.

    Example: cleargate review promote my-suite --dry-run
    """
    from cleargate.monitor.review import promotion
    from cleargate.monitor.review.promotion import edited_preview
    from cleargate.reports.views.review import promotion_report

    loaded = _load(suite)
    planned = promotion.preview(loaded, names or ())
    if planned.drafts and edit:
        planned = edited_preview(loaded, planned)
    if planned.drafts and not dry_run:
        promotion.promote(loaded, planned)
    if not dry_run:
        promotion.dismiss(loaded.store, planned.duplicates)
    Outputs().show(promotion_report(planned, is_written=not dry_run))
    all_were_skipped = planned.skipped and not planned.drafts
    return 2 if all_were_skipped else 0


@review.command(cls=Command)
def release(
    suite: flags.Suite,
    by: By = "",
    reason: Annotated[str, Option(metavar="TEXT", help="Why production may go on.")] = "",
    week: Annotated[
        str | None, Option(metavar="2026-W50", help="Which hold, if there are several.")
    ] = None,
    no_slack: flags.NoSlack = False,
) -> int:
    """End a hold without its reviews.

    Example: cleargate review release my-suite --by "Your Name" --reason "Rolled back"
    """
    from cleargate.ledger import Ledger
    from cleargate.monitor.review import holds
    from cleargate.posts.decisions import owed_holds

    with _reviewing(suite, not no_slack) as loaded:
        # Repeating the command makes up for a post that failed.
        if Ledger(loaded.store).active_holds or no_slack or not owed_holds(loaded):
            holds.release(loaded.store, by, reason, _week(week))
    return 0


@review.command(cls=Command)
def accuracy(
    suite: flags.Suite,
    prompt: Annotated[str | None, Option(metavar="VERSION", help="Only this version.")] = None,
    since: Annotated[str | None, Option(metavar="2026-W50", help="From this week on.")] = None,
    json: flags.Json = None,
    html: flags.Html = None,
    markdown: flags.Markdown = None,
) -> int:
    """Estimate production's accuracy from the reviews, and advise on the threshold.

    Example: cleargate review accuracy my-suite --since 2026-W47
    """
    from cleargate.monitor.review.accuracy import accuracy as estimate
    from cleargate.reports.views.review import accuracy_report

    outputs = Outputs(json, html, markdown)
    result = estimate(_load(suite), prompt, _week(since))
    outputs.show(accuracy_report(result), result)
    return 0


@contextmanager
def _reviewing(path: Path, slack: bool = True) -> Iterator["Suite"]:
    """Afterwards, says whose reviews were replaced, and what became of the queue and holds."""
    from cleargate.ledger import Ledger
    from cleargate.monitor.review.decisions import decisions, overruled
    from cleargate.monitor.review.listing import counts, promoted
    from cleargate.posts.decisions import post_ended_holds
    from cleargate.reports.views.review import hold_line, promoted_line, queue_line, replaced_line

    suite = _load(path)
    held = {hold.name for hold in Ledger(suite.store).active_holds}
    overruled_before, decided_before = overruled(suite.store), decisions(suite.store)
    yield suite
    latest = decisions(suite.store)
    for ref in sorted(promoted(suite.store)):
        if decided_before.get(ref) != latest.get(ref):
            _say(promoted_line(ref))
    for ref, old in overruled(suite.store).items():
        if old != overruled_before.get(ref):
            _say(replaced_line(old))
    for hold in Ledger(suite.store).holds:
        if hold.name in held:
            _say(hold_line(hold))
    if slack:
        for delivery in post_ended_holds(suite, held):
            if delivery.news:
                _say(delivery.news)
    now = counts(suite.store)
    _say(f"Review queue: {queue_line(now)}.")
    if now.to_promote:
        _say(f"Make fixtures of the disagreements: cleargate review promote {suite.argument}")


def _load(path: Path) -> "Suite":
    from cleargate.suite.load import load_suite

    return load_suite(path)


def _week(text: str | None) -> str | None:
    from cleargate.monitor.drift.weeks import parse_week

    return None if text is None else parse_week(text)


def _say(line: str) -> None:
    from cleargate.reports.terminal import Terminal

    Terminal().line(line)
