"""What size of drop a run could have missed."""

from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from math import comb, sqrt
from statistics import NormalDist

from cleargate.errors import short_list
from cleargate.gate.kind import SCREEN
from cleargate.gate.kinds import tests_of
from cleargate.gate.regressions import Regressions
from cleargate.gate.result import Sensitivity
from cleargate.gate.rules import Gate
from cleargate.gate.scores import SuiteScores
from cleargate.gate.sequential import Finding, chance_of_catch, control_draws_at
from cleargate.gate.stats import likely_rate
from cleargate.model.baseline import Count

POWER = 0.9


def sensitivity(gate: Gate) -> Sensitivity:
    if gate.seeded or gate.repeated:
        text = (
            "The tries may not be independent, so this run cannot say what it would catch. "
            "It can miss a fixture that fails only now and then."
        )
        return Sensitivity(None, None, text)
    gating = {name for fixture in gate.standalone_fixtures for name in fixture.gating}
    by_score = ""
    if allowed := sorted(gating & gate.judged_by_score):
        by_score = (
            f"Only the score counts for {short_list(allowed)}: single fixtures can fall unblocked."
        )
        if gating <= gate.judged_by_score:
            return Sensitivity(None, None, by_score)
    alphas = {type(test): alpha for test, alpha in tests_of(gate) if test.gate is gate}
    rate, of_model = _rates_caught(Regressions(gate), alphas[Regressions])
    drop = _score_drop(SuiteScores(gate), alphas[SuiteScores])
    if rate is None:
        return Sensitivity(None, drop, "A typical fixture passed too seldom to show a fall.")
    text = f"Nine times in ten, this run catches a fixture whose pass rate falls to {rate:.0%}"
    if of_model is not None and of_model < rate:
        text += f" ({of_model:.0%} if the model is the cause)"
    if drop:
        text += f", or a score that falls by about {drop * 100:.0f} points"
    return Sensitivity(rate, drop, f"{text}. It can miss smaller drops. {by_score}".strip())


def _rates_caught(test: Regressions, alpha: float) -> tuple[float | None, float | None]:
    """Returns the highest pass rate at which a typical passing fixture's fall is caught; then,
    if that rests on control draws, the rate without them."""
    gate, sequential, with_control = test.gate, test.sequential(alpha), test.with_control(alpha)
    tested = []  # each check's count in the baseline, and with the later runs added
    for id, bases in gate.tested.items():
        for name, base in bases.items():
            if base.passes:
                later = gate.later.get(id, {}).get(name, Count(0, 0))
                tested.append((base, base + later))
    if not tested:
        return _highest_caught(partial(_majority_fails, gate.looks[0])), None
    passing = [(base, deepened) for base, deepened in tested if base.passing]
    by_rate = sorted(passing or tested, key=lambda pair: pair[1].passes / pair[1].draws)
    base, deepened = by_rate[len(by_rate) // 2]
    alone = _highest_caught(partial(sequential.catches, deepened))
    if not gate.controlled:
        return alone, None

    @cache
    def at(now: Count) -> Finding:
        draws = control_draws_at(base, now.draws)
        control = Count(round(draws * likely_rate(base)), draws)
        usual = sequential.at(deepened, now) if now.draws <= gate.looks[-1] else Finding.HELD
        return max(usual, with_control.at(base + control, now))

    return _highest_caught(partial(chance_of_catch, with_control.looks, at)), alone


def _highest_caught(catches: Callable[[float], float]) -> float | None:
    """Returns the highest pass rate, in steps of 5 points, that is caught often enough."""
    rates = (step / 20 for step in range(19, -1, -1))
    return next((rate for rate in rates if catches(rate) >= POWER), None)


def _majority_fails(draws: int, rate: float) -> float:
    """Returns the chance that no more than half of the draws pass."""
    return sum(comb(draws, k) * rate**k * (1 - rate) ** (draws - k) for k in range(draws // 2 + 1))


def _score_drop(test: SuiteScores, alpha: float) -> float | None:
    """Returns the least drop of the largest score that each look catches often enough."""
    if not test.groups:
        return None
    subject, members = max(test.groups.items(), key=lambda group: len(group[1]))
    counts = Counter(test.gate.tested[fixture.id][subject.name] for fixture in members)
    first_look, second_look = test.gate.group_looks(None)
    for drop in (points / 100 for points in range(1, 71)):
        first = _power(counts, drop, first_look, SCREEN)
        if min(first, _power(counts, drop, second_look, alpha)) >= POWER:
            return drop
    return None


def _power(counts: Counter[Count], drop: float, draws: int, alpha: float) -> float:
    """Returns the chance that the stratified test finds the drop, by its normal approximation.

    `counts` has the number of fixtures with each count in the baseline.
    """
    excess = 0.0  # the new draws' misses, beyond their even share of both sides' misses
    null_variance = 0.0  # of the excess, as the test takes it: hypergeometric
    true_variance = 0.0  # of the excess, given the drop: binomial
    for base, fixtures in counts.items():
        total = base.draws + draws
        miss_rate_before = 1 - base.passes / base.draws
        miss_rate = min(1.0, miss_rate_before + drop)
        misses = miss_rate_before * base.draws + miss_rate * draws
        excess += fixtures * draws * (miss_rate - misses / total)
        spread = draws * base.draws / (total**2 * (total - 1))
        null_variance += fixtures * spread * max(0.0, misses * (total - misses))
        true_variance += fixtures * (base.draws / total) ** 2 * draws * miss_rate * (1 - miss_rate)
    critical_excess = NormalDist().inv_cdf(1 - alpha) * sqrt(null_variance)
    margin = excess - 0.5 - critical_excess  # the half corrects for continuity
    if not true_variance:
        return float(margin > 0)
    return NormalDist().cdf(margin / sqrt(true_variance))
