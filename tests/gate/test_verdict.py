"""Properties of the verdict, over made-up suites, baselines and answers."""

import json
import random
from dataclasses import replace
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cleargate.gate.draws import Draws, Key
from cleargate.gate.entries import entry_of
from cleargate.gate.verdict import Decision, compare
from cleargate.model.answer import Answer
from cleargate.runs.driver import validate_contract
from cleargate.runs.options import Options
from cleargate.runs.plan import build_prompts, load_fixtures
from tests.workshop import fixture, say, write_suite

FIXTURES = [
    fixture("plain", tags=["one"]),
    fixture("other", "slow", tags=["one"]),
    fixture("either", {"path": {"one_of": ["fast", "slow"]}}, pin=True),
    fixture("two", {"path": "fast", "size": {"max": 5}}),
    fixture("critical", critical=True),
]
GATES = [
    {"draws": 1},
    {"draws": 3, "contract_allowance": 0.2},
    {"draws": 4, "scores": {"path": {"allowance": 0.1}, "size": {"floor": 0.5}}},
    {"draws": "auto"},
    {"draws": "auto", "watch": ["size"], "bounds": [{"field": "size", "ceiling": 20}]},
]
ERROR = Answer(error="HTTP 500")
WORLDS = st.tuples(st.sampled_from(range(len(GATES))), st.integers(0, 2**32))
seeded = settings(derandomize=True, deadline=None, max_examples=80, database=None)


@pytest.fixture(scope="module")
def plan_of(tmp_path_factory):
    @cache
    def plan(gate):
        folder = tmp_path_factory.mktemp("suite")
        write_suite(folder, "http://127.0.0.1/v1", FIXTURES, gate=GATES[gate])
        return build_prompts(load_fixtures(folder, Options()))

    return plan


def answers_of(chance, health):
    """Thirty answers for each fixture, of which a share of its own is right."""

    def text_of(id, rate):
        right = "slow" if id == "other" else "fast"
        if chance.random() < rate:
            return json.dumps(say(right, size=3))
        wrong = [say("no", size=3), say(right, 0.2, size=3), say(right, size=9)] * 5
        return chance.choice([*map(json.dumps, wrong), "prose"])

    rates = {each["id"]: chance.choice(health) for each in FIXTURES}
    return {Key(id, n): Answer(text_of(id, rate)) for id, rate in rates.items() for n in range(30)}


def world(plan_of, gate, seed):
    chance, plan = random.Random(seed), plan_of(gate)
    count = 20 if plan.gate.draws == "auto" else plan.gate.draws
    drawn = validate_contract(plan, answers_of(chance, [1, 1, 1, 0.8, 0]), Draws()).candidate
    entries = {
        id: entry_of(case, drawn[id][:count], ["size"]) for id, case in plan.fixtures.items()
    }
    plan = replace(plan, gate=replace(plan.gate, entries=entries))
    return chance, plan, answers_of(chance, [1] * 8 + [0.8, 0.3, 0])


def play(plan, answers, arrive=list):
    drawn, outcome, asked = Draws(), compare(plan.gate, Draws()), []
    while not isinstance(outcome, Decision):
        keys = arrive(list(outcome))
        drawn = validate_contract(plan, {key: answers[key] for key in keys}, drawn)
        outcome, asked = compare(plan.gate, drawn), asked + keys
    return outcome, asked


def test_the_worlds_hold_both_verdicts_under_every_gate(plan_of):
    for gate in range(len(GATES)):
        verdicts = {play(*world(plan_of, gate, seed)[1:])[0].verdict for seed in range(15)}
        assert verdicts == {"CLEAR", "BLOCKED"}


@seeded
@given(WORLDS)
def test_an_added_error_never_yields_clear(plan_of, made):
    chance, plan, answers = world(plan_of, *made)
    _, asked = play(plan, answers)
    lost = chance.sample(asked, chance.choice([1, 1, 2, len(asked)]))
    assert play(plan, answers | dict.fromkeys(lost, ERROR))[0].verdict != "CLEAR"


@seeded
@given(WORLDS)
def test_errors_among_right_answers_never_block(plan_of, made):
    chance, plan, _ = world(plan_of, *made)
    answers = answers_of(chance, [1])
    before, asked = play(plan, answers)
    lost = chance.sample(asked, chance.randint(1, len(asked)))
    after, _ = play(plan, answers | dict.fromkeys(lost, ERROR))
    assert after.verdict == "INCOMPLETE" or before.verdict == "BLOCKED"


@seeded
@given(WORLDS)
def test_the_order_in_which_draws_arrive_changes_nothing(plan_of, made):
    chance, plan, answers = world(plan_of, *made)
    shuffled, _ = play(plan, answers, lambda keys: chance.sample(keys, len(keys)))
    assert shuffled == play(plan, answers)[0]


@seeded
@given(WORLDS)
def test_clear_means_that_every_fixture_was_judged_and_no_steady_one_is_lost(plan_of, made):
    _, plan, answers = world(plan_of, *made)
    decision, asked = play(plan, answers)
    assert len(set(asked)) == len(asked) == sum(result.draws for result in decision.fixtures)
    for result in decision.fixtures if decision.verdict == "CLEAR" else ():
        assert (result.draws > 0, result.errors) == (True, 0)
        for name, check in result.checks.items():
            if check.baseline.passing and name not in plan.gate.judged_by_score:
                assert check.now.passes > 0
