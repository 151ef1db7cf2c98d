"""The commands that show or serve a suite: `status`, `view`, `serve` and `alerts`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from cleargate.cli import options as flags
from cleargate.cli.outputs import Outputs


def status(
    suites: flags.Suites,
    json: flags.Json = None,
    html: flags.Html = None,
    markdown: flags.Markdown = None,
    strict: Annotated[
        bool,
        Option(
            "--strict",
            help="Also exit 1 if production fails or serves another version, 2 if the store has "
            "no records, and 3 if a check is overdue.",
        ),
    ] = False,
) -> int:
    """Show the live version, last verdict, drift and queue. Exits 1 during a hold.

    Example: cleargate status my-suite && ./nightly-batch
    """
    from cleargate.cli.many import for_each
    from cleargate.monitor.status import SuiteStatus
    from cleargate.monitor.status import status as status_of
    from cleargate.reports.terminal import Terminal, print_report
    from cleargate.reports.views.many import Statuses
    from cleargate.reports.views.status import status_report
    from cleargate.suite.load import load_suite, one_suite, suite_paths

    def show_if_wrong(path: Path) -> SuiteStatus:
        """Of many suites, those that are well need only their row."""
        loaded = load_suite(path)
        result = status_of(loaded)
        if result.strict_exit_code:
            print_report(status_report(result, loaded))
            Terminal().line()
        return result

    outputs = Outputs(json, html, markdown)
    if suite := one_suite(suites):
        loaded = load_suite(suite)
        result = status_of(loaded)
        outputs.show(status_report(result, loaded), result)
        return result.strict_exit_code if strict else result.exit_code
    results, unread = for_each(suite_paths(suites), show_if_wrong)
    statuses = Statuses.of(results, unread, strict)
    outputs.show(statuses.report({}), statuses)
    return statuses.exit_code


def view(
    suites: flags.Suites,
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 picks a free port.")] = 8765,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="A non-local host needs CLEARGATE_VIEW_TOKEN.")
    ] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A name by which others reach it. Repeatable."),
    ] = None,
    browse: Annotated[bool, Option("--open", help="Open it in a browser.")] = False,
) -> int:
    """Serve a dashboard: history, trends, drift and the review page.

    Example: cleargate view my-suite --open
    """
    from cleargate.dashboard.app import address, listen, server
    from cleargate.dashboard.guard import SETTING, Guard
    from cleargate.reports.terminal import Terminal
    from cleargate.starter.prefect_file import load_suites

    loaded = load_suites(suites)
    guard = Guard.of(host, allow_host or (), loaded[0].environment.get(SETTING))
    serving = server(loaded, guard)
    # Ctrl-C is how a dashboard ends, and no fault.
    with listen(host, port) as listener, suppress(KeyboardInterrupt):
        names = ", ".join(suite.name for suite in loaded)
        asks = f" It asks for {SETTING}." if guard.token else ""
        Terminal().line(f"The dashboard of {names} is at {address(listener)}")
        Terminal().line(f"Ctrl-C stops it.{asks}", "dim")
        if browse:
            import webbrowser
            from threading import Thread

            Thread(target=webbrowser.open, args=[address(listener)], daemon=True).start()
        serving.run([listener])
    return 0


def serve(
    suites: flags.Suites,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="A non-local host needs a password.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 picks a free port.")] = 4200,
) -> int:
    """Start a Prefect server and cleargate's deployments on this machine, until Ctrl-C.

    Example: cleargate serve my-suite
    """
    from cleargate.flows.serving import serving
    from cleargate.reports.terminal import Terminal
    from cleargate.starter.prefect_file import load_suites, unscheduled

    out, loaded = Terminal(), load_suites(suites)
    try:
        with serving(loaded, host, port, out.line) as served:
            out.banner("SERVING", "good", ", ".join(suite.name for suite in loaded))
            out.line(f"Prefect's pages: {served.url.removesuffix('/api')}")
            out.line(f"For other shells: export PREFECT_API_URL={served.url}")
            for line in unscheduled(loaded):
                out.line(line, "yellow")
            out.line(f"The log is {served.log}. Ctrl-C stops everything.", "dim")
            served.wait()
    except KeyboardInterrupt:
        out.line("Stopped.")
    return 0


def alerts(
    minutes: Annotated[
        int, Option(metavar="N", min=5, max=1440, help="How long a run may wait, or be silent.")
    ] = 10,
) -> int:
    """Have Prefect's server post to Slack when no worker takes or finishes a run.

    Example: cleargate alerts --minutes 30
    """
    from datetime import timedelta

    from cleargate.flows.launch import set_up_alerts
    from cleargate.reports.terminal import Terminal

    out = Terminal()
    names = set_up_alerts(timedelta(minutes=minutes))
    out.line("Prefect's server now has these automations, which post to Slack:")
    for name in names:
        out.line(f"  {name}")
    return 0
