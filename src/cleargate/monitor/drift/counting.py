"""From the ledger's entries to one summary a week."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from cleargate.monitor.drift import weeks
from cleargate.monitor.drift.intake import Kind
from cleargate.monitor.drift.ledger import Entries
from cleargate.monitor.drift.summary import BINS, FULL, Cell, WeekSummary
from cleargate.monitor.drift.values import NO_CONFIDENCE
from cleargate.monitor.drift.watch import Watch


def summarise(
    parts: Iterable[Entries], kinds: Sequence[Kind], watch: Watch
) -> tuple[dict[str, WeekSummary], dict[str, int]]:
    """By week: its summary, and how many of its confidences are off the scale."""
    numbers, week_of_cell = np.unique([kind.week for kind in kinds], return_inverse=True)
    sums = np.zeros((5, len(kinds)), np.int64)
    histograms = np.zeros(len(numbers) * BINS, np.int64)
    odd = np.zeros(len(numbers), np.int64)
    first, last = np.full(len(numbers), weeks.WEEK, np.int32), np.zeros(len(numbers), np.int32)
    for entries in parts:
        cell, confidence = entries["cell"].astype(np.intp), entries["confidence"].astype(np.intp)
        week, second = week_of_cell[cell], entries["second"].copy()
        np.minimum.at(first, week, second)
        np.maximum.at(last, week, second)
        odd += np.bincount(week[confidence == NO_CONFIDENCE], minlength=len(odd))
        sums[0] += np.bincount(cell, minlength=len(kinds))
        rated = confidence >= 0
        cell, week, confidence = cell[rated], week[rated], confidence[rated]
        low = confidence < round((watch.threshold or 0) * FULL)
        for row, weights in enumerate((None, low, confidence, confidence**2), 1):
            sums[row] += np.bincount(cell, weights, len(kinds)).astype(np.int64)
        bins = np.minimum(confidence * BINS // FULL, BINS - 1)
        histograms += np.bincount(week * BINS + bins, minlength=len(histograms))

    cells = defaultdict(list)
    for kind, counts in zip(kinds, sums.T.tolist(), strict=True):
        if counts[0]:
            cells[kind.week].append(Cell(kind.version, kind.path, kind.segments, *counts))
    summaries = [
        WeekSummary(
            week=weeks.numbered(number),
            roles=tuple(r for r in ("version", "path", "confidence") if getattr(watch.spec, r)),
            segments=watch.spec.segments,
            threshold=watch.threshold,
            cells=tuple(sorted(cells[number])),
            histogram=tuple(histograms[at * BINS : (at + 1) * BINS].tolist()),
            first=int(first[at]),
            last=int(last[at]),
        )
        for at, number in enumerate(numbers.tolist())
    ]
    by_week = {summary.week: summary for summary in summaries}
    return by_week, dict(zip(by_week, odd.tolist(), strict=True))
