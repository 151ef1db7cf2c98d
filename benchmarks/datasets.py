"""How often the gate blocks a dataset of 300 rows, on answers that hosted models really gave.

    python -m benchmarks.datasets [--scale 0.1] [--seed 0]

CRUXEval (Gu et al., 2024, MIT License) recorded 10 draws on each of 800 items for 16 models,
prompts and temperatures. `data/cruxeval-pairs.json` holds, for every pair of those, how many items
had each pair of pass counts. A trial takes 300 items, deals out their draws without replacement,
and goes through the gate that `cleargate run` uses, with default settings. CRUXEval has no labels,
so the rows get 40 at random, and the collapse of one is made up. Exits 1 if a target is missed.
"""

import argparse
import json
import sys
from collections import Counter
from dataclasses import dataclass
from functools import cache
from itertools import combinations, islice
from pathlib import Path
from random import Random
from typing import Literal

from cleargate.gate.entries import entry_of
from cleargate.gate.result import Verdict
from cleargate.gate.rules import ROW_DRAWS, Gate
from cleargate.gate.verdict import Decision, simulate
from cleargate.model.answer import PASSED, Answer, Draw, Outcome
from cleargate.model.baseline import BaselineEntry
from cleargate.suite.checks.check import Check
from cleargate.suite.fixture import NO_LABEL, Dataset, Fixture

PAIRS = Path(__file__).parent / "data" / "cruxeval-pairs.json"
ROWS, LABELS, RECORDED = 300, 40, 10
COLLAPSING = 8  # the rows of label 0, which come first
CHECK = Check("answer", lambda seen: PASSED)  # never run: the draws come already judged
DATASET = Dataset("cruxeval", "$")


@dataclass(frozen=True)
class Case:
    change: str
    trials: int
    points: tuple[float, float] | None = None
    """The range of the change over all 800 items; None for the same model on both sides."""
    collapse: Literal["draws", "rows"] | None = None
    """Label 0 passed 95% of its draws, or of its rows, and now passes none."""
    at_least: float = 0
    at_most: float = 1


EIGHT_POINTS = Case("a fall of 7.5 to 8.5 points", 600, (-8.5, -7.5), at_least=0.9)
CASES = [
    Case("none", 1600, at_most=0.01),
    Case("an upgrade of 5 points or more", 400, (5, 100), at_most=0.01),
    Case("an upgrade of 5 to 6 points", 400, (5, 6), at_most=0.01),
    EIGHT_POINTS,
    Case("a label of 8 rows falls from 95% of draws to 0", 400, collapse="draws", at_least=0.99),
    Case("a label of 8 rows falls from 95% of rows to 0", 400, collapse="rows", at_least=0.99),
    Case("the same, beside an upgrade of 5 points or more", 400, (5, 100), "draws"),
    Case("a fall of 4 to 6 points", 300, (-6, -4)),
    Case("another model or prompt, within 1 point", 300, (-1, 1)),
]


@cache
def recorded() -> dict[tuple[str, str], list[tuple[int, int]]]:
    """For each ordered pair of conditions, each item's passes under both."""
    pairs = {}
    for names, cells in json.loads(PAIRS.read_text())["pairs"].items():
        first, other = names.split(" ")
        items = [(a, b) for a, b, count in cells for _ in range(count)]
        pairs[first, other], pairs[other, first] = items, [(b, a) for a, b in items]
    return pairs


def points(items: list[tuple[int, int]]) -> float:
    return 100 * sum(now - before for before, now in items) / RECORDED / len(items)


@cache
def pairs_of(case: Case) -> list[list[tuple[int, int]]]:
    if case.points:
        low, high = case.points
        return [items for items in recorded().values() if low <= points(items) <= high]
    alone = {model: [(a, a) for a, _ in items] for (model, _), items in recorded().items()}
    return list(alone.values())


@cache
def row_of(number: int) -> Fixture:
    label = 0 if number < COLLAPSING else 1 + number % (LABELS - 1)
    return Fixture(str(number), checks=(CHECK,), dataset=DATASET, label=str(label))


@cache
def draw_of(label: str, passed: bool) -> Draw:
    outcomes = {CHECK.name: Outcome(passed, "" if passed else "the answer is wrong")}
    return Draw("", 0, Answer(), passed, outcomes, label=label if passed else NO_LABEL)


@cache
def entry(number: int, passes: int) -> BaselineEntry:
    row = row_of(number)
    return entry_of(row, [draw_of(str(row.label), n < passes) for n in range(ROW_DRAWS)])


def trial(case: Case, items: list[tuple[int, int]], random: Random) -> tuple[Decision, float]:
    """The decision, and the calls that the run took for each row."""

    def dealt(passes: int) -> list[bool]:
        return random.sample([n < passes for n in range(RECORDED)], 2 * ROW_DRAWS)

    entries, outcomes = {}, {}
    for number, (passes_before, passes_now) in enumerate(random.sample(items, ROWS)):
        both = dealt(passes_before)
        before, now = both[:ROW_DRAWS], dealt(passes_now) if case.points else both[ROW_DRAWS:]
        if case.collapse and number < COLLAPSING:
            before, now = [random.random() < 0.95 for _ in before], [False] * ROW_DRAWS
            before = before[:1] * ROW_DRAWS if case.collapse == "rows" else before
        entries[str(number)], outcomes[str(number)] = entry(number, sum(before)), iter(now)

    def source(id: str, count: int) -> list[Draw]:
        return [
            draw_of(str(row_of(int(id)).label), outcome) for outcome in islice(outcomes[id], count)
        ]

    draws, decision = simulate(Gate([row_of(n) for n in range(ROWS)], entries), source)
    return decision, sum(map(len, draws.candidate.values())) / ROWS


def run(case: Case, trials: int, seed: int) -> tuple[int, float]:
    """How many trials blocked, naming the label if one collapsed; and the mean calls a row."""
    random, pairs = Random(f"{seed} {case.change}"), pairs_of(case)
    order = random.sample(pairs, len(pairs))
    blocked, calls = 0, 0.0
    for number in range(trials):
        decision, each = trial(case, order[number % len(order)], random)
        named = any(fall.subject.label == "0" for fall in decision.falls)
        blocked += named if case.collapse else decision.verdict is Verdict.BLOCKED
        calls += each
    return blocked, calls / trials


def derive(source: Path) -> None:
    """Writes the histograms from a file whose `conditions` hold each item's outcomes, as "1101"."""
    conditions = json.loads(source.read_text())["conditions"]
    passes = {
        name: [
            recording.count("1")
            for recording in (items.values() if isinstance(items, dict) else items)
        ]
        for name, items in conditions.items()
    }
    lines = []
    for first, other in combinations(sorted(passes), 2):
        counts = Counter(zip(passes[first], passes[other], strict=True))
        cells = [[*both, count] for both, count in sorted(counts.items())]
        lines.append(f'  "{first} {other}": {json.dumps(cells, separators=(",", ":"))}')
    about = {
        "credit": "Counted from the results of CRUXEval (Gu et al., 2024), "
        "crux-eval/crux-eval.github.io. MIT License, Copyright (c) 2023 CRUXEval Team.",
        "cells": "Passes of 10 under the first condition, under the second, and how many items.",
    }
    head = json.dumps(about, indent=1).removesuffix("\n}")
    PAIRS.write_text(head + ',\n "pairs": {\n' + ",\n".join(lines) + "\n }\n}\n")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of trials")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--derive", type=Path, metavar="FILE", help=derive.__doc__)
    options = parser.parse_args()
    if options.derive:
        derive(options.derive)
        return 0
    print("| Change | Pairs | Trials | Blocked | Calls a row | Target |\n|" + "---|" * 6)
    missed = False
    for case in CASES:
        trials = max(1, round(case.trials * options.scale))
        blocked, calls = run(case, trials, options.seed)
        target = f"at least {case.at_least:.0%}" if case.at_least else ""
        target = f"at most {case.at_most:.0%}" if case.at_most < 1 else target
        if not case.at_least <= blocked / trials <= case.at_most:
            missed, target = True, f"{target}: MISSED"
        figures = f"{len(pairs_of(case))} | {trials:,} | {blocked / trials:.1%} | {calls:.1f}"
        print(f"| {case.change} | {figures} | {target} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
