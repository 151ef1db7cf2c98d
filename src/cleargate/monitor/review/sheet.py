"""Exports the review queue as a sheet that people fill in, and imports it again."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from cleargate.errors import InputError, place, suggest
from cleargate.files.cells import key
from cleargate.files.table import TableFile, read_table
from cleargate.files.text import write_output
from cleargate.model.text import plural, visible
from cleargate.model.value import value_class
from cleargate.monitor.review import queue
from cleargate.monitor.review.decisions import (
    Review,
    ReviewDecision,
    Reviewing,
    reviewing,
    save_decisions,
)
from cleargate.monitor.review.listing import QueueEntry
from cleargate.monitor.review.paths import Paths
from cleargate.monitor.review.queue import QueuedExecution
from cleargate.suite.load import Suite

ANSWERS = ("decision", "right_path", "note", "by")
PHRASES = ("must_say", "must_not_say")
"""Further columns to fill in, where answers are judged."""
_WORDS = dict.fromkeys(("agree", "agreed", "yes", "y", "true", "good"), True)
_WORDS |= dict.fromkeys(("disagree", "disagreed", "no", "n", "false", "bad"), False)
_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_LONGEST_CELL = 32_000  # Excel spills a longer one into the next row
_MOST_FAULTS = 20
# With any apostrophes before it, so that one which a person wrote comes back too.
_FORMULA = re.compile(r"'*\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")


@value_class
class ImportedSheet:
    recorded: tuple[ReviewDecision, ...]
    unchanged: int
    blank: int


def columns_to_fill(paths: Paths, entries: Sequence[QueueEntry]) -> list[str]:
    columns: list[str] = list(ANSWERS)
    if not paths.name:
        columns.remove("right_path")
    if any(paths.judges_answer(entry.item) for entry in entries):
        columns += PHRASES
    return columns


def export_sheet(
    entries: Sequence[QueueEntry], path: Path, to_fill: Sequence[str] = ANSWERS
) -> None:
    """Writes the entries to a new file. An existing one may hold reviews, so it is refused."""
    if path.suffix.lower() not in _SEPARATORS:
        fix = "End the name in .csv or .tsv. A spreadsheet opens it, and may save it as XLSX."
        raise InputError("a sheet is written as CSV or TSV.", fix, path)
    if path.exists():
        fix = "Import it and remove it, or choose another name."
        raise InputError("the file exists, and may hold reviews.", fix, path)
    rows = [_row(entry) for entry in entries]
    unshown = {*ANSWERS, *PHRASES}
    if "right_path" not in to_fill:
        unshown |= {"path", "confidence"}
    shown = dict.fromkeys(name for row in rows for name in row if name not in unshown)
    text = io.StringIO()
    writer = csv.DictWriter(
        text,
        [*shown, *to_fill],
        extrasaction="ignore",
        delimiter=_SEPARATORS[path.suffix.lower()],
        quoting=csv.QUOTE_ALL,
    )
    writer.writeheader()
    writer.writerows({name: _disarmed(cell) for name, cell in row.items()} for row in rows)
    write_output(path, text.getvalue().encode("utf-8-sig"))  # without the mark, Excel misreads it


def _row(entry: QueueEntry) -> dict[str, str]:
    item, decision = entry.item, entry.decision
    row = {"ref": item.ref, "id": item.name, "why": entry.why, "version": item.version}
    row |= {
        f"segment.{name}": value for name, value in item.segments.items() if name not in item.inputs
    }
    row |= {f"input.{name}": value for name, value in item.inputs.items()}
    texts = {"live_path": item.live_path, "live_answer": item.live_output}
    texts |= {"answer": item.output, "violation": item.violation}
    row |= {name: text for name, text in texts.items() if text}
    row = {name: _fitted(cell) for name, cell in row.items()}
    row["path"] = item.path
    row["confidence"] = "" if item.confidence is None else f"{item.confidence:g}"
    if decision:
        row["decision"] = "agree" if decision.agree else "disagree"
        row["right_path"] = "" if decision.agree else decision.right_path
        row |= {"note": decision.note, "by": decision.by}
        row |= {"must_say": decision.must_say, "must_not_say": decision.must_not_say}
    return row


def _fitted(cell: str) -> str:
    cell = visible(cell.replace("\r\n", "\n"), lines=True)
    more = "… (`cleargate review show` has the rest)"
    return cell if len(cell) <= _LONGEST_CELL else cell[:_LONGEST_CELL] + more


def _disarmed(cell: str) -> str:
    """Returns the cell with an apostrophe before what a spreadsheet would run as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def _as_written(cell: str) -> str:
    """Returns the cell without the apostrophe that `_disarmed` added."""
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def import_sheet(
    suite: Suite, path: Path, by: str = "", *, change: bool = False, new_path: bool = False
) -> ImportedSheet:
    """Records every filled row, or none. `by` signs the rows that have no name.

    Without `change`, a row may not alter a review: an old sheet would undo a newer one.
    """
    needed = ["ref", *columns_to_fill(Paths(suite), ())]
    rows = _rows(read_table(path, needed), needed)
    refs, faults = _refs(rows, queue.queued(suite.store))
    executions = queue.load(suite.store, refs.values())
    made: dict[str, tuple[int, ReviewDecision]] = {}
    with reviewing(suite) as checker:
        for line, ref in refs.items():
            try:
                new = _decision(checker, rows[line], executions[ref], by, new_path)
                if new is None:
                    continue
                first_line, twin = made.setdefault(ref, (line, new))
                if not _same(twin, new):
                    raise InputError(
                        f"line {first_line} reviews {ref} differently.", "Keep one of them."
                    )
                old = checker.decided.get(ref)
                if old and not change and not _same(old, new):
                    cause = f"{old.by} has already reviewed {ref}, and this row differs."
                    raise InputError(cause, "Clear the row, or add --replace.")
            except InputError as error:
                faults[line] = error
        if faults:
            raise _refusal(path, faults)
        fresh = [new for ref, (_, new) in made.items() if not _same(checker.decided.get(ref), new)]
        save_decisions(suite.store, fresh)
    blank = sum(not _filled(row) for row in rows.values())
    return ImportedSheet(tuple(fresh), len(made) - len(fresh), blank)


def _refs(
    rows: Mapping[int, Mapping[str, str]], known: set[str]
) -> tuple[dict[int, str], dict[int, InputError]]:
    """Returns, by line, the execution that each row names, and why a filled row names none."""
    weeks = sorted({queue.week_of_ref(ref) for ref in known})
    faults: dict[int, InputError] = {}
    refs = {}
    for line, row in rows.items():
        try:
            if row["ref"]:
                refs[line] = queue.resolve_ref(row["ref"], known, weeks)
            elif _filled(row):
                raise InputError("the row has no ref.", "Copy it from a fresh export.")
        except InputError as error:
            if _filled(row):
                faults[line] = error
    return refs, faults


def _rows(table: TableFile, needed: Sequence[str]) -> dict[int, dict[str, str]]:
    """Returns each row by its line. A missing column is refused, as its answers would be lost."""
    names = [key(name) for name in table.header]
    for name in needed:
        if name not in names:
            fix = f"Keep the columns that `cleargate review export` wrote. {suggest(name, names)}"
            where = place(table.path, table.header_line)
            raise InputError(f"the sheet has no column {name!r}.", fix, where)
    if not table.rows:
        raise InputError("the sheet has no rows.", "Check that it was saved whole.", table.path)
    blank = dict.fromkeys((*ANSWERS, *PHRASES), "")
    return {
        row.line: blank | dict(zip(names, map(_as_written, row.cells), strict=True))
        for row in table.rows
    }


def _filled(row: Mapping[str, str]) -> bool:
    """Returns whether the row holds a review. A name is none: people fill it down beforehand."""
    return any(row[name] for name in (*ANSWERS, *PHRASES) if name != "by")


def _decision(
    checker: Reviewing, row: Mapping[str, str], execution: QueuedExecution, by: str, new_path: bool
) -> ReviewDecision | None:
    if row.get("path") and key(row["path"]) != key(execution.path):
        cause = (
            f"the path is {row['path'][:80]!r}, but the execution took {execution.path or 'none'}."
        )
        raise InputError(cause, "Restore it, and put the right one in right_path.")
    if not _filled(row):
        return None
    agree = _WORDS.get(key(row["decision"]))
    if agree is None:
        given = repr(row["decision"][:80]) if row["decision"] else "blank"
        fix = "Write agree or disagree." if checker.paths.name else "Write good or bad."
        raise InputError(f"the decision is {given}.", fix)
    texts = {name: row[name] for name in ("right_path", "note", *PHRASES)}
    return checker.decision_on(
        execution, Review(agree, row["by"] or by, new_path=new_path, **texts)
    )


def _same(old: ReviewDecision | None, new: ReviewDecision) -> bool:
    return old is not None and replace(new, at=old.at) == old


def _refusal(path: Path, faults: Mapping[int, InputError]) -> InputError:
    lines = [f"  line {line}: {error.cause} {error.fix}" for line, error in sorted(faults.items())]
    if len(lines) > _MOST_FAULTS:
        lines[_MOST_FAULTS:] = [f"  and {len(lines) - _MOST_FAULTS:,} more"]
    count = plural(len(faults), "row")
    cause = "\n".join([f"{count} cannot be used, so nothing was imported:", *lines])
    return InputError(cause, "Fix the sheet, and import it again.", path)
