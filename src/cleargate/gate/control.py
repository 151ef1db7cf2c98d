"""Control draws: answers that the baseline's own version gives today, for a doubtful fixture.

They join the baseline's counts, so a small baseline is enough to show a mild fall. They also tell
whether a fall came from the change under test, or from the model.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from math import exp, log

from cleargate.gate.sequential import SUSPECT_FACTOR, Finding
from cleargate.gate.stats import chance_of_fall, likely_rate, log_chance_after, log_chance_at
from cleargate.model.baseline import Count
from cleargate.model.fall import Cause

LAST_LOOKS = (45, 60)
"""The looks that follow the usual ones, where there are control draws."""
_FIRST_BLOCKING_LOOK = 20
_FALLS = (0.2, 0.4, 0.6)  # the candidate's pass rate as a share of the old one, if it fell
_SETTLED = 0.15  # the odds of a fall at which a fixture that always passed is let go
_CAUSE_LOOKS = (3, 8, 20)
_CAUSE_ODDS = log(50)


def level(base: Count, draws: int) -> int:
    """The control draws that go with a look: both versions then have as many draws."""
    return max(0, draws - base.draws) if draws >= _FIRST_BLOCKING_LOOK else 0


@dataclass(frozen=True)
class Controlled:
    """Fisher's exact test of the candidate against the baseline and control draws together."""

    alpha: float
    """This test's share of the false-block rate. It is divided among the looks."""
    looks: tuple[int, ...]

    def finding(
        self, base: Count, outcomes: Sequence[bool], control: Sequence[bool | None]
    ) -> Finding:
        passes, finding = [0, *accumulate(outcomes)], Finding.HELD
        for look in self.looks:
            if look > len(outcomes) or finding is Finding.FELL:
                break
            before = base + Count.of(control[: level(base, look)])
            finding = self.at(before, Count(passes[look], look))
        return finding

    def at(self, before: Count, now: Count) -> Finding:
        """The finding at one look."""
        blocking = sum(look >= _FIRST_BLOCKING_LOOK for look in self.looks)
        if now.draws >= _FIRST_BLOCKING_LOOK:
            chance = chance_of_fall(before, now)
            if chance <= self.alpha / blocking:
                return Finding.FELL
            if now.draws == self.looks[-1]:
                return Finding.SUSPECT if chance <= SUSPECT_FACTOR * self.alpha else Finding.HELD
        return Finding.OPEN if _in_doubt(before, now) else Finding.HELD


@cache
def _in_doubt(before: Count, now: Count) -> bool:
    """Whether more draws are worth their cost. This decides no block, so it adds no false ones."""
    if not before.passing or now.rate >= before.rate:
        return False
    old, unchanged = likely_rate(before), log_chance_after(before, now)
    odds = sum(exp(log_chance_at(fall * old, now) - unchanged) for fall in _FALLS) / len(_FALLS)
    # A fixture that often missed takes many more draws to show a fall, so it is let go sooner.
    return odds > _SETTLED / float(before.rate) ** 4


def cause_of(base: Count, now: Count, control: Count) -> Cause:
    """MODEL if the baseline's version passes today as seldom as the candidate does."""
    return "MODEL" if _odds_of_model(base, now, control) > 0 else "CHANGE"


def draws_for_cause(base: Count, now: Count, control: Sequence[bool | None]) -> int:
    """How many control draws a fall should have in all, before its cause is given."""
    if None in control or abs(_odds_of_model(base, now, Count.of(control))) >= _CAUSE_ODDS:
        return len(control)
    return next((look for look in _CAUSE_LOOKS if look > len(control)), len(control))


def _odds_of_model(base: Count, now: Count, control: Count) -> float:
    return log_chance_after(now, control) - log_chance_after(base, control)
