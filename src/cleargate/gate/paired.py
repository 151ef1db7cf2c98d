"""Statistics on cases that were each drawn on two versions. The case is the unit."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from math import fsum, sqrt
from statistics import NormalDist, fmean
from typing import NamedTuple

from cleargate.gate.kind import worst_first
from cleargate.gate.stats import Z_95, Stratum, p_value_by_signs, p_value_of_more_hits
from cleargate.model.baseline import Count

_STEPS = 12  # a change in a pass rate of up to four draws is a whole number of twelfths


class Pair(NamedTuple):
    """One case's passes of one check, in the baseline and in this run."""

    before: Count
    now: Count

    @property
    def change(self) -> float:
        return self.now.passes / self.now.draws - self.before.passes / self.before.draws

    @property
    def lost(self) -> bool:
        """Whether it passed most draws, and now fails most."""
        return self.before.passing and 2 * self.now.passes < self.now.draws

    @property
    def gained(self) -> bool:
        return Pair(self.now, self.before).lost


def mean_rate(counts: Iterable[Count]) -> Fraction:
    """Returns the mean pass rate. Each case weighs the same, however many draws it got."""
    cases = Counter((count.passes, count.draws) for count in counts)
    rates = (Fraction(passes, draws) * times for (passes, draws), times in cases.items())
    return sum(rates, Fraction()) / cases.total()


class PairedChange(NamedTuple):
    """A score over the same cases, before and now."""

    before: Fraction
    now: Fraction
    pairs: Mapping[str, Pair]
    """By case."""

    @classmethod
    def of(cls, pairs: Mapping[str, Pair]) -> "PairedChange":
        before = mean_rate(pair.before for pair in pairs.values())
        return cls(before, mean_rate(pair.now for pair in pairs.values()), pairs)

    @property
    def fall(self) -> Fraction:
        return self.before - self.now

    @property
    def cases(self) -> tuple[str, ...]:
        """The ids of the cases that fell, worst first."""
        return worst_first({id: -pair.change for id, pair in self.pairs.items()})

    @property
    def tally(self) -> dict[str, int]:
        """How many rows there are, and how many were lost and gained."""
        pairs = self.pairs.values()
        lost = sum(pair.lost for pair in pairs)
        return {"rows": len(pairs), "lost": lost, "gained": sum(pair.gained for pair in pairs)}

    def in_words(self, *, at_best: bool) -> str:
        """Such as "from 90.0% to 80.0% over 300 rows, with 40 lost and 10 gained"."""
        start = "its best level of " if at_best else ""
        return (
            f"from {start}{float(self.before):.1%} to {float(self.now):.1%} "
            "over {rows:,} rows, with {lost:,} lost and {gained:,} gained".format(**self.tally)
        )


def p_value_by_rows(pairs: Iterable[Pair]) -> float:
    """Returns the one-sided p-value of the fall, if each row was as likely to move up as down."""
    moves = [round(pair.change * _STEPS) for pair in pairs]
    return p_value_by_signs(moves) if sum(moves) < 0 else 1.0


def p_value_by_draws(pairs: Iterable[Pair]) -> float:
    """Returns the one-sided p-value of the fall, if no case's true pass rate has changed."""
    return p_value_of_more_hits(
        Stratum(before.draws - before.passes, before.draws, now.draws - now.passes, now.draws)
        for before, now in pairs
    )


def losses(pairs: Iterable[Pair]) -> Count:
    """Returns how many rows were lost, of those that passed in the baseline."""
    return Count.of(pair.lost for pair in pairs if pair.before.passing)


def p_value_among_others(of_label: Count, of_all: Count) -> float:
    """Returns Fisher's one-sided p-value that a label's rows were lost more often than the rest.

    Both counts come from `losses`, and `of_all` includes the label's rows.
    """
    others = Count(of_all.passes - of_label.passes, of_all.draws - of_label.draws)
    stratum = Stratum(others.passes, others.draws, of_label.passes, of_label.draws)
    return p_value_of_more_hits([stratum])


def change_interval(pairs: Sequence[Pair]) -> tuple[float, float] | None:
    """Returns the 95% interval of the mean change, by the normal curve. None for a single row."""
    if len(pairs) < 2:
        return None
    centre = fmean(pair.change for pair in pairs)
    half_width = Z_95 * _standard_error(pairs)
    return max(-1.0, centre - half_width), min(1.0, centre + half_width)


def detectable_fall(pairs: Sequence[Pair], alpha: float, power: float = 0.9) -> float | None:
    """Returns about the least fall that `p_value_by_rows` finds at `alpha`, beside the moves that
    these rows show. None if there are too few rows, or passes, for any."""
    rows, normal = len(pairs), NormalDist()
    if rows < 2:
        return None
    z = normal.inv_cdf(1 - alpha) + normal.inv_cdf(power)
    variance = _standard_error(pairs) ** 2
    # A fall of f, made of whole rows, adds about f / rows to the variance of the mean change. It
    # must be z standard errors, so f is the positive root of f² = z² (variance + f / rows).
    linear_term = z**2 / rows
    fall = (linear_term + sqrt(linear_term**2 + 4 * z**2 * variance)) / 2
    return fall if fall <= mean_rate(pair.before for pair in pairs) else None


def _standard_error(pairs: Sequence[Pair]) -> float:
    changes = [pair.change for pair in pairs]
    centre = fmean(changes)
    squares = fsum((change - centre) ** 2 for change in changes)
    return sqrt(squares / (len(pairs) - 1) / len(pairs))
