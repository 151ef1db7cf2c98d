"""Where a command's result goes: to the terminal, and to the files that its flags name."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cleargate.errors import InputError

if TYPE_CHECKING:
    from pydantic import BaseModel

    from cleargate.reports.report import Report


def require_writable(*paths: Path | None) -> None:
    for path in filter(None, paths):
        existing = next(place for place in (path, *path.absolute().parents) if place.exists())
        if (existing is path) == existing.is_dir() or not os.access(existing, os.W_OK):
            fix = "Name a file in a folder that you may write to."
            raise InputError("no file can be written there.", fix, path)


@dataclass(frozen=True)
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
