"""Decides a shadow run: is what differs more than the model's own wobble, and than is allowed?

Each row is drawn in sets of four: twice on the live version, and twice on the candidate. If the
versions behave alike, any two of the four could have been the live ones. So each test is an exact
permutation test, over the six ways to split each set.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import field
from functools import cached_property
from math import sqrt
from statistics import fmean
from typing import Literal

import numpy as np

from cleargate.gate.stats import STEPS, Z_95, upper_tail, wilson
from cleargate.model.value import value_class
from cleargate.monitor.shadow.change import CONTRACT, ComparableDraw, Comparer

DRAWS = 2
"""Of each version, in one set."""
_SPLITS = ((0, 1, 2, 3), (2, 3, 0, 1), (0, 2, 1, 3), (1, 3, 0, 2), (0, 3, 1, 2), (1, 2, 0, 3))
_MOST_FURTHER_SETS = 7  # of one row: enough for a fault that only this row shows
_DOUBTFUL = 0.2  # the p-value under which a check is worth a second look; one lost row has 1/6
_ROUNDING = 1e-9

Splits = tuple[float, ...]
"""A statistic of one set under each split. The true split comes first, and higher is worse."""


@value_class
class DrawSet:
    """Two draws of the live version on one row, then two of the candidate."""

    readings: tuple[ComparableDraw, ...]
    comparer: Comparer

    @cached_property
    def differs(self) -> list[list[bool]]:
        """Whether the draw of the second index is a change from that of the first."""
        readings, changed = self.readings, self.comparer.changed
        return [[old is not new and changed(old, new) for new in readings] for old in readings]

    def across(self, a: int = 0, b: int = 1, c: int = 2, d: int = 3) -> float:
        """Returns how often the candidate's draws, c and d, differ from the live ones, a and b."""
        differs = self.differs
        return (differs[a][c] + differs[a][d] + differs[b][c] + differs[b][d]) / 4

    def within(self, a: int = 0, b: int = 1) -> float:
        """Returns how often two draws of one version differ, by default the live version's."""
        return (self.differs[a][b] + self.differs[b][a]) / 2


Rows = Mapping[str, Sequence[DrawSet]]
"""Each row's sets. Every estimate comes from the first; further ones only confirm it."""


@value_class
class ShadowRules:
    allowance: float
    """The share of answers that may change."""
    false_block_rate: float = 0.01
    checks: Mapping[str, float] = field(default_factory=lambda: {CONTRACT: 0.0})
    """The checks that gate, each with how far its score may fall."""
    critical: frozenset[str] = frozenset()


@value_class
class ChangedShare:
    share: float
    """Of the answers that the live version would have repeated, the share that changed."""
    interval: tuple[float, float]
    differed: float
    """How often the candidate's answer differs from the live version's."""
    wobble: float
    """How often the live version's answer differs from its own."""


@value_class
class Worsening:
    """Something that got worse by more than is allowed. It blocks if it is beyond noise too."""

    kind: Literal["changed", "check", "mark", "unsafe"]
    """`unsafe` is a critical check that failed where the live version gave no answer."""
    name: str
    allowance: float
    p_value: float
    blocks: bool


@value_class
class _Question:
    kind: Literal["changed", "check", "mark"]
    name: str
    allowance: float
    level: float
    """Its share of the false-block rate, at each of the two looks."""
    statistic: Callable[[DrawSet], Splits]


def change_of(sets: Sequence[DrawSet]) -> ChangedShare:
    across, within = np.array([(draw_set.across(), draw_set.within()) for draw_set in sets]).T
    differed, wobble = float(across.mean()), float(within.mean())
    if wobble == 1:
        return ChangedShare(0.0, (0.0, 1.0), differed, wobble)
    share = (differed - wobble) / (1 - wobble)
    # The error of a ratio. Wilson's interval takes over where no row, or every row, has changed.
    residuals = across - within - share * (1 - within)
    margin = Z_95 * float(residuals.std()) / (1 - wobble) / sqrt(len(sets))
    low, high = wilson(max(0.0, share), len(sets))
    interval = max(0.0, min(low, share - margin)), min(1.0, max(high, share + margin))
    return ChangedShare(max(0.0, share), interval, differed, wobble)


def means(sets: Sequence[DrawSet], kind: str, name: str) -> tuple[float | None, float | None]:
    """Returns the live and the candidate's mean of an entry in `passed`, `matched` or `marks`."""
    values = [_values(draw_set, kind, name) for draw_set in sets]
    live = _mean([value for four in values for value in four[:DRAWS]])
    candidate = _mean([value for four in values for value in four[DRAWS:]])
    return live, candidate


def _values(draw_set: DrawSet, kind: str, name: str) -> list[float | None]:
    return [getattr(reading, kind).get(name) for reading in draw_set.readings]


def most_further_sets(rows: int) -> int:
    """Returns how many sets the second look may draw, over all rows."""
    return min(max(rows // 2, 30), rows * _MOST_FURTHER_SETS)


def second_look(rows: Rows, rules: ShadowRules) -> dict[str, int]:
    """Returns how many further sets each row needs. None do, if the first sets leave no doubt."""
    tested = [(question, _p_value(rows, question, {})) for question in _questions(rows, rules)]
    if any(_blocks(rows, rules, question, p_value) for question, p_value in tested):
        return {}
    doubtful = (
        _further(rows, question)
        for question, p_value in tested
        if question.kind == "changed" or p_value < _DOUBTFUL
    )
    wanted: dict[str, int] = {}
    for further in sorted(doubtful, key=len):
        both = wanted | {id: max(sets, wanted.get(id, 0)) for id, sets in further.items()}
        if sum(both.values()) <= most_further_sets(len(rows)):
            wanted = both
    return wanted


def findings(rows: Rows, rules: ShadowRules) -> list[Worsening]:
    """Returns each thing that is past its allowance. Those that block come first."""
    tested = []
    for question in _questions(rows, rules):
        p_value = _p_value(rows, question, {})
        if any(len(sets) > 1 for sets in rows.values()):
            p_value = min(p_value, _p_value(rows, question, _further(rows, question)))
        blocks = _blocks(rows, rules, question, p_value)
        tested.append(Worsening(question.kind, question.name, question.allowance, p_value, blocks))
    # Change is tested twice. The smaller p-value comes last, and so is the one that is kept.
    tested.sort(key=lambda finding: -finding.p_value)
    surest = {(finding.kind, finding.name): finding for finding in tested}
    return sorted(
        surest.values(),
        key=lambda finding: (not finding.blocks, finding.name != CONTRACT, finding.kind),
    )


def failed_critical(rules: ShadowRules, reading: ComparableDraw) -> list[str]:
    """Returns the critical checks that an answer failed."""
    return sorted(name for name in rules.critical if reading.passed.get(name) is False)


def _questions(rows: Rows, rules: ShadowRules) -> list[_Question]:
    """Returns what is past its allowance in the first sets, and so has to be told from noise."""
    first = [sets[0] for sets in rows.values()]
    graded = {name: grading for name, grading in first[0].comparer.graded.items() if grading.gating}
    # Half of the rate is for the two tests of change, and half for the checks and their marks.
    level = rules.false_block_rate / 2 / 2
    check_level = level / (len(rules.checks) + len(graded))
    asked = []
    if change_of(first).share > rules.allowance + _ROUNDING:
        for statistic in (_beyond_own_wobble, _beyond_both_wobbles):
            asked.append(_Question("changed", "", rules.allowance, level / 2, statistic))
    for name, allowance in rules.checks.items():
        live, now = means(first, "passed", name)
        if live is not None and now is not None and live - now > allowance + _ROUNDING:
            asked.append(_Question("check", name, allowance, check_level, _fall("passed", name)))
    for name, grading in graded.items():
        live, now = means(first, "marks", name)
        if live is not None and now is not None and live - now > grading.tolerance_at(live):
            tolerance = grading.tolerance_at(live)
            asked.append(_Question("mark", name, tolerance, check_level, _fall("marks", name)))
    return asked


def _blocks(rows: Rows, rules: ShadowRules, question: _Question, p_value: float) -> bool:
    """Returns whether it blocks. A critical check needs no test if no live draw failed it."""
    if question.kind == "check" and question.name in rules.critical:
        all_sets = [draw_set for sets in rows.values() for draw_set in sets]
        if means(all_sets, "passed", question.name)[0] == 1:
            return True
    return p_value <= question.level


def _beyond_own_wobble(draw_set: DrawSet) -> Splits:
    """Returns the statistic that sees a candidate that has become less steady."""
    return tuple(draw_set.across(a, b, c, d) - draw_set.within(a, b) for a, b, c, d in _SPLITS)


def _beyond_both_wobbles(draw_set: DrawSet) -> Splits:
    """Returns the statistic that sees rows that have moved for good, with far less noise."""
    return tuple(
        draw_set.across(a, b, c, d) - (draw_set.within(a, b) + draw_set.within(c, d)) / 2
        for a, b, c, d in _SPLITS
    )


def _fall(kind: str, name: str) -> Callable[[DrawSet], Splits]:
    """Returns the statistic of how far a check's result or mark is lower on the candidate."""

    def statistic(draw_set: DrawSet) -> Splits:
        four = _values(draw_set, kind, name)
        falls = []
        for a, b, c, d in _SPLITS:
            old, new = _mean([four[a], four[b]]), _mean([four[c], four[d]])
            fall = 0.0 if old is None or new is None else old - new
            falls.append(fall)
        return tuple(falls)

    return statistic


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _further(rows: Rows, question: _Question) -> dict[str, int]:
    """Returns further sets for the rows whose four draws disagree.

    The choice never looks at which version gave which draw, so the test stays exact.
    """
    mixed = [id for id, sets in rows.items() if len(set(question.statistic(sets[0]))) > 1]
    room = most_further_sets(len(rows))
    sets = min(_MOST_FURTHER_SETS, max(1, room // 2 // max(1, len(mixed))))
    return dict.fromkeys(mixed[:room], sets)


def _p_value(rows: Rows, question: _Question, further: Mapping[str, int]) -> float:
    used = (draw_set for id, sets in rows.items() for draw_set in sets[: 1 + further.get(id, 0)])
    return permutation_p_value([question.statistic(draw_set) for draw_set in used])


def permutation_p_value(sets: Sequence[Splits]) -> float:
    """Returns the one-sided p-value of the total, if every split of a set was as likely."""
    values = np.array([splits for splits in sets if len(set(splits)) > 1])
    if not len(values):
        return 1.0
    values -= values.min(axis=1, keepdims=True)
    steps = np.rint(values / values.max() * STEPS).astype(int)
    steps //= np.gcd.reduce(steps, axis=None)
    parts = (tuple((np.bincount(splits) / len(splits)).tolist()) for splits in steps)
    return upper_tail(parts, int(steps[:, 0].sum()))
