"""`cleargate view`."""

from contextlib import suppress
from typing import Annotated

from typer import Option

from cleargate.cli import options as flags


def view(
    suite: flags.Suite,
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 takes a free one.")] = 8765,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Any but loopback needs CLEARGATE_VIEW_TOKEN.")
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
    from cleargate.dashboard.guard import SETTING, Guard
    from cleargate.dashboard.server import address, listen, server
    from cleargate.reports.terminal import Terminal
    from cleargate.suite.load import load_suite

    loaded = load_suite(suite)
    guard = Guard.of(host, allow_host or (), loaded.environment.get(SETTING))
    serving = server(loaded, guard)
    # Ctrl-C is how a dashboard ends, and no fault.
    with listen(host, port) as listener, suppress(KeyboardInterrupt):
        asks = f" It asks for {SETTING}." if guard.token else ""
        Terminal().line(f"The dashboard of {loaded.name} is at {address(listener)}")
        Terminal().line(f"Ctrl-C stops it.{asks}", "dim")
        if browse:
            import webbrowser
            from threading import Thread

            Thread(target=webbrowser.open, args=[address(listener)], daemon=True).start()
        serving.run([listener])
    return 0
