"""Finds the table in a file: its separator, and its header below any title rows."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from statistics import median_low
from typing import IO, NamedTuple

from cleargate import limits
from cleargate.errors import InputError
from cleargate.files.cells import key
from cleargate.files.text import read_blocks

HEAD_ROWS = 50
"""The header is looked for in this many rows that are not empty."""

_HEAD_BYTES = 512 * 1024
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


class Body(NamedTuple):
    layout: Layout
    line: int
    """The number of its first line."""
    blocks: Iterator[bytes]


def sniff(head: str, wanted: Collection[str], where: str) -> Layout:
    """The layout of separated text that starts with `head`, whose lines end in `\\n`."""
    declared = _DECLARED.match(head)
    choices = []
    for separator in declared[1] if declared else _SEPARATORS:
        rows = _loosely_split(head, separator)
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


def _loosely_split(head: str, separator: str) -> Iterator[Row]:
    """Yields the rows that are not empty, whatever is wrong with their quotes."""
    reader = csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=True)
    line = 1
    for cells in reader:
        if not is_empty(cells):
            yield Row(line, cells)
        line = reader.line_num + 1


class Split(NamedTuple):
    rows: list[Row]
    """Without empty ones, and without repeats of the header."""
    unclosed: list[int]
    """The lines on which a quote opens that does not close at its cell's end."""
    rest: str
    """The start of a row that the text's end cut in two."""


def split(text: str, line: int, layout: Layout, *, is_last: bool) -> Split:
    """Returns the rows of whole lines below the header, of which the first has that number."""
    lines = [f"{part}\n" for part in text.split("\n")[:-1]]
    rows, unclosed = [], []
    at = 0
    while at < len(lines):
        start = at
        reader = csv.reader(
            map(lines.__getitem__, range(start, len(lines))),
            delimiter=layout.separator,
            skipinitialspace=layout.padded,
            strict=True,
        )
        try:
            for cells in reader:
                if not (is_empty(cells) or repeats(cells, layout.header.cells)):
                    rows.append(Row(line + at, cells))
                at = start + reader.line_num
        except csv.Error:
            is_cut_off = start + reader.line_num == len(lines) and not is_last
            if is_cut_off and sum(map(len, lines[at:])) <= limits.ROW_BYTES:
                break
            unclosed.append(line + at)
            at += 1
    return Split(rows, unclosed, "".join(lines[at:]))


def body_of(file: IO[bytes], wanted: Collection[str], where: str, longest_line: int = 0) -> Body:
    """Returns the layout of separated text, and what comes below its header."""
    blocks = read_blocks(file, where, longest_line)
    head = next(blocks, b"")
    layout = sniff(head[:_HEAD_BYTES].decode(errors="ignore").lstrip("\ufeff"), wanted, where)
    line = layout.header.line + 1 + "".join(layout.header.cells).count("\n")
    below = b"".join(head.split(b"\n", line - 1)[line - 1 :])
    return Body(layout, line, chain([below], blocks))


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
