"""CSV and TSV of any size.

pyarrow parses a block that is plainly well formed. Any other block goes through Python's `csv`,
row by row: pyarrow would let one unclosed quote swallow the rows after it without a word.
"""

import codecs
import csv
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cleargate import limits
from cleargate.files.batch import Batch, Columns, locate, of_rows
from cleargate.files.layout import Layout, is_empty, repeats, sniff
from cleargate.files.nested import Nested
from cleargate.files.text import read_blocks

_HEAD_BYTES = 256 * 1024
_CAREFUL_BYTES = 64 * 1024
_QUOTE = ord('"')
_NEWLINE = ord("\n")


def read_separated(file: IO[bytes], columns: Columns | None, where: str) -> Iterator[Batch]:
    """Yields the named columns; with None, all that have a name."""
    blocks = read_blocks(file, where)
    head = next(blocks, b"")
    layout = sniff(head[:_HEAD_BYTES].decode(errors="ignore"), columns or (), where)
    columns = columns or dict.fromkeys(filter(None, layout.header.cells), "the header")
    nested = Nested(layout.header.cells, columns)
    return nested.opened(_batches(head, blocks, layout, nested.columns, where), where)


def _batches(
    head: bytes, blocks: Iterator[bytes], layout: Layout, columns: Columns, where: str
) -> Iterator[Batch]:
    indexes = locate(layout.header.cells, columns, f"{where}:{layout.header.line}")
    parser = _Parser(layout, columns, indexes, where)
    line = layout.header.line + 1 + "".join(layout.header.cells).count("\n")
    head = b"".join(head.split(b"\n", line - 1)[line - 1 :])
    rest = b""
    for block in chain([head], blocks):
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
        header = self.layout.header.cells
        lines = [f"{text}\n" for text in data.decode().split("\n")[:-1]]
        rows, places, broken = [], [], []
        at = 0
        while at < len(lines):
            start = at
            reader = csv.reader(
                map(lines.__getitem__, range(start, len(lines))),
                delimiter=self.layout.separator,
                skipinitialspace=self.layout.padded,
                strict=True,
            )
            try:
                for cells in reader:
                    place, at = f"{self.where}:{line + at}", start + reader.line_num
                    if is_empty(cells) or repeats(cells, header):
                        continue
                    if "".join(cells[len(header) :]).strip():
                        broken.append(f"{place}: {len(cells)} cells for {len(header)} columns")
                    else:
                        cells += [""] * (len(header) - len(cells))
                        rows.append([cells[index] for index in self.indexes])
                        places.append(place)
            except csv.Error:
                cut_off = start + reader.line_num == len(lines) and not last
                if cut_off and sum(map(len, lines[at:])) <= limits.ROW_BYTES:
                    break
                broken.append(f"{self.where}:{line + at}: a quote does not close")
                at += 1
        return of_rows(self.columns, rows, places, broken), "".join(lines[at:]).encode()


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
