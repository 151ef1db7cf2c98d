"""Arguments and flags that several commands share, so that they read the same in each."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Suite = Annotated[Path, Argument(metavar="SUITE", help="A suite file, or its folder.")]
Suites = Annotated[
    list[Path],
    Argument(metavar="SUITE...", help="Suite files or their folders, or a folder of suites."),
]
Prompt = Annotated[
    str | None, Option(metavar="VERSION", help="The version, if not the one the suite names.")
]
Model = Annotated[
    str | None, Option(metavar="PROVIDER/NAME", help="A model in place of the suite's.")
]
BaseUrl = Annotated[str | None, Option(metavar="URL", help="A server in place of the suite's.")]
Draws = Annotated[
    str | None, Option(metavar="N|auto", help="Tries of each fixture, if not the suite's.")
]
Concurrency = Annotated[int | None, Option(metavar="N", help="The most calls at once.")]
Tags = Annotated[
    list[str] | None,
    Option("--tag", metavar="TAG", help="Only fixtures with this tag. Repeatable."),
]
Ids = Annotated[
    list[str] | None, Option("--id", metavar="ID", help="Only this fixture. Repeatable.")
]
Resume = Annotated[
    bool, Option("--resume", help="Go on with an unfinished run; ask only for what is missing.")
]
Cache = Annotated[
    bool, Option("--cache", help="Replay stored answers to unchanged model requests.")
]
MaxCalls = Annotated[int | None, Option(metavar="N", help="Stop after this many calls.")]
MaxCost = Annotated[float | None, Option(metavar="USD", help="Stop once this much is spent.")]
DryRun = Annotated[bool, Option("--dry-run", help="Estimate calls and cost, and call nothing.")]
AsFlow = Annotated[
    bool,
    Option("--prefect", help="Run as a Prefect flow, as it does whenever PREFECT_API_URL is set."),
]
Week = Annotated[
    str | None, Option(metavar="2026-W50", help="An ISO week. By default, the last complete one.")
]
NoSlack = Annotated[bool, Option("--no-slack", help="Do not post to Slack.")]
Json = Annotated[Path | None, Option("--json", metavar="FILE", help="Write the result as JSON.")]
Html = Annotated[Path | None, Option(metavar="FILE", help="Write the report as one HTML file.")]
Markdown = Annotated[
    Path | None, Option(metavar="FILE", help="Write the report as Markdown, as for a pull request.")
]


def wants_flow(prefect: bool) -> bool:
    """Whether `--prefect` is given, or a Prefect server is set."""
    return prefect or bool(os.environ.get("PREFECT_API_URL"))
