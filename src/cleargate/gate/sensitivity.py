"""What size of drop a run could have missed."""

from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from math import comb, sqrt
from statistics import NormalDist

from cleargate.errors import some
from cleargate.gate.control import level
from cleargate.gate.kinds import tests_of
from cleargate.gate.regressions import Regressions
from cleargate.gate.result import Sensitivity
from cleargate.gate.rules import Gate
from cleargate.gate.scores import SuiteScores
from cleargate.gate.sequential import Finding, chance_of_catch
from cleargate.gate.stats import likely_rate
from cleargate.gate.trials import SCREEN
from cleargate.model.baseline import Count

POWER = 0.9


def sensitivity(gate: Gate) -> Sensitivity:
    if gate.seeded or gate.repeated:
        text = (
            "The tries may not be independent, so this run cannot say what it would catch. "
            "It can miss a fixture that fails only now and then."
        )
        return Sensitivity(None, None, text)
    gating = {name for fixture in gate.promises for name in fixture.gating}
    by_score = ""
    if allowed := sorted(gating & gate.allowed):
        by_score = f"Only the score counts for {some(allowed)}: single fixtures can fall unblocked."
        if gating <= gate.allowed:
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
    """For a typical fixture that passes: with control draws if there are any, and without."""
    gate, sequential, with_control = test.gate, test.sequential(alpha), test.with_control(alpha)
    tested = [
        (base, base + gate.later.get(id, {}).get(name, Count(0, 0)))
        for id, bases in gate.tested.items()
        for name, base in bases.items()
        if base.passes
    ]
    if not tested:
        return _highest_caught(partial(_majority_fails, gate.looks[0])), None
    tested = [pair for pair in tested if pair[0].passing] or tested
    base, deepened = sorted(tested, key=lambda pair: pair[1].passes / pair[1].draws)[
        len(tested) // 2
    ]
    alone = _highest_caught(partial(sequential.catches, deepened))
    if not gate.controlled:
        return alone, None

    @cache
    def at(now: Count) -> Finding:
        draws = level(base, now.draws)
        control = Count(round(draws * likely_rate(base)), draws)
        usual = sequential.at(deepened, now) if now.draws <= gate.looks[-1] else Finding.HELD
        return max(usual, with_control.at(base + control, now))

    return _highest_caught(partial(chance_of_catch, with_control.looks, at)), alone


def _highest_caught(catches: Callable[[float], float]) -> float | None:
    rates = (step / 20 for step in range(19, -1, -1))
    return next((rate for rate in rates if catches(rate) >= POWER), None)


def _majority_fails(draws: int, rate: float) -> float:
    return sum(comb(draws, k) * rate**k * (1 - rate) ** (draws - k) for k in range(draws // 2 + 1))


def _score_drop(test: SuiteScores, alpha: float) -> float | None:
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
    """Of the stratified test, by its normal approximation with a continuity correction."""
    excess = unchanged = changed = 0.0
    for base, fixtures in counts.items():
        total, before = base.draws + draws, 1 - base.passes / base.draws
        now = min(1.0, before + drop)
        misses = before * base.draws + now * draws
        excess += fixtures * draws * (now - misses / total)
        spread = draws * base.draws / (total**2 * (total - 1))
        unchanged += fixtures * spread * max(0.0, misses * (total - misses))
        changed += fixtures * (base.draws / total) ** 2 * draws * now * (1 - now)
    margin = excess - 0.5 - NormalDist().inv_cdf(1 - alpha) * sqrt(unchanged)
    return NormalDist().cdf(margin / sqrt(changed)) if changed else float(margin > 0)
