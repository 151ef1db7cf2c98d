"""Whether small falls can add up over releases, and what guarding against that costs.

    python -m benchmarks.decline [--trials 200] [--seed 0] [--only TEXT]

Each case passes at the rate that a hosted model had on an item in `benchmarks.datasets`. A release
is a run and then a baseline, through the real gate; either can stop it. To lose 2 points, cases
take the rates of a far worse model, in random order, so some of them get better. Exits 1 if a
target is missed.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import repeat
from random import Random
from statistics import fmean

from benchmarks.datasets import RECORDED, Case, pairs_of
from benchmarks.scoring import JUDGE, OF_ROWS, Scoring, allowance
from cleargate.gate.best import with_best_levels
from cleargate.gate.entries import entry_of
from cleargate.gate.rules import ROW_DRAWS
from cleargate.gate.verdict import Source, simulate
from cleargate.model.answer import Draw
from cleargate.model.baseline import BaselineEntry

SCORINGS = [
    *OF_ROWS,
    Scoring("50 fixtures", 50, None),
    Scoring("50 fixtures' marks", 50, None, JUDGE),
    Scoring("50 fixtures' allowance", 50, None, spec=allowance(0.05)),
]
FAR_WORSE = Case("a fall of 18 points or more", 0, (-100, -18))
STEP, STEPS = 0.02, 5
UNCHANGED = 20
LEAST_STOPPED, MOST_BLOCKED = 0.95, 0.01

Rates = Mapping[str, float]


def source_at(scoring: Scoring, rates: Rates, random: Random) -> Source:
    return lambda id, count: scoring.draws(random.random() < rates[id] for _ in range(count))


def first_baseline(scoring: Scoring, rates: Rates, random: Random) -> dict[str, BaselineEntry]:
    source, gate = source_at(scoring, rates, random), scoring.gate({})
    return {
        case.id: entry_of(case, source(case.id, gate.kept_draws(case))) for case in gate.fixtures
    }


def release(
    scoring: Scoring, entries: Mapping[str, BaselineEntry], candidate: Source, control: Source
) -> dict[str, BaselineEntry] | None:
    """Returns the next baseline's entries, or None if the release was stopped."""
    gate = scoring.gate(entries)
    draws, decision = simulate(gate, candidate, control, causes=False)
    if decision.falls:
        return None
    # As in `cleargate release`, the baseline begins with the run's draws.
    paid = {id: list(own) for id, own in draws.candidate.items()}

    def reusing(id: str, count: int) -> Sequence[Draw]:
        reused, paid[id] = paid[id][:count], paid[id][count:]
        return [*reused, *candidate(id, count - len(reused))]

    deep = replace(gate, least=gate.baseline_draws, least_of_row=ROW_DRAWS)
    draws, decision = simulate(deep, reusing, control, causes=False)
    if decision.falls:
        return None
    new = {
        case.id: entry_of(case, draws.candidate[case.id][: deep.first_look(case)])
        for case in gate.fixtures
    }
    return with_best_levels(gate, new, accepted=())


def stops(scoring: Scoring, versions: Sequence[Rates], random: Random) -> Iterator[bool]:
    """Yields, for each version after the first, whether its release was stopped."""
    live = versions[0]
    entries = first_baseline(scoring, live, random)
    for rates in versions[1:]:
        sources = source_at(scoring, rates, random), source_at(scoring, live, random)
        recorded = release(scoring, entries, *sources)
        yield recorded is None
        if recorded:
            live, entries = rates, recorded


def declining(scoring: Scoring, random: Random) -> list[Rates]:
    """Returns a version's pass rates, and those of five more that each lose up to 2 points."""
    while True:
        items = random.sample(random.choice(pairs_of(FAR_WORSE)), scoring.size)
        rates = {str(number): before / RECORDED for number, (before, _) in enumerate(items)}
        versions, start = [dict(rates)], fmean(rates.values())
        for number, (_, worse) in enumerate(items):
            after = rates | {str(number): worse / RECORDED}
            while start - fmean(after.values()) > STEP * len(versions) + 1e-9:
                versions.append(rates)
            rates = after
        if len(versions) > STEPS:
            return versions[: STEPS + 1]


def first_stops(scoring: Scoring, trials: int, seed: int) -> Counter[int | None]:
    """Returns how often each release of a decline was the first to be stopped."""
    random = Random(f"{seed} {scoring.name} decline")
    firsts: Counter[int | None] = Counter()
    for _ in range(trials):
        numbered = enumerate(stops(scoring, declining(scoring, random), random), 1)
        firsts[next((number for number, stopped in numbered if stopped), None)] += 1
    return firsts


def unchanged_stops(scoring: Scoring, trials: int, seed: int) -> list[float]:
    """Returns, for each of twenty unchanged releases, the share of trials that stopped it."""
    random = Random(f"{seed} {scoring.name} unchanged")
    by_trial = []
    for _ in range(trials):
        versions = list(repeat(declining(scoring, random)[0], UNCHANGED + 1))
        by_trial.append(list(stops(scoring, versions, random)))
    return [fmean(of_release) for of_release in zip(*by_trial, strict=True)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=200, help="half as many are unchanged")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help='rows with this text, such as "marks"')
    options = parser.parse_args()
    print("| Gated by | Stopped by 6 points | 8 | 10 | Unchanged: stopped | The last five |")
    print("|---|" + "---:|" * 5)
    all_met = True
    for scoring in (scoring for scoring in SCORINGS if options.only in scoring.name):
        firsts = first_stops(scoring, options.trials, options.seed)
        by_step = [
            sum(firsts[number] for number in range(1, step + 1)) / options.trials
            for step in (3, 4, STEPS)
        ]
        unchanged = unchanged_stops(scoring, options.trials // 2, options.seed)
        met = by_step[-1] >= LEAST_STOPPED and fmean(unchanged) <= MOST_BLOCKED
        all_met &= met
        shares = [*by_step, fmean(unchanged), fmean(unchanged[-5:])]
        cells = " | ".join(f"{share:.1%}" for share in shares)
        print(f"| {scoring.name}{'' if met else ', MISSED'} | {cells} |", flush=True)
    return int(not all_met)


if __name__ == "__main__":
    sys.exit(main())
