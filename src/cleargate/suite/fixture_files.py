"""Finds the fixtures in a suite's files, whatever their format."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from cleargate import limits
from cleargate.errors import InputError, located, suggest
from cleargate.files.counting import too_many_fixtures
from cleargate.files.document import Document, Location
from cleargate.files.packed import format_suffix
from cleargate.files.rows import read_files
from cleargate.files.table import Table
from cleargate.model.record import require_format
from cleargate.suite.flat import COLUMNS, Spelling

DOCUMENTS = (".yaml", ".yml", ".json", ".jsonl", ".ndjson")
TABLES = (".csv", ".tsv", ".txt", ".xlsx")
_FORMATS = (*DOCUMENTS, *TABLES, ".parquet")
_FILE_KEYS = ("fixtures", "format", "version", "description", "$schema")


class Found(NamedTuple):
    """A fixture in the nested spelling, not yet validated."""

    value: dict[str, Any]
    document: Document
    at: Location
    home: Path | None = None
    """The folder of the files that it attaches, if that is not its own file's."""

    def where(self) -> str:
        return self.document.where(self.at)


def find_fixtures(suite: Document, entries: tuple[Any, ...], spelling: Spelling) -> list[Found]:
    """The fixtures that a suite's `fixtures` entries hold or name, in order."""
    found: list[Found] = []
    for number, entry in enumerate(entries):
        at = ("fixtures", number)
        if isinstance(entry, str):
            path = suite.path.parent / entry
            with located(partial(suite.where, at)):
                in_file = _in_file(path, spelling)
            if not in_file:
                fix = "Add one with an id, an input and what to expect."
                raise InputError("the file holds no fixtures.", fix, path)
            found += in_file
        else:
            found.append(_found(entry, suite, at, spelling))
        if len(found) > limits.FIXTURES:
            raise too_many_fixtures(suite.where(at))
    return found


def _in_file(path: Path, spelling: Spelling) -> list[Found]:
    if not path.is_dir() and format_suffix(path.name) not in (*_FORMATS, ".zip"):
        fix = f"Use one of: {', '.join(_FORMATS)}."
        raise InputError(f"{path.name} is not in a format that holds fixtures.", fix)
    found = []
    for file in read_files(path, COLUMNS):
        if isinstance(file, Table):
            found += _in_table(file, spelling)
        else:
            found += _in_document(file, spelling)
    return found


def _in_document(document: Document, spelling: Spelling) -> list[Found]:
    items, at = document.value or [], ()
    if isinstance(items, dict) and "fixtures" in items:
        require_format(items.get("format"), document.path)
        for key in items:
            if key not in _FILE_KEYS:
                cause = f"unknown key {key!r}."
                raise InputError(cause, suggest(key, _FILE_KEYS), document.where([key]))
        items, at = items["fixtures"] or [], ("fixtures",)  # type: ignore[assignment]
    if not isinstance(items, list):
        fix = "Start each fixture with '- id: …'."
        raise InputError("this is not a list of fixtures.", fix, document.where(at))
    return [_found(item, document, (*at, n), spelling) for n, item in enumerate(items)]


def _found(item: Any, document: Document, at: Location, spelling: Spelling) -> Found:
    with located(lambda: document.where(at)):
        if not isinstance(item, dict):
            raise InputError("this is not a fixture.", "Write a mapping with id, input and expect.")
        return Found(spelling.nested(item), document, at)


def _in_table(table: Table, spelling: Spelling) -> list[Found]:
    document = Document(table.path, None, lines=[row.line for row in table.rows])
    names = spelling.columns(table)
    found = []
    for number, row in enumerate(table.rows):
        one = Found({}, document, (number,))
        found.append(one)
        with located(one.where):
            one.value.update(spelling.row(table, names, row.cells, row.line))
    return found
