"""Adds up the ledger's entries, and the scores of some of them, into weekly summaries."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from cleargate.monitor.drift import weeks
from cleargate.monitor.drift.intake import CellKey
from cleargate.monitor.drift.ledger import Entries
from cleargate.monitor.drift.moves import Measure
from cleargate.monitor.drift.settings import DriftSettings
from cleargate.monitor.drift.summary import BINS, FULL, Cell, Tally, WeekSummary
from cleargate.monitor.drift.values import NO_CONFIDENCE

_HOURS = 170  # a week in which the clocks go back has 169

Scores = Mapping[Measure, NDArray[np.float64]]
"""A value for each execution, or NaN for none. For a share, 1 is an execution that counts."""


def summarise_weeks(
    parts: Iterable[Entries], kinds: Sequence[CellKey], settings: DriftSettings
) -> tuple[dict[str, WeekSummary], dict[str, int]]:
    """By week: its summary, and how many of its confidences are off the scale."""
    numbers, week_of_cell = np.unique([kind.week for kind in kinds], return_inverse=True)
    sums = np.zeros((5, len(kinds)), np.int64)
    histograms = np.zeros(len(numbers) * BINS, np.int64)
    odd = np.zeros(len(numbers), np.int64)
    first, last = np.full(len(numbers), weeks.WEEK, np.int32), np.zeros(len(numbers), np.int32)
    versions = list(dict.fromkeys((kind.week, kind.version) for kind in kinds))
    places = {version: place for place, version in enumerate(versions)}
    version_of_cell = np.array([places[kind.week, kind.version] for kind in kinds], np.intp)
    by_hour = np.zeros(len(versions) * _HOURS, np.int64)
    for entries in parts:
        cell, confidence = entries["cell"].astype(np.intp), entries["confidence"].astype(np.intp)
        week, second = week_of_cell[cell], entries["second"].copy()
        np.minimum.at(first, week, second)
        np.maximum.at(last, week, second)
        if settings.spec.version:
            np.add.at(by_hour, version_of_cell[cell] * _HOURS + second // weeks.HOUR, 1)
        odd += np.bincount(week[confidence == NO_CONFIDENCE], minlength=len(odd))
        sums[0] += np.bincount(cell, minlength=len(kinds))
        rated = confidence >= 0
        cell, week, confidence = cell[rated], week[rated], confidence[rated]
        low = confidence < round((settings.threshold or 0) * FULL)
        for row, weights in enumerate((None, low, confidence, confidence**2), 1):
            sums[row] += np.bincount(cell, weights, len(kinds)).astype(np.int64)
        bins = np.minimum(confidence * BINS // FULL, BINS - 1)
        histograms += np.bincount(week * BINS + bins, minlength=len(histograms))

    cells = defaultdict(list)
    for kind, counts in zip(kinds, sums.T.tolist(), strict=True):
        if counts[0]:
            cells[kind.week].append(Cell._make((*kind[1:], *counts, {})))
    hours: dict[int, dict[str, dict[int, int]]] = defaultdict(dict)
    for (number, version), rows in zip(versions, by_hour.reshape(-1, _HOURS), strict=True):
        hours[number][version] = {int(hour): int(rows[hour]) for hour in np.flatnonzero(rows)}
    summaries = [
        WeekSummary(
            week=weeks.numbered(number),
            roles=tuple(r for r in ("version", "path", "confidence") if getattr(settings.spec, r)),
            segments=settings.spec.segments,
            threshold=settings.threshold,
            cells=tuple(sorted(cells[number])),
            histogram=tuple(histograms[at * BINS : (at + 1) * BINS].tolist()),
            first=int(first[at]),
            last=int(last[at]),
            hours=hours[number],
        )
        for at, number in enumerate(numbers.tolist())
    ]
    by_week = {summary.week: summary for summary in summaries}
    return by_week, dict(zip(by_week, odd.tolist(), strict=True))


def first_of_each_week(
    parts: Iterable[Entries], kinds: Sequence[CellKey], most: int
) -> dict[str, Entries]:
    """By week, in order: its first entries. The order of keys makes them a random sample."""
    week_of_cell = np.array([kind.week for kind in kinds], np.int64)
    taken: dict[int, list[Entries]] = {week: [] for week in sorted(set(week_of_cell.tolist()))}
    for entries in parts:
        rooms = {week: most - sum(map(len, some)) for week, some in taken.items()}
        if not any(rooms.values()):
            break
        of_rows = week_of_cell[entries["cell"]]
        for week, room in rooms.items():
            taken[week].append(entries[np.flatnonzero(of_rows == week)[:room]])
    return {weeks.numbered(week): np.concatenate(some) for week, some in taken.items()}


def with_scores(
    summary: WeekSummary, kinds: Sequence[CellKey], entries: Entries, scores: Scores
) -> WeekSummary:
    """The summary with the scores of these entries added to its cells."""
    numbers, places = np.unique(entries["cell"], return_inverse=True)
    sums: dict[object, dict[str, Tally]] = {kinds[number][1:]: {} for number in numbers.tolist()}
    for measure, values in scores.items():
        known = np.isfinite(values)
        parts = (None, values[known], values[known] ** 2)
        columns = (np.bincount(places[known], part, len(numbers)).tolist() for part in parts)
        for of_cell, rows, total, squares in zip(sums.values(), *columns, strict=True):
            if rows:
                of_cell[measure.key] = Tally(rows, total, squares)
    cells = (cell._replace(scores=sums.get(cell[:3], {})) for cell in summary.cells)
    return summary.model_copy(update={"cells": tuple(cells)})
