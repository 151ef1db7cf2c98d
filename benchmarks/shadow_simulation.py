"""How often a shadow run clears a harmless edit, and how often it blocks a harmful one.

    python benchmarks/shadow_simulation.py [--trials 1000] [--seed 0]

Each trial invents 300 rows and takes their draws through the comparison and both looks of
`cleargate shadow`, with default settings. On 10% of its calls the model takes another path than its
usual one, at random. Exits 1 if a case with a target of 99% clearly misses it.
"""

import argparse
import sys
from dataclasses import dataclass
from functools import cache
from random import Random

from scipy.stats import binomtest

from cleargate.monitor.shadow.change import CONTRACT, ComparableDraw, Comparer
from cleargate.monitor.shadow.decision import DrawSet, ShadowRules, findings, second_look
from cleargate.suite.spec import ShadowSpec

ROWS, WOBBLE, TARGET = 300, 0.1, 0.99
COMPARER, RULES = Comparer(("path",)), ShadowRules(ShadowSpec().allowance)


@dataclass(frozen=True)
class Case:
    name: str
    should_block: bool | None
    """None if there is no target."""
    paths: int = 3
    rows_moved: float = 0.0
    calls_moved: float = 0.0
    broken: tuple[float, float] = (0.0, 0.0)
    """The share of calls that break the contract: the live version's, then the candidate's."""


CASES = [
    Case("harmless edit, 3 paths", False),
    Case("harmless edit, 2 paths", False, paths=2),
    Case("harmless edit, both break the contract in 3%", False, broken=(0.03, 0.03)),
    Case("a fifth of the rows rerouted, 3 paths", True, rows_moved=0.2),
    Case("a fifth of the rows rerouted, 2 paths", True, paths=2, rows_moved=0.2),
    Case("a fifth of the calls rerouted at random", True, calls_moved=0.2),
    Case("a tenth of the rows rerouted", None, rows_moved=0.1),
    Case("the contract broken in 2% of calls, from none", None, broken=(0.0, 0.02)),
]


@cache
def draw_set(paths: tuple[int | None, ...]) -> DrawSet:
    """None is an answer that breaks the contract."""
    readings = (
        ComparableDraw({} if path is None else {"path": path}, {CONTRACT: path is not None})
        for path in paths
    )
    return DrawSet(tuple(readings), COMPARER)


def trial(case: Case, random: Random) -> tuple[bool, int]:
    """Whether the candidate is blocked, and the calls that it took."""

    def answer(usual: int, broken: float) -> int | None:
        if random.random() < broken:
            return None
        step = random.randrange(1, case.paths) if random.random() < WOBBLE else 0
        return (usual + step) % case.paths

    def draw(row: str) -> DrawSet:
        live = [answer(0, case.broken[0]) for _ in range(2)]
        usual = [int(moved[row] or random.random() < case.calls_moved) for _ in range(2)]
        return draw_set((*live, *(answer(draw, case.broken[1]) for draw in usual)))

    moved = {str(row): random.random() < case.rows_moved for row in range(ROWS)}
    rows = {row: [draw(row)] for row in moved}
    for row, sets in second_look(rows, RULES).items():
        rows[row] += [draw(row) for _ in range(sets)]
    return any(finding.blocks for finding in findings(rows, RULES)), 4 * sum(
        map(len, rows.values())
    )


def run(case: Case, trials: int, seed: int) -> tuple[int, float]:
    """How many trials were blocked, and their mean calls."""
    random = Random(f"{seed} {case.name}")
    blocked, calls = zip(*(trial(case, random) for _ in range(trials)), strict=True)
    return sum(blocked), sum(calls) / trials


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    given, missed = parser.parse_args(), False
    for case in CASES:
        blocked, calls = run(case, given.trials, given.seed)
        print(f"{case.name:48} blocked {blocked:5} of {given.trials}  {calls:6,.0f} calls")
        if case.should_block is not None:
            right = blocked if case.should_block else given.trials - blocked
            missed |= binomtest(right, given.trials, TARGET, "less").pvalue < 0.01
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
