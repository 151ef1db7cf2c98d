"""One pass over a source, which leaves weekly summaries and the executions to review."""

import tempfile
from collections.abc import Generator, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from typing import IO, TypeVar

import numpy as np
import pyarrow as pa

from cleargate.errors import InputError, Outage, some
from cleargate.model.text import plural
from cleargate.monitor.drift import weeks
from cleargate.monitor.drift.counting import summarise
from cleargate.monitor.drift.intake import UNDATED, Intake, Kind
from cleargate.monitor.drift.ledger import Entries, Ledger
from cleargate.monitor.drift.report import Cause, Finding, Level
from cleargate.monitor.drift.selection import Selection, select
from cleargate.monitor.drift.sources.source import Source
from cleargate.monitor.drift.summary import FULL, WeekSummary
from cleargate.monitor.drift.values import as_text
from cleargate.monitor.drift.watch import Watch

T = TypeVar("T")


@dataclass(frozen=True)
class Reading:
    week: str
    source: str
    overwrites: bool
    synthetic: bool
    """Made up on the spot, so nothing is stored."""
    synthetic_ids: bool
    """Also true of a file that the generator wrote, whose weeks are kept apart from real ones."""
    summaries: Mapping[str, WeekSummary] = field(repr=False)
    """Of every week in the source."""
    findings: tuple[Finding, ...]
    unreadable: int
    examples: tuple[str, ...]
    duplicates: int
    candidates: pa.Table = field(repr=False)
    """The week's executions that may be reviewed. `why` is random, near_threshold or spare."""


def read_source(watch: Watch, source: Source, week: str) -> Reading:
    """Memory holds one batch, the counts and the sample. The rest waits in two nameless files."""
    try:
        with tempfile.TemporaryFile() as numbers, tempfile.TemporaryFile() as texts:
            return _read(watch, source, week, Ledger(numbers), texts)
    except OSError as error:
        cause = f"a temporary file cannot be written: {error.strerror or error}."
        raise Outage(cause, "Free some space, or set TMPDIR to a folder that has some.") from None


def _read(watch: Watch, source: Source, week: str, ledger: Ledger, texts: IO[bytes]) -> Reading:
    spec, number = watch.spec, weeks.number_of(week)
    intake = Intake(watch, source)
    copied = list(dict.fromkeys((spec.id, *spec.inputs.values(), *spec.personal)))
    schema = pa.schema([(name, pa.string()) for name in copied])
    in_week = readable = 0
    with pa.ipc.new_stream(texts, schema) as spool, closing(_ahead(source.batches())) as batches:
        for batch in batches:
            entries, numbers, columns = intake.take(batch)
            if len(rows := np.flatnonzero(numbers == number)):
                entries["row"][rows] = np.arange(in_week, in_week + len(rows))
                in_week += len(rows)
                spool.write(
                    pa.record_batch([as_text(columns[c].take(rows)) for c in copied], schema)
                )
            ledger.add(entries)
            readable += len(entries)
    if not readable and intake.faults.total() > intake.faults[UNDATED]:
        raise InputError(
            f"none of its {intake.faults.total():,} rows can be read ({intake.examples[0]}).",
            "Check drift.id and drift.time. A time may be written like 2026-12-07T09:30:00Z, "
            "and an id must not be rounded like 1.23E+11.",
            source.name,
        )

    kinds = list(intake.cells)
    rank = np.argsort(np.array(sorted(range(len(kinds)), key=kinds.__getitem__), np.int64))
    summaries, odd = summarise(_ahead(ledger.distinct(rank)), kinds, watch) if kinds else ({}, {})
    _require_scale(summaries, odd, intake, watch)
    count = summaries[week].rows if week in summaries else 0
    wanted = np.array([kind.week == number for kind in kinds], bool)
    parts = ledger.distinct(rank, lambda entries: wanted[entries["cell"]])
    selection = select(parts if count else (), count, len(kinds), watch)
    findings = _unreadable(intake, readable)
    if odd.get(week):
        message = (
            f"{odd[week]:,} of this week's values of {spec.confidence} are no number from 0 to "
            f"{spec.confidence_max:g}, and count as missing."
        )
        findings.append(Finding(kind="missing", message=message))
    if repeats := in_week - count:
        twice = plural(repeats, "row")
        message = f"{twice} repeated an id within this week; the latest of each id counts."
        findings.append(Finding(kind="duplicates", message=message))
    if source.skipped:
        message = f"Passed over, as no tables: {some(sorted(source.skipped))}."
        findings.append(Finding(kind="unreadable", message=message))
    return Reading(
        week=week,
        source=source.name,
        overwrites=source.overwrites,
        synthetic=source.synthetic,
        synthetic_ids=intake.all_synthetic and readable > 0,
        summaries=summaries,
        findings=tuple(findings),
        unreadable=intake.faults.total(),
        examples=tuple(intake.examples),
        duplicates=repeats,
        candidates=_candidates(selection, kinds, texts, watch),
    )


def _ahead(batches: Iterable[T]) -> Generator[T, None, None]:
    """Makes the next batch on another core while this one is counted."""
    source = (batch for batch in batches)
    with closing(source), ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, source, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, source, None)
            yield batch


def _candidates(
    selection: Selection, kinds: Sequence[Kind], texts: IO[bytes], watch: Watch
) -> pa.Table:
    spec = watch.spec
    parts = {"near_threshold": selection.near, "random": selection.random, "spare": selection.spare}
    entries = np.concatenate(list(parts.values()))
    copied = _fetch(texts, entries["row"])
    cells = pa.array(entries["cell"].astype(np.int32))
    confidence = entries["confidence"] / FULL
    why = np.repeat(np.arange(len(parts), dtype=np.int8), [len(part) for part in parts.values()])

    def labels(values: Iterable[str]) -> pa.Array:
        return pa.array(list(values), pa.string()).take(cells)

    return pa.table(
        {
            "id": copied[spec.id],
            "why": pa.array(list(parts)).take(why),
            "key": entries["key"].copy(),
            "second": entries["second"].copy(),
            "version": labels(kind.version for kind in kinds),
            "path": labels(kind.path for kind in kinds),
            "confidence": pa.array(confidence, mask=confidence < 0),
            **{
                f"segments.{name}": labels(kind.segments[index] for kind in kinds)
                for index, name in enumerate(spec.segments)
            },
            **{f"inputs.{name}": copied[column] for name, column in spec.inputs.items()},
            **{f"personal.{column}": copied[column] for column in spec.personal},
        }
    )


def _fetch(texts: IO[bytes], rows: Entries) -> pa.Table:
    """These rows of the spooled week, in this order."""
    wanted, order = np.unique(rows.astype(np.int64), return_inverse=True)
    texts.seek(0)
    spool = pa.ipc.open_stream(texts)
    parts, start = [], 0
    for batch in spool:
        first, end = np.searchsorted(wanted, [start, start + len(batch)])
        parts.append(batch.take(wanted[first:end] - start))
        start += len(batch)
    return pa.Table.from_batches(parts, spool.schema).take(order)


def _require_scale(
    summaries: Mapping[str, WeekSummary], odd: Mapping[str, int], intake: Intake, watch: Watch
) -> None:
    """Confidence that is off the scale in every week is a wrong setting, not drift."""
    if odd and all(count * 2 > summaries[week].rows for week, count in odd.items()):
        spec, example = watch.spec, next(iter(intake.odd_confidence.values()))
        raise InputError(
            f"most values of {spec.confidence!r} are no number from 0 to "
            f"{spec.confidence_max:g}, such as {example!r}.",
            "Set drift.confidence_max to the top of their scale, or correct drift.confidence.",
        )


def _unreadable(intake: Intake, readable: int) -> list[Finding]:
    if not (count := intake.faults.total()):
        return []
    reasons = ", ".join(f"{why}: {rows:,}" for why, rows in sorted(intake.faults.items()) if rows)
    message = f"{plural(count, 'row')} of {count + readable:,} could not be read ({reasons})."
    # A row with no time may be a contact that was never processed. Any other is a lost execution.
    lost = count - intake.faults[UNDATED]
    if lost > 0.1 * (lost + readable):
        level, cause = Level.WARNING, Cause.UNKNOWN
        return [Finding(kind="unreadable", message=message, level=level, cause=cause)]
    return [Finding(kind="unreadable", message=message)]
