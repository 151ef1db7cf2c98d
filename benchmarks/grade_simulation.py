"""How often graded checks block unchanged marks, and how often they catch a fall.

    python benchmarks/grade_simulation.py [--trials 400] [--seed 0]

Each trial draws a baseline of 10 marks a fixture, or 4 a dataset's row, from an invented
distribution, and takes a run through the gate that `cleargate run` uses, with default settings.
Exits 1 if an unchanged case is blocked clearly more often than the false-block rate allows.
"""

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass
from random import Random

from scipy.stats import binomtest

from cleargate.gate.entries import entry_of
from cleargate.gate.rules import ROW_DRAWS, Gate
from cleargate.gate.verdict import simulate
from cleargate.model.answer import PASSED, Answer, Draw, Outcome
from cleargate.suite.checks.check import Check, Grading
from cleargate.suite.fixture import Dataset, Fixture

BASELINE_DRAWS = 10
JUDGE, NUMBER = Grading(0.2, scale=(1, 5)), Grading()
SUITES = {
    "1 fixture": (1, None),
    "3 fixtures": (3, None),
    "20 fixtures": (20, None),
    "30 rows": (30, Dataset("rows")),
}

Marks = Callable[[Random], float]


def one_to_five(*weights: float) -> Marks:
    return lambda random: random.choices((1, 2, 3, 4, 5), weights)[0]


def long_tail(scale: float) -> Marks:
    return lambda random: scale * random.lognormvariate(0, 1)


# Both pairs have the means 4.7 and 3.3.
STEADY, STEADY_LOW = one_to_five(0, 0, 0, 30, 70), one_to_five(0, 0, 70, 30, 0)
SKEWED, SKEWED_LOW = one_to_five(3, 2, 3, 6, 86), one_to_five(15, 15, 20, 25, 25)


@dataclass(frozen=True)
class Case:
    name: str
    before: Marks
    now: Marks
    grading: Grading = JUDGE
    only_one: bool = False
    """Only the first fixture changes."""


CASES = (
    Case("unchanged: 4s and 5s", STEADY, STEADY),
    Case("unchanged: mostly 5s, some 1s to 4s", SKEWED, SKEWED),
    Case("unchanged: 1 or 5", *[one_to_five(1, 0, 0, 0, 1)] * 2),
    Case("unchanged: log-normal numbers", *[long_tail(1)] * 2, NUMBER),
    Case("4.7 to 4.6, within the tolerance", STEADY, one_to_five(0, 0, 0, 40, 60)),
    Case("4.7 to 4.3", STEADY, one_to_five(0, 0, 0, 70, 30)),
    Case("4.7 to 3.3: 3s and 4s", STEADY, STEADY_LOW),
    Case("4.7 to 3.3: mostly 5s, to all marks", SKEWED, SKEWED_LOW),
    Case("one fixture, 4.7 to 3.3", STEADY, STEADY_LOW, only_one=True),
    Case("one fixture, 4.7 to 1.5", STEADY, one_to_five(1, 1, 0, 0, 0), only_one=True),
)


def trial(
    case: Case, size: int, random: Random, dataset: Dataset | None = None
) -> tuple[bool, float]:
    """Whether the run is blocked, and its draws for each fixture."""
    check = Check("quality", lambda seen: PASSED, grading=case.grading)  # never run
    fixtures = [Fixture(str(number), checks=(check,), dataset=dataset) for number in range(size)]

    def draws(marks: Marks, count: int) -> list[Draw]:
        outcomes = (Outcome(True, mark=marks(random)) for _ in range(count))
        return [Draw("", 0, Answer(), True, {check.name: outcome}) for outcome in outcomes]

    def source(id: str, count: int) -> list[Draw]:
        return draws(case.before if case.only_one and id != "0" else case.now, count)

    depth = ROW_DRAWS if dataset else BASELINE_DRAWS
    entries = {fixture.id: entry_of(fixture, draws(case.before, depth)) for fixture in fixtures}
    run, decision = simulate(Gate(fixtures, entries), source)
    return decision.verdict == "BLOCKED", sum(map(len, run.candidate.values())) / size


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    options, missed = parser.parse_args(), False
    print(f"{'Blocked (draws a fixture), in':40}", *(f"{name:>14}" for name in SUITES))
    for case in CASES:
        cells = []
        for name, (size, dataset) in SUITES.items():
            random = Random(f"{options.seed} {case.name} {name}")
            blocked, draws = zip(
                *(trial(case, size, random, dataset) for _ in range(options.trials)), strict=True
            )
            test = binomtest(sum(blocked), options.trials, 0.01, alternative="greater")
            missed |= case.before is case.now and test.pvalue < 0.01
            cells.append(f"{test.statistic:7.1%} ({sum(draws) / options.trials:4.1f})")
        print(f"{case.name:40}", *cells, flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
