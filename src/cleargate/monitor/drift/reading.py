"""One pass over a source, which leaves weekly summaries and the executions to review."""

import tempfile
from collections.abc import Generator, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import field, replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cleargate.errors import InputError, Outage, short_list
from cleargate.files.traces import answer_text
from cleargate.model.text import plural
from cleargate.model.value import value_class
from cleargate.monitor.drift import weeks
from cleargate.monitor.drift.counting import (
    UNDATED,
    CellKey,
    Intake,
    Scores,
    first_of_each_week,
    summarise_weeks,
    with_scores,
)
from cleargate.monitor.drift.index import ENTRY, Entries, ExecutionIndex, Spool
from cleargate.monitor.drift.report import AlarmLevel, DriftCause, DriftFinding
from cleargate.monitor.drift.sample import Candidates, select_candidates
from cleargate.monitor.drift.settings import DriftSettings
from cleargate.monitor.drift.sources import ExecutionSource
from cleargate.monitor.drift.summary import FULL, WeekSummary

if TYPE_CHECKING:
    from cleargate.monitor.drift.scoring import Scorer

T = TypeVar("T")
WEEK = "$week"
_MOST_LOST = 0.1  # of the rows


@value_class
class LogReading:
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
    respelled: Mapping[str, Mapping[str, str]]


@value_class
class RandomRows:
    table: pa.Table = field(repr=False)
    """The columns as they were logged, and each row's week under `WEEK`."""
    in_source: int
    unreadable: int


@value_class
class _Scan:
    """Where one pass over a source left its executions."""

    intake: Intake
    index: ExecutionIndex
    spool: Spool
    cell_keys: list[CellKey]
    """The cells, by number."""
    rank: Entries
    """Each cell's place in an order that does not depend on the order of rows."""
    readable: int
    in_week: int

    def cells_of(self, week: str) -> NDArray[np.bool_]:
        """Returns, for each cell, whether it belongs to the week."""
        number = weeks.number_of(week)
        return np.array([key.week == number for key in self.cell_keys], bool)

    def of_week(self, week: str) -> Iterator[Entries]:
        """Yields the week's executions, each once, in parts and in their keys' random order."""
        wanted = self.cells_of(week)
        if wanted.any():
            yield from self.index.distinct(self.rank, wanted)


@contextmanager
def _scanned(
    settings: DriftSettings, source: ExecutionSource, week: str, scored: int, seed: int = 0
) -> Iterator[_Scan]:
    """Reads the source. Memory holds one batch and the counts; the rest is in temporary files."""
    spec, number = settings.spec, weeks.number_of(week)
    copied = (spec.id, spec.output, *spec.measures, *spec.inputs.values(), *spec.personal)
    copied += settings.of_traces
    intake = Intake(settings, source, seed)
    in_week = readable = 0
    try:
        with tempfile.TemporaryFile() as numbers, tempfile.TemporaryFile() as texts:
            index = ExecutionIndex(numbers)
            spool = Spool(texts, list(dict.fromkeys(filter(None, copied))), number, scored)
            with closing(spool), closing(_prefetched(source.batches())) as batches:
                for batch in batches:
                    entries, week_of_row, columns = intake.take(batch)
                    spool.add(entries, week_of_row, columns)
                    index.add(entries)
                    in_week += int(np.count_nonzero(week_of_row == number))
                    readable += len(entries)
            if not readable and intake.faults.total() > intake.faults[UNDATED]:
                raise InputError(
                    f"none of its {intake.faults.total():,} rows can be read "
                    f"({intake.examples[0]}).",
                    "Check drift.id and drift.time. A time may be written like "
                    "2026-12-07T09:30:00Z, and an id must not be rounded like 1.23E+11.",
                    source.name,
                )
            cell_keys = list(intake.cells)
            in_order = sorted(range(len(cell_keys)), key=cell_keys.__getitem__)
            rank = np.argsort(np.array(in_order, np.int64))
            yield _Scan(intake, index, spool, cell_keys, rank, readable, in_week)
    except OSError as error:
        cause = f"a temporary file cannot be written: {error.strerror or error}."
        raise Outage(cause, "Free some space, or set TMPDIR to a folder that has some.") from None


def read_random(
    settings: DriftSettings, source: ExecutionSource, week: str, rows: int, seed: int
) -> tuple[pa.Table, int]:
    """Returns up to `rows` of the week's executions, drawn at random, and how many it has."""
    with _scanned(settings, source, week, 0, seed) as scan:
        none = np.empty(0, ENTRY)
        drawn, count = _first(scan.of_week(week), rows)
        return _candidates(Candidates(drawn, none, none), scan, settings), count


def read_any_week(settings: DriftSettings, source: ExecutionSource, rows: int) -> RandomRows:
    """Returns up to `rows` executions, drawn at random from all weeks."""
    no_week = weeks.numbered(0)  # so no week's texts are all kept
    with _scanned(settings, source, no_week, rows) as scan:
        drawn, count = _first(scan.index.distinct(scan.rank), rows)
        names = [weeks.numbered(scan.cell_keys[cell].week) for cell in drawn["cell"].tolist()]
        table = scan.spool.fetch(drawn)
        table = table.append_column(WEEK, pa.array(names, pa.string()))
        return RandomRows(table, count, scan.intake.faults.total())


def _first(parts: Iterable[Entries], rows: int) -> tuple[Entries, int]:
    """Returns the first `rows` entries, and the number of all."""
    drawn, count = [np.empty(0, ENTRY)], 0
    for part in parts:
        drawn.append(part[: max(0, rows - count)].copy())
        count += len(part)
    return np.concatenate(drawn), count


def read_source(settings: DriftSettings, source: ExecutionSource, week: str) -> LogReading:
    """Summarises every week of a source, and chooses the candidates for this week's review."""
    scorer, rows_to_score = None, 0
    if settings.scores and settings.suite:
        from cleargate.monitor.drift.scoring import Scorer

        judged_week = None if source.synthetic else week
        scorer = Scorer(settings, settings.suite, judged_week)
        rows_to_score = settings.spec.scored
    with _scanned(settings, source, week, rows_to_score) as scan:
        return _read(settings, source, week, scan, scorer)


def _read(
    settings: DriftSettings,
    source: ExecutionSource,
    week: str,
    scan: _Scan,
    scorer: "Scorer | None",
) -> LogReading:
    spec, intake, cell_keys = settings.spec, scan.intake, scan.cell_keys
    summaries: dict[str, WeekSummary] = {}
    off_scale: dict[str, int] = {}
    if cell_keys:
        parts = _prefetched(scan.index.distinct(scan.rank))
        summaries, off_scale = summarise_weeks(parts, cell_keys, settings)
    _require_scale(summaries, off_scale, intake, settings)
    count = summaries[week].rows if week in summaries else 0
    selection = select_candidates(scan.of_week(week), count, len(cell_keys), settings)
    findings = _unreadable(intake, scan.readable)
    scored = np.empty(0, ENTRY)
    scores: Scores = {}
    if scorer:
        samples = first_of_each_week(scan.index.distinct(scan.rank), cell_keys, spec.scored)
        for name, entries in samples.items():
            values = scorer.score(name, scan.spool.fetch(entries))
            summaries[name] = with_scores(summaries[name], cell_keys, entries, values)
            if name == week:
                scored, scores = entries, values
        if scores:
            findings += scorer.notes(week, scores, count)
        # An alarm on a score flags executions that were scored, so these stand by too.
        others = selection.spare[~np.isin(selection.spare["key"], scored["key"], kind="sort")]
        selection = replace(selection, spare=np.concatenate([scored, others]))
    candidates = _with_score_columns(_candidates(selection, scan, settings), selection, scores)
    if unusable := off_scale.get(week):
        message = (
            f"{unusable:,} of this week's values of {spec.confidence} are not numbers from 0 to "
            f"{spec.confidence_max:g}, and count as missing."
        )
        findings.append(DriftFinding(kind="missing", message=message))
    repeats = scan.in_week - count
    if repeats:
        findings += _shared_ids(scan, week, settings)
        twice = plural(repeats, "row")
        message = f"{twice} repeated an id within this week; the latest of each id counts."
        findings.append(DriftFinding(kind="duplicates", message=message))
    findings += _passed_over(intake, source)
    return LogReading(
        week=week,
        source=source.name,
        overwrites=source.overwrites,
        synthetic=source.synthetic,
        synthetic_ids=intake.all_synthetic and scan.readable > 0,
        summaries=summaries,
        findings=tuple(findings),
        unreadable=intake.faults.total(),
        examples=tuple(intake.examples),
        duplicates=repeats,
        candidates=candidates,
        respelled=source.respelled,
    )


def _with_score_columns(candidates: pa.Table, selection: Candidates, scores: Scores) -> pa.Table:
    """Returns the table with a column for each score. The scored rows are the first spare ones."""
    start = len(selection.near) + len(selection.random)
    for measure, column in scores.items():
        padded = np.full(len(candidates), np.nan)
        padded[start : start + len(column)] = column
        candidates = candidates.append_column(f"scores.{measure.key}", pa.array(padded))
    return candidates


def _passed_over(intake: Intake, source: ExecutionSource) -> list[DriftFinding]:
    """Returns notes on damaged JSON and on skipped files."""
    findings = []
    if intake.damaged:
        counts = short_list(
            f"{name} in {plural(rows, 'row')}" for name, rows in intake.damaged.items()
        )
        message = (
            f"The source has JSON that is damaged or cut short, and counts as blank: {counts}."
        )
        findings.append(DriftFinding(kind="unreadable", message=message))
    if source.skipped:
        message = (
            f"These files are not tables, and were skipped: {short_list(sorted(source.skipped))}."
        )
        findings.append(DriftFinding(kind="unreadable", message=message))
    return findings


def _shared_ids(scan: _Scan, week: str, settings: DriftSettings) -> list[DriftFinding]:
    """Returns why there is no verdict, if many executions would count as repeats of a few."""
    of_week = scan.cells_of(week)
    if not of_week.any():
        return []
    lost = scan.index.under_shared_keys(of_week)
    if lost <= _MOST_LOST * scan.in_week:
        return []
    message = (
        f"{lost:,} of this week's {scan.in_week:,} rows share their {settings.spec.id} with rows "
        "of other times, as cached replies do, and would not be counted. In drift.id, name a "
        "column that differs for each request; or, for a log of traces, set drift.format."
    )
    return [DriftFinding(kind="no_verdict", message=message)]


def _prefetched(batches: Iterable[T]) -> Generator[T, None, None]:
    """Makes the next batch on another core while this one is counted."""
    source = (batch for batch in batches)
    with closing(source), ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, source, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, source, None)
            yield batch


def _candidates(selection: Candidates, scan: _Scan, settings: DriftSettings) -> pa.Table:
    spec, cell_keys = settings.spec, scan.cell_keys
    parts = {"near_threshold": selection.near, "random": selection.random, "spare": selection.spare}
    entries = np.concatenate(list(parts.values()))
    copied = scan.spool.fetch(entries)
    cells = pa.array(entries["cell"].astype(np.int32))
    confidence = entries["confidence"] / FULL
    why = np.repeat(np.arange(len(parts), dtype=np.int8), [len(part) for part in parts.values()])

    def labels(values: Iterable[str]) -> pa.Array:
        return pa.array(list(values), pa.string()).take(cells)

    columns = {
        "id": copied[spec.id],
        "why": pa.array(list(parts)).take(why),
        "key": entries["key"].copy(),
        "second": entries["second"].copy(),
        "version": labels(key.version for key in cell_keys),
        "path": labels(key.path for key in cell_keys),
        "confidence": pa.array(confidence, mask=confidence < 0),
    }
    for place, name in enumerate(spec.segments):
        columns[f"segments.{name}"] = labels(key.segments[place] for key in cell_keys)
    for name, column in spec.inputs.items():
        columns[f"inputs.{name}"] = copied[column]
    if spec.output:
        columns["output"] = pa.array(map(answer_text, copied[spec.output].to_pylist()), pa.string())
    for column in spec.personal:
        columns[f"personal.{column}"] = copied[column]
    return pa.table(columns)


def _require_scale(
    summaries: Mapping[str, WeekSummary],
    off_scale: Mapping[str, int],
    intake: Intake,
    settings: DriftSettings,
) -> None:
    """Refuses confidence that is off the scale in every week: that is a wrong setting."""
    if off_scale and all(count * 2 > summaries[week].rows for week, count in off_scale.items()):
        spec, example = settings.spec, next(iter(intake.off_scale_example.values()))
        raise InputError(
            f"most values of {spec.confidence!r} are not numbers from 0 to "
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
    if lost > _MOST_LOST * (lost + readable):
        level, cause = AlarmLevel.WARNING, DriftCause.UNKNOWN
        return [DriftFinding(kind="unreadable", message=message, level=level, cause=cause)]
    return [DriftFinding(kind="unreadable", message=message)]
