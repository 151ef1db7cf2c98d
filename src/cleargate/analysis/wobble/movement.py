"""Which fixtures flip, how far the scores move, and the rules that would leave room for it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from fractions import Fraction
from math import ceil, floor

import numpy as np
from numpy.typing import NDArray

from cleargate.analysis.wobble.result import Flip, Movement
from cleargate.gate.draws import Drawn
from cleargate.gate.entries import commonest
from cleargate.gate.rules import Gate
from cleargate.model.answer import Draw
from cleargate.model.baseline import Count

_RUNS = 100_000
_STEPS = 1000  # advice is given to three decimals


def flips(gate: Gate, pool: Drawn) -> list[Flip]:
    """The fixtures whose draws disagree with each other, the least steady first."""
    found = []
    for fixture in gate.fixtures:
        draws, entry = pool[fixture.id], gate.entries.get(fixture.id)
        checks = {name: n for name, n in _counts(draws).items() if 0 < n.passes < n.draws}
        paths = dict(Counter(draw.path for draw in draws if draw.path is not None).most_common())
        violations = sum(draw.violation is not None for draw in draws)
        if checks or len(paths) > 1 or 0 < violations < len(draws):
            reasons = (d.outcomes[n].reason for d in draws for n in checks if d.holds(n) is False)
            reason = commonest(reasons) or commonest(draw.violation for draw in draws)
            count = Count.of(draw.passed for draw in draws)
            before = entry.count if entry else None
            found.append(Flip(fixture.id, count, before, paths, checks, violations, reason))
    return sorted(found, key=lambda flip: abs(2 * flip.count.rate - 1))


def movements(gate: Gate, pool: Drawn) -> list[Movement]:
    """Each score's range over simulated runs, with an allowance and a floor that would fit.

    A score with an allowance is judged on the first round of draws, so only that is simulated.
    """
    scores: dict[str, list[Fraction]] = defaultdict(list)
    for fixture in gate.fixtures:
        for name, count in _counts(pool[fixture.id]).items():
            scores[name].append(count.rate)
    random = np.random.default_rng(0)
    now_draws = gate.looks[0]
    base_draws = gate.baseline_draws if gate.draws == "auto" else gate.draws
    risk = _risk(gate, pool)
    found = []
    for name, rates in scores.items():
        now, before = _hits(rates, now_draws, random), _hits(rates, base_draws, random)
        size = len(rates) * now_draws
        drop = Fraction(_top(before * now_draws - now * base_draws, risk), size * base_draws)
        found.append(
            Movement(
                name,
                len(rates),
                float(sum(rates) / len(rates)),
                (-_top(-now, 0.025) / size, _top(now, 0.025) / size),
                max(0, ceil(drop * _STEPS)) / _STEPS,
                floor(Fraction(-_top(-now, risk), size) * _STEPS) / _STEPS,
            )
        )
    return found


def contract_allowance(gate: Gate, pool: Drawn) -> float | None:
    """The `contract_allowance` that would fit, or None if no draw broke the contract.

    With `draws: auto`, a fixture that misses gets more draws, and so weighs more in the share.
    """
    rates = [Count.of(d.violation is not None for d in draws).rate for draws in pool.values()]
    if not any(rates):
        return None
    random, shares = np.random.default_rng(0), []
    for look in {gate.looks[0], gate.looks[-1]}:
        size = sum(look if rate else gate.looks[0] for rate in rates)
        shares.append(Fraction(_top(_hits(rates, look, random), _risk(gate, pool)), size))
    return ceil(max(shares) * _STEPS) / _STEPS


def _counts(draws: Sequence[Draw]) -> dict[str, Count]:
    names = dict.fromkeys(name for draw in draws for name in draw.outcomes)
    counts = {name: Count.of(draw.holds(name) for draw in draws) for name in names}
    return {name: count for name, count in counts.items() if count.draws}


def _risk(gate: Gate, pool: Drawn) -> float:
    """Each rule's share of the false-block rate, if every score and the contract had one."""
    draws = [draw for each in pool.values() for draw in each]
    rules = len({name for d in draws for name in d.outcomes}) + any(d.violation for d in draws)
    return gate.spec.false_block_rate / max(1, rules)


def _hits(rates: Sequence[Fraction], draws: int, random: np.random.Generator) -> NDArray[np.int64]:
    """The number of passes over all fixtures, in each of many simulated runs."""
    hits = np.zeros(_RUNS, dtype=np.int64)
    for rate, fixtures in Counter(rates).items():
        hits += random.binomial(fixtures * draws, float(rate), _RUNS)
    return hits


def _top(values: NDArray[np.int64], risk: float) -> int:
    """The least value that is exceeded in no more than this share of runs."""
    return int(np.quantile(values, 1 - risk, method="higher"))
