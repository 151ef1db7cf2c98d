"""Every execution's few numbers, and some texts, kept on disk so that memory does not grow."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cleargate.monitor.drift.values import as_text

ENTRY = np.dtype(
    [
        ("key", "u8"),  # the hash of the week and the id
        ("row", "u4"),  # its place in the spool, if its texts are there
        ("cell", "u4"),
        ("second", "i4"),  # since the week's start
        ("confidence", "i4"),
    ]
)
Entries = NDArray[Any]

_BUCKET_BITS = 6
_BUCKETS = 1 << _BUCKET_BITS
_HELD = 250_000
_MOST_UPDATES = 4


class ExecutionIndex:
    """One entry for each execution, filed by the top bits of its key so that duplicates meet."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._held: list[Entries] = []
        self._count = 0
        self._pages: list[NDArray[np.int64]] = []
        self._cells_of_pages: list[NDArray[np.int64]] = []

    def add(self, entries: Entries) -> None:
        self._held.append(entries)
        self._count += len(entries)
        if self._count >= _HELD:
            self._write()

    def distinct(
        self, rank: NDArray[np.int64], cells: NDArray[np.bool_] | None = None
    ) -> Iterator[Entries]:
        """Yields the latest entry of each key, in parts, in the order of the keys.

        `rank` orders the cells, and so breaks a tie in time whatever the order of the rows.
        `cells` says of each cell whether it is wanted; by default all are.
        """
        for entries in self._buckets(cells):
            chosen = entries if cells is None else entries.compress(cells[entries["cell"]])
            chosen = chosen.take(np.argsort(chosen["key"]))
            same = chosen["key"][1:] == chosen["key"][:-1]
            if same.any():
                places = np.flatnonzero(np.append(same, False) | np.append(False, same))
                repeats = chosen[places]
                sort_keys = (
                    repeats["confidence"],
                    rank[repeats["cell"]],
                    repeats["second"],
                    repeats["key"],
                )
                chosen[places] = repeats[np.lexsort(sort_keys)]
                chosen = chosen.compress(np.append(~same, True))
            yield chosen

    def under_shared_keys(self, cells: NDArray[np.bool_]) -> int:
        """Returns how many entries of these cells have a key that came at many different times.
        An execution may be exported twice, and updated in between, but not so often."""
        shared = 0
        for entries in self._buckets(cells):
            chosen = entries.compress(cells[entries["cell"]])
            chosen = chosen.take(np.lexsort((chosen["second"], chosen["key"])))
            is_new = np.ones(len(chosen), bool)
            is_new[1:] = (np.diff(chosen["key"]) != 0) | (np.diff(chosen["second"]) != 0)
            _, times = np.unique(chosen["key"][is_new], return_counts=True)
            shared += int(times[times > _MOST_UPDATES].sum())
        return shared

    def _buckets(self, cells: NDArray[np.bool_] | None) -> Iterator[Entries]:
        if not self._pages:
            yield _joined(self._held)
            return
        self._write()
        held = zip(self._pages, self._cells_of_pages, strict=True)
        pages = [page for page, its_cells in held if cells is None or cells[its_cells].any()]
        for bucket in range(_BUCKETS):
            parts = []
            for page in pages:
                self._file.seek(page[bucket])
                parts.append(self._file.read(page[bucket + 1] - page[bucket]))
            yield np.frombuffer(b"".join(parts), ENTRY)

    def _write(self) -> None:
        entries = _joined(self._held)
        self._held, self._count = [], 0
        buckets = (entries["key"] >> np.uint64(64 - _BUCKET_BITS)).astype(np.uint8)
        ends = np.cumsum(np.bincount(buckets, minlength=_BUCKETS)) * ENTRY.itemsize
        self._pages.append(np.append(0, ends) + self._file.seek(0, 2))
        self._cells_of_pages.append(np.flatnonzero(np.bincount(entries["cell"])))
        self._file.write(entries.take(np.argsort(buckets, kind="stable")).view(np.uint8).data)


class Spool:
    """The texts of the week under test, and of the `scored` lowest keys of every other week."""

    def __init__(self, file: IO[bytes], columns: Sequence[str], week: int, scored: int) -> None:
        self._file, self._week, self._scored = file, week, scored
        self._schema = pa.schema([(name, pa.string()) for name in columns])
        self._writer = pa.ipc.new_file(file, self._schema)
        self._starts = [0]
        self._lowest: dict[int, Entries] = {}

    def add(self, entries: Entries, weeks: Entries, columns: Mapping[str, pa.Array]) -> None:
        """Keeps the texts that may be needed, and notes their places in the entries."""
        wanted = weeks == self._week
        if self._scored:
            for week in np.unique(weeks[~wanted]).tolist():
                rows = np.flatnonzero(weeks == week)
                wanted[rows] = self._among_lowest(week, entries["key"][rows])
        rows = np.flatnonzero(wanted)
        if not len(rows):
            return
        start = self._starts[-1]
        entries["row"][rows] = np.arange(start, start + len(rows))
        self._starts.append(start + len(rows))
        kept = (columns[name] for name in self._schema.names)
        if not wanted.all():
            kept = (column.take(rows) for column in kept)
        self._writer.write(pa.record_batch([as_text(column) for column in kept], self._schema))

    def _among_lowest(self, week: int, keys: Entries) -> NDArray[np.bool_]:
        """Adds these keys to the week's, and returns which of them are among its lowest so far."""
        lowest = self._lowest.get(week, keys[:0])
        contenders = keys[keys < lowest[-1]] if len(lowest) == self._scored else keys
        lowest = np.union1d(lowest, contenders)[: self._scored].copy()
        self._lowest[week] = lowest
        among: NDArray[np.bool_] = keys <= lowest[-1]
        return among

    def close(self) -> None:
        self._writer.close()

    def fetch(self, entries: Entries) -> pa.Table:
        """Returns the texts of these entries, in their order. The spool must be closed."""
        wanted, order = np.unique(entries["row"].astype(np.int64), return_inverse=True)
        reader = pa.ipc.open_file(self._file, options=pa.ipc.IpcReadOptions(use_threads=False))
        parts = [
            reader.get_batch(number).take(wanted[first:end] - self._starts[number])
            for number, (first, end) in enumerate(pairwise(np.searchsorted(wanted, self._starts)))
            if end > first
        ]
        return pa.Table.from_batches(parts, self._schema).take(order)


def _joined(parts: list[Entries]) -> Entries:
    return np.frombuffer(b"".join(part.view(np.uint8).data for part in parts), ENTRY)
