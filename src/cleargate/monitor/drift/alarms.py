"""Decides which moves are alarms: those that are real, large, and unusual for this traffic."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import hypot

from cleargate.monitor.drift.change import Change
from cleargate.monitor.drift.moves import Level

# The chance of a false alarm in a quiet week is shared out, 1.8% in all, and each share is
# divided evenly among the tests of its family (Bonferroni).
OVERALL = 0.008
GROUPS = 0.004
SLOW = 0.004
MISSING = 0.001
VOLUME = 0.001

# The share of all executions that a move must affect.
WARNING_WEIGHT = 0.01
CRITICAL_WEIGHT = 0.05

# How many times the usual change from week to week a move must be. Segments are many, so some
# of them always have an odd week.
UNUSUAL = 2.5
UNUSUAL_IN_A_SEGMENT = 3.5


@dataclass(frozen=True)
class Alarm:
    change: Change
    level: Level
    against: tuple[str, ...] = ()
    """The weeks with which it was compared, if they are not the reference."""
    slow: bool = False

    def echoes(self, other: "Alarm") -> bool:
        """Whether the other alarm already says this, at this level or a higher one."""
        mine, its = self.change, other.change
        if self.level.rank > other.level.rank:
            return False
        if mine.measure == its.measure and (its.is_whole or its.group == mine.group):
            return mine.size * its.size > 0
        return mine.measure.kind == "low_confidence" and mine.tallies == its.tallies


def raised(changes: Sequence[Change], chance: float, *, slow: bool = False) -> list[Alarm]:
    """The alarms in one family of tests, which share this chance of a false one."""
    tests = [change for change in changes if change.comparable]
    alarms = []
    for change in tests:
        level = level_of(change, slow=slow)
        if not level.rank or change.stray or change.p_value >= chance / len(tests):
            continue
        # However restless the traffic, a jump in all of it is news.
        if (is_jump(change) and change.group is None and not slow) or is_unusual(change):
            alarms.append(Alarm(change, level, slow=slow))
    return alarms


def is_jump(change: Change) -> bool:
    """Whether a share or a confidence moved by more than the suite's `critical`."""
    return change.measure.kind != "number" and change.reach > change.now.settings.spec.critical


def level_of(change: Change, *, slow: bool) -> Level:
    """The level that a move's size and weight give it, if it is real."""
    measure, (warning, critical) = change.measure, change.bounds
    spec = change.now.settings.spec
    if change.size <= 0 and measure.kind in ("missing", "check", "contract", "error"):
        return Level.OK  # fewer blanks or failures are a repair
    if change.size >= 0 and measure.kind == "mark":
        return Level.OK
    if measure.critical:
        return Level.CRITICAL
    # The largest move among many small groups is always partly luck.
    size = abs(change.size) - (2 * change.error if change.group and not slow else 0)
    if size > critical and change.weight >= min(CRITICAL_WEIGHT, spec.critical):
        return Level.CRITICAL
    # A version that has only begun to run may soon run everything, so it needs no weight.
    is_segment = bool(change.group and change.group.segment)
    if size > warning and not (is_segment and change.weight < min(WARNING_WEIGHT, spec.warning)):
        return Level.WARNING
    return Level.OK


def is_unusual(change: Change) -> bool:
    """Whether the move stands out from how much this measure moves in any week."""
    times = UNUSUAL_IN_A_SEGMENT if change.group and change.group.segment else UNUSUAL
    return not change.usual or abs(change.size) > times * hypot(change.error, change.usual)


def gravest_first(alarm: Alarm) -> tuple[object, ...]:
    """A key to sort by. What a path gained, the others lost, and the gain is the news."""
    change = alarm.change
    kind = int(change.size < 0) if change.measure.kind == "path" else 2
    kind = {"error": -3, "contract": -2, "check": -1, "match": -1, "mark": -1, "missing": 3}.get(
        change.measure.kind, kind
    )
    return -alarm.level.rank, alarm.slow, bool(change.group), kind, -change.reach
