"""What size of drop a run could have missed."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from math import comb, sqrt
from statistics import NormalDist

from cleargate.gate.result import Sensitivity
from cleargate.gate.rules import Gate
from cleargate.gate.trials import SCREEN
from cleargate.model.baseline import Count

POWER = 0.9


def sensitivity(gate: Gate) -> Sensitivity:
    tested = [base for each in gate.tested.values() for base in each.values() if base.passes]
    catches: Callable[[float], float] = partial(_majority_fails, gate.looks[0])
    if tested:
        typical = sorted(tested, key=lambda base: base.passes / base.draws)[len(tested) // 2]
        catches = partial(gate.sequential.catches, typical)
    rates = (step / 20 for step in range(19, -1, -1))
    rate = next((rate for rate in rates if catches(rate) >= POWER), None)
    drop = _score_drop(gate)
    if rate is None:
        return Sensitivity(None, drop, "A typical fixture passed too seldom to show a fall.")
    text = f"Nine times in ten, this run catches a fixture whose pass rate falls to {rate:.0%}"
    if drop:
        text += f", or a score that falls by about {drop * 100:.0f} points"
    return Sensitivity(rate, drop, text + ". It can miss smaller drops.")


def _majority_fails(draws: int, rate: float) -> float:
    return sum(comb(draws, k) * rate**k * (1 - rate) ** (draws - k) for k in range(draws // 2 + 1))


def _score_drop(gate: Gate) -> float | None:
    whole = [(name, members) for (name, tag), members in gate.groups.items() if tag is None]
    if not whole:
        return None
    name, members = max(whole, key=lambda group: len(group[1]))
    counts = Counter(gate.tested[fixture.id][name] for fixture in members)
    for drop in (points / 100 for points in range(1, 71)):
        first = _power(counts, drop, gate.looks[0], SCREEN)
        if min(first, _power(counts, drop, gate.group_look, gate.alpha("scores"))) >= POWER:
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
