"""Has one check's pass rate fallen? A test that looks after a few draws, and again if need be.

The evidence is a likelihood ratio: "the rate fell to 0.3 of itself" against "it is unchanged".
How much of it blocks is not taken from a bound. It is found by computing, exactly, the chance that
an unchanged check reaches it, at whichever true pass rate makes that chance highest.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cache, partial
from itertools import accumulate
from math import comb, exp, log

from cleargate.gate.stats import chance_of_fall, likely_rate, log_chance_after, log_chance_at
from cleargate.model.baseline import Count

LOOKS = (3, 5, 8, 12, 20, 30)
FIRST_BLOCKING_LOOK = 8  # blocking sooner would save a few calls, and spend most of the budget
FALL = 0.3
SETTLED = log(0.04)  # at or under this log ratio, drawing stops
SUSPECT_FACTOR = 2  # times a test's share: the level at which a fall is suspect, and needs approval
_RATES = [step / 50 for step in range(1, 50)]


class Finding(IntEnum):
    """Of several tests of one check, the highest counts."""

    HELD = auto()
    SUSPECT = auto()
    """At the last look it is not established, but chance seldom gives so few passes."""
    OPEN = auto()
    """More draws would tell."""
    FELL = auto()


@dataclass(frozen=True)
class Sequential:
    alpha: float
    """This test's share of the false-block rate."""
    looks: tuple[int, ...] = LOOKS

    def finding(self, base: Count, outcomes: Sequence[bool]) -> Finding:
        if all(outcomes):
            return Finding.HELD
        passes = [0, *accumulate(outcomes)]
        for look in self.looks:
            if look <= len(outcomes) and self._blocks(base, passes[look], look):
                return Finding.FELL
        draws = min(len(outcomes), self.looks[-1])
        return self._short_of_blocking(base, passes[draws], draws)

    def at(self, base: Count, now: Count) -> Finding:
        """The finding at one look."""
        if self._blocks(base, now.passes, now.draws):
            return Finding.FELL
        return self._short_of_blocking(base, now.passes, now.draws)

    def catches(self, base: Count, rate: float) -> float:
        """The chance of finding a fall if the true pass rate is now `rate`."""
        return chance_of_catch(self.looks, partial(self.at, base), rate)

    def _blocks(self, base: Count, passes: int, draws: int) -> bool:
        if draws == self.looks[-1] and base.passing and not passes:
            return True
        if draws < FIRST_BLOCKING_LOOK or (evidence := _evidence(base, passes, draws)) <= 0:
            return False
        return evidence >= _threshold(base.draws, self.looks, self.alpha)

    def _short_of_blocking(self, base: Count, passes: int, draws: int) -> Finding:
        no_worse = passes * base.draws >= base.passes * draws
        if no_worse or (passes and _evidence(base, passes, draws) <= SETTLED):
            return Finding.HELD
        if not self._could_stop_a_deploy(base, passes):
            return Finding.HELD
        return Finding.SUSPECT if draws >= self.looks[-1] else Finding.OPEN

    def _could_stop_a_deploy(self, base: Count, passes: int) -> bool:
        """Whether the last look would, if no further draw passed."""
        last = self.looks[-1]
        if not passes and self._blocks(base, 0, last):
            return True
        if not base.passing:  # it was a known failure, which needs nobody's approval
            return False
        # The ratio looks for a steep fall. Fisher's test also sees a mild one from a firm baseline.
        alpha = SUSPECT_FACTOR * self.alpha
        if chance_of_fall(base, Count(passes, last)) <= alpha:
            return True
        return _evidence(base, passes, last) >= _threshold(base.draws, (last,), alpha)


def chance_of_catch(looks: Sequence[int], at: Callable[[Count], Finding], rate: float) -> float:
    """The chance that draws at this pass rate end in FELL, where `at` gives each look's finding."""

    def stop(passes: int, draws: int) -> bool | None:
        finding = at(Count(passes, draws))
        return None if finding is Finding.OPEN else finding is Finding.FELL

    return _chance(_ways(looks, stop), rate)


@cache
def _evidence(base: Count, passes: int, draws: int) -> float:
    """The log likelihood ratio. "Unchanged" is averaged over the baseline's Beta posterior."""
    now = Count(passes, draws)
    return log_chance_at(FALL * likely_rate(base), now) - log_chance_after(base, now)


@cache
def _threshold(base_draws: int, looks: tuple[int, ...], alpha: float) -> float:
    low, high = 0.0, 32.0
    while high - low > 0.02:
        middle = (low + high) / 2
        if worst_false_block(base_draws, looks, middle) <= alpha:
            high = middle
        else:
            low = middle
    return high


def worst_false_block(base_draws: int, looks: tuple[int, ...], threshold: float) -> float:
    """Over the baseline's draws and the run's. It assumes that drawing never stops early, so
    draws that another check or a score asked for are covered too."""
    looks = tuple(look for look in looks if look >= FIRST_BLOCKING_LOOK)
    chances = [0.0] * len(_RATES)
    for base_passes in range(1, base_draws + 1):
        base = Count(base_passes, base_draws)
        bounds = tuple(_most_passes_that_block(base, look, threshold) for look in looks)
        both = zip(_binomial(base), _crossing(looks, bounds), chances, strict=True)
        chances = [so_far + baseline * run for baseline, run, so_far in both]
    return max(chances)


def _most_passes_that_block(base: Count, draws: int, threshold: float) -> int:
    passes = 0
    while passes <= draws and _evidence(base, passes, draws) >= threshold:
        passes += 1
    return passes - 1


@cache
def _binomial(count: Count) -> list[float]:
    ways, misses = log(comb(count.draws, count.passes)), count.draws - count.passes
    return [exp(ways + count.passes * log(rate) + misses * log(1 - rate)) for rate in _RATES]


@cache
def _crossing(looks: tuple[int, ...], bounds: tuple[int, ...]) -> list[float]:
    bound = dict(zip(looks, bounds, strict=True))
    ways = _ways(looks, lambda passes, draws: passes <= bound[draws] or None)
    return [_chance(ways, rate) for rate in _RATES]


def _ways(looks: Sequence[int], stop: Callable[[int, int], bool | None]) -> dict[Count, int]:
    """How many sequences of draws end in a block at each count. `stop` gives None to go on."""
    going, drawn = [1], 0
    blocked = {}
    for look in looks:
        for _ in range(look - drawn):
            going = [hit + miss for hit, miss in zip([0, *going], [*going, 0], strict=True)]
        drawn = look
        for passes, ways in enumerate(going):
            if ways and (stopped := stop(passes, look)) is not None:
                going[passes] = 0
                if stopped:
                    blocked[Count(passes, look)] = ways
    return blocked


def _chance(ways: dict[Count, int], rate: float) -> float:
    return sum(n * rate**at.passes * (1 - rate) ** (at.draws - at.passes) for at, n in ways.items())
