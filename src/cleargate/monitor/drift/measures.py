"""The numbers that describe a set of executions, and how far they moved."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import erfc, exp, lgamma, sqrt
from typing import NamedTuple, TypeVar

from cleargate.monitor.drift.report import RARE, Group, Measure, Move
from cleargate.monitor.drift.settings import DriftSettings
from cleargate.monitor.drift.summary import FULL, Cell, WeekSummary

UNREAD = "\0"
"""The value of a column that the suite did not name yet when the week was summarised."""

FEWEST = 20
"""The fewest executions from which a mean, a cause or a version's start is taken."""

K = TypeVar("K", bound=Hashable)


class Tally(NamedTuple):
    """A count of values, with their sum and their sum of squares."""

    rows: int
    total: float
    squares: float

    @property
    def mean(self) -> float:
        return self.total / self.rows


def aligned(summary: WeekSummary, settings: DriftSettings) -> list[Cell]:
    """A week's cells under today's settings, which may name other columns than they did then."""
    segments = settings.spec.segments
    if summary.segments == segments and {"version", "path"} <= set(summary.roles):
        return list(summary.cells)
    places = {name: index for index, name in enumerate(summary.segments)}
    return [
        cell._replace(
            version=cell.version if "version" in summary.roles else UNREAD,
            path=cell.path if "path" in summary.roles else UNREAD,
            segments=tuple(
                cell.segments[places[name]] if name in places else UNREAD for name in segments
            ),
        )
        for cell in summary.cells
    ]


@dataclass(frozen=True)
class Executions:
    """Some cells, of one week or of several."""

    cells: Sequence[Cell]
    settings: DriftSettings

    @cached_property
    def rows(self) -> int:
        return sum(cell.rows for cell in self.cells)

    @cached_property
    def paths(self) -> Counter[str]:
        return _known(self.counts(lambda cell: cell.path))

    @cached_property
    def versions(self) -> Counter[str]:
        return _known(self.counts(lambda cell: cell.version))

    def counts(self, by: Callable[[Cell], K]) -> Counter[K]:
        counts: Counter[K] = Counter()
        for cell in self.cells:
            counts[by(cell)] += cell.rows
        return counts

    def split(self, by: Callable[[Cell], K]) -> dict[K, "Executions"]:
        parts = defaultdict(list)
        for cell in self.cells:
            parts[by(cell)].append(cell)
        return {name: Executions(cells, self.settings) for name, cells in parts.items()}

    def tally(self, measure: Measure) -> Tally:
        if measure.kind == "path":
            return _share(self.paths[measure.of], self.paths.total())
        rated = sum(cell.rated for cell in self.cells)
        if measure.kind == "low_confidence":
            return _share(sum(cell.low for cell in self.cells), rated)
        if measure.kind == "confidence":
            total = sum(cell.total for cell in self.cells) / FULL
            return Tally(rated, total, sum(cell.squares for cell in self.cells) / FULL**2)
        if measure.of == self.settings.spec.confidence:
            return _share(self.rows - rated, self.rows)
        values = self.counts(value_of(measure.of, self.settings))
        return _share(values[""], self.rows - values[UNREAD])


def value_of(column: str, settings: DriftSettings) -> Callable[[Cell], str]:
    if column in settings.spec.segments:
        index = settings.spec.segments.index(column)
        return lambda cell: cell.segments[index]
    return (lambda cell: cell.path) if column == settings.spec.path else (lambda cell: cell.version)


def measures_of(
    settings: DriftSettings, paths: Iterable[str], past: Sequence[WeekSummary]
) -> list[Measure]:
    """What can be compared with these past weeks."""
    spec = settings.spec
    order = {path: index for index, path in enumerate(settings.paths)}
    named = {settings.fallback: f"fallback rate ({settings.fallback})"}
    found = [
        Measure(kind="path", of=path, label=named.get(path, path))
        for path in sorted(set(paths), key=lambda path: (order.get(path, len(order)), path))
    ]
    columns = [spec.path, spec.version, *spec.segments]
    if spec.confidence and all("confidence" in week.roles for week in past):
        columns.insert(1, spec.confidence)
        found.append(Measure(kind="confidence", label="mean confidence"))
        if settings.threshold and all(week.threshold == settings.threshold for week in past):
            label = f"confidence under {settings.threshold:g}"
            found.append(Measure(kind="low_confidence", label=label))
    blanks = (column for column in dict.fromkeys(columns) if column)
    return found + [Measure(kind="missing", of=name, label=f"missing {name}") for name in blanks]


@dataclass(frozen=True)
class Change:
    """One measure of one group, now and before."""

    measure: Measure
    group: Group | None
    now: Executions
    before: Executions

    @cached_property
    def tallies(self) -> tuple[Tally, Tally]:
        return self.now.tally(self.measure), self.before.tally(self.measure)

    @property
    def comparable(self) -> bool:
        fewest = FEWEST if self.measure.kind == "confidence" else 1
        return all(tally.rows >= fewest for tally in self.tallies)

    @property
    def stray(self) -> bool:
        """Whether a row or two make the whole move, which is then no alarm however unlikely."""
        rows = min(tally.rows for tally in self.tallies)
        return self.measure.kind != "confidence" and round(abs(self.size) * rows) < RARE

    @property
    def size(self) -> float:
        """The change in the mean, rounded so that a move from 0.7 to 0.8 is not past 0.10."""
        now, before = self.tallies
        return round(now.mean - before.mean, 9)

    @property
    def variance(self) -> float:
        """The variance of one execution's value, over both periods."""
        now, before = self.tallies
        both = Tally(now.rows + before.rows, now.total + before.total, now.squares + before.squares)
        return max(both.squares / both.rows - both.mean**2, 1e-12)

    @property
    def error(self) -> float:
        return sqrt(self.variance * sum(1 / tally.rows for tally in self.tallies))

    @property
    def p_value(self) -> float:
        now, before = self.tallies
        if self.measure.kind == "confidence":
            return normal_p(self.size / self.error)
        return shares_p(round(now.total), now.rows, round(before.total), before.rows)

    def show(self, value: float) -> str:
        return f"{value:.2f}" if self.measure.kind == "confidence" else f"{value:.1%}"

    def show_change(self, size: float) -> str:
        if self.measure.kind == "confidence":
            return f"{round(size, 2) + 0:+.2f}"
        return f"{round(size * 100, 1) + 0:+.1f} points"

    def move(self) -> Move:
        now, before = self.tallies
        return Move(
            measure=self.measure,
            group=self.group,
            before=before.mean if before.rows else None,
            now=now.mean if now.rows else None,
            rows_before=before.rows,
            rows_now=now.rows,
            shown_before=self.show(before.mean) if before.rows else "–",
            shown_now=self.show(now.mean) if now.rows else "–",
            shown_change=self.show_change(self.size) if now.rows and before.rows else "",
        )


def _known(counts: Counter[str]) -> Counter[str]:
    del counts[""], counts[UNREAD]
    return counts


def _share(hits: int, rows: int) -> Tally:
    return Tally(rows, hits, hits)


def shares_p(hits: int, rows: int, hits_before: int, rows_before: int) -> float:
    """The p-value of Fisher's exact test, as twice the smaller tail."""
    if hits * rows_before < hits_before * rows:
        hits, hits_before = rows - hits, rows_before - hits_before
    all_hits, all_rows = hits + hits_before, rows + rows_before
    term = exp(
        _log_choose(rows, hits)
        + _log_choose(rows_before, hits_before)
        - _log_choose(all_rows, all_hits)
    )
    tail = 0.0
    while term > tail * 1e-12:
        tail += term
        term *= (rows - hits) * (all_hits - hits)
        hits += 1
        term /= hits * (rows_before - all_hits + hits)
    return min(1.0, 2 * tail)


def normal_p(z: float) -> float:
    return erfc(abs(z) / sqrt(2))


def volume_p(rows: int, usual: float, weeks: int) -> float:
    """The two-sided p-value of a week's volume, taken as a Poisson count.

    The square root of such a count has a variance of a quarter. `usual` is a median of some weeks,
    which varies up to 1.6 times as much as their mean.
    """
    return normal_p(2 * (sqrt(rows) - sqrt(usual)) / sqrt(1 + min(1, 1.6 / weeks)))


def _log_choose(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)
