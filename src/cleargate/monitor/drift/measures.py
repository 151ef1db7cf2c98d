"""Measures how far executions moved from earlier weeks."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import field, replace
from functools import cached_property, lru_cache
from itertools import pairwise
from math import inf, sqrt
from operator import attrgetter
from statistics import fmean, median
from typing import TypeVar

from cleargate.model.value import value_class
from cleargate.monitor.drift import weeks
from cleargate.monitor.drift.p_values import normal_p, shares_p
from cleargate.monitor.drift.report import RARE, Episode, Group, Measure, Move
from cleargate.monitor.drift.settings import DriftSettings
from cleargate.monitor.drift.summary import FULL, Cell, Tally, WeekSummary
from cleargate.monitor.drift.values import label_of

UNREAD = "\0"
"""The value of a column that the suite did not name yet when the week was summarised."""

FEWEST = 20
"""The fewest executions from which a mean, a cause or a version's start is taken."""

NUMBER_WARNING = 0.25
"""A number such as latency raises a WARNING when its mean moves by this part of itself."""

USUAL_WEEKS = 13
"""How many earlier weeks show how much the traffic usually moves."""

K = TypeVar("K", bound=Hashable)

_label = lru_cache(maxsize=4096)(label_of)


def respelled(
    summary: WeekSummary, settings: DriftSettings, names: Mapping[str, Mapping[str, str]]
) -> WeekSummary:
    """Returns a stored week with its values spelled as today's are. `names` is a source's
    `respelled`."""
    paths = {_label(path): path for path in settings.paths}
    versions = names.get(settings.spec.version or "", {})
    by_label = {}
    for column, renames in names.items():
        by_label[column] = {_label(old): new for old, new in renames.items()}

    def spelled(column: str | None, value: str) -> str:
        renames = by_label.get(column or "", {})
        return _label(renames.get(_label(value), value))

    cells = []
    for cell in summary.cells:
        version = versions.get(cell.version, cell.version)
        path = spelled(settings.spec.path, cell.path)
        segments = tuple(map(spelled, summary.segments, cell.segments))
        cells.append(cell._replace(version=version, path=paths.get(path, path), segments=segments))
    return summary.model_copy(update={"cells": tuple(cells)})


def aligned(summary: WeekSummary, settings: DriftSettings) -> list[Cell]:
    """Returns a week's cells under today's settings, which may name other columns than then."""
    segments = settings.spec.segments
    if summary.segments == segments and {"version", "path"} <= set(summary.roles):
        return list(summary.cells)
    cells = []
    for cell in summary.cells:
        version = cell.version if "version" in summary.roles else UNREAD
        path = cell.path if "path" in summary.roles else UNREAD
        stored = dict(zip(summary.segments, cell.segments, strict=False))
        values = tuple(stored.get(name, UNREAD) for name in segments)
        cells.append(cell._replace(version=version, path=path, segments=values))
    return cells


@value_class
class Executions:
    """Some cells, of one week or of several."""

    cells: Sequence[Cell]
    settings: DriftSettings
    _parts: dict[str | None, dict[str, "Executions"]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @cached_property
    def rows(self) -> int:
        return sum(cell.rows for cell in self.cells)

    @cached_property
    def paths(self) -> Counter[str]:
        return _without_blanks(self.counts(lambda cell: cell.path))

    @cached_property
    def versions(self) -> Counter[str]:
        return _without_blanks(self.counts(lambda cell: cell.version))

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

    def parts(self, segment: str | None) -> dict[str, "Executions"]:
        """Returns the executions by the value of a segment; with None, by version."""
        if segment not in self._parts:
            by = value_of(segment, self.settings) if segment else attrgetter("version")
            self._parts[segment] = self.split(by)
        return self._parts[segment]

    def within(self, group: Group | None) -> "Executions":
        if group is None:
            return self
        return self.parts(group.segment).get(group.value) or Executions((), self.settings)

    def tally(self, measure: Measure) -> Tally:
        if measure.key:
            sums = [cell.scores[measure.key] for cell in self.cells if measure.key in cell.scores]
            return Tally(*map(sum, zip((0, 0, 0), *sums, strict=True)))
        if measure.kind == "path":
            return _share(self.paths[measure.of], self.paths.total())
        rated, low, total, squares = self._confidence_sums
        if measure.kind == "low_confidence":
            return _share(low, rated)
        if measure.kind == "confidence":
            return Tally(rated, total / FULL, squares / FULL**2)
        if measure.of == self.settings.spec.confidence:
            return _share(self.rows - rated, self.rows)
        value = value_of(measure.of, self.settings)
        gaps = [cell for cell in self.cells if value(cell) in ("", UNREAD)]
        unread = sum(cell.rows for cell in gaps if value(cell) == UNREAD)
        blank = sum(cell.rows for cell in gaps) - unread
        return _share(blank, self.rows - unread)

    @cached_property
    def _confidence_sums(self) -> list[int]:
        sums = [(cell.rated, cell.low, cell.total, cell.squares) for cell in self.cells]
        return list(map(sum, zip((0, 0, 0, 0), *sums, strict=True)))


def value_of(column: str, settings: DriftSettings) -> Callable[[Cell], str]:
    """Returns a function that reads this column's value from a cell."""
    if column in settings.spec.segments:
        index = settings.spec.segments.index(column)
        return lambda cell: cell.segments[index]
    if column == settings.spec.path:
        return lambda cell: cell.path
    return lambda cell: cell.version


def measures_of(
    settings: DriftSettings, paths: Iterable[str], past: Sequence[WeekSummary]
) -> list[Measure]:
    """Returns the measures that can be compared with these past weeks."""
    spec = settings.spec
    order = {path: index for index, path in enumerate(settings.paths)}
    labels = {settings.fallback: f"fallback rate ({settings.fallback})"}
    measures = [
        Measure(kind="path", of=path, label=labels.get(path, path))
        for path in sorted(set(paths), key=lambda path: (order.get(path, len(order)), path))
    ]
    columns = [spec.path, spec.version, *spec.segments]
    if spec.confidence and all("confidence" in week.roles for week in past):
        columns.insert(1, spec.confidence)
        measures.append(Measure(kind="confidence", label="mean confidence"))
        if settings.threshold and all(week.threshold == settings.threshold for week in past):
            label = f"confidence under {settings.threshold:g}"
            measures.append(Measure(kind="low_confidence", label=label))
    may_be_blank = (column for column in dict.fromkeys(columns) if column)
    measures += [Measure(kind="missing", of=name, label=f"missing {name}") for name in may_be_blank]
    return [*measures, *settings.scores]


def _without_blanks(counts: Counter[str]) -> Counter[str]:
    del counts[""], counts[UNREAD]
    return counts


def _share(hits: int, rows: int) -> Tally:
    return Tally(rows, hits, hits)


@value_class
class MeasureChange:
    """One measure of one group, now and before."""

    measure: Measure
    group: Group | None
    now: Executions
    before: Executions
    all_rows: int
    """How many executions the week has, in every group."""
    earlier: Sequence[Executions] = ()
    """The weeks before this one, in order and whole."""

    @cached_property
    def tallies(self) -> tuple[Tally, Tally]:
        return self.now.tally(self.measure), self.before.tally(self.measure)

    @property
    def is_mean(self) -> bool:
        """Whether the measure is a mean, and not a share."""
        return self.measure.kind in ("confidence", "mark", "number")

    @property
    def in_segment(self) -> bool:
        """Whether the group is a segment's value, and not a version or all executions."""
        return bool(self.group and self.group.segment)

    @property
    def comparable(self) -> bool:
        fewest = FEWEST if self.is_mean else 1
        return all(tally.rows >= fewest for tally in self.tallies)

    @property
    def is_stray(self) -> bool:
        """Whether a row or two make the whole move, which is then no alarm however unlikely."""
        rows = min(tally.rows for tally in self.tallies)
        return not self.is_mean and round(abs(self.size) * rows) < RARE

    @property
    def size(self) -> float:
        """The change in the mean, rounded so that a move from 0.7 to 0.8 is not past 0.10."""
        now, before = self.tallies
        return round(now.mean - before.mean, 9)

    @property
    def scale(self) -> float:
        """What a size is a part of: 1 for a share, a mark's scale, or else the mean before."""
        if self.measure.span:
            return self.measure.span
        if self.measure.kind not in ("mark", "number") or not self.comparable:
            return 1
        now, before = self.tallies
        return abs(before.mean) or abs(now.mean) or 1

    @property
    def relative_size(self) -> float:
        """The size as a part of the scale, from 0 to 1."""
        return min(1, round(abs(self.size) / self.scale, 9))

    @property
    def weight(self) -> float:
        """The share of all the week's executions that the move affects."""
        return round(self.relative_size * self.now.rows / self.all_rows, 9)

    @property
    def is_whole(self) -> bool:
        """Whether it is about every execution, as it is for a version that runs alone."""
        return self.now.rows == self.all_rows

    @property
    def warning_bound(self) -> float:
        """The size past which the move is a WARNING."""
        if self.measure.kind == "number":
            return NUMBER_WARNING * self.scale
        if self.measure.critical:
            return 0
        return self.now.settings.spec.warning * self.scale

    @property
    def critical_bound(self) -> float:
        """The size past which the move is CRITICAL."""
        if self.measure.kind == "number":
            return inf
        if self.measure.critical:
            return 0
        return self.now.settings.spec.critical * self.scale

    @cached_property
    def weekly_noise(self) -> float:
        """How much the measure usually changes from one week to the next, beyond sampling.

        It is a standard deviation, and 0 unless the earlier weeks clearly show such changes.
        """
        segment = self.group if self.in_segment else None
        weekly = (week.within(segment).tally(self.measure) for week in self.earlier)
        pairs = list(pairwise(tally for tally in weekly if tally.rows >= FEWEST))
        if not segment and self.measure.kind != "number":  # a CRITICAL jump is never usual
            critical = self.now.settings.spec.critical * self.scale
            pairs = [(old, new) for old, new in pairs if abs(new.mean - old.mean) <= critical]
        if len(pairs) < 3:
            return 0
        squares = [(new.mean - old.mean) ** 2 for old, new in pairs]
        # One odd week does not move the median. For normal changes it is 0.455 of their variance.
        seen = min(fmean(squares), median(squares) / 0.455)
        sampling = fmean(_variance_of_difference(old, new) for old, new in pairs)
        beyond_luck = seen > sampling * (1 + 4 / sqrt(len(pairs)))
        return sqrt(seen - sampling) if beyond_luck else 0

    @property
    def variance(self) -> float:
        """The variance of one execution's value, over both periods."""
        return _pooled_variance(*self.tallies)

    @property
    def standard_error(self) -> float:
        return sqrt(_variance_of_difference(*self.tallies))

    @property
    def p_value(self) -> float:
        now, before = self.tallies
        if self.is_mean:
            return normal_p(self.size / self.standard_error)
        return shares_p(round(now.total), now.rows, round(before.total), before.rows)

    def show(self, value: float) -> str:
        if self.measure.kind == "number":
            return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
        return f"{value:.2f}" if self.is_mean else f"{value:.1%}"

    def show_change(self, size: float) -> str:
        # Adding 0 turns -0.0 into 0.0, which is shown with a plus.
        if self.measure.kind == "number":
            return f"{round(size / self.scale, 2) + 0:+.0%}"
        if self.is_mean:
            return f"{round(size, 2) + 0:+.2f}"
        return f"{round(size * 100, 1) + 0:+.1f} points"

    def move(self) -> Move:
        now, before = self.tallies
        mean_now, shown_now = self._mean(now)
        mean_before, shown_before = self._mean(before)
        shown_change = self.show_change(self.size) if now.rows and before.rows else ""
        return Move(
            measure=self.measure,
            group=self.group,
            before=mean_before,
            now=mean_now,
            rows_before=before.rows,
            rows_now=now.rows,
            shown_before=shown_before,
            shown_now=shown_now,
            shown_change=shown_change,
        )

    def _mean(self, tally: Tally) -> tuple[float | None, str]:
        """Returns the mean, and how it is shown."""
        if not tally.rows:
            return None, "–"
        return tally.mean, self.show(tally.mean)


def _pooled_variance(first: Tally, second: Tally) -> float:
    both = Tally(
        first.rows + second.rows, first.total + second.total, first.squares + second.squares
    )
    return max(both.squares / both.rows - both.mean**2, 1e-12)


def _variance_of_difference(first: Tally, second: Tally) -> float:
    """Returns the variance that sampling alone gives to the difference of two means."""
    return _pooled_variance(first, second) * (1 / first.rows + 1 / second.rows)


class TrafficCounts:
    """One week's executions beside the weeks before it, from which any comparison can be cut."""

    def __init__(self, known: Mapping[str, Executions], week: str, accepted: str = "") -> None:
        """`known` is in the order of weeks. The past starts at the `accepted` one, if any."""
        self.week, self.now = week, known[week]
        self.settings = self.now.settings
        self._earlier = [known[name] for name in known if name < week][-USUAL_WEEKS:]
        self._accepted = accepted
        self._joined: dict[tuple[str, ...], Executions] = {}
        self.past = {name: known[name] for name in known if accepted <= name < week}
        """The earlier weeks that may serve as a reference."""
        live = self.now.versions.keys()
        if accepted in self.past and live and live <= self.past[accepted].versions.keys():
            # A version that shipped in mid-week was accepted, not the one that it replaced.
            kept = [cell for cell in self.past[accepted].cells if cell.version in live]
            self.past[accepted] = replace(self.past[accepted], cells=kept)

    def reference(self, spoiled: Collection[str]) -> tuple[str, ...]:
        """Returns the last four weeks, with older ones in place of any that an episode spoiled."""
        start = weeks.shift(self.week, -weeks.REFERENCE_WEEKS)
        recent = [name for name in self.past if name >= start]
        clean = [name for name in self.past if name not in spoiled]
        if recent and clean:
            return tuple(clean[-len(recent) :])
        return tuple(recent)

    def joined(self, names: tuple[str, ...]) -> Executions:
        """Returns the executions of these past weeks together."""
        if names not in self._joined:
            usable = [self.past[name] for name in names if name in self.past]
            cells = [cell for week in usable for cell in week.cells]
            self._joined[names] = Executions(cells, self.settings)
        return self._joined[names]

    def change(
        self, measure: Measure, group: Group | None, names: tuple[str, ...]
    ) -> MeasureChange:
        """Returns how a measure of a group moved from these weeks to this one."""
        whole = self.joined(names)
        before = whole.within(group)
        if group and group.segment is None and not before.rows:
            before = whole  # a new version is held against the ones it replaces
        return MeasureChange(
            measure, group, self.now.within(group), before, self.now.rows, self._earlier
        )

    def can_follow(self, episode: Episode) -> bool:
        """False once a person has accepted it, or the suite no longer names its columns."""
        spec, group, measure = self.settings.spec, episode.group, episode.measure
        if group and group.segment and group.segment not in spec.segments:
            return False
        if group and not group.segment and not spec.version:
            return False
        if measure.kind == "missing" and measure.of not in self.settings.columns:
            return False
        return episode.since > self._accepted and any(week in self.past for week in episode.normal)
