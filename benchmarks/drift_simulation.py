"""How often drift cries wolf, misses a shift or names the wrong cause.

    python benchmarks/drift_simulation.py [--scale 0.1] [--seed 0]

Each trial makes fresh synthetic executions for the advisory suite, row by row, and passes them
through the reader and the comparison that `cleargate drift` uses. Exits 1 if a target is missed.
"""

import argparse
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.stats import binomtest

from cleargate.monitor.drift import weeks
from cleargate.monitor.drift.comparison import compare_weeks
from cleargate.monitor.drift.reading import read_source
from cleargate.monitor.drift.report import DriftCause, DriftReport
from cleargate.monitor.drift.settings import DriftSettings, drift_settings
from cleargate.monitor.drift.synthetic import WeekPlan, from_plans
from cleargate.suite.load import load_suite

WEEK = "2026-W50"
SUITE = Path(__file__).parent.parent / "fixtures" / "advisory"

Random = np.random.Generator
Trial = Callable[[DriftSettings, Random], bool]


@dataclass(frozen=True)
class Case:
    name: str
    rows: int
    trials: int
    trial: Trial
    at_most: float | None = None
    at_least: float | None = None


def reports(
    suite: DriftSettings, plans: Sequence[WeekPlan], random: Random, last: int = 1
) -> list[DriftReport]:
    """The reports on the last weeks. Each week's volume is Poisson about its plan's."""
    plans = [replace(plan, rows=int(random.poisson(plan.rows))) for plan in plans]
    source = from_plans(suite, plans, WEEK, seed=int(random.integers(2**62)))
    known = read_source(suite, source, WEEK).summaries
    made, report = [], None
    for back in reversed(range(last)):
        report = compare_weeks(suite, weeks.shift(WEEK, -back), known, earlier=report)
        made.append(report)
    return made


def usual(rows: int, random: Random) -> WeekPlan:
    """Each trial has its own path mix. Shares near a half are the noisiest, and are included."""
    first = random.uniform(0.25, 0.42)
    fallback = random.uniform(0.02, 0.10)
    third = random.uniform(0.02, 0.10)
    return WeekPlan(rows, shares=(first, 1 - first - third - fallback, third, fallback))


def quiet(rows: int, wobble: float = 0.0, new_version: bool = False) -> Trial:
    def trial(suite: DriftSettings, random: Random) -> bool:
        plan = usual(rows, random)
        # Seven weeks, so that the version's first two lie outside the four of the reference.
        plans = [replace(plan, shift=random.normal(0, wobble)) for _ in range(7)]
        if new_version:
            plans[-1] = replace(plans[-1], new_version=random.uniform(0.1, 0.9))
        return bool(reports(suite, plans, random)[0].alarms)

    return trial


def moved(report: DriftReport) -> bool:
    """An alarm on volume or blanks would be luck, and is no catch."""
    return any(alarm.move and alarm.move.measure.kind == "path" for alarm in report.alarms)


def sudden(rows: int, points: int, wobble: float = 0.0) -> Trial:
    def trial(suite: DriftSettings, random: Random) -> bool:
        plan = usual(rows, random)
        before = [replace(plan, shift=random.normal(0, wobble)) for _ in range(8 if wobble else 4)]
        return moved(reports(suite, [*before, replace(plan, shift=points / 100)], random)[0])

    return trial


def slow(rows: int) -> Trial:
    def trial(suite: DriftSettings, random: Random) -> bool:
        # The slide starts with the version, so its first two weeks already hold some of it.
        plan = usual(rows, random)
        plans = [replace(plan, shift=0.02 * week) for week in range(9)]
        return any(map(moved, reports(suite, plans, random, last=8)))

    return trial


def cause(rows: int, right: DriftCause, harmless_version: bool = False) -> Trial:
    """The whole week moves by 15 to 22 points. A week with no alarm counts as wrong."""

    def trial(suite: DriftSettings, random: Random) -> bool:
        plan, size = usual(rows, random), random.uniform(0.15, 0.22)
        share = random.choice([random.uniform(0.6, 1), 1.0])
        if right == DriftCause.PROMPT:
            last = replace(plan, shift=size / share, new_version=share)
        elif right == DriftCause.MODEL:
            last = replace(plan, shift=size)
        else:
            # The first kind takes the first path 25 points more often, and the third 25 less.
            plan = replace(plan, mix=(0.2, 0.3, 0.5))
            lean = size / 0.25 / 2
            last = replace(plan, mix=(0.2 + lean, 0.3, 0.5 - lean))
        if harmless_version:
            last = replace(last, new_version=share)
        return reports(suite, [*[plan] * 6, last], random)[0].cause == right

    return trial


CASES = [
    *(
        Case("false alarm in a quiet week", rows, trials, quiet(rows), at_most=0.02)
        for rows, trials in (
            (30, 500),
            (60, 500),
            (125, 500),
            (250, 500),
            (500, 500),
            (2000, 200),
            (10_000, 200),
            (100_000, 200),
        )
    ),
    Case("false alarm, a harmless new version", 250, 500, quiet(250, new_version=True), 0.02),
    Case("false alarm, true shares wobble by 2 points", 250, 500, quiet(250, 0.02)),
    Case("false alarm, true shares wobble by 2 points", 10_000, 200, quiet(10_000, 0.02)),
    Case("a 15-point shift caught", 500, 1000, sudden(500, 15), at_least=0.95),
    Case("a 15-point shift caught", 125, 500, sudden(125, 15)),
    Case(
        "a 15-point shift caught, after shares wobbled by 3 points",
        2000,
        200,
        sudden(2000, 15, 0.03),
    ),
    Case("2 points a week caught within 8 weeks", 500, 500, slow(500), at_least=0.95),
    *(
        Case(f"{right} named as the cause", 2000, 300, cause(2000, right), at_least=0.90)
        for right in (DriftCause.PROMPT, DriftCause.MODEL, DriftCause.INPUT_MIX)
    ),
    Case(
        "INPUT_MIX named, despite a new version", 2000, 300, cause(2000, DriftCause.INPUT_MIX, True)
    ),
]


def run(case: Case, trials: int, seed: int) -> int:
    suite = drift_settings(load_suite(SUITE))
    random = np.random.default_rng([seed, CASES.index(case)])
    return sum(case.trial(suite, random) for _ in range(trials))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the trials")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    missed = False
    print("| Outcome | Rows a week | Trials | Rate | 95% interval | Target |")
    print("|---|---:|---:|---:|---|---|")
    for case in CASES:
        trials = max(1, round(case.trials * options.scale))
        hits = run(case, trials, options.seed)
        rate, (low, high) = hits / trials, binomtest(hits, trials).proportion_ci()
        target = f"≤ {case.at_most:.0%}" if case.at_most else ""
        target = f"≥ {case.at_least:.0%}" if case.at_least else target
        if not (case.at_least or 0) <= rate <= (case.at_most or 1):
            missed, target = True, f"{target}, MISSED"
        cells = (case.name, f"{case.rows:,}", f"{trials:,}", f"{rate:.1%}", f"{low:.1%}–{high:.1%}")
        print(f"| {' | '.join(cells)} | {target} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
