"""Turns batches of executions into ledger entries, and accounts for every row that it cannot."""

from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cleargate import limits
from cleargate.errors import InputError
from cleargate.files.batch import Batch
from cleargate.files.times import UNREADABLE, Times
from cleargate.monitor.drift import values, weeks
from cleargate.monitor.drift.ledger import ENTRY, Entries
from cleargate.monitor.drift.settings import DriftSettings
from cleargate.monitor.drift.sources import Source

EXAMPLES = 5
UNDATED = "no time"


class CellKey(NamedTuple):
    """The week, version, path and segments that the executions of one cell share."""

    week: int
    version: str
    path: str
    segments: tuple[str, ...]


class Intake:
    def __init__(self, settings: DriftSettings, source: Source, seed: int = 0) -> None:
        self._salt = seed % 2**32 * 2**16
        self._settings = settings
        spec = self._spec = settings.spec
        self._times = Times(
            settings.zone,
            spec.date_order,
            "drift.date_order",
            lambda: (batch.columns[spec.time] for batch in source.batches()),
        )
        self._spelling = {values.label_of(path): path for path in settings.paths}
        self._label = lru_cache(maxsize=4096)(values.label_of)
        self._seen: dict[str, set[str]] = {}
        self.cells: dict[CellKey, int] = {}
        self.faults: Counter[str] = Counter()
        """The rows that were left out, by reason."""
        self.examples: list[str] = []
        self.damaged: Counter[str] = Counter()
        """By column, the rows in which damaged JSON left it blank."""
        self.all_synthetic = True
        self.odd_confidence: dict[int, str] = {}
        """By week: one confidence that is off the scale."""

    def take(self, batch: Batch) -> tuple[Entries, NDArray[np.int64], dict[str, pa.Array]]:
        """The readable rows: their entries, their weeks and their columns."""
        spec = self._spec
        self.faults["malformed"] += len(batch.broken)
        self.damaged.update(batch.damaged)
        self.examples += batch.broken[: EXAMPLES - len(self.examples)]
        columns = {**batch.columns, spec.id: values.ids_of(batch.columns[spec.id])}
        times = batch.columns[spec.time]
        seconds = self._times.read(
            values.as_text(times) if pa.types.is_nested(times.type) else times, batch.place
        )
        lengths = pc.binary_length(columns[spec.id]).to_numpy()
        good = (seconds != UNREADABLE) & (lengths > 0) & (lengths <= values.LONGEST_ID)
        if not good.all():
            self._account(batch, np.flatnonzero(~good), seconds)
            columns = {name: column.filter(good) for name, column in columns.items()}
            seconds = seconds[good]

        entries = np.zeros(len(seconds), ENTRY)
        seconds = seconds + 3 * weeks.DAY  # 1970 began on a Thursday
        numbers = seconds // weeks.WEEK
        if not len(entries):
            return entries, numbers, columns
        if self.all_synthetic:
            marked = pc.starts_with(columns[spec.id], values.SYNTHETIC_ID)
            self.all_synthetic = pc.all(marked).as_py()
        entries["second"] = seconds - numbers * weeks.WEEK
        entries["key"] = values.keys_of(columns[spec.id], numbers + self._salt)
        entries["cell"] = self._cells(columns, numbers)
        entries["confidence"] = values.BLANK
        if spec.confidence:
            column = columns[spec.confidence]
            entries["confidence"] = rated = values.confidences(column, spec.confidence_max)
            odd = np.flatnonzero(rated == values.NO_CONFIDENCE)
            for week, at in zip(*np.unique(numbers[odd], return_index=True), strict=True):
                self.odd_confidence.setdefault(int(week), str(column[odd[at]].as_py())[:40])
        return entries, numbers, columns

    def _account(self, batch: Batch, rows: NDArray[np.int64], seconds: NDArray[np.int64]) -> None:
        written = pc.utf8_trim_whitespace(values.as_text(batch.columns[self._spec.time].take(rows)))
        undated = pc.equal(written, "").to_numpy(zero_copy_only=False)
        dated = seconds[rows] != UNREADABLE
        reasons = np.select([undated, dated], [UNDATED, "no usable id"], "an unreadable time")
        self.faults.update(reasons.tolist())
        for at in range(min(len(rows), EXAMPLES - len(self.examples))):
            quote = "" if undated[at] or dated[at] else f", {written[at].as_py()[:40]!r}"
            self.examples.append(f"{batch.place(int(rows[at]))}: {reasons[at]}{quote}")

    def _cells(self, columns: dict[str, pa.Array], numbers: NDArray[np.int64]) -> NDArray[np.int64]:
        """The number of each row's cell. Python sees only one row of each distinct kind."""
        spec = self._spec
        kinds = numbers - numbers.min()
        size = int(kinds.max()) + 1
        parts = []
        spelled: list[tuple[str | None, Callable[[str], str]]] = [
            (spec.version, values.version_of),
            (spec.path, self._path),
            *((segment, self._label) for segment in spec.segments),
        ]
        for name, label in spelled:
            codes, labels = self._coded(name, columns, label, len(numbers))
            parts.append((codes, labels))
            kinds, size = kinds * len(labels) + codes, size * len(labels)
            if size > 1 << 18:
                distinct, kinds = np.unique(kinds, return_inverse=True)
                size = len(distinct)
        example = np.full(size, -1)
        example[kinds] = np.arange(len(kinds))
        present = np.flatnonzero(example >= 0)
        rows = example[present]
        labelled = ([labels[code] for code in codes[rows].tolist()] for codes, labels in parts)
        example[present] = [
            self.cells.setdefault(CellKey(week, version, path, tuple(segments)), len(self.cells))
            for week, version, path, *segments in zip(
                numbers[rows].tolist(), *labelled, strict=True
            )
        ]
        if len(self.cells) > limits.DRIFT_CELLS:
            raise InputError(
                f"weeks, versions, paths and segments make over {limits.DRIFT_CELLS:,} "
                "combinations.",
                "Name fewer columns in drift.segments, or export fewer weeks.",
            )
        cells: NDArray[np.int64] = example[kinds]
        return cells

    def _coded(
        self, name: str | None, columns: dict[str, pa.Array], label: Callable[[str], str], rows: int
    ) -> tuple[NDArray[np.int32], list[str]]:
        if name is None:
            return np.zeros(rows, np.int32), [""]
        codes, labels = values.coded(columns[name], label)
        seen = self._seen.setdefault(name, set())
        seen.update(filter(None, labels))
        if len(seen) > limits.DRIFT_VALUES:
            raise InputError(
                f"the column {name!r} has over {limits.DRIFT_VALUES:,} different values.",
                f"In {self._settings.columns[name]}, name a column that holds a few categories.",
            )
        return codes, labels

    def _path(self, text: str) -> str:
        label = self._label(text)
        return self._spelling.get(label, label)
