"""The executions of one week that people are asked to review."""

import hashlib
import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal, Self
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cleargate.files.columns import with_texts
from cleargate.monitor.drift import weeks
from cleargate.monitor.drift.moves import Level, Move
from cleargate.monitor.drift.report import DriftReport, Sampled
from cleargate.monitor.drift.selection import FLAGGED
from cleargate.monitor.drift.settings import DriftSettings
from cleargate.redaction import redact
from cleargate.store import Store

SAMPLES = "drift-samples"

Why = Literal["near_threshold", "random", "flagged"]


@dataclass(frozen=True, slots=True)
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


@dataclass(frozen=True)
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
                *(columns[name] for name in _PLAIN),
                *(_under(name, columns) for name in ("segments", "inputs", "personal")),
                columns.get("output", [""] * len(batch)),
                strict=True,
            )
            for id, why, flagged, second, *rest in rows:
                chance = self.probability if why == "random" else None
                time = start + timedelta(seconds=second)
                yield SampledExecution(id, self.week, why, flagged, chance, time, *rest)

    @classmethod
    def load(cls, store: Store, report: DriftReport) -> Self | None:
        """The sample that was stored with a report."""
        data = store.get_bytes(SAMPLES, report.sampled.file) if report.sampled.file else None
        if data is None:
            return None
        table = pq.ParquetFile(pa.BufferReader(data)).read()
        return cls(report.week, report.timezone, report.sampled.probability, table)

    def save(self, store: Store) -> str:
        """Store the sample and return its name, which is the same for the same sample."""
        pq.write_table(with_texts(self.table, lambda _, text: redact(text)), buffer := io.BytesIO())
        name = f"{self.week}.{hashlib.sha256(buffer.getbuffer()).hexdigest()[:16]}.parquet"
        store.put_bytes(SAMPLES, name, buffer.getvalue())
        return name

    def into(self, report: DriftReport) -> DriftReport:
        """The report with this sample's ids and counts."""
        ids, why = self.table["id"], self.table["why"]
        weekly = ids.filter(pc.not_equal(why, "flagged"))
        random = len(ids.filter(pc.equal(why, "random")))
        sampled = Sampled(
            near_threshold=len(weekly) - random, random=random, probability=self.probability
        )
        flagged = tuple(ids.filter(self.table["flagged"]).to_pylist())
        update = {"sample": tuple(weekly.to_pylist()), "flagged": flagged, "sampled": sampled}
        return report.model_copy(update=update)


_PLAIN = ("id", "why", "flagged", "second", "version", "path", "confidence")


def sample_for_review(candidates: pa.Table, report: DriftReport, settings: DriftSettings) -> Sample:
    """The weekly sample, and the executions behind any new CRITICAL alarm."""
    is_spare = pc.equal(candidates["why"], "spare")
    weekly = candidates.slice(0, len(candidates) - (pc.sum(is_spare).as_py() or 0))
    spare = candidates.slice(len(weekly))
    flagged = spare.slice(0, 0)
    grave = [alarm for alarm in report.new_alarms if alarm.level == Level.CRITICAL]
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
    """A filter for the kind of execution that became more common in this move."""
    measure, group, spec = move.measure, move.group, settings.spec
    rose = (move.now or 0) > (move.before or 0)
    confidence = pc.field("confidence")
    if measure.kind == "mark":
        test = pc.field(f"scores.{measure.key}") < move.before
    elif measure.key:
        test = pc.field(f"scores.{measure.key}") == float(rose)
    elif measure.kind == "path":
        test = (pc.field("path") == measure.of) if rose else (pc.field("path") != measure.of)
    elif measure.kind == "missing":
        column = {spec.path: "path", spec.version: "version"}.get(measure.of)
        blank = pc.field(column or f"segments.{measure.of}") == ""
        test = confidence.is_null() if measure.of == spec.confidence else blank
    else:
        bound = settings.threshold if measure.kind == "low_confidence" else move.before
        lower = rose == (measure.kind == "low_confidence")
        test = confidence < bound if lower else confidence >= bound
    if group:
        test &= pc.field(f"segments.{group.segment}" if group.segment else "version") == group.value
    return test


def _under(prefix: str, columns: dict[str, list[Any]]) -> list[dict[str, str]]:
    """Each row's cells in the columns with this prefix."""
    start = f"{prefix}."
    chosen = {name[len(start) :]: one for name, one in columns.items() if name.startswith(start)}
    if not chosen:
        return [{} for _ in columns["id"]]
    return [dict(zip(chosen, row, strict=True)) for row in zip(*chosen.values(), strict=True)]
