"""Has one check's pass rate fallen? Tests that look after a few draws, and again if need be.

`Sequential` compares with the baseline. Its evidence is a likelihood ratio: "the rate fell to 0.3
of itself" against "it is unchanged". How much of it blocks is not taken from a bound. It is found
by computing, exactly, the chance that an unchanged check reaches it, at whichever true pass rate
makes that chance highest.

`Controlled` adds control draws: answers that the baseline's own version gives today, for a doubtful
fixture. They join the baseline's counts, so a small baseline is enough to show a mild fall. They
also tell whether a fall came from the change under test, or from the model.
"""

from collections.abc import Callable, Sequence
from enum import IntEnum, auto
from functools import cache, partial
from itertools import accumulate
from math import comb, exp, log

from cleargate.gate.stats import (
    likely_rate,
    log_likelihood_after,
    log_likelihood_at,
    p_value_of_fall,
)
from cleargate.model.baseline import Count
from cleargate.model.fall import Cause
from cleargate.model.value import value_class

LOOKS = (3, 5, 8, 12, 20, 30)
"""A look is a number of draws at which a test stops to decide, or asks for the next."""
FIRST_BLOCKING_LOOK = 8  # blocking sooner would save a few calls, and spend most of the budget
FALL = 0.3  # the pass rate as a share of the old one, if it fell
SETTLED = log(0.04)  # at or under this log ratio, drawing stops
SUSPECT_FACTOR = 2  # times a test's share: the level at which a fall is suspect, and needs approval
_RATES = [step / 50 for step in range(1, 50)]  # the true pass rates that are searched

LAST_LOOKS = (45, 60)
"""The looks that follow the usual ones, where there are control draws."""
_FIRST_CONTROL_LOOK = 20  # the first that has control draws, and at which they can block
_FALLS = (0.2, 0.4, 0.6)  # the candidate's pass rate as a share of the old one, if it fell
_SETTLED_ODDS = 0.15  # the odds of a fall at which a fixture that always passed is let go
_CAUSE_LOOKS = (3, 8, 20)
_CAUSE_LOG_ODDS = log(50)


class Finding(IntEnum):
    """Of several tests of one check, the highest counts."""

    HELD = auto()
    SUSPECT = auto()
    """At the last look it is not established, but chance seldom gives so few passes."""
    OPEN = auto()
    """More draws would tell."""
    FELL = auto()


@value_class
class Sequential:
    """The likelihood ratio test of the candidate against the baseline's counts."""

    alpha: float
    """This test's share of the false-block rate."""
    looks: tuple[int, ...] = LOOKS

    def finding(self, base: Count, outcomes: Sequence[bool]) -> Finding:
        if all(outcomes):
            return Finding.HELD
        passes = [0, *accumulate(outcomes)]  # by the number of draws
        for look in self.looks:
            if look <= len(outcomes) and self._blocks(base, passes[look], look):
                return Finding.FELL
        draws = min(len(outcomes), self.looks[-1])
        return self._short_of_blocking(base, passes[draws], draws)

    def at(self, base: Count, now: Count) -> Finding:
        """Returns the finding at one look."""
        if self._blocks(base, now.passes, now.draws):
            return Finding.FELL
        return self._short_of_blocking(base, now.passes, now.draws)

    def catches(self, base: Count, rate: float) -> float:
        """Returns the chance of finding a fall if the true pass rate is now `rate`."""
        return chance_of_catch(self.looks, partial(self.at, base), rate)

    def _blocks(self, base: Count, passes: int, draws: int) -> bool:
        if draws == self.looks[-1] and base.passing and not passes:
            return True
        if draws < FIRST_BLOCKING_LOOK:
            return False
        evidence = _evidence(base, passes, draws)
        return evidence > 0 and evidence >= _threshold(base.draws, self.looks, self.alpha)

    def _short_of_blocking(self, base: Count, passes: int, draws: int) -> Finding:
        no_worse = passes * base.draws >= base.passes * draws
        if no_worse or (passes and _evidence(base, passes, draws) <= SETTLED):
            return Finding.HELD
        if not self._could_stop_a_deploy(base, passes):
            return Finding.HELD
        return Finding.SUSPECT if draws >= self.looks[-1] else Finding.OPEN

    def _could_stop_a_deploy(self, base: Count, passes: int) -> bool:
        """Whether the last look would block or be suspect, if no further draw passed."""
        last = self.looks[-1]
        if not passes and self._blocks(base, 0, last):
            return True
        if not base.passing:  # it was a known failure, which needs nobody's approval
            return False
        # The ratio looks for a steep fall. Fisher's test also sees a mild one from a firm baseline.
        alpha = SUSPECT_FACTOR * self.alpha
        if p_value_of_fall(base, Count(passes, last)) <= alpha:
            return True
        return _evidence(base, passes, last) >= _threshold(base.draws, (last,), alpha)


def chance_of_catch(looks: Sequence[int], at: Callable[[Count], Finding], rate: float) -> float:
    """Returns the chance that draws at this pass rate end in FELL. `at` gives a look's finding."""
    ways = _ways_to_block(looks, lambda passes, draws: at(Count(passes, draws)))
    return _chance_of_any(ways, rate)


@cache
def _evidence(base: Count, passes: int, draws: int) -> float:
    """Returns the log likelihood ratio of "it fell" to "it is unchanged"."""
    now = Count(passes, draws)
    return log_likelihood_at(FALL * likely_rate(base), now) - log_likelihood_after(base, now)


@cache
def _threshold(base_draws: int, looks: tuple[int, ...], alpha: float) -> float:
    """Returns the least evidence whose chance of a false block is within `alpha`, by bisection."""
    low, high = 0.0, 32.0
    while high - low > 0.02:
        middle = (low + high) / 2
        if worst_false_block(base_draws, looks, middle) <= alpha:
            high = middle
        else:
            low = middle
    return high


def worst_false_block(base_draws: int, looks: tuple[int, ...], threshold: float) -> float:
    """Returns the chance that an unchanged check reaches the threshold, at its worst true rate.

    The chance is over the baseline's draws and the run's. It assumes that drawing never stops
    early, so draws that another check or a score asked for are covered too.
    """
    looks = tuple(look for look in looks if look >= FIRST_BLOCKING_LOOK)
    by_rate = [0.0] * len(_RATES)
    for base_passes in range(1, base_draws + 1):
        base = Count(base_passes, base_draws)
        bounds = tuple(_most_passes_that_block(base, look, threshold) for look in looks)
        terms = zip(by_rate, _chances_of_count(base), _chances_of_block(looks, bounds), strict=True)
        by_rate = [so_far + of_baseline * of_block for so_far, of_baseline, of_block in terms]
    return max(by_rate)


def _most_passes_that_block(base: Count, draws: int, threshold: float) -> int:
    passes = 0
    while passes <= draws and _evidence(base, passes, draws) >= threshold:
        passes += 1
    return passes - 1


@cache
def _chances_of_count(count: Count) -> list[float]:
    """Returns its binomial probability at each of `_RATES`."""
    log_ways = log(comb(count.draws, count.passes))
    misses = count.draws - count.passes
    return [exp(log_ways + count.passes * log(rate) + misses * log(1 - rate)) for rate in _RATES]


@cache
def _chances_of_block(looks: tuple[int, ...], bounds: tuple[int, ...]) -> list[float]:
    """Returns the chance that some look has no more passes than its bound, at each of `_RATES`."""
    bound_at = dict(zip(looks, bounds, strict=True))

    def finding_at(passes: int, draws: int) -> Finding:
        return Finding.FELL if passes <= bound_at[draws] else Finding.OPEN

    ways = _ways_to_block(looks, finding_at)
    return [_chance_of_any(ways, rate) for rate in _RATES]


def _ways_to_block(
    looks: Sequence[int], finding_at: Callable[[int, int], Finding]
) -> dict[Count, int]:
    """Returns how many sequences of draws end in FELL at each count. Only OPEN ones go on."""
    going = [1]  # the sequences that have not ended, by their number of passes
    drawn = 0
    blocked = {}
    for look in looks:
        for _ in range(look - drawn):  # each draw is a step down Pascal's triangle
            going = [hit + miss for hit, miss in zip([0, *going], [*going, 0], strict=True)]
        drawn = look
        for passes, ways in enumerate(going):
            if not ways:
                continue
            finding = finding_at(passes, look)
            if finding is Finding.FELL:
                blocked[Count(passes, look)] = ways
            if finding is not Finding.OPEN:
                going[passes] = 0
    return blocked


def _chance_of_any(ways: dict[Count, int], rate: float) -> float:
    """Returns the chance that draws at this pass rate are one of the counted sequences."""
    return sum(
        sequences * rate**count.passes * (1 - rate) ** (count.draws - count.passes)
        for count, sequences in ways.items()
    )


def control_draws_at(base: Count, look: int) -> int:
    """Returns the control draws that go with a look: both versions then have as many draws."""
    return max(0, look - base.draws) if look >= _FIRST_CONTROL_LOOK else 0


@value_class
class Controlled:
    """Fisher's exact test of the candidate against the baseline and control draws together."""

    alpha: float
    """This test's share of the false-block rate. It is divided among the looks."""
    looks: tuple[int, ...]

    def finding(
        self, base: Count, outcomes: Sequence[bool], control: Sequence[bool | None]
    ) -> Finding:
        passes = [0, *accumulate(outcomes)]  # by the number of draws
        finding = Finding.HELD
        for look in self.looks:
            if look > len(outcomes) or finding is Finding.FELL:
                break
            before = base + Count.of(control[: control_draws_at(base, look)])
            finding = self.at(before, Count(passes[look], look))
        return finding

    def at(self, before: Count, now: Count) -> Finding:
        """Returns the finding at one look."""
        blocking_looks = sum(look >= _FIRST_CONTROL_LOOK for look in self.looks)
        if now.draws >= _FIRST_CONTROL_LOOK:
            p_value = p_value_of_fall(before, now)
            if p_value <= self.alpha / blocking_looks:
                return Finding.FELL
            if now.draws == self.looks[-1]:
                return Finding.SUSPECT if p_value <= SUSPECT_FACTOR * self.alpha else Finding.HELD
        return Finding.OPEN if _in_doubt(before, now) else Finding.HELD


@cache
def _in_doubt(before: Count, now: Count) -> bool:
    """Whether more draws are worth their cost. This decides no block, so it adds no false ones."""
    if not before.passing or now.rate >= before.rate:
        return False
    old_rate = likely_rate(before)
    if_unchanged = log_likelihood_after(before, now)
    ratios = (exp(log_likelihood_at(fall * old_rate, now) - if_unchanged) for fall in _FALLS)
    odds = sum(ratios) / len(_FALLS)
    # A fixture that often missed takes many more draws to show a fall, so it is let go sooner.
    return odds > _SETTLED_ODDS / float(before.rate) ** 4


def cause_of(base: Count, now: Count, control: Count) -> Cause:
    """Returns MODEL if the baseline's version passes today as seldom as the candidate does."""
    return "MODEL" if _log_odds_of_model(base, now, control) > 0 else "CHANGE"


def draws_for_cause(base: Count, now: Count, control: Sequence[bool | None]) -> int:
    """Returns how many control draws a fall should have in all, before its cause is given."""
    if None in control or abs(_log_odds_of_model(base, now, Count.of(control))) >= _CAUSE_LOG_ODDS:
        return len(control)
    return next((look for look in _CAUSE_LOOKS if look > len(control)), len(control))


def _log_odds_of_model(base: Count, now: Count, control: Count) -> float:
    """Returns the log odds that the control shares the candidate's rate, and not the baseline's."""
    return log_likelihood_after(now, control) - log_likelihood_after(base, control)
