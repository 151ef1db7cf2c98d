"""A report as Markdown, for Prefect's artifacts and for pull requests."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from cleargate.limits import MB
from cleargate.model.text import shorten, visible
from cleargate.redaction import redact
from cleargate.reports.diff import changed_words, hunks
from cleargate.reports.report import Case, Cases, Diff, Part, Report, Table

_WHOLE_CASES = 10
_LISTED_CASES = 30
_ROOM = 20_000
"""Characters for the evidence, and half as many for a diff. A comment on GitHub holds 65,536."""
_SIGNS = {"good": "✅ ", "bad": "⛔ ", "warn": "⚠️ ", "plain": ""}
_SPECIAL = re.compile(r"[\\`*\[\]|~#$!]|(?<![^\W_])_|_(?![^\W_])|^[-+=]")
_NUMBERED = re.compile(r"^(\d+)([.)])(?= |$)")
# GitHub finds mentions, addresses, issue numbers and emoji in the rendered text, escaped or not.
_LINKING = re.compile(r"@|:(?=//|[a-z+][\w+-]*:)|(?<=www)\.|(?:#|\bGH-)(?=\d)", re.IGNORECASE)


def escape(text: str) -> str:
    """Returns the text in a form that makes no markup, link or mention."""
    text = _LINKING.sub("\\g<0>\u200b", visible(redact(text)).strip())
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _NUMBERED.sub(r"\1\\\2", _SPECIAL.sub(r"\\\g<0>", text))


def report_markdown(report: Report) -> str:
    blocks = [f"## {_SIGNS[report.tone]}{escape(report.title)}", _bullets(report.lead)]
    for step in report.steps:
        blocks.append(escape(step.text))
        if step.command:
            blocks.append(_fenced(step.command, "sh"))
    blocks.append(_bullets([figure.with_note for figure in report.figures]))
    for section in report.sections:
        content = [block for part in section.filled for block in _blocks(part)]
        if content:
            blocks += [f"### {escape(section.heading)}", *content]
    if report.closing:
        blocks += ["### Notes", _bullets(report.closing)]
    blocks.append(escape(report.context))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _blocks(part: Part) -> Iterator[str]:
    match part:
        case str():
            yield escape(part)
        case Table():
            yield from _table(part)
        case Diff():
            yield _diff(part.before, part.now, context=3, most=_ROOM // 2)
        case Cases():
            yield from _cases(part)


def _cases(cases: Cases) -> Iterator[str]:
    """Yields as many whole cases as there is room for, and then a table of the others."""
    whole, others = cases.in_brief(_WHOLE_CASES, _LISTED_CASES)
    room = _ROOM
    for number, case in enumerate(whole):
        text = "\n\n".join(filter(None, _case(case)))
        room -= len(text)
        if room < 0 and number:
            _, others = cases.in_brief(number, _LISTED_CASES)
            break
        yield text
    if others:
        yield from _table(others)


def _case(case: Case) -> Iterator[str]:
    yield f"#### {escape(' · '.join(filter(None, case.title)))}"
    yield _bullets(case.reasons)
    if case.input:
        yield _fenced("\n".join(case.input_lines), most=_ROOM // 5)
    match case.answers:
        case [before, now]:
            sides = f"From {case.sides[0].title} (-) to {case.sides[-1].title} (+)"
            changes = changed_words(before, now)
            yield escape(f"{sides}: {changes}" if changes else sides)
            yield _diff(before, now, context=len(before), most=_ROOM)
        case [answer]:
            yield _fenced(answer)


def _diff(before: str, now: str, context: int, most: int) -> str:
    lines = ("\n".join(map(str, hunk)) for hunk in hunks(before, now, context))
    return _fenced("\n@@\n".join(lines), "diff", most)


def _table(table: Table) -> Iterator[str]:
    rows = table.rows[: table.most]
    header, cells = list(table.header), [list(row.cells) for row in rows]
    if any(row.details for row in rows):
        header.append("Why")
        for row, row_cells in zip(rows, cells, strict=True):
            row_cells.append(shorten(redact(" · ".join(row.details)), 300))
    yield "\n".join([_row(header), "|" + "---|" * len(header), *map(_row, cells)])
    if left := len(table.rows) - len(rows):
        yield f"{left:,} more; the JSON and the HTML report list them all."


def _row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(map(escape, cells)) + " |"


def _bullets(lines: Sequence[str]) -> str:
    return "\n".join(f"- {escape(shorten(redact(line), 700))}" for line in lines)


def _fenced(text: str, language: str = "text", most: int = _ROOM) -> str:
    """Returns a block of code, whose fence is longer than any in the text."""
    text = visible(redact(text), lines=True)
    if len(text) > most:
        text = f"{text[:most]}\n… The HTML report has the rest."
    fence = "``" + max(re.findall("`+", text), key=len, default="`")
    return f"{fence}{language}\n{text}\n{fence}"


LIMIT = MB  # for one step; GitHub drops the whole of a larger summary
_CUT = b"\n\nCut to fit GitHub's limit; the JSON result has it all.\n"


def add_to_step_summary(markdown: str) -> None:
    """Appends it, if under GitHub Actions. A failure is a warning: the verdict stands."""
    name = os.environ.get("GITHUB_STEP_SUMMARY")
    if not name:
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
