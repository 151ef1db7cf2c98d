"""How often `cleargate blame` names the right parts of an edit, and how many calls that takes.

    python -m benchmarks.blame [--trials 300] [--seed 0]

Each trial edits 16 lines of a prompt, and picks the culprits among them at random. A scripted model
passes one fixture 97% of the time, unless the culprits are in its prompt. The trial records a
baseline, runs the edit until it is blocked, and counts the calls of `blame` alone.
Exits 1 if a row misses its target.
"""

import argparse
import json
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from random import Random
from statistics import fmean

import cleargate
from cleargate.analysis.blame.find import blame, plan_blame
from cleargate.runs.options import Options

PARTS = 16
MODEL = """
import random

chance = random.Random({seed})


def reply(messages, tools):
    is_broken = all(line in messages[-1]["content"] for line in {culprits})
    return "yes" if chance.random() < ({rate} if is_broken else 0.97) else "no"
"""


@dataclass(frozen=True)
class Scenario:
    name: str
    culprits: int
    rate: float
    least_right: float
    most_wrong: float
    most_calls: int


SCENARIOS = (
    Scenario("one culprit; falls to 0", 1, 0, 0.97, 0.01, 50),
    Scenario("one culprit; falls to 30%", 1, 0.3, 0.97, 0.01, 50),
    Scenario("two together; falls to 30%", 2, 0.3, 0.9, 0.02, 70),
    Scenario("one culprit; falls to 50%", 1, 0.5, 0.75, 0.03, 100),
)


def write_suite(folder: Path, culprits: list[int], rate: float, seed: int) -> None:
    (folder / "prompts").mkdir()
    for version, word in (("v1", "old"), ("v2", "new")):
        rules = "".join(f"Rule {line} is {word}.\n" for line in range(1, PARTS + 1))
        (folder / "prompts" / f"{version}.md").write_text(rules + "{{ input }}\n")
    lines = [f"Rule {line} is new." for line in culprits]
    (folder / "model.py").write_text(MODEL.format(seed=seed, culprits=lines, rate=rate))
    target = {"model": "scripted/model.py:reply", "prompt": "v1", "concurrency": 1}
    (folder / "suite.yaml").write_text(json.dumps({"name": "rules", "target": target}))
    fixtures = [{"id": "A", "input": "Well?", "expect": {"$": "yes"}}]
    (folder / "fixtures.yaml").write_text(json.dumps(fixtures))


def trial(scenario: Scenario, random: Random) -> tuple[str, int]:
    """Returns right, wrong or unknown, and the calls."""
    culprits = sorted(random.sample(range(1, PARTS + 1), scenario.culprits))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_suite(folder, culprits, scenario.rate, random.getrandbits(32))
        cleargate.record_baseline(folder)
        if not any(cleargate.evaluate(folder, "v2").verdict == "BLOCKED" for _ in range(20)):
            return trial(scenario, random)  # its baseline was too unlucky to show any fall
        result = blame(plan_blame(folder, Options(prompt="v2"))).result
    accused = sorted(culprit.line for culprit in result.culprits)
    if not accused:
        return "unknown", result.calls
    return "right" if accused == culprits else "wrong", result.calls


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    options, missed = parser.parse_args(), False
    print(f"{'':30} {'Right':>7} {'Wrong':>7} {'Calls':>7}")
    for scenario in SCENARIOS:
        random = Random(f"{options.seed} {scenario.name}")
        ends, calls = zip(*(trial(scenario, random) for _ in range(options.trials)), strict=True)
        right, wrong = (ends.count(end) / options.trials for end in ("right", "wrong"))
        print(f"{scenario.name:30} {right:7.1%} {wrong:7.1%} {fmean(calls):7.1f}", flush=True)
        missed |= right < scenario.least_right or wrong > scenario.most_wrong
        missed |= fmean(calls) > scenario.most_calls
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
