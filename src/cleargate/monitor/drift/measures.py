"""The numbers that describe a set of executions."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import TypeVar

from cleargate.monitor.drift.moves import Group, Measure
from cleargate.monitor.drift.settings import DriftSettings
from cleargate.monitor.drift.summary import FULL, Cell, Tally, WeekSummary
from cleargate.monitor.drift.values import label_of

UNREAD = "\0"
"""The value of a column that the suite did not name yet when the week was summarised."""

FEWEST = 20
"""The fewest executions from which a mean, a cause or a version's start is taken."""

K = TypeVar("K", bound=Hashable)

_label = lru_cache(maxsize=4096)(label_of)


def respelled(
    summary: WeekSummary, settings: DriftSettings, names: Mapping[str, Mapping[str, str]]
) -> WeekSummary:
    """A stored week with its values spelled as today's are. `names` is a source's `respelled`."""
    paths = {_label(path): path for path in settings.paths}
    by_label = {c: {_label(old): new for old, new in one.items()} for c, one in names.items()}

    def spelled(column: str | None, value: str) -> str:
        return _label(by_label.get(column or "", {}).get(_label(value), value))

    cells = [
        cell._replace(
            version=names.get(settings.spec.version or "", {}).get(cell.version, cell.version),
            path=paths.get(path := spelled(settings.spec.path, cell.path), path),
            segments=tuple(map(spelled, summary.segments, cell.segments)),
        )
        for cell in summary.cells
    ]
    return summary.model_copy(update={"cells": tuple(cells)})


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
    _parts: dict[str | None, dict[str, "Executions"]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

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

    def parts(self, segment: str | None) -> dict[str, "Executions"]:
        """The executions by the value of a segment; with None, by version."""
        if segment not in self._parts:
            by = value_of(segment, self.settings) if segment else lambda cell: cell.version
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
        rated, low, total, squares = self._confidence
        if measure.kind == "low_confidence":
            return _share(low, rated)
        if measure.kind == "confidence":
            return Tally(rated, total / FULL, squares / FULL**2)
        if measure.of == self.settings.spec.confidence:
            return _share(self.rows - rated, self.rows)
        value = value_of(measure.of, self.settings)
        gaps = [cell for cell in self.cells if value(cell) in ("", UNREAD)]
        unread = sum(cell.rows for cell in gaps if value(cell))
        return _share(sum(cell.rows for cell in gaps) - unread, self.rows - unread)

    @cached_property
    def _confidence(self) -> list[int]:
        sums = [(cell.rated, cell.low, cell.total, cell.squares) for cell in self.cells]
        return list(map(sum, zip((0, 0, 0, 0), *sums, strict=True)))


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
    found += [Measure(kind="missing", of=name, label=f"missing {name}") for name in blanks]
    return [*found, *settings.scores]


def _known(counts: Counter[str]) -> Counter[str]:
    del counts[""], counts[UNREAD]
    return counts


def _share(hits: int, rows: int) -> Tally:
    return Tally(rows, hits, hits)
