"""Markdown, for Prefect's artifacts and for pull requests."""

import os
import re
import sys
from pathlib import Path

from cleargate.limits import MB
from cleargate.model.text import visible
from cleargate.redaction import redact
from cleargate.reports import words
from cleargate.reports.tables import Table, run_tables
from cleargate.runs.run import Run

_ARTIFACT_ROWS = 500
_MARKS = {"CLEAR": "✅", "BLOCKED": "⛔", "INCOMPLETE": "⚠️"}
_SPECIAL = re.compile(r"[\\`*\[\]|~#$!]|(?<![^\W_])_|_(?![^\W_])|^[-+=]")
_NUMBERED = re.compile(r"^(\d+)([.)])(?= |$)")
# GitHub finds mentions, addresses, issue numbers and emoji in the rendered text, escaped or not.
_LINKING = re.compile(r"@|:(?=//|[a-z+][\w+-]*:)|(?<=www)\.|(?:#|\bGH-)(?=\d)", re.IGNORECASE)


def escape(text: str) -> str:
    """Text that makes no markup, link or mention."""
    text = _LINKING.sub("\\g<0>\u200b", visible(redact(text)).strip())
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _NUMBERED.sub(r"\1\\\2", _SPECIAL.sub(r"\\\g<0>", text))


def table_markdown(table: Table) -> str:
    detailed = any(row.details for row in table.rows)
    header = [*table.header, *["Why"] * detailed]
    lines = [_row(header), "|" + "---|" * len(header)] if table.rows else []
    for row in table.rows:
        why = words.shorten(" · ".join(row.details), 600)
        lines.append(_row([*row.cells, *[why] * detailed]))
    parts = [f"### {escape(table.title)}", "\n".join(lines), *map(escape, table.footer)]
    return "\n\n".join(filter(None, parts))


def _row(cells: list[str]) -> str:
    return "| " + " | ".join(map(escape, cells)) + " |"


def run_markdown(run: Run) -> str:
    parts = [
        f"## {_MARKS[run.verdict]} {escape(run.headline)}: {escape(run.subject)}",
        "\n".join(f"- {escape(words.shorten(reason, 700))}" for reason in run.reasons),
        escape(str(run.next_step or "")),
        escape(words.context(run)),
        *map(table_markdown, run_tables(run)),
        "\n".join(f"- {escape(note)}" for note in (*run.notes, run.sensitivity.text)),
        escape(" · ".join(filter(None, (f"Run {run.run_id}", words.usage(run))))),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def fixture_rows(run: Run) -> list[dict[str, object]]:
    return [
        {"id": one.id, "status": one.status, "passes": words.passes(one), "why": one.reasons}
        for one in words.by_urgency(run)[:_ARTIFACT_ROWS]
    ]


LIMIT = MB  # for one step; GitHub drops the whole of a larger summary
_CUT = b"\n\nCut to fit GitHub's limit; the JSON result has it all.\n"


def add_to_step_summary(markdown: str) -> None:
    """Only under GitHub Actions. A failure is a warning: the verdict stands."""
    if not (name := os.environ.get("GITHUB_STEP_SUMMARY")):
        return
    data = b"\n" + markdown.encode()
    try:
        with Path(name).open("ab") as file:
            room = LIMIT - os.fstat(file.fileno()).st_size
            if len(data) > room:
                # At a line's end, so that no character and no escape is split.
                kept = data[: max(0, room - len(_CUT))].rpartition(b"\n")[0]
                data = kept + _CUT if kept else b""
            file.write(data)
        problem = None if data else "it is full"
    except OSError as error:
        problem = error.strerror
    if problem:
        print(f"warning: nothing was added to GITHUB_STEP_SUMMARY: {problem}.", file=sys.stderr)
