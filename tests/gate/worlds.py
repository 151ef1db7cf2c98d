"""Seeded suites of every kind, taken through the gate. `pinned.json` holds what it decided.

After a change that is meant to alter a verdict: python -m tests.gate.worlds
"""

import json
from functools import cache, partial
from pathlib import Path
from random import Random

from cleargate.gate.entries import entry_of
from cleargate.gate.rules import Gate
from cleargate.gate.verdict import simulate
from cleargate.model.answer import PASSED, Answer, Draw, Outcome
from cleargate.suite.checks.check import Check, Grading
from cleargate.suite.fixture import NO_LABEL, Dataset, Fixture
from cleargate.suite.spec import GateSpec, Routing

PINNED = Path(__file__).with_name("pinned.json")
SEEDS = range(20)
ROUTING = Routing(path="path", confidence="confidence", threshold=0.65, fallback="fallback")
PATH = Check("path", lambda _: PASSED)
TONE = Check("tone", lambda _: PASSED, grading=Grading(0.2, scale=(1, 5)))
ROWS = Dataset("rows", "path")
WORLDS = {
    "fixtures": {},
    "control draws": {"controlled": True},
    "fixed tries": {"draws": 3},
    "mix": {"routing": ROUTING},
    "watch": {"spec": GateSpec(watch=["size"], bounds=[{"field": "size", "ceiling": 9}])},
    "allowance": {"spec": GateSpec(scores={"path": {"allowance": 0.1, "floor": 0.7}})},
    "contract": {"spec": GateSpec(contract_allowance=0.02)},
    "marks": {},
    "rows": {},
    "rows with an allowance": {"spec": GateSpec(scores={"path": {"allowance": 0.1, "floor": 0.6}})},
    "rows with marks": {},
}


def cases_of(world):
    checks = (PATH, TONE) if "marks" in world else (PATH,)
    if "rows" in world:
        return [Fixture(str(n), checks=checks, dataset=ROWS, label=str(n % 6)) for n in range(60)]
    tags = [("odd",) if n % 2 else () for n in range(12)]
    return [Fixture(str(n), checks=checks, tags=tags[n]) for n in range(12)]


def draw_of(world, case, rate, shift, random):
    if world == "contract" and random.random() < 0.005 + shift / 10:
        return Draw(case.id, 0, Answer(), False, {"path": Outcome(False)}, violation="no JSON")
    passed = random.random() < rate
    outcomes = {"path": Outcome(passed)}
    if "marks" in world:
        outcomes["tone"] = Outcome(True, mark=random.choice([4, 5, 5]) - (random.random() < shift))
    path = "b" if random.random() < 0.2 + shift else "a"
    size = round(random.gauss(5 + 3 * shift, 1), 1)
    label = case.label if passed else NO_LABEL
    return Draw(
        case.id, 0, Answer(), passed, outcomes, path=path, values={"size": size}, label=label
    )


def decided(world, seed):
    """The verdict, what blocks, and the candidate's tries."""
    random = Random(f"{world} {seed}")
    cases = {case.id: case for case in cases_of(world)}
    before = {id: random.choice([1, 1, 1, 1, 0.95, 0.8, 0.1]) for id in cases}
    broken = random.choice([[], [], ["0"], ["1", "2"], list(cases)[::6]])
    loss = random.choice([0, 0, 0, 0.15])
    now = {id: 0.15 if id in broken else before[id] - loss for id in cases}
    shift = random.choice([0, 0, 0.3, 0.6])

    @cache
    def stream(*name):
        return Random(f"{world} {seed} {name}")

    def draws(version, id, count):
        rate, moved = (now[id], shift) if version == "candidate" else (before[id], 0)
        return [draw_of(world, cases[id], rate, moved, stream(version, id)) for _ in range(count)]

    depth = 4 if "rows" in world else WORLDS[world].get("draws", 10)
    entries = {id: entry_of(cases[id], draws("baseline", id, depth), ["size"]) for id in cases}
    gate = Gate(list(cases.values()), entries, **WORLDS[world])
    _, decision = simulate(gate, partial(draws, "candidate"), partial(draws, "control"))
    reasons = sorted(f"{fall.kind} {fall.subject.name}" for fall in decision.falls)
    return [decision.verdict, reasons, sum(result.draws for result in decision.fixtures)]


if __name__ == "__main__":
    lines = [
        f" {json.dumps(f'{world}, {seed}')}: {json.dumps(decided(world, seed))}"
        for world in WORLDS
        for seed in SEEDS
    ]
    PINNED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
