"""Counts batches of executions into weekly summaries, by way of one entry for each."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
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
from cleargate.monitor.drift.index import ENTRY, Entries
from cleargate.monitor.drift.report import Measure
from cleargate.monitor.drift.settings import DriftSettings
from cleargate.monitor.drift.sources import ExecutionSource
from cleargate.monitor.drift.summary import BINS, FULL, Cell, Tally, WeekSummary
from cleargate.monitor.drift.values import NO_CONFIDENCE

EXAMPLES = 5
UNDATED = "no time"
_HOURS = 170  # a week in which the clocks go back has 169
_ROLES = ("version", "path", "confidence")

Scores = Mapping[Measure, NDArray[np.float64]]
"""A value for each execution, or NaN for none. For a share, 1 is an execution that counts."""


class CellKey(NamedTuple):
    """The week, version, path and segments that the executions of one cell share."""

    week: int
    version: str
    path: str
    segments: tuple[str, ...]


class Intake:
    """Turns batches of executions into entries, and accounts for every row that it cannot."""

    def __init__(self, settings: DriftSettings, source: ExecutionSource, seed: int = 0) -> None:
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
        self.off_scale_example: dict[int, str] = {}
        """By week: one confidence that is off the scale."""

    def take(self, batch: Batch) -> tuple[Entries, NDArray[np.int64], dict[str, pa.Array]]:
        """Returns the entries, the weeks' numbers and the columns of the readable rows."""
        spec = self._spec
        self.faults["malformed"] += len(batch.broken)
        self.damaged.update(batch.damaged)
        self.examples += batch.broken[: EXAMPLES - len(self.examples)]
        columns = {**batch.columns, spec.id: values.ids_of(batch.columns[spec.id])}
        times = batch.columns[spec.time]
        if pa.types.is_nested(times.type):
            times = values.as_text(times)
        seconds = self._times.read(times, batch.place)
        lengths = pc.binary_length(columns[spec.id]).to_numpy()
        good = (seconds != UNREADABLE) & (lengths > 0) & (lengths <= values.LONGEST_ID)
        if not good.all():
            self._count_faults(batch, np.flatnonzero(~good), seconds)
            columns = {name: column.filter(good) for name, column in columns.items()}
            seconds = seconds[good]

        entries = np.zeros(len(seconds), ENTRY)
        seconds = seconds + 3 * weeks.DAY  # 1970 began on a Thursday
        week_numbers = seconds // weeks.WEEK
        if not len(entries):
            return entries, week_numbers, columns
        if self.all_synthetic:
            marked = pc.starts_with(columns[spec.id], values.SYNTHETIC_ID)
            self.all_synthetic = pc.all(marked).as_py()
        entries["second"] = seconds - week_numbers * weeks.WEEK
        entries["key"] = values.keys_of(columns[spec.id], week_numbers + self._salt)
        entries["cell"] = self._cells(columns, week_numbers)
        entries["confidence"] = values.BLANK
        if spec.confidence:
            column = columns[spec.confidence]
            entries["confidence"] = rated = values.confidences(column, spec.confidence_max)
            off_scale = np.flatnonzero(rated == values.NO_CONFIDENCE)
            affected_weeks, firsts = np.unique(week_numbers[off_scale], return_index=True)
            for week, row in zip(affected_weeks, off_scale[firsts], strict=True):
                self.off_scale_example.setdefault(int(week), str(column[row].as_py())[:40])
        return entries, week_numbers, columns

    def _count_faults(
        self, batch: Batch, rows: NDArray[np.int64], seconds: NDArray[np.int64]
    ) -> None:
        written = pc.utf8_trim_whitespace(values.as_text(batch.columns[self._spec.time].take(rows)))
        undated = pc.equal(written, "").to_numpy(zero_copy_only=False)
        dated = seconds[rows] != UNREADABLE
        reasons = np.select([undated, dated], [UNDATED, "no usable id"], "an unreadable time")
        self.faults.update(reasons.tolist())
        for at in range(min(len(rows), EXAMPLES - len(self.examples))):
            example = f"{batch.place(int(rows[at]))}: {reasons[at]}"
            if not (undated[at] or dated[at]):  # the time is unreadable
                example += f", {written[at].as_py()[:40]!r}"
            self.examples.append(example)

    def _cells(
        self, columns: dict[str, pa.Array], week_numbers: NDArray[np.int64]
    ) -> NDArray[np.int64]:
        """Returns the number of each row's cell. Python sees only one row of each kind."""
        spec = self._spec
        # A row's kind is one integer, with a digit for its week and for each of its labels.
        kinds = week_numbers - week_numbers.min()
        size = int(kinds.max()) + 1
        parts = []
        dimensions: list[tuple[str | None, Callable[[str], str]]] = [
            (spec.version, values.version_of),
            (spec.path, self._path),
            *((segment, self._label) for segment in spec.segments),
        ]
        for name, label in dimensions:
            codes, labels = self._coded(name, columns, label, len(week_numbers))
            parts.append((codes, labels))
            kinds, size = kinds * len(labels) + codes, size * len(labels)
            if size > 1 << 18:  # renumbers the kinds that occur, to keep the table below small
                distinct, kinds = np.unique(kinds, return_inverse=True)
                size = len(distinct)
        row_of_kind = np.full(size, -1)
        row_of_kind[kinds] = np.arange(len(kinds))
        present = np.flatnonzero(row_of_kind >= 0)
        rows = row_of_kind[present]
        labelled = ([labels[code] for code in codes[rows].tolist()] for codes, labels in parts)
        described = zip(week_numbers[rows].tolist(), *labelled, strict=True)
        cell_of_kind = np.full(size, -1)
        cell_of_kind[present] = [
            self.cells.setdefault(CellKey(week, version, path, tuple(segments)), len(self.cells))
            for week, version, path, *segments in described
        ]
        if len(self.cells) > limits.DRIFT_CELLS:
            raise InputError(
                f"weeks, versions, paths and segments make over {limits.DRIFT_CELLS:,} "
                "combinations.",
                "Name fewer columns in drift.segments, or export fewer weeks.",
            )
        cells: NDArray[np.int64] = cell_of_kind[kinds]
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


def summarise_weeks(
    parts: Iterable[Entries], cell_keys: Sequence[CellKey], settings: DriftSettings
) -> tuple[dict[str, WeekSummary], dict[str, int]]:
    """Returns each week's summary, and how many of each week's confidences are off the scale."""
    week_numbers, week_of_cell = np.unique([key.week for key in cell_keys], return_inverse=True)
    sums = np.zeros((5, len(cell_keys)), np.int64)  # a Cell's rows, rated, low, total and squares
    histograms = np.zeros(len(week_numbers) * BINS, np.int64)
    off_scale = np.zeros(len(week_numbers), np.int64)
    first = np.full(len(week_numbers), weeks.WEEK, np.int32)
    last = np.zeros(len(week_numbers), np.int32)
    versions = list(dict.fromkeys((key.week, key.version) for key in cell_keys))
    places = {version: place for place, version in enumerate(versions)}
    version_of_cell = np.array([places[key.week, key.version] for key in cell_keys], np.intp)
    by_hour = np.zeros(len(versions) * _HOURS, np.int64)
    for entries in parts:
        cell, confidence = entries["cell"].astype(np.intp), entries["confidence"].astype(np.intp)
        week, second = week_of_cell[cell], entries["second"].copy()
        np.minimum.at(first, week, second)
        np.maximum.at(last, week, second)
        if settings.spec.version:
            np.add.at(by_hour, version_of_cell[cell] * _HOURS + second // weeks.HOUR, 1)
        off_scale += np.bincount(week[confidence == NO_CONFIDENCE], minlength=len(off_scale))
        sums[0] += np.bincount(cell, minlength=len(cell_keys))
        rated = confidence >= 0
        cell, week, confidence = cell[rated], week[rated], confidence[rated]
        low = confidence < round((settings.threshold or 0) * FULL)
        for row, weights in enumerate((None, low, confidence, confidence**2), 1):
            sums[row] += np.bincount(cell, weights, len(cell_keys)).astype(np.int64)
        bins = np.minimum(confidence * BINS // FULL, BINS - 1)
        histograms += np.bincount(week * BINS + bins, minlength=len(histograms))

    cells = defaultdict(list)
    for key, counts in zip(cell_keys, sums.T.tolist(), strict=True):
        if counts[0]:
            cells[key.week].append(Cell._make((key.version, key.path, key.segments, *counts, {})))
    hours: dict[int, dict[str, dict[int, int]]] = defaultdict(dict)
    for (number, version), rows in zip(versions, by_hour.reshape(-1, _HOURS), strict=True):
        hours[number][version] = {int(hour): int(rows[hour]) for hour in np.flatnonzero(rows)}
    roles = tuple(role for role in _ROLES if getattr(settings.spec, role))
    summaries = [
        WeekSummary(
            week=weeks.numbered(number),
            roles=roles,
            segments=settings.spec.segments,
            threshold=settings.threshold,
            cells=tuple(sorted(cells[number])),
            histogram=tuple(histograms[at * BINS : (at + 1) * BINS].tolist()),
            first=int(first[at]),
            last=int(last[at]),
            hours=hours[number],
        )
        for at, number in enumerate(week_numbers.tolist())
    ]
    by_week = {summary.week: summary for summary in summaries}
    return by_week, dict(zip(by_week, off_scale.tolist(), strict=True))


def first_of_each_week(
    parts: Iterable[Entries], cell_keys: Sequence[CellKey], most: int
) -> dict[str, Entries]:
    """Returns each week's first entries, which the order of keys makes a random sample."""
    week_of_cell = np.array([key.week for key in cell_keys], np.int64)
    taken: dict[int, list[Entries]] = {week: [] for week in sorted(set(week_of_cell.tolist()))}
    for entries in parts:
        rooms = {week: most - sum(map(len, chunks)) for week, chunks in taken.items()}
        if not any(rooms.values()):
            break
        week_of_row = week_of_cell[entries["cell"]]
        for week, room in rooms.items():
            taken[week].append(entries[np.flatnonzero(week_of_row == week)[:room]])
    return {weeks.numbered(week): np.concatenate(chunks) for week, chunks in taken.items()}


def with_scores(
    summary: WeekSummary, cell_keys: Sequence[CellKey], entries: Entries, scores: Scores
) -> WeekSummary:
    """Returns the summary with the scores of these entries added to its cells."""
    numbers, places = np.unique(entries["cell"], return_inverse=True)
    # By a cell's version, path and segments: its key less the week, and a Cell's first fields.
    sums: dict[object, dict[str, Tally]] = {
        cell_keys[number][1:]: {} for number in numbers.tolist()
    }
    for measure, column in scores.items():
        known = np.isfinite(column)
        weights = (None, column[known], column[known] ** 2)
        totals = (np.bincount(places[known], weight, len(numbers)).tolist() for weight in weights)
        for of_cell, rows, total, squares in zip(sums.values(), *totals, strict=True):
            if rows:
                of_cell[measure.key] = Tally(rows, total, squares)
    cells = (cell._replace(scores=sums.get(cell[:3], {})) for cell in summary.cells)
    return summary.model_copy(update={"cells": tuple(cells)})
