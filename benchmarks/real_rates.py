"""The gate's error rates and cost on 50 fixtures with the pass rates of real models.

    python -m benchmarks.real_rates [--scale 0.1] [--seed 0] [--only TEXT]
    python -m benchmarks.real_rates --recorded FILE.json     # draws in their recorded order
    python -m benchmarks.real_rates --confidence FILE.csv    # approvals for confidence

Each trial makes a new suite and its baseline, and takes a run through the gate that `cleargate run`
uses, with default settings. Exits 1 if a target is missed.
"""

import argparse
import csv
import json
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import count, cycle, islice
from pathlib import Path
from random import Random

from benchmarks.gate_simulation import draw_of, fixture_of
from cleargate.gate.draws import Side
from cleargate.gate.entries import entry_of
from cleargate.gate.result import Verdict
from cleargate.gate.rules import DEEP_BASELINE_DRAWS, SHALLOW_BASELINE_DRAWS, Gate
from cleargate.gate.verdict import Decision, simulate
from cleargate.model.answer import Draw
from cleargate.model.baseline import BaselineEntry, Count

RATES = Path(__file__).parent / "data" / "pass-rates.json"
SIZE = 50
STEADY = 0.95
TARGETED = ("GPT-4", "GPT-3.5", "Llama 2 70B")


@cache
def rates_by_model() -> dict[str, list[float]]:
    data = json.loads(RATES.read_text())
    return {
        model: [int(passes) / data["draws"] for passes in Counter(counts).elements()]
        for model, counts in data["models"].items()
    }


@dataclass(frozen=True)
class Case:
    change: str
    trials: int
    falls_to: float | None = None
    """The new pass rate of one steady fixture."""
    edited: bool = True
    """The candidate is another prompt, so the baseline's version gives control draws."""
    baseline_draws: int = SHALLOW_BASELINE_DRAWS
    later_draws: int = 0
    """Of the baseline's version, in runs since."""
    at_least: float | None = None


CASES = [
    Case("none", 1000, edited=False),
    Case("a harmless edit", 1000),
    Case("an edit: one falls to 0", 400, 0.0, at_least=0.995),
    Case("an edit: one falls to 30%", 1000, 0.3, at_least=0.95),
    Case("an edit: one falls to 50%", 1000, 0.5, at_least=0.8),
    Case("the model: one falls to 30%", 300, 0.3, edited=False),
    Case("the same, four runs later", 300, 0.3, edited=False, later_draws=12),
    Case("none, four runs later", 300, edited=False, later_draws=12),
    Case("endpoint: a harmless edit", 300, edited=False, baseline_draws=DEEP_BASELINE_DRAWS),
    Case("endpoint: one falls to 30%", 300, 0.3, edited=False, baseline_draws=DEEP_BASELINE_DRAWS),
]


class Paid:
    """The draws that a release has paid for. The next baseline begins with those of the run."""

    def __init__(self, fresh: Callable[[Side, str], Draw]) -> None:
        self.fresh = fresh
        self.draws: dict[tuple[Side, str], list[Draw]] = defaultdict(list)

    def decide(self, gate: Gate, *, causes: bool = False) -> Decision:
        """A fixture's cause comes with its test. `causes` adds the draws that follow a verdict."""
        used: Counter[tuple[Side, str]] = Counter()

        def source(side: Side, id: str, more: int) -> Sequence[Draw]:
            key = side, id
            used[key] += more
            draws = self.draws[key]
            draws += [self.fresh(side, id) for _ in range(used[key] - len(draws))]
            return draws[used[key] - more : used[key]]

        sources = partial(source, "candidate"), partial(source, "control")
        return simulate(gate, *sources, causes=causes)[1]

    @property
    def calls(self) -> float:
        return sum(map(len, self.draws.values())) / SIZE


@cache
def entry(passes: int, draws: int) -> BaselineEntry:
    return entry_of(fixture_of(0), [draw_of(number < passes) for number in range(draws)])


def stops(decision: Decision) -> Counter[str]:
    blocked = decision.verdict is Verdict.BLOCKED
    waits = any(result.needs_approval for result in decision.fixtures)
    causes = {result.cause for result in decision.fixtures if result.cause}
    return Counter(blocked=blocked, stopped=blocked or waits, **dict.fromkeys(causes, 1))


def trial(case: Case, pool: Sequence[float], random: Random) -> Counter[str]:
    def drawn(rate: float, draws: int) -> Count:
        return Count(sum([random.random() < rate for _ in range(draws)]), draws)

    before = {str(n): rate for n, rate in enumerate(random.choices(pool, k=SIZE))}
    now = before
    if case.falls_to is not None:
        before["0"] = random.choice([rate for rate in pool if rate >= STEADY])
        now = before | {"0": case.falls_to}
    later = {id: {"path": drawn(rate, case.later_draws)} for id, rate in before.items()}
    gate = Gate(
        [fixture_of(number) for number in range(SIZE)],
        {id: entry(*drawn(rate, case.baseline_draws).pair) for id, rate in before.items()},
        controlled=case.edited,
        later=later if case.later_draws else {},
    )
    rates = {"candidate": now, "control": before}
    paid = Paid(lambda side, id: draw_of(random.random() < rates[side][id]))
    found = stops(paid.decide(gate))
    found["run"] = paid.calls
    if case.falls_to is None:
        found["refused"] = paid.decide(replace(gate, least=case.baseline_draws)).verdict != "CLEAR"
        found["release"] = paid.calls
    return found


def measure(model: str, case: Case, trials: int, seed: int) -> dict[str, float]:
    """The share of trials with each outcome, and the mean calls for a fixture."""
    random, pool = Random(f"{seed} {model} {case.change}"), rates_by_model()[model]
    total: Counter[str] = Counter()
    for _ in range(trials):
        total.update(trial(case, pool, random))
    return defaultdict(float, {name: value / trials for name, value in total.items()})


def most_calls(model: str) -> int:
    return 14 if model == "GPT-4" else 15


def meets_targets(model: str, case: Case, found: dict[str, float]) -> bool:
    if case.falls_to is not None:
        return found["blocked"] >= (case.at_least or 0)
    cheap = case.baseline_draws == DEEP_BASELINE_DRAWS or found["release"] <= most_calls(model)
    return found["blocked"] <= 0.01 and found["stopped"] <= 0.03 and cheap


def table(scale: float, seed: int, only: str) -> bool:
    print("| Model | Change | Trials | Blocked | Or waiting | Run | Release | Baseline refused |")
    print(f"|---|---|{'---:|' * 6}")
    all_met = True
    for model in rates_by_model():
        for case in CASES if model in TARGETED else CASES[1:5]:
            if only not in f"{model}: {case.change}":
                continue
            trials = max(1, round(case.trials * scale / (1 if model in TARGETED else 3)))
            found = measure(model, case, trials, seed)
            all_met &= (met := meets_targets(model, case, found))
            release = f"{found['release']:.1f} | {found['refused']:.1%}"
            print(
                f"| {model} | {case.change}{'' if met else ', MISSED'} | {trials:,} "
                f"| {found['blocked']:.1%} | {found['stopped']:.1%} | {found['run']:.1f} "
                f"| {release if found['release'] else '|'} |",
                flush=True,
            )
    return all_met


def recorded_trial(items: Sequence[str], edited: bool, random: Random) -> Counter[str]:
    """The baseline takes one batch of ten, and the run goes on from the next. Both versions get
    the draws that come next, as they would from one server on one day."""
    chosen, start = random.sample(items, SIZE), 10 * random.randrange(len(items[0]) // 10)
    rings = {str(n): recording[start:] + recording[:start] for n, recording in enumerate(chosen)}
    entries = {id: entry(ring[:10].count("1"), 10) for id, ring in rings.items()}

    @cache
    def stream(id: str) -> Iterator[str]:
        return cycle(rings[id][10:])

    gate = Gate([fixture_of(number) for number in range(SIZE)], entries, controlled=edited)
    paid = Paid(lambda _, id: draw_of(next(stream(id)) == "1"))
    return stops(paid.decide(gate, causes=True))


def recorded(path: Path, trials: int, seed: int, only: str) -> None:
    """The file's `conditions` maps a name to each item's outcomes in order, such as "1101…"."""
    print("| Condition | Control draws | Blocked | Or waiting | Blamed on the change |")
    print("|---|---|---:|---:|---:|")
    for name, items in json.loads(path.read_text())["conditions"].items():
        outcomes = list(items.values()) if isinstance(items, dict) else items
        for edited in (False, True) if only in name else ():
            random = Random(seed)
            total = sum(
                (recorded_trial(outcomes, edited, random) for _ in range(trials)), Counter()
            )
            shares = (f"{total[name] / trials:.0%}" for name in ("blocked", "stopped", "CHANGE"))
            print(f"| {name.replace('|', ', ')} | {edited} | {' | '.join(shares)} |", flush=True)


def confidence_trial(stated: Sequence[float], shift: float, random: Random) -> Counter[str]:
    """Each fixture states one of three values that the model really gave, at random. The first
    fixture's values fall by `shift`."""
    values = {str(number): random.choices(stated, k=3) for number in range(SIZE)}

    def draws(id: str, by: float) -> Iterator[Draw]:
        for _ in count():
            yield replace(draw_of(True), confidence=round(random.choice(values[id]) - by, 6))

    fixtures = [fixture_of(number) for number in range(SIZE)]
    entries = {
        fixture.id: entry_of(fixture, list(islice(draws(fixture.id, 0), SHALLOW_BASELINE_DRAWS)))
        for fixture in fixtures
    }
    paid = Paid(lambda _, id: next(draws(id, shift * (id == "0"))))
    return stops(paid.decide(Gate(fixtures, entries))) + Counter(run=paid.calls)


def confidence(path: Path, trials: int, seed: int) -> None:
    """The file has the columns `model` and `confidence`."""
    by_model = defaultdict(list)
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            by_model[row["model"]].append(float(row["confidence"]))
    print(
        "| Model | Waiting, no change | Calls | Waiting, one falls by 0.3 |\n|---|---:|---:|---:|"
    )
    for model, stated in by_model.items():
        random = Random(seed)
        same, fell = (
            sum((confidence_trial(stated, shift, random) for _ in range(trials)), Counter())
            for shift in (0.0, 0.3)
        )
        cells = f"{same['stopped'] / trials:.1%} | {same['run'] / trials:.1f}"
        print(f"| {model} | {cells} | {fell['stopped'] / trials:.0%} |", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the trials")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help='rows with this text, such as "GPT-4: none"')
    parser.add_argument("--recorded", type=Path, help="your copy of recorded draws")
    parser.add_argument("--confidence", type=Path, help="your copy of stated confidences")
    options = parser.parse_args()
    if options.recorded:
        recorded(options.recorded, round(200 * options.scale), options.seed, options.only)
    elif options.confidence:
        confidence(options.confidence, round(100 * options.scale), options.seed)
    else:
        return int(not table(options.scale, options.seed, options.only))
    return 0


if __name__ == "__main__":
    sys.exit(main())
