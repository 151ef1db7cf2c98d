"""How often a dataset's fall is given its true cause, on answers that hosted models really gave.

    python -m benchmarks.causes [--trials 400] [--seed 0]
    python -m benchmarks.causes --recorded FILE.json     # unchanged, in the recorded order

A trial takes 300 items of a pair in `benchmarks.datasets` whose second member is 8 points worse.
The candidate gives the worse answers. If the model is the cause, the baseline's version does too.
Draws are dealt without replacement. Exits 1 if a target is missed.
"""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from random import Random

from benchmarks.datasets import EIGHT_POINTS, RECORDED, pairs_of
from benchmarks.scoring import OF_ROWS, Scoring, allowance
from cleargate.gate.rules import ROW_DRAWS
from cleargate.gate.verdict import Source, simulate
from cleargate.model.fall import Cause, cause_of_all

SCORINGS = [*OF_ROWS, Scoring("an allowance of 1 point", spec=allowance(0.01))]
CAUSES: tuple[Cause, ...] = ("CHANGE", "MODEL")
LEAST_RIGHT, MOST_WRONG = 0.9, 0.02
BATCH = 10  # draws that were recorded together

Outcomes = Mapping[str, Iterable[bool]]


def findings(scoring: Scoring, before: Outcomes, now: Outcomes, control: Outcomes) -> Counter[str]:
    """Returns whether the run was blocked, its cause, and its control draws for each row."""

    def source(outcomes: Outcomes) -> Source:
        streams = {id: iter(own) for id, own in outcomes.items()}
        return lambda id, count: scoring.draws(islice(streams[id], count))

    draws, decision = simulate(scoring.gate(scoring.entries(before)), source(now), source(control))
    found = Counter(blocked=bool(decision.falls), unsteady=bool(decision.unsteady))
    found[str(cause_of_all(decision.falls))] = 1
    found["control"] = sum(map(len, draws.control.values())) / scoring.size
    return found


def trial(scoring: Scoring, cause: Cause, random: Random) -> Counter[str]:
    def dealt(passes: int) -> tuple[list[bool], list[bool]]:
        both = random.sample([number < passes for number in range(RECORDED)], 2 * ROW_DRAWS)
        return both[:ROW_DRAWS], both[ROW_DRAWS:]

    items = random.sample(random.choice(pairs_of(EIGHT_POINTS)), scoring.size)
    before, now, control = {}, {}, {}
    for case, (old_passes, new_passes) in zip(scoring.cases, items, strict=True):
        before[case.id], as_before = dealt(old_passes)
        now[case.id], as_now = dealt(new_passes)
        control[case.id] = as_before if cause == "CHANGE" else as_now
    return findings(scoring, before, now, control)


def measure(scoring: Scoring, cause: Cause, trials: int, seed: int) -> dict[str, float]:
    """Returns the share of trials that were blocked, those of them with the right cause and with
    the wrong one, and the mean control draws for each row."""
    random = Random(f"{seed} {scoring.name} {cause}")
    total: Counter[str] = Counter()
    for _ in range(trials):
        total.update(trial(scoring, cause, random))
    other = "MODEL" if cause == "CHANGE" else "CHANGE"
    return {
        "blocked": total["blocked"] / trials,
        "right": total[cause] / total["blocked"],
        "wrong": total[other] / total["blocked"],
        "control": total["control"] / total["blocked"],
    }


def table(trials: int, seed: int) -> bool:
    """Prints the figures, and returns whether they meet their targets."""
    print("| Gated by | True cause | Blocked | Right | Wrong | Control draws a row |")
    print("|---|---|---:|---:|---:|---:|")
    all_met = True
    for scoring in SCORINGS:
        for cause in CAUSES:
            found = measure(scoring, cause, trials, seed)
            met = found["right"] >= LEAST_RIGHT and found["wrong"] <= MOST_WRONG
            all_met &= met
            shares = " | ".join(f"{found[name]:.1%}" for name in ("blocked", "right", "wrong"))
            missed = "" if met else ", MISSED"
            print(f"| {scoring.name} | {cause}{missed} | {shares} | {found['control']:.1f} |")
    return all_met


def recorded_trial(items: Sequence[str], random: Random) -> Counter[str]:
    """Nothing has changed. The baseline, the run and the control each get a batch of their own."""
    scoring = Scoring("a score", size=len(items))
    starts = random.sample(range(0, len(items[0]), BATCH), 3)
    batches = [
        {
            case.id: [outcome == "1" for outcome in item[start : start + ROW_DRAWS]]
            for case, item in zip(scoring.cases, items, strict=True)
        }
        for start in starts
    ]
    return findings(scoring, *batches)


def recorded(path: Path, trials: int, seed: int) -> None:
    """The file's `conditions` maps a name to each item's outcomes in order, such as "1101…"."""
    print("| Condition | Blocked | Said to be unsteady | CHANGE | MODEL |\n|---|" + "---:|" * 4)
    for name, items in json.loads(path.read_text())["conditions"].items():
        outcomes = list(items.values()) if isinstance(items, dict) else items
        random = Random(seed)
        total: Counter[str] = Counter()
        for _ in range(trials):
            total.update(recorded_trial(outcomes, random))
        shares = (f"{total[key] / trials:.1%}" for key in ("blocked", "unsteady", *CAUSES))
        print(f"| {name.replace('|', ', ')} | {' | '.join(shares)} |", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--recorded", type=Path, help="your copy of recorded draws")
    options = parser.parse_args()
    if options.recorded:
        recorded(options.recorded, options.trials, options.seed)
        return 0
    return int(not table(options.trials, options.seed))


if __name__ == "__main__":
    sys.exit(main())
