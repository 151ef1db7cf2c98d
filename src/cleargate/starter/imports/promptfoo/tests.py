"""Finds promptfoo's tests in a config, and in the YAML, JSON and table files that it names."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cleargate.errors import InputError, place
from cleargate.files.document import read_document
from cleargate.files.table import read_table
from cleargate.starter.imports.found import Imported, listed
from cleargate.starter.imports.promptfoo.assertions import from_cell
from cleargate.starter.imports.promptfoo.references import matching_files
from cleargate.suite.fixture_files import DOCUMENTS, TABLES


def read_tests(
    file: Path, found: Imported, named_by: tuple[Path, ...] = ()
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields each test after its place."""
    if file.suffix.lower() in TABLES:
        table = read_table(file, ("expected", "__expected"))
        for row in table.rows:
            yield place(file, row.line), _of_row(dict(zip(table.header, row.cells, strict=True)))
        return
    document = read_document(file)
    entries = document.value
    at: tuple[str, ...] = ()
    if isinstance(entries, dict) and not named_by:
        entries = entries.get("tests")
        at = ("tests",)
    named_by = (*named_by, file.resolve())
    for index, entry in enumerate(listed(entries)):
        where = document.where((*at, index) if isinstance(entries, list) else at)
        if isinstance(entry, dict) and "path" not in entry:
            yield where, entry
            continue
        name = str(entry["path"] if isinstance(entry, dict) else entry)
        files = matching_files(name, file.parent, where)
        if not files or any(path.suffix.lower() not in TABLES + DOCUMENTS for path in files):
            found.leave(where, f"the tests of {name}", "it names no YAML, JSON or table file")
            continue
        for path in files:
            if path.resolve() in named_by:
                fix = "Name only other files of tests."
                raise InputError(f"the tests of {name} include themselves.", fix, where)
            yield from read_tests(path, found, named_by)


def _of_row(row: dict[str, str]) -> dict[str, Any]:
    test: dict[str, Any] = {"vars": {}, "assert": [], "options": {}}
    for column, cell in row.items():
        name = column.lstrip("_").lower()
        if not column.startswith(("__", "_expected")):  # with one _, it is a common slip
            test["vars"][column] = cell
        elif not cell.strip() or name.startswith(("metadata", "metric")):
            continue
        elif name.startswith("expected"):
            test["assert"].append(from_cell(cell))
        elif name in ("prefix", "suffix"):
            test["options"][name] = cell
        else:
            test[name] = cell
    return test
