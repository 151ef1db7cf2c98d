"""`cleargate import`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cleargate.cli import options as flags


def import_tests(
    file: Annotated[Path, Argument(metavar="FILE", help="The other tool's file of tests.")],
    folder: Annotated[
        Path, Argument(metavar="[FOLDER]", help="For the suite. By default, this folder.")
    ] = Path(),
    model: flags.Model = None,
    base_url: flags.BaseUrl = None,
    judge: Annotated[
        str | None, Option(metavar="PROVIDER/NAME", help="The model that judges rubrics.")
    ] = None,
    match: Annotated[
        str | None,
        Option(metavar="exact|start|end|includes", help="How a sample's answer is compared."),
    ] = None,
) -> int:
    """Turn tests of promptfoo, OpenAI evals, Inspect, deepeval or pydantic-evals into a suite.

    It lists all that it could not carry over, and then exits with 1.

    Example: cleargate import promptfooconfig.yaml my-suite
    """
    from cleargate.errors import some
    from cleargate.model.text import plural
    from cleargate.reports.terminal import Terminal
    from cleargate.starter import imports
    from cleargate.starter.imports.found import Settings

    found, written = imports.import_tests(file, folder, Settings(model, base_url, judge, match))
    out, name = Terminal(), shlex.quote(str(folder))
    checks = sum(len(fixture["checks"]) for fixture in found.fixtures)
    counts = f"{plural(len(found.fixtures), 'fixture')} with {plural(checks, 'check')}"
    out.line(f"Imported {counts} from {found.source}.")
    files = [str(path.relative_to(folder)) for path in written]
    out.line(f"Wrote in {name}: {some(files, 12)}.")
    for note in found.notes:
        out.line(note)
    if left := found.left:
        out.line()
        out.banner("NOT CARRIED OVER", "bad", "The suite does not check these. Add them by hand.")
        for line in left:
            out.line(line, indent=2)
        out.line()
    out.line(f"Next, record today's behaviour: cleargate baseline {name}")
    return int(bool(left))
