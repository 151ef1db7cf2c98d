"""Reads and writes passes and marks alike, as lists of numbers: a pass is 1, and a miss is 0."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from cleargate.gate.entries import marks_in
from cleargate.model.answer import Draw
from cleargate.model.baseline import BaselineEntry, Count, Level
from cleargate.suite.fixture import Fixture

_Holder = TypeVar("_Holder", Level, BaselineEntry)


class Measure(NamedTuple):
    """One check's passes, or its marks."""

    check: str
    of_marks: bool = False

    def read(self, level: Level | BaselineEntry) -> Sequence[float]:
        """Returns its numbers; none if the level has none."""
        if self.of_marks:
            return level.marks.get(self.check, ())
        count = level.checks.get(self.check, Count(0, 0))
        return (0,) * (count.draws - count.passes) + (1,) * count.passes

    def read_best(self, entry: BaselineEntry) -> Sequence[float]:
        return self.read(entry.best) or self.read(entry)

    def written(self, level: _Holder, values: Sequence[float]) -> _Holder:
        """Returns a copy with these numbers. With none, the copy lacks the measure."""
        if self.of_marks:
            marks = {**level.marks, self.check: tuple(sorted(values))}
            return replace(level, marks={name: kept for name, kept in marks.items() if kept})
        counts = {**level.checks, self.check: Count.of(map(bool, values))}
        return replace(level, checks={name: kept for name, kept in counts.items() if kept.draws})


def measures_in(level: Level | BaselineEntry) -> Iterator[Measure]:
    yield from (Measure(name) for name in level.checks)
    yield from (Measure(name, of_marks=True) for name in level.marks)


def level_of(fixture: Fixture, draws: Sequence[Draw]) -> Level:
    """Returns the passes and marks of some draws, as they were graded."""
    counts = {name: Count.of([draw.holds(name) for draw in draws]) for name in fixture.check_names}
    graded = (check.name for check in fixture.checks if check.grading or check.compares)
    marks = {name: tuple(sorted(marks_in(draws, name))) for name in graded}
    return Level(
        {name: count for name, count in counts.items() if count.draws},
        {name: found for name, found in marks.items() if found},
    )
