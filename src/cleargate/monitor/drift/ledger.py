"""Every execution's few numbers, kept on disk so that memory does not grow with the source."""

from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

ENTRY = np.dtype(
    [
        ("key", "u8"),  # the hash of the week and the id
        ("row", "u4"),  # in the week under test: its place among that week's rows
        ("cell", "u4"),
        ("second", "i4"),  # since the week's start
        ("confidence", "i4"),
    ]
)
Entries = NDArray[Any]

_BUCKET_BITS = 6
_BUCKETS = 1 << _BUCKET_BITS
_HELD = 250_000


class Ledger:
    """One entry for each execution, filed by the top bits of its key so that duplicates meet."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._held: list[Entries] = []
        self._count = 0
        self._pages: list[NDArray[np.int64]] = []

    def add(self, entries: Entries) -> None:
        self._held.append(entries)
        self._count += len(entries)
        if self._count >= _HELD:
            self._write()

    def distinct(
        self, rank: NDArray[np.int64], keep: Callable[[Entries], NDArray[np.bool_]] | None = None
    ) -> Iterator[Entries]:
        """The latest entry of each key, in parts, in the order of the keys.

        `rank` orders the cells, and so breaks a tie in time whatever the order of the rows.
        """
        for entries in self._buckets():
            chosen = entries.compress(keep(entries)) if keep else entries
            chosen = chosen.take(np.argsort(chosen["key"]))
            same = chosen["key"][1:] == chosen["key"][:-1]
            if same.any():
                places = np.flatnonzero(np.append(same, False) | np.append(False, same))
                twins = chosen[places]
                by = (twins["confidence"], rank[twins["cell"]], twins["second"], twins["key"])
                chosen[places] = twins[np.lexsort(by)]
                chosen = chosen.compress(np.append(~same, True))
            yield chosen

    def _buckets(self) -> Iterator[Entries]:
        if not self._pages:
            yield _joined(self._held)
            return
        self._write()
        for bucket in range(_BUCKETS):
            parts = []
            for page in self._pages:
                self._file.seek(page[bucket])
                parts.append(self._file.read(page[bucket + 1] - page[bucket]))
            yield np.frombuffer(b"".join(parts), ENTRY)

    def _write(self) -> None:
        entries = _joined(self._held)
        self._held, self._count = [], 0
        buckets = (entries["key"] >> np.uint64(64 - _BUCKET_BITS)).astype(np.uint8)
        ends = np.cumsum(np.bincount(buckets, minlength=_BUCKETS)) * ENTRY.itemsize
        self._pages.append(np.append(0, ends) + self._file.seek(0, 2))
        self._file.write(entries.take(np.argsort(buckets, kind="stable")).view(np.uint8).data)


def _joined(parts: list[Entries]) -> Entries:
    return np.frombuffer(b"".join(part.view(np.uint8).data for part in parts), ENTRY)
