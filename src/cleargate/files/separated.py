"""CSV and TSV of any size.

pyarrow parses a block that is plainly well formed. Any other block goes through Python's `csv`,
row by row: pyarrow would let one unclosed quote swallow the rows after it without a word.
"""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cleargate.files.batch import Batch, Columns, locate, of_rows
from cleargate.files.layout import Body, Layout, body_of, is_empty, repeats, split
from cleargate.files.nested import Nested

_CAREFUL_BYTES = 64 * 1024
_QUOTE = ord('"')
_NEWLINE = ord("\n")


def read_separated(file: IO[bytes], columns: Columns | None, where: str) -> Iterator[Batch]:
    """Yields the named columns; with None, all that have a name."""
    body = body_of(file, columns or (), where)
    header = body.layout.header.cells
    nested = Nested(header, columns or dict.fromkeys(filter(None, header), "the header"))
    return nested.opened(_batches(body, nested.columns, where), where)


def _batches(body: Body, columns: Columns, where: str) -> Iterator[Batch]:
    layout, line, blocks = body
    indexes = locate(layout.header.cells, columns, f"{where}:{layout.header.line}")
    parser = _Parser(layout, columns, indexes, where)
    rest = b""
    for block in blocks:
        pieces = [block]
        while pieces:
            data = rest + (piece := pieces.pop())
            parsed = parser.quickly(data, line)
            # Halving closes in on a bad row, so that the rows around it keep the fast way.
            if not parsed and (cut := piece.rfind(b"\n", 0, len(piece) // 2) + 1) > _CAREFUL_BYTES:
                pieces += [piece[cut:], piece[:cut]]
                continue
            batch, rest = parsed or parser.carefully(data, line, last=False)
            line += _lines(data) - _lines(rest)
            yield batch
    if rest:
        yield parser.carefully(rest, line, last=True)[0]


@dataclass(frozen=True)
class _Parser:
    """Parses a block into a batch, and returns with it the start of a row that was cut in two."""

    layout: Layout
    columns: Columns
    indexes: list[int]
    where: str

    def quickly(self, data: bytes, line: int) -> tuple[Batch, bytes] | None:
        """Parse with pyarrow. None if the block has anything that it might misread."""
        separator, header = self.layout.separator, self.layout.header.cells
        if self.layout.padded or not separator.isascii():
            return None
        if b"\xef" in data and codecs.BOM_UTF8 in data:
            return None
        quoted = b'"' in data
        end = _end_of_rows(data, ord(separator)) if quoted else len(data)
        if not end:
            return None
        read = [str(index) for index in dict.fromkeys(self.indexes)]
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(data).slice(0, end),
                pyarrow.csv.ReadOptions(
                    column_names=[str(index) for index in range(len(header))],
                    block_size=end + 1,
                    use_threads=False,
                ),
                pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=quoted),
                pyarrow.csv.ConvertOptions(
                    include_columns=read,
                    column_types=dict.fromkeys(read, pa.string()),
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        arrays = [table[str(index)].combine_chunks() for index in self.indexes]
        first = pc.ascii_lower(pc.ascii_trim_whitespace(arrays[0]))
        odd = pc.is_in(first, pa.array(["", header[self.indexes[0]].lower()]))
        for cells in zip(*(array.filter(odd).to_pylist() for array in arrays), strict=True):
            if is_empty(cells) or repeats(cells, [header[index] for index in self.indexes]):
                return None
        again = cache(partial(self.carefully, data, line, last=False))
        named = dict(zip(self.columns, arrays, strict=True))
        return Batch(named, lambda row: again()[0].place(row)), data[end:]

    def carefully(self, data: bytes, line: int, *, last: bool) -> tuple[Batch, bytes]:
        """Parse row by row with `csv`, and list the rows that are broken."""
        width = len(self.layout.header.cells)
        found = split(data.decode(), line, self.layout, is_last=last)
        faults = dict.fromkeys(found.unclosed, "a quote does not close")
        rows, places = [], []
        for row in found.rows:
            if "".join(row.cells[width:]).strip():
                faults[row.line] = f"{len(row.cells)} cells for {width} columns"
            else:
                cells = row.cells + [""] * (width - len(row.cells))
                rows.append([cells[index] for index in self.indexes])
                places.append(f"{self.where}:{row.line}")
        broken = [f"{self.where}:{number}: {fault}" for number, fault in sorted(faults.items())]
        return of_rows(self.columns, rows, places, broken), found.rest.encode()


def _end_of_rows(data: bytes, separator: int) -> int:
    """Where the last whole row ends; or 0, unless every quote is at a cell's edge or doubled."""
    octets = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(octets == _QUOTE)
    edge = np.zeros(256, bool)
    edge[[separator, _QUOTE, _NEWLINE]] = True
    # Before a quote at 0 comes, by wrapping round, the block's last line end.
    if not (edge[octets[quotes[::2] - 1]].all() and edge[octets[quotes[1::2] + 1]].all()):
        return 0
    end = len(data)
    while (before := int(np.searchsorted(quotes, end))) % 2:
        end = data.rfind(b"\n", 0, int(quotes[before - 1])) + 1
    return end


def _lines(data: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == _NEWLINE))
