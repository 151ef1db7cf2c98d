"""How often the gate blocks an unchanged version, and how often it catches a broken one.

    python benchmarks/gate_simulation.py [--scale 0.1] [--seed 0] [--only TEXT]

Each trial makes a fresh suite, draws its baseline, and takes a run through the gate that
`cleargate run` uses, with default settings. Exits 1 if a target is missed.
"""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from random import Random

from scipy.stats import binomtest

from cleargate.gate.entries import entry_of
from cleargate.gate.result import Verdict
from cleargate.gate.rules import DEEP_BASELINE_DRAWS, Gate
from cleargate.gate.verdict import simulate
from cleargate.model.answer import PASSED, Answer, Draw, Outcome
from cleargate.model.baseline import BaselineEntry
from cleargate.suite.checks.check import Check
from cleargate.suite.fixture import Fixture
from cleargate.suite.spec import Routing

RECORDED = Path(__file__).parent / "data" / "advisory-draws.json"
STEADY = 0.99
RULES = ("cleargate", "any miss", "2 of 3", "dip of 0.10")
ROUTING = Routing(path="path", confidence="confidence", threshold=0.65, fallback="rule_fallback")
CHECK = Check("path", lambda seen: PASSED)  # never run: the draws come already judged

Rates = list[float]


@cache
def draw_of(passed: bool) -> Draw:
    outcomes = {CHECK.name: Outcome(passed, "" if passed else "the path is wrong")}
    return Draw("", 0, Answer(), passed, outcomes, path="right" if passed else "wrong")


@cache
def fixture_of(number: int) -> Fixture:
    return Fixture(str(number), checks=(CHECK,), paths=("right",))


@cache
def counted(passes: int) -> BaselineEntry:
    return entry_of(
        fixture_of(0), [draw_of(number < passes) for number in range(DEEP_BASELINE_DRAWS)]
    )


def invented(size: int, random: Random) -> Rates:
    """Four fixtures in five are steady, and come first."""
    return [STEADY if 5 * n < 4 * size else random.uniform(0.6, 0.9) for n in range(size)]


def recorded(size: int, random: Random) -> Rates:
    """A real model's pass rates, the steadiest first."""
    fixtures = json.loads(RECORDED.read_text())["fixtures"].values()

    def routed(path: str, confidence: float) -> str:
        return path if confidence >= ROUTING.threshold else ROUTING.fallback

    passed = [
        [routed(*draw) in fixture["expected"] for draw in fixture["draws"]] for fixture in fixtures
    ]
    return sorted((sum(each) / len(each) for each in passed), reverse=True)


def one_falls_to(rate: float, rates: Rates) -> Rates:
    return [rate, *rates[1:]]


CHANGES: dict[str, Callable[[Rates], Rates]] = {
    "none": list,
    "one steady fixture falls to 0": partial(one_falls_to, 0.0),
    "one steady fixture falls to 30%": partial(one_falls_to, 0.3),
    "one steady fixture falls to 60%": partial(one_falls_to, 0.6),
    "every fixture falls 15 points": lambda rates: [max(0.0, rate - 0.15) for rate in rates],
    "every fixture falls 5 points": lambda rates: [max(0.0, rate - 0.05) for rate in rates],
}
NONE, TO_0, TO_30, TO_60, DOWN_15, DOWN_5 = CHANGES


@dataclass(frozen=True)
class Case:
    change: str
    size: int
    trials: int
    at_most: float | None = None
    at_least: float | None = None
    most_calls: float | None = None
    world: Callable[[int, Random], Rates] = invented
    routed: bool = False
    """The mix of paths is tested too, and takes its share of the budget."""

    @property
    def suite(self) -> str:
        return f"{self.size}" + ", recorded" * (self.world is recorded) + ", routed" * self.routed


CASES = [
    Case(NONE, 10, 10_000, at_most=0.01, most_calls=4.5),
    Case(TO_0, 10, 2000, at_least=0.995),
    Case(TO_30, 10, 4000, at_least=0.93),
    Case(TO_60, 10, 500),
    Case(DOWN_15, 10, 500),
    Case(NONE, 50, 4000, at_most=0.01, most_calls=4.5),
    Case(TO_0, 50, 1000, at_least=0.995),
    Case(TO_30, 50, 4000, at_least=0.93),
    Case(TO_60, 50, 500),
    Case(DOWN_15, 50, 1000, at_least=0.98),
    Case(DOWN_5, 50, 500),
    Case(NONE, 500, 1500, at_most=0.01, most_calls=4.5),
    Case(TO_0, 500, 100),
    Case(TO_30, 500, 200),
    Case(NONE, 50, 2000, at_most=0.01, most_calls=4.5, routed=True),
    Case(NONE, 9, 4000, at_most=0.01, world=recorded, routed=True),
    Case(TO_0, 9, 1000, world=recorded, routed=True),
    Case(TO_30, 9, 1000, world=recorded, routed=True),
]


def passes_of(rate: float, draws: int, random: Random) -> int:
    return sum([random.random() < rate for _ in range(draws)])


def usual_rules(before: Rates, now: Rates, random: Random) -> list[bool]:
    """Any miss in one draw; under 2 passes of 3; one draw's score against one earlier draw's.
    A fixture that never passed is held against none of them."""
    working = [rate for was, rate in zip(before, now, strict=True) if was]
    once = sum(passes_of(rate, 1, random) for rate in working)
    earlier = sum(passes_of(rate, 1, random) for rate in before)
    outvoted = any(passes_of(rate, 3, random) < 2 for rate in working)
    return [once < len(working), outvoted, 10 * (earlier - once) > len(now)]


def trial(case: Case, random: Random) -> tuple[list[bool], float]:
    """Which rules block, and the gate's calls for a fixture."""
    before = case.world(case.size, random)
    now = CHANGES[case.change](before)
    fixtures = [fixture_of(number) for number in range(len(before))]
    entries = {
        str(n): counted(passes_of(rate, DEEP_BASELINE_DRAWS, random))
        for n, rate in enumerate(before)
    }
    _, decision = simulate(
        Gate(fixtures, entries, routing=ROUTING if case.routed else None),
        lambda id, count: [draw_of(random.random() < now[int(id)]) for _ in range(count)],
    )
    calls = sum(result.draws for result in decision.fixtures) / len(fixtures)
    return [decision.verdict is Verdict.BLOCKED, *usual_rules(before, now, random)], calls


def run(case: Case, trials: int, seed: int) -> tuple[Counter[str], float]:
    """The blocks by rule, and the mean calls for a fixture."""
    random = Random(f"{seed} {case.suite} {case.change}")
    blocks: Counter[str] = Counter()
    calls = 0.0
    for _ in range(trials):
        blocked, spent = trial(case, random)
        blocks.update(rule for rule, did in zip(RULES, blocked, strict=True) if did)
        calls += spent
    return blocks, calls / trials


def row(case: Case, trials: int, seed: int) -> tuple[Sequence[str], bool]:
    blocks, calls = run(case, trials, seed)
    rate = blocks["cleargate"] / trials
    low, high = binomtest(blocks["cleargate"], trials).proportion_ci()
    target = f"≤ {case.at_most:.0%}" if case.at_most else ""
    target = f"≥ {case.at_least * 100:g}%" if case.at_least else target
    met = (case.at_least or 0) <= rate <= (case.at_most or 1)
    met &= calls <= (case.most_calls or calls)
    gate = (f"{rate:.2%}", f"{low * 100:.2f}–{high:.2%}", target + ", MISSED" * (not met))
    usual = (f"{blocks[rule] / trials:.0%}" for rule in RULES[1:])
    return (case.suite, case.change, f"{trials:,}", *gate, f"{calls:.2f}", *usual), met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the trials")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help='rows with this text, such as "50: none"')
    options = parser.parse_args()
    header = ("Fixtures", "Change", "Trials", "Blocked", "95% interval", "Target", "Calls")
    print(f"| {' | '.join(header + RULES[1:])} |\n|---|---|{'---:|' * 8}")
    missed = False
    for case in CASES:
        if options.only in f"{case.suite}: {case.change}":
            cells, met = row(case, max(1, round(case.trials * options.scale)), options.seed)
            missed |= not met
            print(f"| {' | '.join(cells)} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
