"""The commands about the store's records: `history`, `forget` and `prune`."""

from datetime import time
from typing import Annotated

from typer import Option

from cleargate.cli import options as flags
from cleargate.cli.outputs import Outputs

CountOnly = Annotated[bool, Option("--dry-run", help="Count the files, and change nothing.")]


def history(
    suite: flags.Suite,
    at: Annotated[
        str | None, Option(metavar="TIME", help="Say what was live then. A date means its end.")
    ] = None,
    since: Annotated[str | None, Option(metavar="DATE", help="The period's first day.")] = None,
    json: flags.Json = None,
    html: flags.Html = None,
    markdown: flags.Markdown = None,
) -> int:
    """List releases, rollbacks and decisions: when, who, why and on what evidence.

    Example: cleargate history my-suite --since 2026-10-01
    """
    from cleargate.monitor.history import history as history_of
    from cleargate.monitor.history import read_time
    from cleargate.monitor.status import require_store
    from cleargate.reports.views.history import history_report
    from cleargate.suite.load import load_suite

    loaded = load_suite(suite)
    outputs = Outputs(json, html, markdown)
    require_store(loaded)
    start = None if since is None else read_time(since, loaded, "--since", time.min)
    end = None if at is None else read_time(at, loaded, "--at", time.max)
    result = history_of(loaded, start, end)
    outputs.show(history_report(result, loaded.zone), result)
    return 0


def forget(
    suite: flags.Suite,
    text: Annotated[str, Option("--text", metavar="TEXT", help="What to erase, in any case.")] = "",
    by: Annotated[str, Option(metavar="NAME", help="Who decides.")] = "",
    reason: Annotated[str, Option(metavar="TEXT", help="Why. It is kept, without the text.")] = "",
    dry_run: CountOnly = False,
) -> int:
    """Erase a text, such as a customer's name, from the store.

    Example: cleargate forget my-suite --text ada@example.com --by "Your Name" --reason "asked"
    """
    from cleargate.erasure.forget import forget as erase
    from cleargate.errors import place, short_list
    from cleargate.model.text import plural
    from cleargate.monitor.status import require_store
    from cleargate.reports.terminal import Terminal
    from cleargate.suite.load import load_suite

    out, loaded = Terminal(), load_suite(suite)
    require_store(loaded)
    result = erase(loaded, text, by, reason, dry_run=dry_run)
    headline, verb = ("WOULD ERASE", "is") if dry_run else ("ERASED", "was")
    if result.erasure.files:
        out.banner(headline, "good", loaded.name)
    else:
        out.banner("NOT FOUND", "warn", loaded.name)
    files = plural(result.erasure.files, "file")
    out.line(f"The text {verb} in {files} of the store.")
    if result.prompts:
        out.line(
            f"A rollback to these versions will need git: {short_list(result.prompts)}.", "yellow"
        )
    if result.still_in:
        out.line("These files of the suite hold it. Edit them, and mind git's history:", "yellow")
    for path in result.still_in:
        out.line(place(path), indent=2)
    out.line(
        "Slack, Prefect, exported files, backups and other machines' caches are not covered.", "dim"
    )
    return 0


def prune(
    suite: flags.Suite,
    older_than: Annotated[int, Option(metavar="DAYS", help="The age from which to drop them.")],
    by: Annotated[str | None, Option(metavar="NAME", help="Who decides.")] = None,
    reason: Annotated[str, Option(metavar="TEXT", help="Kept in the history.")] = "",
    dry_run: CountOnly = False,
) -> int:
    """Drop old answers and inputs. Decisions, counts and what is in use are kept.

    Example: cleargate prune my-suite --older-than 90
    """
    from cleargate.erasure.prune import prune as drop
    from cleargate.model.text import plural
    from cleargate.monitor.status import require_store
    from cleargate.reports.terminal import Terminal
    from cleargate.suite.load import load_suite

    out, loaded = Terminal(), load_suite(suite)
    require_store(loaded)
    result = drop(loaded, older_than, by, reason, dry_run=dry_run)
    out.banner("WOULD PRUNE" if dry_run else "PRUNED", "good", loaded.name)
    runs, executions = plural(result.runs, "run"), plural(len(result.erasure.refs), "execution")
    files = plural(result.erasure.files, "file")
    out.line(f"The answers and inputs of {runs} and {executions}: {files} of the store.")
    if result.in_use:
        kept = plural(result.in_use, "old run")
        out.line(f"Kept, as a baseline, a block or a release needs them: the answers of {kept}.")
    return 0
