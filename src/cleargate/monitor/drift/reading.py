"""One pass over a source, which leaves weekly summaries and the executions to review."""

import tempfile
from collections import defaultdict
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
from cleargate.monitor.drift.intake import UNDATED, CellKey, Intake
from cleargate.monitor.drift.ledger import Entries, Ledger
from cleargate.monitor.drift.report import DriftCause, DriftFinding, Level
from cleargate.monitor.drift.selection import Candidates, select_candidates
from cleargate.monitor.drift.settings import DriftSettings
from cleargate.monitor.drift.sources import Source
from cleargate.monitor.drift.summary import BINS, FULL, Cell, WeekSummary
from cleargate.monitor.drift.values import NO_CONFIDENCE, as_text

T = TypeVar("T")


@dataclass(frozen=True)
class Reading:
    """What one pass over a source found."""

    week: str
    source: str
    overwrites: bool
    synthetic: bool
    """Made up on the spot, so nothing is stored."""
    synthetic_ids: bool
    """Also true of a file that the generator wrote, whose weeks are kept apart from real ones."""
    summaries: Mapping[str, WeekSummary] = field(repr=False)
    """Of every week in the source."""
    findings: tuple[DriftFinding, ...]
    unreadable: int
    examples: tuple[str, ...]
    duplicates: int
    candidates: pa.Table = field(repr=False)
    """The week's executions that may be reviewed. `why` is random, near_threshold or spare."""


def read_source(settings: DriftSettings, source: Source, week: str) -> Reading:
    """Summarise every week of a source, and choose the candidates for this week's review.

    Memory holds one batch, the counts and the sample. The rest waits in two temporary files.
    """
    try:
        with tempfile.TemporaryFile() as numbers, tempfile.TemporaryFile() as texts:
            return _read(settings, source, week, Ledger(numbers), texts)
    except OSError as error:
        cause = f"a temporary file cannot be written: {error.strerror or error}."
        raise Outage(cause, "Free some space, or set TMPDIR to a folder that has some.") from None


def _read(
    settings: DriftSettings, source: Source, week: str, ledger: Ledger, texts: IO[bytes]
) -> Reading:
    spec, number = settings.spec, weeks.number_of(week)
    intake = Intake(settings, source)
    copied = list(
        dict.fromkeys(filter(None, (spec.id, spec.output, *spec.inputs.values(), *spec.personal)))
    )
    schema = pa.schema([(name, pa.string()) for name in copied])
    in_week = readable = 0
    with pa.ipc.new_stream(texts, schema) as spool, closing(_ahead(source.batches())) as batches:
        for batch in batches:
            entries, numbers, columns = intake.take(batch)
            rows = np.flatnonzero(numbers == number)
            if len(rows):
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
    summaries, odd = (
        _summarise_weeks(_ahead(ledger.distinct(rank)), kinds, settings) if kinds else ({}, {})
    )
    _require_scale(summaries, odd, intake, settings)
    count = summaries[week].rows if week in summaries else 0
    wanted = np.array([kind.week == number for kind in kinds], bool)
    parts = ledger.distinct(rank, lambda entries: wanted[entries["cell"]])
    selection = select_candidates(parts if count else (), count, len(kinds), settings)
    findings = _unreadable(intake, readable)
    if odd.get(week):
        message = (
            f"{odd[week]:,} of this week's values of {spec.confidence} are no number from 0 to "
            f"{spec.confidence_max:g}, and count as missing."
        )
        findings.append(DriftFinding(kind="missing", message=message))
    if repeats := in_week - count:
        twice = plural(repeats, "row")
        message = f"{twice} repeated an id within this week; the latest of each id counts."
        findings.append(DriftFinding(kind="duplicates", message=message))
    if source.skipped:
        message = f"Passed over, as no tables: {some(sorted(source.skipped))}."
        findings.append(DriftFinding(kind="unreadable", message=message))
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
        candidates=_candidates(selection, kinds, texts, settings),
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
    selection: Candidates, kinds: Sequence[CellKey], texts: IO[bytes], settings: DriftSettings
) -> pa.Table:
    spec = settings.spec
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
            **({"output": copied[spec.output]} if spec.output else {}),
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
    summaries: Mapping[str, WeekSummary],
    odd: Mapping[str, int],
    intake: Intake,
    settings: DriftSettings,
) -> None:
    """Refuse confidence that is off the scale in every week: that is a wrong setting."""
    if odd and all(count * 2 > summaries[week].rows for week, count in odd.items()):
        spec, example = settings.spec, next(iter(intake.odd_confidence.values()))
        raise InputError(
            f"most values of {spec.confidence!r} are no number from 0 to "
            f"{spec.confidence_max:g}, such as {example!r}.",
            "Set drift.confidence_max to the top of their scale, or correct drift.confidence.",
        )


def _unreadable(intake: Intake, readable: int) -> list[DriftFinding]:
    count = intake.faults.total()
    if not count:
        return []
    reasons = ", ".join(f"{why}: {rows:,}" for why, rows in sorted(intake.faults.items()) if rows)
    message = f"{plural(count, 'row')} of {count + readable:,} could not be read ({reasons})."
    # A row with no time may be a contact that was never processed. Any other is a lost execution.
    lost = count - intake.faults[UNDATED]
    if lost > 0.1 * (lost + readable):
        level, cause = Level.WARNING, DriftCause.UNKNOWN
        return [DriftFinding(kind="unreadable", message=message, level=level, cause=cause)]
    return [DriftFinding(kind="unreadable", message=message)]


def _summarise_weeks(
    parts: Iterable[Entries], kinds: Sequence[CellKey], settings: DriftSettings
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
        low = confidence < round((settings.threshold or 0) * FULL)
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
            roles=tuple(r for r in ("version", "path", "confidence") if getattr(settings.spec, r)),
            segments=settings.spec.segments,
            threshold=settings.threshold,
            cells=tuple(sorted(cells[number])),
            histogram=tuple(histograms[at * BINS : (at + 1) * BINS].tolist()),
            first=int(first[at]),
            last=int(last[at]),
        )
        for at, number in enumerate(numbers.tolist())
    ]
    by_week = {summary.week: summary for summary in summaries}
    return by_week, dict(zip(by_week, odd.tolist(), strict=True))
