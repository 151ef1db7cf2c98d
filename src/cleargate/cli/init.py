"""`cleargate init`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cleargate.cli import options as flags


def init(
    folder: Annotated[Path, Argument(metavar="[FOLDER]", help="Where the suite goes.")] = Path(),
    model: Annotated[
        str | None,
        Option(metavar="PROVIDER/NAME", help="Gate a prompt on it, not a stand-in function."),
    ] = None,
    base_url: flags.BaseUrl = None,
) -> int:
    """Write a small working suite to start from.

    Example: cleargate init my-suite --model openai/NAME
    """
    from cleargate.reports.terminal import Terminal
    from cleargate.starter import write_starter

    written, out = write_starter(folder, model, base_url), Terminal()
    name = shlex.quote(str(folder))
    out.line(f"Wrote in {name}: {', '.join(str(one.relative_to(folder)) for one in written)}.")
    out.line(f"Record today's behaviour:  cleargate baseline {name}")
    out.line(f"Then gate any change:      cleargate run {name}")
    return 0
