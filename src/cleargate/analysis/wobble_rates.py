"""How much an unchanged version moves, and how often the gate would block it for that.

Baselines and runs are resampled from real draws, with no I/O.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from math import ceil, exp, floor, lgamma, log, log1p
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cleargate.gate.draws import Drawn
from cleargate.gate.entries import commonest, entry_of
from cleargate.gate.rules import Gate
from cleargate.gate.verdict import Decision, simulate
from cleargate.model.answer import Draw
from cleargate.model.baseline import Count
from cleargate.model.fall import Basis
from cleargate.model.record import Record
from cleargate.model.value import value_class
from cleargate.suite.fixture import PIN
from cleargate.suite.grading import pin_outcome
from cleargate.suite.spec import DrawCount

STATISTICAL = "the statistical tests"
FIXED = "a fixture passed in the baseline, and not in the run"
CONTRACT = "a contract violation"
CRITICAL = "a critical failure"
ALLOWANCE = "a score's allowance"
FLOOR = "a score's floor"
BOUNDS = "a field's bounds"
_RULES: dict[Basis, str] = {
    "test": STATISTICAL,
    "tries": FIXED,
    "contract": CONTRACT,
    "critical": CRITICAL,
    "allowance": ALLOWANCE,
    "floor": FLOOR,
    "bounds": BOUNDS,
}
_JUDGEMENTS = 20_000  # fixtures times simulated runs: a few seconds
_TAIL = 0.025  # on each side of a 95% interval
_SIMULATED_RUNS = 100_000
_STEPS = 1000  # advice is given to three decimals


@value_class
class Flip:
    """A fixture whose draws disagree on a check or on the path."""

    id: str
    count: Count
    baseline: Count | None
    paths: dict[str, int]
    checks: dict[str, Count]
    """The checks that passed in some draws only."""
    violations: int
    reason: str | None
    """The commonest reason why a draw failed."""


@value_class
class Movement:
    """How far one score varies from run to run."""

    name: str
    fixtures: int
    mean: float
    range: tuple[float, float]
    """Where 95% of runs land."""
    allowance: float
    floor: float
    """The tightest rules that would keep to the suite's false-block rate."""


@value_class
class BlockingRule:
    """A rule that blocked simulated runs of an unchanged version."""

    rule: str
    rate: float
    """The share of simulated runs that it blocked. One run can have several causes."""
    fixtures: tuple[str, ...] = ()


@value_class
class FalseBlocks:
    """How often the gate blocks a version against a baseline of that same version."""

    draws: DrawCount
    rate: float
    interval: tuple[float, float]
    """The 95% confidence interval of `rate`."""
    worth: float
    """The number of independent runs that the real draws amount to."""
    simulated: int
    calls: float
    """The mean number of calls in a run."""
    causes: tuple[BlockingRule, ...]


class Wobble(Record):
    suite: str
    prompt_version: str | None
    model: str | None
    params: dict[str, Any]
    run_id: str
    """The run that holds the draws."""
    calls: int
    fixtures: int
    draws: int
    """The fewest draws that any fixture had."""
    budget: float
    false_blocks: FalseBlocks
    under_auto: FalseBlocks | None
    """What `draws: auto` would give, for a suite of fixed draws whose answers vary."""
    flips: tuple[Flip, ...]
    scores: tuple[Movement, ...]
    run_draws: int
    """The draws of each fixture in the runs that `scores` describes."""
    contract_allowance: float | None
    """The allowance that would fit, if any draw broke the contract."""
    notes: tuple[str, ...]


def false_blocks(gate: Gate, pool: Drawn) -> FalseBlocks:
    """Returns how often the gate blocks a run against a baseline, both drawn from the pool.

    The baseline is drawn anew each time, as the committed one may be of another set-up.
    Resampling adds no knowledge. The interval therefore counts as its sample only the runs that
    the real draws would fill, so a rare failure that they did not show is not ruled out.
    """
    random = Random(0)
    simulated = min(1000, max(50, _JUDGEMENTS // len(gate.fixtures)))
    asked = [fixture.id for fixture in gate.fixtures if not fixture.rejected]
    blocked = calls = 0
    rules: Counter[str] = Counter()
    blamed: dict[str, Counter[str]] = defaultdict(Counter)
    for _ in range(simulated):
        drawn, decision = _simulate(gate, pool, random)
        calls += sum(len(drawn[id]) for id in asked)
        if decision.verdict == "BLOCKED":
            blocked += 1
            causes = list(dict.fromkeys(_rules_behind(decision)))
            rules.update({rule for rule, _ in causes})
            for rule, id in causes:
                if id:
                    blamed[rule][id] += 1
    draws_a_run = calls / simulated / len(asked)
    if gate.draws != "auto":  # the baseline is then as noisy as the run, and uses as many draws
        draws_a_run += gate.draws
    worth = min(len(pool[id]) for id in asked) / draws_a_run
    rate = blocked / simulated
    sample_size = 1 / (1 / worth + 1 / simulated)
    blocking_rules = []
    for rule in sorted(rules, key=lambda rule: (-rules[rule], rule)):
        fixtures = tuple(id for id, _ in blamed[rule].most_common())
        blocking_rules.append(BlockingRule(rule, rules[rule] / simulated, fixtures))
    return FalseBlocks(
        draws=gate.draws,
        rate=rate,
        interval=clopper_pearson(rate, sample_size),
        worth=worth,
        simulated=simulated,
        calls=calls / simulated,
        causes=tuple(blocking_rules),
    )


def _simulate(gate: Gate, pool: Drawn, random: Random) -> tuple[Drawn, Decision]:
    entries = {}
    for case in gate.fixtures:
        baseline_draws = random.choices(pool[case.id], k=gate.kept_draws(case))
        entries[case.id] = entry_of(case, baseline_draws, gate.watched)
    held = {case.id: pinned(pool[case.id], entries[case.id].pin) for case in gate.fixtures}
    gate = replace(gate, entries=entries)
    draws, decision = simulate(
        gate, lambda id, count: random.choices(held[id], k=count), causes=False
    )
    return draws.candidate, decision


def pinned(draws: Sequence[Draw], pin: str | None) -> Sequence[Draw]:
    """Returns draws that were judged with no pin, as they would be judged with this one."""
    if pin is None:
        return draws

    def judged(draw: Draw) -> Draw:
        if draw.violation or draw.path == pin:
            return draw
        outcome = pin_outcome(draw.path, pin)
        return replace(draw, passed=False, outcomes=draw.outcomes | {PIN: outcome})

    return [judged(draw) for draw in draws]


def _rules_behind(decision: Decision) -> Iterator[tuple[str, str | None]]:
    """Yields the rule behind each fall, and the fixture if it was one."""
    for fall in decision.falls:
        fixture = fall.subject.name if fall.tries else None
        yield _RULES[fall.basis], fixture


def clopper_pearson(share: float, size: float) -> tuple[float, float]:
    """Returns the exact 95% interval of a share, for a sample whose size need not be whole.

    From a handful of runs, Wilson's would cover less than 95%.
    """
    hits, misses = share * size, (1 - share) * size
    low = _beta_quantile(_TAIL, hits, misses + 1) if hits else 0.0
    high = 1 - _beta_quantile(_TAIL, misses, hits + 1) if misses else 1.0
    return low, high


def _beta_quantile(probability: float, a: float, b: float) -> float:
    low, high = 0.0, 1.0
    for _ in range(50):
        middle = (low + high) / 2
        if _beta_cdf(middle, a, b) < probability:
            low = middle
        else:
            high = middle
    return low


def _beta_cdf(x: float, a: float, b: float) -> float:
    """The regularised incomplete beta function, summed as a hypergeometric series."""
    # The series converges quickly only on this side of the distribution's middle.
    if x <= (a + 1) / (a + b + 2):
        return _beta_series(x, a, b)
    return 1 - _beta_series(1 - x, b, a)


def _beta_series(x: float, a: float, b: float) -> float:
    total, term = 0.0, 1.0
    for n in itertools.count():
        total += term
        term *= x * (a + b + n) / (a + 1 + n)
        if term < total * 1e-16:
            break
    return total * exp(a * log(x) + b * log1p(-x) + lgamma(a + b) - lgamma(a + 1) - lgamma(b))


def flips(gate: Gate, pool: Drawn) -> list[Flip]:
    """Returns the fixtures whose draws disagree with each other, the least steady first."""
    flipping = []
    for fixture in gate.fixtures:
        draws, entry = pool[fixture.id], gate.entries.get(fixture.id)
        counts = _check_counts(draws)
        checks = {name: count for name, count in counts.items() if 0 < count.passes < count.draws}
        paths = dict(Counter(draw.path for draw in draws if draw.path is not None).most_common())
        violations = sum(draw.violation is not None for draw in draws)
        if checks or len(paths) > 1 or 0 < violations < len(draws):
            reasons = (
                draw.outcomes[name].reason
                for draw in draws
                for name in checks
                if draw.holds(name) is False
            )
            reason = commonest(reasons) or commonest(draw.violation for draw in draws)
            count = Count.of(draw.passed for draw in draws)
            before = entry.count if entry else None
            flipping.append(Flip(fixture.id, count, before, paths, checks, violations, reason))
    return sorted(flipping, key=lambda flip: abs(2 * flip.count.rate - 1))


def movements(gate: Gate, pool: Drawn) -> list[Movement]:
    """Returns each score's range over simulated runs, with an allowance and a floor that would fit.

    A score with an allowance is judged on the first round of draws, so only that is simulated.
    """
    scores: dict[str, list[Fraction]] = defaultdict(list)
    for fixture in gate.fixtures:
        for name, count in _check_counts(pool[fixture.id]).items():
            scores[name].append(count.rate)
    random = np.random.default_rng(0)
    now_draws = gate.looks[0]
    base_draws = gate.baseline_draws if gate.draws == "auto" else gate.draws
    risk = _risk_per_rule(gate, pool)
    moves = []
    for name, rates in scores.items():
        now = _simulated_hits(rates, now_draws, random)
        before = _simulated_hits(rates, base_draws, random)
        size = len(rates) * now_draws
        drops = before * now_draws - now * base_draws  # in whole numbers, over size * base_draws
        worst_drop = Fraction(_upper_quantile(drops, risk), size * base_draws)
        worst_score = Fraction(_lower_quantile(now, risk), size)
        moves.append(
            Movement(
                name=name,
                fixtures=len(rates),
                mean=float(sum(rates) / len(rates)),
                range=(_lower_quantile(now, _TAIL) / size, _upper_quantile(now, _TAIL) / size),
                allowance=max(0, ceil(worst_drop * _STEPS)) / _STEPS,
                floor=floor(worst_score * _STEPS) / _STEPS,
            )
        )
    return moves


def contract_allowance(gate: Gate, pool: Drawn) -> float | None:
    """Returns the `contract_allowance` that would fit, or None if no draw broke the contract.

    With `draws: auto`, a fixture that misses gets more draws, and so weighs more in the share.
    """
    rates = [Count.of(draw.violation is not None for draw in draws).rate for draws in pool.values()]
    if not any(rates):
        return None
    random, shares = np.random.default_rng(0), []
    for look in {gate.looks[0], gate.looks[-1]}:
        size = sum(look if rate else gate.looks[0] for rate in rates)
        violations = _simulated_hits(rates, look, random)
        shares.append(Fraction(_upper_quantile(violations, _risk_per_rule(gate, pool)), size))
    return ceil(max(shares) * _STEPS) / _STEPS


def _check_counts(draws: Sequence[Draw]) -> dict[str, Count]:
    names = dict.fromkeys(name for draw in draws for name in draw.outcomes)
    counts = {name: Count.of(draw.holds(name) for draw in draws) for name in names}
    return {name: count for name, count in counts.items() if count.draws}


def _risk_per_rule(gate: Gate, pool: Drawn) -> float:
    """Returns a rule's share of the false-block rate, if each score and the contract had one."""
    draws = [draw for tries in pool.values() for draw in tries]
    rules = len({name for draw in draws for name in draw.outcomes})
    if any(draw.violation for draw in draws):
        rules += 1
    return gate.spec.false_block_rate / max(1, rules)


def _simulated_hits(
    rates: Sequence[Fraction], draws: int, random: np.random.Generator
) -> NDArray[np.int64]:
    """Returns the number of hits over all fixtures, in each of many simulated runs."""
    hits = np.zeros(_SIMULATED_RUNS, dtype=np.int64)
    for rate, fixtures in Counter(rates).items():
        hits += random.binomial(fixtures * draws, float(rate), _SIMULATED_RUNS)
    return hits


def _upper_quantile(values: NDArray[np.int64], risk: float) -> int:
    """Returns the least value that is exceeded in no more than this share of runs."""
    return int(np.quantile(values, 1 - risk, method="higher"))


def _lower_quantile(values: NDArray[np.int64], risk: float) -> int:
    return -_upper_quantile(-values, risk)
