"""What a command shows: its progress, then its result, on the terminal and in files."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from cleargate.errors import InputError
from cleargate.model.value import value_class

if TYPE_CHECKING:
    from pydantic import BaseModel

    from cleargate.reports.report import Report


def require_writable(*paths: Path | None) -> None:
    for path in paths:
        if path and not _is_writable(path):
            fix = "Name a file in a folder that you may write to."
            raise InputError("no file can be written there.", fix, path)


def _is_writable(path: Path) -> bool:
    if path.exists():
        return not path.is_dir() and os.access(path, os.W_OK)
    nearest = next(parent for parent in path.absolute().parents if parent.exists())
    return nearest.is_dir() and os.access(nearest, os.W_OK)


@value_class
class Outputs:
    """Make it before any call is paid for: it refuses a file that cannot be written."""

    json: Path | None = None
    html: Path | None = None
    markdown: Path | None = None
    has_step_summary: bool = False
    """Under GitHub Actions, the Markdown also goes to the job's page."""

    def __post_init__(self) -> None:
        require_writable(self.json, self.html, self.markdown)

    def show(
        self, report: "Report", result: "BaseModel | None" = None, remarks: Iterable[str] = ()
    ) -> None:
        """`remarks` are for the terminal alone, such as what became of a post."""
        from cleargate.reports.terminal import Terminal, print_report

        print_report(report)
        Terminal().lines(list(remarks), "dim")
        self.write(report, result)

    def write(
        self, report: "Report", result: "BaseModel | None", appendix: Iterable["Report"] = ()
    ) -> None:
        """The Markdown goes on with the reports in `appendix`."""
        from cleargate.files.text import write_output
        from cleargate.redaction import redact_json

        if self.json and result:
            write_output(self.json, redact_json(result.model_dump_json(indent=2)) + "\n")
        has_summary = self.has_step_summary and os.environ.get("GITHUB_STEP_SUMMARY")
        if self.markdown or has_summary:
            from cleargate.reports.markdown import add_to_step_summary, report_markdown

            markdown = "\n".join(map(report_markdown, [report, *appendix]))
            if has_summary:
                add_to_step_summary(markdown)
            if self.markdown:
                write_output(self.markdown, markdown)
        if self.html:
            from cleargate.reports.html.site import report_html

            write_output(self.html, report_html(report))


@contextmanager
def showing_progress(label: str = "Drawing") -> Iterator[None]:
    """On standard error: warnings before the first call, and a progress bar if it is a terminal."""
    from cleargate.model.text import visible
    from cleargate.redaction import redact
    from cleargate.runs.answers import listening, warner

    warned: set[str] = set()

    def warn(line: str) -> None:
        if line not in warned:  # a release makes two runs, which have the same warnings
            warned.add(line)
            print(f"Warning: {visible(redact(line))}", file=sys.stderr, flush=True)

    with listening(warner, warn), _bar(label):
        yield


@contextmanager
def _bar(label: str) -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from rich import progress
    from rich.console import Console

    from cleargate.runs.answers import listener, listening

    bar = progress.Progress(
        progress.SpinnerColumn(),
        progress.TextColumn(label),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    )
    task = bar.add_task(label, total=None)

    def show(done: int, total: int) -> None:
        if not bar.live.is_started:  # not sooner: a model's download has a bar of its own
            stack.enter_context(bar)
        bar.update(task, completed=done, total=total)

    with ExitStack() as stack, listening(listener, show):
        yield
