"""Decides a shadow run: is what differs more than the model's own wobble, and than is allowed?

Each row is drawn in sets of four: twice on the live version, and twice on the candidate. If the
versions behave alike, any two of the four could have been the live ones. So each test is an exact
permutation test, over the six ways to split each set.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import sqrt
from statistics import fmean
from typing import Literal

import numpy as np

from cleargate.gate.exact import STEPS, upper_tail
from cleargate.gate.stats import Z_95, wilson
from cleargate.monitor.shadow.change import CONTRACT, Comparer, Reading

DRAWS = 2
"""Of each version, in one set."""
_SPLITS = ((0, 1, 2, 3), (2, 3, 0, 1), (0, 2, 1, 3), (1, 3, 0, 2), (0, 3, 1, 2), (1, 2, 0, 3))
_MOST_FURTHER_SETS = 7  # of one row: enough for a fault that only this row shows
_DOUBTFUL = 0.2  # the p-value under which a check is worth a second look; one lost row has 1/6
_ROUNDING = 1e-9

Splits = tuple[float, ...]
"""A statistic of one set under each split. The true split comes first, and higher is worse."""


@dataclass(frozen=True)
class DrawSet:
    """Two draws of the live version on one row, then two of the candidate."""

    readings: tuple[Reading, ...]
    comparer: Comparer

    @cached_property
    def differs(self) -> list[list[bool]]:
        """Whether the draw of the second index is a change from that of the first."""
        every, changed = self.readings, self.comparer.changed
        return [[old is not new and changed(old, new) for new in every] for old in every]

    def across(self, a: int = 0, b: int = 1, c: int = 2, d: int = 3) -> float:
        """How often the candidate's draws differ from the live version's."""
        differs = self.differs
        return (differs[a][c] + differs[a][d] + differs[b][c] + differs[b][d]) / 4

    def within(self, a: int = 0, b: int = 1) -> float:
        """How often the live version's draws differ from each other."""
        return (self.differs[a][b] + self.differs[b][a]) / 2


Rows = Mapping[str, Sequence[DrawSet]]
"""Each row's sets. Every estimate comes from the first; further ones only confirm it."""


@dataclass(frozen=True)
class Rules:
    allowance: float
    """The share of answers that may change."""
    false_block_rate: float = 0.01
    checks: Mapping[str, float] = field(default_factory=lambda: {CONTRACT: 0.0})
    """The checks that gate, each with how far its score may fall."""
    critical: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Change:
    share: float
    """Of the answers that the live version would have repeated, the share that changed."""
    interval: tuple[float, float]
    differed: float
    """How often the candidate's answer differs from the live version's."""
    wobble: float
    """How often the live version's answer differs from its own."""


@dataclass(frozen=True)
class Finding:
    """Something that got worse by more than is allowed. It blocks if it is beyond noise too."""

    kind: Literal["changed", "check", "mark", "unsafe"]
    """`unsafe` is a critical check that failed where the live version gave no answer."""
    name: str
    allowance: float
    p_value: float
    blocks: bool


@dataclass(frozen=True)
class _Question:
    kind: Literal["changed", "check", "mark"]
    name: str
    allowance: float
    level: float
    """Its share of the false-block rate, at each of the two looks."""
    statistic: Callable[[DrawSet], Splits]


def change_of(sets: Sequence[DrawSet]) -> Change:
    across, within = np.array([(one.across(), one.within()) for one in sets]).T
    differed, wobble = float(across.mean()), float(within.mean())
    if wobble == 1:
        return Change(0.0, (0.0, 1.0), differed, wobble)
    share = (differed - wobble) / (1 - wobble)
    # The error of a ratio. Wilson's interval takes over where no row, or every row, has changed.
    half = Z_95 * float((across - within - share * (1 - within)).std()) / (1 - wobble)
    half /= sqrt(len(sets))
    low, high = wilson(max(0.0, share), len(sets))
    interval = max(0.0, min(low, share - half)), min(1.0, max(high, share + half))
    return Change(max(0.0, share), interval, differed, wobble)


def means(sets: Sequence[DrawSet], kind: str, name: str) -> tuple[float | None, float | None]:
    """Each version's mean, the live one's first, of an entry in `passed`, `matched` or `marks`."""
    values = [[getattr(reading, kind).get(name) for reading in one.readings] for one in sets]
    live = _mean([value for four in values for value in four[:DRAWS]])
    return live, _mean([value for four in values for value in four[DRAWS:]])


def most_further_sets(rows: int) -> int:
    """What the second look may draw, over all rows."""
    return min(max(rows // 2, 30), rows * _MOST_FURTHER_SETS)


def second_look(rows: Rows, rules: Rules) -> dict[str, int]:
    """How many further sets each row needs. None do, if the first sets leave no doubt."""
    questions = _questions(rows, rules)
    chances = [_chance_over(rows, one, {}) for one in questions]
    if any(_blocks(rows, rules, *pair) for pair in zip(questions, chances, strict=True)):
        return {}
    doubtful = (
        _further(rows, one)
        for one, chance in zip(questions, chances, strict=True)
        if one.kind == "changed" or chance < _DOUBTFUL
    )
    wanted: dict[str, int] = {}
    for further in sorted(doubtful, key=len):
        both = wanted | {id: max(sets, wanted.get(id, 0)) for id, sets in further.items()}
        wanted = both if sum(both.values()) <= most_further_sets(len(rows)) else wanted
    return wanted


def findings(rows: Rows, rules: Rules) -> list[Finding]:
    """One for each thing that is past its allowance. Those that block come first."""
    found = []
    for one in _questions(rows, rules):
        chance = _chance_over(rows, one, {})
        if any(len(sets) > 1 for sets in rows.values()):
            chance = min(chance, _chance_over(rows, one, _further(rows, one)))
        blocks = _blocks(rows, rules, one, chance)
        found.append(Finding(one.kind, one.name, one.allowance, chance, blocks))
    surest = {(one.kind, one.name): one for one in sorted(found, key=lambda one: -one.p_value)}
    return sorted(surest.values(), key=lambda one: (not one.blocks, one.name != CONTRACT, one.kind))


def failed_critical(rules: Rules, reading: Reading) -> list[str]:
    """Returns the critical checks that an answer failed."""
    return sorted(name for name in rules.critical if reading.passed.get(name) is False)


def _questions(rows: Rows, rules: Rules) -> list[_Question]:
    """What is past its allowance in the first sets, and so has to be told from noise."""
    first = [sets[0] for sets in rows.values()]
    graded = {name: one for name, one in first[0].comparer.graded.items() if one.gating}
    # Half of the rate is for the two tests of change, and half for the checks and their marks.
    level = rules.false_block_rate / 2 / 2
    each = level / (len(rules.checks) + len(graded))
    asked = []
    if change_of(first).share > rules.allowance + _ROUNDING:
        statistics = (_beyond_own_wobble, _beyond_both_wobbles)
        asked += [_Question("changed", "", rules.allowance, level / 2, one) for one in statistics]
    for name, allowance in rules.checks.items():
        live, now = means(first, "passed", name)
        if live is not None and now is not None and live - now > allowance + _ROUNDING:
            asked.append(_Question("check", name, allowance, each, _fall("passed", name)))
    for name, grading in graded.items():
        live, now = means(first, "marks", name)
        if live is not None and now is not None and live - now > grading.tolerance_at(live):
            tolerance = grading.tolerance_at(live)
            asked.append(_Question("mark", name, tolerance, each, _fall("marks", name)))
    return asked


def _blocks(rows: Rows, rules: Rules, question: _Question, chance: float) -> bool:
    """A critical check needs no test, if the live version never failed it."""
    if question.kind == "check" and question.name in rules.critical:
        every = [one for sets in rows.values() for one in sets]
        if means(every, "passed", question.name)[0] == 1:
            return True
    return chance <= question.level


def _beyond_own_wobble(one: DrawSet) -> Splits:
    """Sees a candidate that has become less steady."""
    return tuple(one.across(a, b, c, d) - one.within(a, b) for a, b, c, d in _SPLITS)


def _beyond_both_wobbles(one: DrawSet) -> Splits:
    """Sees rows that have moved for good, with far less noise."""
    return tuple(
        one.across(a, b, c, d) - (one.within(a, b) + one.within(c, d)) / 2 for a, b, c, d in _SPLITS
    )


def _fall(kind: str, name: str) -> Callable[[DrawSet], Splits]:
    def statistic(one: DrawSet) -> Splits:
        four = [getattr(reading, kind).get(name) for reading in one.readings]
        sides = ((_mean([four[a], four[b]]), _mean([four[c], four[d]])) for a, b, c, d in _SPLITS)
        return tuple(0.0 if old is None or new is None else old - new for old, new in sides)

    return statistic


def _mean(values: Sequence[float | None]) -> float | None:
    known = [one for one in values if one is not None]
    return fmean(known) if known else None


def _further(rows: Rows, question: _Question) -> dict[str, int]:
    """Further sets for the rows whose four draws disagree.

    The choice never looks at which version gave which draw, so the test stays exact.
    """
    mixed = [id for id, sets in rows.items() if len(set(question.statistic(sets[0]))) > 1]
    room = most_further_sets(len(rows))
    sets = min(_MOST_FURTHER_SETS, max(1, room // 2 // max(1, len(mixed))))
    return dict.fromkeys(mixed[:room], sets)


def _chance_over(rows: Rows, question: _Question, further: Mapping[str, int]) -> float:
    used = (one for id, sets in rows.items() for one in sets[: 1 + further.get(id, 0)])
    return chance_of([question.statistic(one) for one in used])


def chance_of(sets: Sequence[Splits]) -> float:
    """The one-sided p-value of the statistic's total, if every split of a set was as likely."""
    values = np.array([one for one in sets if len(set(one)) > 1])
    if not len(values):
        return 1.0
    values -= values.min(axis=1, keepdims=True)
    steps = np.rint(values / values.max() * STEPS).astype(int)
    steps //= np.gcd.reduce(steps, axis=None)
    parts = (tuple((np.bincount(splits) / len(splits)).tolist()) for splits in steps)
    return upper_tail(parts, int(steps[:, 0].sum()))
