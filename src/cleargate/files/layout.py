"""Finds the table in a file: its separator, and its header below any title rows."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from statistics import median_low

from cleargate import limits
from cleargate.errors import InputError
from cleargate.files.cells import key

HEAD_ROWS = 50
"""The header is looked for in this many rows that are not empty."""

_SEPARATORS = ",;\t|"
_DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)
_header_key = lru_cache(maxsize=1024)(key)

csv.field_size_limit(max(csv.field_size_limit(), limits.FILE_BYTES))


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    separator: str
    padded: bool
    """A space follows each separator, and is no part of the cell."""
    header: Row


def sniff(head: str, wanted: Collection[str], where: str) -> Layout:
    """The layout of separated text that starts with `head`, whose lines end in `\\n`."""
    declared = _DECLARED.match(head)
    choices = []
    for separator in declared[1] if declared else _SEPARATORS:
        rows = split(io.StringIO(head), separator, padded=True, strict=False, where=where)
        first = list(islice((row for row in rows if row.line > bool(declared)), HEAD_ROWS))
        header = find_header(first, wanted, where)
        below = [row for row in first if row.line >= header.line]
        even = sum(len(row.cells) == len(header.cells) for row in below) / len(below)
        width = _extent(header)
        choices.append(((hits(header, wanted), width > 1, even, width), separator, header))
    _, separator, header = max(choices, key=lambda choice: choice[0])
    written = head.split("\n", header.line)[header.line - 1]
    padded = 0 < written.count(f"{separator} ") >= _extent(header) - 1
    return Layout(separator, padded, header)


def split(
    lines: Iterable[str], separator: str, *, padded: bool, strict: bool, where: str
) -> Iterator[Row]:
    """The rows that are not empty, each with the line that it starts on."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=padded, strict=strict)
    line = 1
    try:
        for cells in reader:
            if not is_empty(cells):
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(
            "a quote that opens a cell in this row does not close at the cell's end.",
            'Put quotes around the whole cell, and write each quote inside it twice ("").',
            f"{where}:{line}",
        ) from None


def is_empty(cells: Sequence[str]) -> bool:
    """Whether a row is blank, or is the code fence around a table pasted from a chat."""
    text = "".join(cells).strip()
    return not text or (text.startswith("```") and re.fullmatch(r"```\w{0,9}", text) is not None)


def find_header(rows: Sequence[Row], wanted: Collection[str], where: str) -> Row:
    """The first row that names the most wanted columns; failing that, the first of full width."""
    if not rows:
        raise InputError("the file is empty.", "Save or export it again, with a header.", where)
    usual = median_low(_extent(row) for row in rows)
    header = max(rows, key=lambda row: (hits(row, wanted), _extent(row) >= usual))
    return Row(header.line, [cell.replace("\ufeff", "").strip() for cell in header.cells])


def hits(row: Row, wanted: Collection[str]) -> int:
    """How many of the wanted column names the row holds."""
    return len({key(name) for name in wanted} & {key(cell[:200]) for cell in row.cells})


def repeats(cells: Sequence[str], header: Sequence[str]) -> bool:
    """Whether a row is the header again, as in exports that were joined end to end."""
    if len(cells) < len(header):
        return False
    for cell, name in zip(cells, header, strict=False):
        if len(cell) > len(name) + 8 or key(cell).strip('"') != _header_key(name):
            return False
    return True


def require_distinct(header: Sequence[str], where: str, only: Collection[str] = ()) -> None:
    """Refuse two columns of one name: among all, or among those whose keys are in `only`."""
    seen: dict[str, int] = {}
    for number, name in enumerate(header, 1):
        label = key(name)
        if label and (not only or label in only) and seen.setdefault(label, number) != number:
            cause = f"columns {seen[label]} and {number} are both named {name!r}."
            raise InputError(cause, "Rename or remove one of them.", where)


def _extent(row: Row) -> int:
    """The number of the row's last cell that is not blank."""
    return max((number for number, cell in enumerate(row.cells, 1) if cell.strip()), default=0)
