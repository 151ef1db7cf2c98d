"""`cleargate serve`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def serve(
    suites: Annotated[list[Path], Argument(metavar="SUITE...", help="Suite files or folders.")],
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Any but loopback needs a password.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 is any free one.")] = 4200,
) -> int:
    """Start a Prefect server and the three deployments on this machine, until Ctrl-C.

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
