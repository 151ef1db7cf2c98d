"""Chooses executions for review. An entry's key is its random number, so no order matters."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import ceil

import numpy as np

from cleargate.monitor.drift.ledger import ENTRY, Entries
from cleargate.monitor.drift.settings import DriftSettings
from cleargate.monitor.drift.summary import FULL

FLAGGED = 25
RANDOM_SHARE = 0.3


@dataclass(frozen=True)
class Candidates:
    random: Entries
    """A simple random sample of the whole week."""
    near: Entries
    """Of the rest, the nearest to the threshold, nearest first."""
    spare: Entries
    """A few of each cell, on either side of the threshold, from which an alarm flags its own."""


def sample_size(rows: int, settings: DriftSettings) -> int:
    size = max(1, min(ceil(round(rows * settings.spec.sample, 6)), rows // 10))
    return min(size, rows, settings.spec.sample_cap or size)


def select_candidates(
    parts: Iterable[Entries], rows: int, cells: int, settings: DriftSettings
) -> Candidates:
    """Choose from the `rows` executions of one week, which `parts` holds in the order of keys."""
    size = sample_size(rows, settings)
    # Without a confidence, nothing is near the threshold.
    by_chance = max(size > 1, int(size * RANDOM_SHARE)) if settings.spec.confidence else size
    threshold = round((settings.threshold or 0) * FULL)
    nothing = np.empty(0, ENTRY)
    random, near, spare = [nothing], [nothing], [nothing]
    reach = FULL + 2
    taken = np.zeros(cells * 3, np.int64)
    for entries in parts:
        room = by_chance - sum(map(len, random))
        random.append(entries[:room].copy())
        rest = entries[room:]
        near.append(rest.compress(_distance(rest, threshold) < reach))
        if sum(map(len, near)) > 2 * (size - by_chance) > 0:
            near = [_nearest(near, size - by_chance, threshold)]
            reach = int(_distance(near[0][-1:], threshold)[0])
        elif size == by_chance:
            near, reach = [nothing], 0

        side = (entries["confidence"] >= 0).astype(int) + (entries["confidence"] >= threshold)
        slots = entries["cell"].astype(np.int64) * 3 + side
        open_ = np.flatnonzero(taken[slots] < FLAGGED)
        open_ = open_[np.argsort(slots[open_], kind="stable")]
        slots = slots[open_]
        place = np.arange(len(slots)) - np.searchsorted(slots, slots)
        spare.append(entries[open_[taken[slots] + place < FLAGGED]])
        taken += np.bincount(slots, minlength=len(taken))
    nearest = _nearest(near, size - by_chance, threshold)
    spares = np.concatenate(spare)
    return Candidates(np.concatenate(random), nearest, spares.take(np.argsort(spares["key"])))


def _nearest(parts: list[Entries], count: int, threshold: int) -> Entries:
    entries = np.concatenate(parts)
    return entries.take(np.argsort(_distance(entries, threshold), kind="stable")[:count])


def _distance(entries: Entries, threshold: int) -> Entries:
    confidence = entries["confidence"]
    return np.where(confidence < 0, FULL + 1, np.abs(confidence - threshold)).astype(np.int16)
