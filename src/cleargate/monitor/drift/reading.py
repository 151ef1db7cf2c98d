"""One pass over a source, which leaves weekly summaries and the executions to review."""

import tempfile
from collections.abc import Generator, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pyarrow as pa

from cleargate.errors import InputError, Outage, some
from cleargate.files.traces import answer_text
from cleargate.model.text import plural
from cleargate.monitor.drift import weeks
from cleargate.monitor.drift.counting import (
    Scores,
    first_of_each_week,
    summarise_weeks,
    with_scores,
)
from cleargate.monitor.drift.intake import UNDATED, CellKey, Intake
from cleargate.monitor.drift.ledger import ENTRY, Entries, Ledger, Spool
from cleargate.monitor.drift.moves import Level
from cleargate.monitor.drift.report import DriftCause, DriftFinding
from cleargate.monitor.drift.selection import Candidates, select_candidates
from cleargate.monitor.drift.settings import DriftSettings
from cleargate.monitor.drift.sources import Source
from cleargate.monitor.drift.summary import FULL, WeekSummary

if TYPE_CHECKING:
    from cleargate.monitor.drift.scoring import Scorer

T = TypeVar("T")
WEEK = "$week"
_MOST_LOST = 0.1  # of the rows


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
    respelled: Mapping[str, Mapping[str, str]]


@dataclass(frozen=True)
class RandomRows:
    table: pa.Table = field(repr=False)
    """The columns as they were logged, and each row's week under `WEEK`."""
    in_source: int
    unreadable: int


@dataclass(frozen=True)
class _Pass:
    """Where one pass over a source left its executions."""

    intake: Intake
    ledger: Ledger
    spool: Spool
    kinds: list[CellKey]
    """The cells, by number."""
    rank: Entries
    """Each cell's place in an order that does not depend on the order of rows."""
    readable: int
    in_week: int

    def of_week(self, week: str) -> Iterator[Entries]:
        """The week's executions, each once, in parts and in the random order of their keys."""
        number = weeks.number_of(week)
        wanted = np.array([kind.week == number for kind in self.kinds], bool)
        if wanted.any():
            yield from self.ledger.distinct(self.rank, wanted)


@contextmanager
def _passed(
    settings: DriftSettings, source: Source, week: str, scored: int, seed: int = 0
) -> Iterator[_Pass]:
    """Memory holds one batch and the counts. The rest waits in two temporary files."""
    spec, number = settings.spec, weeks.number_of(week)
    copied = (spec.id, spec.output, *spec.measures, *spec.inputs.values(), *spec.personal)
    copied += settings.of_traces
    intake = Intake(settings, source, seed)
    in_week = readable = 0
    try:
        with tempfile.TemporaryFile() as numbers, tempfile.TemporaryFile() as texts:
            ledger = Ledger(numbers)
            spool = Spool(texts, list(dict.fromkeys(filter(None, copied))), number, scored)
            with closing(spool), closing(_ahead(source.batches())) as batches:
                for batch in batches:
                    entries, of_rows, columns = intake.take(batch)
                    spool.add(entries, of_rows, columns)
                    ledger.add(entries)
                    in_week += int(np.count_nonzero(of_rows == number))
                    readable += len(entries)
            if not readable and intake.faults.total() > intake.faults[UNDATED]:
                raise InputError(
                    f"none of its {intake.faults.total():,} rows can be read "
                    f"({intake.examples[0]}).",
                    "Check drift.id and drift.time. A time may be written like "
                    "2026-12-07T09:30:00Z, and an id must not be rounded like 1.23E+11.",
                    source.name,
                )
            kinds = list(intake.cells)
            rank = np.argsort(np.array(sorted(range(len(kinds)), key=kinds.__getitem__), np.int64))
            yield _Pass(intake, ledger, spool, kinds, rank, readable, in_week)
    except OSError as error:
        cause = f"a temporary file cannot be written: {error.strerror or error}."
        raise Outage(cause, "Free some space, or set TMPDIR to a folder that has some.") from None


def read_random(
    settings: DriftSettings, source: Source, week: str, rows: int, seed: int
) -> tuple[pa.Table, int]:
    """Up to `rows` of the week's executions, drawn at random, and how many the week has."""
    with _passed(settings, source, week, 0, seed) as done:
        none = np.empty(0, ENTRY)
        drawn, count = _first(done.of_week(week), rows)
        return _candidates(Candidates(drawn, none, none), done, settings), count


def read_any_week(settings: DriftSettings, source: Source, rows: int) -> RandomRows:
    """Returns up to `rows` executions, drawn at random from all weeks."""
    no_week = weeks.numbered(0)  # so no week's texts are all kept
    with _passed(settings, source, no_week, rows) as done:
        drawn, count = _first(done.ledger.distinct(done.rank), rows)
        names = [weeks.numbered(done.kinds[cell].week) for cell in drawn["cell"].tolist()]
        table = done.spool.fetch(drawn)
        table = table.append_column(WEEK, pa.array(names, pa.string()))
        return RandomRows(table, count, done.intake.faults.total())


def _first(parts: Iterable[Entries], rows: int) -> tuple[Entries, int]:
    """Returns the first `rows` entries, and the number of all."""
    drawn, count = [np.empty(0, ENTRY)], 0
    for part in parts:
        drawn.append(part[: max(0, rows - count)].copy())
        count += len(part)
    return np.concatenate(drawn), count


def read_source(settings: DriftSettings, source: Source, week: str) -> Reading:
    """Summarise every week of a source, and choose the candidates for this week's review."""
    scorer = None
    if settings.scores and settings.suite:
        from cleargate.monitor.drift.scoring import Scorer

        scorer = Scorer(settings, settings.suite, None if source.synthetic else week)
    with _passed(settings, source, week, settings.spec.scored if scorer else 0) as done:
        return _read(settings, source, week, done, scorer)


def _read(
    settings: DriftSettings, source: Source, week: str, done: _Pass, scorer: "Scorer | None"
) -> Reading:
    spec, intake, kinds = settings.spec, done.intake, done.kinds
    parts = _ahead(done.ledger.distinct(done.rank))
    summaries, odd = summarise_weeks(parts, kinds, settings) if kinds else ({}, {})
    _require_scale(summaries, odd, intake, settings)
    count = summaries[week].rows if week in summaries else 0
    selection = select_candidates(done.of_week(week), count, len(kinds), settings)
    findings = _unreadable(intake, done.readable)
    scored = np.empty(0, ENTRY)
    scores: Scores = {}
    if scorer:
        samples = first_of_each_week(done.ledger.distinct(done.rank), kinds, spec.scored)
        for name, entries in samples.items():
            values = scorer.score(name, done.spool.fetch(entries))
            summaries[name] = with_scores(summaries[name], kinds, entries, values)
            if name == week:
                scored, scores = entries, values
        findings += scorer.notes(week, scores, count) if scores else []
        # An alarm on a score flags executions that were scored, so these stand by too.
        others = selection.spare[~np.isin(selection.spare["key"], scored["key"], kind="sort")]
        selection = replace(selection, spare=np.concatenate([scored, others]))
    candidates = _candidates(selection, done, settings)
    start = len(selection.near) + len(selection.random)
    for measure, column in scores.items():
        padded = np.full(len(candidates), np.nan)
        padded[start : start + len(column)] = column
        candidates = candidates.append_column(f"scores.{measure.key}", pa.array(padded))
    if odd.get(week):
        message = (
            f"{odd[week]:,} of this week's values of {spec.confidence} are not numbers from 0 to "
            f"{spec.confidence_max:g}, and count as missing."
        )
        findings.append(DriftFinding(kind="missing", message=message))
    if repeats := done.in_week - count:
        findings += _shared_ids(done, week, settings)
        twice = plural(repeats, "row")
        message = f"{twice} repeated an id within this week; the latest of each id counts."
        findings.append(DriftFinding(kind="duplicates", message=message))
    if intake.damaged:
        counts = some(f"{name} in {plural(rows, 'row')}" for name, rows in intake.damaged.items())
        message = (
            f"The source has JSON that is damaged or cut short, and counts as blank: {counts}."
        )
        findings.append(DriftFinding(kind="unreadable", message=message))
    if source.skipped:
        message = f"These files are not tables, and were skipped: {some(sorted(source.skipped))}."
        findings.append(DriftFinding(kind="unreadable", message=message))
    return Reading(
        week=week,
        source=source.name,
        overwrites=source.overwrites,
        synthetic=source.synthetic,
        synthetic_ids=intake.all_synthetic and done.readable > 0,
        summaries=summaries,
        findings=tuple(findings),
        unreadable=intake.faults.total(),
        examples=tuple(intake.examples),
        duplicates=repeats,
        candidates=candidates,
        respelled=source.respelled,
    )


def _shared_ids(done: _Pass, week: str, settings: DriftSettings) -> list[DriftFinding]:
    """Returns why there is no verdict, if many executions would count as repeats of a few."""
    of_week = np.array([kind.week == weeks.number_of(week) for kind in done.kinds], bool)
    lost = done.ledger.under_shared_keys(of_week) if of_week.any() else 0
    if lost <= _MOST_LOST * done.in_week:
        return []
    message = (
        f"{lost:,} of this week's {done.in_week:,} rows share their {settings.spec.id} with rows "
        "of other times, as cached replies do, and would not be counted. In drift.id, name a "
        "column that differs for each request; or, for a log of traces, set drift.format."
    )
    return [DriftFinding(kind="no_verdict", message=message)]


def _ahead(batches: Iterable[T]) -> Generator[T, None, None]:
    """Makes the next batch on another core while this one is counted."""
    source = (batch for batch in batches)
    with closing(source), ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, source, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, source, None)
            yield batch


def _candidates(selection: Candidates, done: _Pass, settings: DriftSettings) -> pa.Table:
    spec, kinds = settings.spec, done.kinds
    parts = {"near_threshold": selection.near, "random": selection.random, "spare": selection.spare}
    entries = np.concatenate(list(parts.values()))
    copied = done.spool.fetch(entries)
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
            **({"output": _answers(copied[spec.output])} if spec.output else {}),
            **{f"personal.{column}": copied[column] for column in spec.personal},
        }
    )


def _answers(logged: pa.ChunkedArray) -> pa.Array:
    return pa.array(map(answer_text, logged.to_pylist()), pa.string())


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
        level, cause = Level.WARNING, DriftCause.UNKNOWN
        return [DriftFinding(kind="unreadable", message=message, level=level, cause=cause)]
    return [DriftFinding(kind="unreadable", message=message)]
