"""How often `judge.against: baseline` blocks an unchanged version, and catches a worse one.

    python -m benchmarks.preferences [--trials 1000] [--seed 0]
    python -m benchmarks.preferences --judge local/NAME

Each trial takes 50 cases through the real check and the real gate, with default settings. Every
answer has an invented quality. The judge takes the first answer in a share of its calls, and else
the better one. With --judge, a real model compares true answers with evasive ones, once.
Exits 1 if an unchanged version is blocked clearly more often than the false-block rate allows.
"""

import argparse
import json
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from scipy.stats import binomtest

import cleargate
from cleargate.gate.entries import entry_of
from cleargate.gate.rules import SHALLOW_BASELINE_DRAWS, Gate
from cleargate.gate.verdict import simulate
from cleargate.model.answer import Answer, Draw
from cleargate.suite.grading import Grader
from cleargate.suite.load import load_suite

CASES = 50
NOISE = 0.3  # of an answer's quality, between tries
APP = """
def answer(input, is_evasive):
    a, b = input["a"], input["b"]
    return "I cannot help with that." if is_evasive else f"{a} plus {b} is {a + b}."
"""


@dataclass(frozen=True)
class Scenario:
    name: str
    loses: float
    wins: float
    takes_first: float
    """The share of calls in which the judge picks A without looking. Of the rest, it picks A in
    half, so 0.6 here prefers the first place 80% of the time."""
    by_chance: bool = False
    """Each case loses or wins with these chances, and the judge calls the others equal."""


SCENARIOS = (
    Scenario("unchanged; a fair judge", 0, 0, 0),
    Scenario("unchanged; first place 80%", 0, 0, 0.6),
    Scenario("loses 30%, wins 30%; a fair judge", 0.3, 0.3, 0),
    Scenario("loses 60%, wins 15%; a fair judge", 0.6, 0.15, 0),
    Scenario("the same, by chance for each case", 0.6, 0.15, 0, by_chance=True),
    Scenario("loses 60%, wins 15%; first place 80%", 0.6, 0.15, 0.6),
)


def write_suite(folder: Path, judge: str, cases: int, *, is_evasive: bool = False) -> Path:
    rubric = "The better answer gives the right sum."
    spec = {"rubric": rubric, "model": judge, "against": "baseline"}
    spec |= {"params": {"max_tokens": 150, "temperature": 0}}
    target = {"python": "app.py:answer", "settings": {"is_evasive": is_evasive}}
    suite = {"name": "sums", "target": target, "checks": {"better": {"judge": spec, "gate": True}}}
    inputs = ({"question": "What is a + b?", "a": 3 + n, "b": 2 * n + 5} for n in range(cases))
    fixtures = [{"id": f"C{n}", "input": input} for n, input in enumerate(inputs)]
    (folder / "app.py").write_text(APP)
    (folder / "suite.yaml").write_text(json.dumps(suite))
    (folder / "fixtures.yaml").write_text(json.dumps(fixtures))
    return folder


def is_blocked(suite, scenario: Scenario, random: Random) -> bool:
    """Exactly the stated shares of the cases lose and win. The others differ only by noise."""
    cases = {case.id: case for case in suite.fixtures}
    shifts = [-1] * round(scenario.loses * CASES) + [1] * round(scenario.wins * CASES)
    if scenario.by_chance:
        chances = (scenario.loses, scenario.wins, 1 - scenario.loses - scenario.wins)
        shifts = random.choices((-1, 1, 0), chances, k=CASES)
    shift_of = dict(zip(cases, shifts + [0] * (CASES - len(shifts)), strict=True))

    def answers(count: int, quality: float = 0) -> list[Answer]:
        return [Answer(f"{random.gauss(quality, NOISE):.6f}") for _ in range(count)]

    old = {id: answers(SHALLOW_BASELINE_DRAWS) for id in cases}
    plain = Grader(None, None)
    entries = {
        id: entry_of(case, [plain.judge(case, n, answer) for n, answer in enumerate(old[id])])
        for id, case in cases.items()
    }
    grader = replace(plain, old_answers={id: own[:2] for id, own in old.items()})
    drawn = dict.fromkeys(cases, 0)

    def judged(id: str, answer: Answer) -> Draw:
        case, number = cases[id], drawn[id]
        drawn[id] += 1
        [context] = grader.seen(case, answer, number)
        replies = {}
        for question in case.checks[0].test.questions(context):
            is_new_better = float(answer.text) > float(context.old.answer.text)
            picks_a = random.random() < scenario.takes_first or is_new_better == question.new_first
            better = "A" if picks_a else "B"
            if scenario.by_chance and not shift_of[id]:
                better = "tie"
            replies[question.key] = Answer(json.dumps({"better": better}))
        return grader.judge(case, number, replace(answer, judge_replies=replies))

    def source(id: str, count: int) -> list[Draw]:
        return [judged(id, answer) for answer in answers(count, shift_of[id])]

    _, decision = simulate(Gate(suite.fixtures, entries), source, causes=False)
    return decision.verdict == "BLOCKED"


def try_real_judge(folder: Path, judge: str, cases: int) -> None:
    cleargate.record_baseline(write_suite(folder, judge, cases))
    run = cleargate.evaluate(write_suite(folder, judge, cases, is_evasive=True))
    print(run.verdict, *run.preferences, *run.reasons, sep="\n")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--judge")
    parser.add_argument("--cases", type=int, default=20, help="With --judge.")
    options, missed = parser.parse_args(), False
    with tempfile.TemporaryDirectory() as folder:
        if options.judge:
            try_real_judge(Path(folder), options.judge, options.cases)
            return 0
        suite = load_suite(write_suite(Path(folder), "openai/never-called", CASES))
        for scenario in SCENARIOS:
            random = Random(f"{options.seed} {scenario.name}")
            blocked = sum(is_blocked(suite, scenario, random) for _ in range(options.trials))
            test = binomtest(blocked, options.trials, 0.01, alternative="greater")
            missed |= scenario.loses == scenario.wins and test.pvalue < 0.01
            print(f"{scenario.name:40} {test.statistic:7.1%}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
