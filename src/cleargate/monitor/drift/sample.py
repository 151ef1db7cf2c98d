"""Chooses the executions of one week that people are asked to review.

An entry's key is its random number, so the order of the rows does not matter.
"""

import hashlib
import io
from collections.abc import Iterable, Iterator
from dataclasses import field
from datetime import datetime, timedelta
from math import ceil
from typing import Any, Literal, Self
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from cleargate.files.columns import with_texts
from cleargate.model.value import slotted_value_class, value_class
from cleargate.monitor.drift import weeks
from cleargate.monitor.drift.index import ENTRY, Entries
from cleargate.monitor.drift.report import AlarmLevel, DriftReport, Move, Sampled
from cleargate.monitor.drift.settings import DriftSettings
from cleargate.monitor.drift.summary import FULL
from cleargate.redaction import redact
from cleargate.store import Store

FLAGGED = 25
RANDOM_SHARE = 0.3
SAMPLES = "drift-samples"
_PLAIN_COLUMNS = ("id", "why", "flagged", "second", "version", "path", "confidence")

Why = Literal["near_threshold", "random", "flagged"]


@value_class
class Candidates:
    random: Entries
    """A simple random sample of the whole week."""
    near: Entries
    """Of the rest, the nearest to the threshold, nearest first."""
    spare: Entries
    """A few of each cell, on either side of the threshold, from which an alarm flags its own."""


def sample_size(rows: int, settings: DriftSettings) -> int:
    """Returns the suite's share of the rows: at most a tenth and its cap, and at least one row."""
    share = ceil(round(rows * settings.spec.sample, 6))
    size = max(1, min(share, rows // 10))
    return min(size, rows, settings.spec.sample_cap or size)


def select_candidates(
    parts: Iterable[Entries], rows: int, cells: int, settings: DriftSettings
) -> Candidates:
    """Chooses from the `rows` executions of one week, which `parts` holds in the order of keys."""
    size = sample_size(rows, settings)
    random_size = size  # without a confidence, nothing is near the threshold
    if settings.spec.confidence:
        fewest = 1 if size > 1 else 0
        random_size = max(fewest, int(size * RANDOM_SHARE))
    near_size = size - random_size
    threshold = round((settings.threshold or 0) * FULL)
    nothing = np.empty(0, ENTRY)
    random, near, spare = [nothing], [nothing], [nothing]
    cutoff = FULL + 2  # the distance from which an entry cannot be among the nearest
    taken = np.zeros(cells * 3, np.int64)
    for entries in parts:
        room = random_size - sum(map(len, random))
        random.append(entries[:room].copy())
        rest = entries[room:]
        near.append(rest.compress(_distance(rest, threshold) < cutoff))
        if sum(map(len, near)) > 2 * near_size > 0:
            near = [_nearest(near, near_size, threshold)]
            cutoff = int(_distance(near[0][-1:], threshold)[0])
        elif not near_size:
            near, cutoff = [nothing], 0
        spare.append(_take_spares(entries, taken, threshold))
    nearest = _nearest(near, near_size, threshold)
    spares = np.concatenate(spare)
    return Candidates(np.concatenate(random), nearest, spares.take(np.argsort(spares["key"])))


def _take_spares(entries: Entries, taken: NDArray[np.int64], threshold: int) -> Entries:
    """Returns the entries whose slots have room, and counts them in `taken`.

    Each cell has three slots: no confidence, under the threshold, and at or over it.
    """
    side = (entries["confidence"] >= 0).astype(int) + (entries["confidence"] >= threshold)
    slots = entries["cell"].astype(np.int64) * 3 + side
    rows = np.flatnonzero(taken[slots] < FLAGGED)
    rows = rows[np.argsort(slots[rows], kind="stable")]
    slots = slots[rows]
    place_in_slot = np.arange(len(slots)) - np.searchsorted(slots, slots)
    spares: Entries = entries[rows[taken[slots] + place_in_slot < FLAGGED]]
    taken += np.bincount(slots, minlength=len(taken))
    return spares


def _nearest(parts: list[Entries], count: int, threshold: int) -> Entries:
    entries = np.concatenate(parts)
    return entries.take(np.argsort(_distance(entries, threshold), kind="stable")[:count])


def _distance(entries: Entries, threshold: int) -> Entries:
    confidence = entries["confidence"]
    return np.where(confidence < 0, FULL + 1, np.abs(confidence - threshold)).astype(np.int16)


@slotted_value_class
class SampledExecution:
    """One execution to review. A blank version, path or segment is `""`."""

    id: str
    week: str
    why: Why
    flagged: bool
    """Behind a CRITICAL alarm. It may be in the weekly sample too, and then `why` says how."""
    probability: float | None
    """For the random share: the chance that it had. Weigh by the inverse for an unbiased rate."""
    time: datetime
    version: str
    path: str
    confidence: float | None
    """From 0 to 1."""
    segments: dict[str, str]
    inputs: dict[str, str] = field(repr=False)
    """By the fixture input's name, as the source wrote them. They are not masked."""
    personal: dict[str, str] = field(repr=False)
    """By column. Only for masking these values wherever they appear."""
    output: str = field(default="", repr=False)
    """The logged answer, not masked. It is blank if the suite has no `drift.output`."""


@value_class
class Sample:
    """A week's executions to review, kept in columns. Iterating gives each of them once."""

    week: str
    timezone: str
    probability: float
    table: pa.Table = field(repr=False)

    def __len__(self) -> int:
        return len(self.table)

    def __iter__(self) -> Iterator[SampledExecution]:
        start = weeks.start(self.week, ZoneInfo(self.timezone))
        for batch in self.table.to_batches(4096):
            columns = batch.to_pydict()
            rows = zip(
                *(columns[name] for name in _PLAIN_COLUMNS),
                *(_cells_under(name, columns) for name in ("segments", "inputs", "personal")),
                columns.get("output", [""] * len(batch)),
                strict=True,
            )
            for id, why, flagged, second, *rest in rows:
                probability = self.probability if why == "random" else None
                time = start + timedelta(seconds=second)
                yield SampledExecution(id, self.week, why, flagged, probability, time, *rest)

    @classmethod
    def load(cls, store: Store, report: DriftReport) -> Self | None:
        """Returns the sample that was stored with a report."""
        if not report.sampled.file:
            return None
        data = store.get_bytes(SAMPLES, report.sampled.file)
        if data is None:
            return None
        table = pq.ParquetFile(pa.BufferReader(data)).read()
        return cls(report.week, report.timezone, report.sampled.probability, table)

    def save(self, store: Store) -> str:
        """Stores the sample and returns its name, which is the same for the same sample."""
        buffer = io.BytesIO()
        pq.write_table(with_texts(self.table, lambda _, text: redact(text)), buffer)
        name = f"{self.week}.{hashlib.sha256(buffer.getbuffer()).hexdigest()[:16]}.parquet"
        store.put_bytes(SAMPLES, name, buffer.getvalue())
        return name

    def into(self, report: DriftReport) -> DriftReport:
        """Returns the report with this sample's ids and counts."""
        ids, why = self.table["id"], self.table["why"]
        weekly = ids.filter(pc.not_equal(why, "flagged"))
        random = len(ids.filter(pc.equal(why, "random")))
        sampled = Sampled(
            near_threshold=len(weekly) - random, random=random, probability=self.probability
        )
        flagged = tuple(ids.filter(self.table["flagged"]).to_pylist())
        update = {"sample": tuple(weekly.to_pylist()), "flagged": flagged, "sampled": sampled}
        return report.model_copy(update=update)


def sample_for_review(candidates: pa.Table, report: DriftReport, settings: DriftSettings) -> Sample:
    """Returns the weekly sample, and the executions behind any new CRITICAL alarm."""
    is_spare = pc.equal(candidates["why"], "spare")
    weekly = candidates.slice(0, len(candidates) - (pc.sum(is_spare).as_py() or 0))
    spare = candidates.slice(len(weekly))
    flagged = spare.slice(0, 0)
    grave = [alarm for alarm in report.new_alarms if alarm.level == AlarmLevel.CRITICAL]
    for alarm in grave:
        if alarm.move and len(flagged) < FLAGGED:
            fresh = spare.filter(pc.invert(pc.is_in(spare["key"], flagged["key"])))
            behind = fresh.filter(_behind(alarm.move, settings))
            flagged = pa.concat_tables([flagged, behind[: FLAGGED - len(flagged)]])
    if grave and not len(flagged):
        # A path that vanished, or a failed replay, has no executions of its own to show.
        flagged = spare[:FLAGGED]
    extra = flagged.filter(pc.invert(pc.is_in(flagged["key"], weekly["key"])))
    why = pa.array(["flagged"] * len(extra), pa.string())
    table = pa.concat_tables([extra.set_column(1, "why", why), weekly])
    table = table.append_column("flagged", pc.is_in(table["key"], flagged["key"]))
    random = pc.sum(pc.equal(weekly["why"], "random")).as_py() or 0
    probability = random / report.rows if random else 0.0
    working = [name for name in table.column_names if name == "key" or name.startswith("scores.")]
    return Sample(report.week, report.timezone, probability, table.drop_columns(working))


def _behind(move: Move, settings: DriftSettings) -> pc.Expression:
    """Returns a filter for the kind of execution that became more common in this move."""
    test = _of_measure(move, settings)
    if move.group is None:
        return test
    column = f"segments.{move.group.segment}" if move.group.segment else "version"
    return test & (pc.field(column) == move.group.value)


def _of_measure(move: Move, settings: DriftSettings) -> pc.Expression:
    measure, spec = move.measure, settings.spec
    path, confidence = pc.field("path"), pc.field("confidence")
    if measure.kind == "mark":
        return pc.field(f"scores.{measure.key}") < move.before
    if measure.key:
        return pc.field(f"scores.{measure.key}") == float(move.rose)
    if measure.kind == "path":
        return path == measure.of if move.rose else path != measure.of
    if measure.kind == "missing":
        if measure.of == spec.confidence:
            return confidence.is_null()
        column = {spec.path: "path", spec.version: "version"}.get(measure.of)
        return pc.field(column or f"segments.{measure.of}") == ""
    if measure.kind == "low_confidence":
        bound, went_lower = settings.threshold, move.rose
    else:
        bound, went_lower = move.before, not move.rose
    return confidence < bound if went_lower else confidence >= bound


def _cells_under(prefix: str, columns: dict[str, list[Any]]) -> list[dict[str, str]]:
    """Returns each row's cells in the columns with this prefix."""
    start = f"{prefix}."
    chosen = {
        name[len(start) :]: cells for name, cells in columns.items() if name.startswith(start)
    }
    if not chosen:
        return [{} for _ in columns["id"]]
    return [dict(zip(chosen, row, strict=True)) for row in zip(*chosen.values(), strict=True)]
