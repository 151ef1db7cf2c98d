"""Resolves what a promptfoo config refers to: `file://`, `$ref`, files of tests, and variables."""

import glob
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeGuard

from cleargate.errors import InputError, place
from cleargate.files.document import read_document
from cleargate.files.table import read_table
from cleargate.files.text import read_text
from cleargate.model.value import value_class
from cleargate.starter.imports.imported_suite import ImportedSuite, NotCarried, listed
from cleargate.starter.imports.promptfoo.assertions import from_cell
from cleargate.suite.fixture_files import DOCUMENTS, TABLES
from cleargate.suite.template import JINJA, noticed
from cleargate.traces.values import mapping

FILE = "file://"
_TEXTS = (".txt", ".md", ".j2", ".html")
_MOST_LINKS = 20

_PLACEHOLDER = re.compile(r"\{\{(.+?)\}\}")
_OPEN_QUOTE = re.compile(r"""(?:[^'"`]|(['"`])(?:\\.|(?!\1)[^\\])*+\1)*+(['"`]?)""")


def is_file(value: Any) -> TypeGuard[str]:
    return isinstance(value, str) and value.startswith(FILE)


def file_name(reference: str, where: str | Path) -> str:
    """Returns what follows `file://`. Raises InputError if that cannot name a file."""
    name = reference.removeprefix(FILE)
    if not Path(name.strip()).name or not name.isprintable() or len(name.encode()) > 255:
        fix = "Write a file's path, as in file://tests.csv."
        raise InputError(f"{reference[:80]!r} names no file.", fix, where)
    return name


def _matching_files(reference: str, folder: Path, where: str | Path) -> list[Path]:
    """Returns the files of a path, or of a pattern with `*`."""
    path = folder / file_name(reference, where)
    if path.is_file():
        return [path]
    pattern = Path(glob.escape(str(folder))) / reference.removeprefix(FILE)
    names = glob.glob(str(pattern), recursive=True)  # noqa: PTH207
    return sorted(Path(name) for name in names)


@value_class
class Config:
    path: Path
    value: dict[str, Any]

    def load(self, value: Any) -> Any:
        """Returns what `file://` or `$ref` names, or else the value itself. Raises NotCarried."""
        value = self._followed(value)
        if isinstance(value, str) and re.fullmatch(r"package:\S+:\S+", value):
            raise NotCarried(f"{value} is code")
        if not is_file(value):
            return value
        file = self.path.parent / file_name(value, self.path)
        if file.suffix.lower() in DOCUMENTS:
            return read_document(file).value
        if file.suffix.lower() in _TEXTS:
            return read_text(file).strip()
        raise NotCarried(f"{value} is not a text file")

    def _followed(self, value: Any) -> Any:
        for _ in range(_MOST_LINKS):
            reference = mapping(value).get("$ref")
            if not isinstance(reference, str):
                return value
            value = self.value if reference.startswith("#/") else None
            for key in reference.split("/")[1:]:
                value = mapping(value).get(key)
            if value is None:
                raise NotCarried(f"{reference} is not in this file")
        raise InputError(f"{reference} refers to itself.", "Remove that $ref.", self.path)


def read_tests(
    file: Path, suite: ImportedSuite, named_by: tuple[Path, ...] = ()
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields the place and the keys of each test. `named_by` are the files that led here."""
    if file.suffix.lower() in TABLES:
        table = read_table(file, ("expected", "__expected"))
        for row in table.rows:
            cells = dict(zip(table.header, row.cells, strict=True))
            yield place(file, row.line), _test_in_row(cells)
        return
    document = read_document(file)
    entries = document.value
    at: tuple[str | int, ...] = ()
    if isinstance(entries, dict) and not named_by:
        entries = entries.get("tests")
        at = ("tests",)
    named_by = (*named_by, file.resolve())
    for index, entry in enumerate(listed(entries)):
        keys = (*at, index) if isinstance(entries, list) else at
        where = document.where(keys)
        if isinstance(entry, dict) and "path" not in entry:
            yield where, entry
            continue
        name = str(mapping(entry).get("path", entry))
        files = _matching_files(name, file.parent, where)
        if not files or any(path.suffix.lower() not in TABLES + DOCUMENTS for path in files):
            suite.leave_out(where, f"the tests of {name}", "it names no YAML, JSON or table file")
            continue
        for path in files:
            if path.resolve() in named_by:
                fix = "Name only other files of tests."
                raise InputError(f"the tests of {name} include themselves.", fix, where)
            yield from read_tests(path, suite, named_by)


def _test_in_row(row: dict[str, str]) -> dict[str, Any]:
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


def filled(value: Any, variables: dict[str, Any]) -> Any:
    """Returns a text with the variables in their places, or any other value unchanged."""
    if not isinstance(value, str) or not re.search(r"\{[{%]", value):
        return value
    unlike: list[Any] = []  # lists, objects and the like, which JavaScript writes in another way
    token = noticed.set(unlike)
    try:
        text = JINJA.from_string(value).render(variables)
    except Exception as error:  # a template can raise whatever its expressions raise
        raise NotCarried(f"its template cannot be filled ({error})") from None
    finally:
        noticed.reset(token)
    if unlike:
        raise NotCarried("its template writes a value that is neither text nor a number")
    return text


def filled_variable(value: Any, variables: dict[str, Any]) -> Any:
    """Returns a variable, filled in if it names other variables. Other braces are only text."""
    if not isinstance(value, str):
        return value
    named = set(re.findall(r"\{\{\s*(\w+)", value))
    if named & {"env", *variables}:
        return filled(value, variables)
    return value


def filled_code(code: str, variables: dict[str, Any]) -> str:
    """As `filled`, but a variable between quotes stays text, whatever quotes it holds itself."""

    def escaping(placeholder: re.Match[str]) -> str:
        line_so_far = code[: placeholder.start()].rpartition("\n")[2]
        opened = _OPEN_QUOTE.match(_PLACEHOLDER.sub("", line_so_far))
        if not opened or not opened[2]:
            return placeholder[0]
        expression, quote = placeholder[1].strip("-"), opened[2]
        return f"{{{{ _between_quotes(({expression}), {quote!r}) }}}}"

    template = _PLACEHOLDER.sub(escaping, code)
    return str(filled(template, variables | {"_between_quotes": _between_quotes}))


def _between_quotes(value: Any, quote: str) -> Any:
    """Returns a text that cannot end its string. Escapes that it has already are kept."""
    if not isinstance(value, str):
        return value
    escapes = {"\n": r"\n", "\r": r"\r", "\\": r"\\", quote: "\\" + quote}
    if quote == "`":
        escapes["$"] = r"\$"
    return re.sub(r"\\.|[\s\S]", lambda match: escapes.get(match[0], match[0]), value)
