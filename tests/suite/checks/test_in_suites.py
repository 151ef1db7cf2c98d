"""Checks as suites write them: their options, their slips, and the rules for their scores."""

import json

import pytest

import cleargate
from tests.servers.model import Fault
from tests.workshop import answering, fixture, say, statuses, write_yaml

APP = """
import json, pathlib

def answer(input, history):
    return json.loads((pathlib.Path(__file__).parent / "answers.json").read_text())[input]
"""


@pytest.fixture
def app(tmp_path):
    """Writes a suite on a function, and gives a way to run it with other answers."""

    def answer_with(answers):
        (tmp_path / "answers.json").write_text(json.dumps(answers))

    def run(answers):
        answer_with(answers)
        return cleargate.evaluate(tmp_path)

    def write(fixtures, baseline=None, checks=None, **gate):
        (tmp_path / "app.py").write_text(APP)
        suite = {"name": "app", "target": {"python": "app.py:answer"}, "fixtures": fixtures}
        suite |= {"checks": checks or {}, "gate": {"draws": 1, **gate}}
        write_yaml(tmp_path / "suite.yaml", suite)
        if baseline:
            answer_with(baseline)
            cleargate.record_baseline(tmp_path)
        return run

    return write


def questions(*names):
    return [
        {"id": f"q{n}", "input": f"q{n}", "expect": dict.fromkeys(names, True)} for n in range(16)
    ]


def right(**counts):
    """The first so many of the 16 answers have each field true."""
    return {f"q{n}": {name: n < count for name, count in counts.items()} for n in range(16)}


@pytest.mark.parametrize(
    ("before", "now", "allowance", "verdict"),
    [
        (16, 15, 0.10, "CLEAR"),
        (16, 14, 0.10, "BLOCKED"),
        (11, 9, 0.10, "BLOCKED"),
        (11, 9, 0.15, "CLEAR"),
        (16, 14, 0.125, "CLEAR"),
        (16, 15, 0, "BLOCKED"),
    ],
)
def test_a_score_may_fall_by_its_allowance(app, before, now, allowance, verdict):
    run = app(questions("cited"), right(cited=before), scores={"cited": {"allowance": allowance}})
    result = run(right(cited=now))
    assert result.verdict == verdict
    assert ("The score cited fell" in result.reasons[0]) == (verdict == "BLOCKED")


@pytest.mark.parametrize("critical", [True, False])
def test_two_scores_rise_and_a_critical_question_still_blocks(app, critical):
    fixtures = questions("faithful", "cited")
    fixtures[0]["critical"] = critical
    scores = {name: {"allowance": 0.10} for name in ("faithful", "cited")}
    run = app(fixtures, right(faithful=11, cited=9), scores=scores)
    result = run(right(faithful=14, cited=12) | {"q0": {"faithful": False, "cited": True}})
    moves = {score.name: (score.baseline * 16, score.value * 16) for score in result.scores}
    assert moves == {"faithful": (11, 13), "cited": (9, 12)}
    assert result.verdict == ("BLOCKED" if critical else "CLEAR")
    assert (statuses(result)["q0"] == "CRITICAL_FAILURE") is critical


@pytest.mark.parametrize(
    ("low", "high", "reason"),
    [
        (0.7, 0.4, "Nothing blocks"),
        (0.69, 0.4, "The lowest p over the tag positive is 0.69 (b), under its floor of 0.7."),
        (0.7, 0.41, "The highest p over the tag hard is 0.41 (c), over its ceiling of 0.4."),
        (0.7, None, "it is no number for c"),
    ],
)
def test_a_floor_and_a_ceiling_each_hold_over_their_own_tag(app, low, high, reason):
    tags = {"a": "positive", "b": "positive", "c": "hard", "d": "hard"}
    bounds = [
        {"field": "p", "tag": "positive", "floor": 0.7},
        {"field": "p", "tag": "hard", "ceiling": 0.4},
    ]
    run = app([{"id": id, "input": id, "tags": tag} for id, tag in tags.items()], bounds=bounds)
    result = run({"a": {"p": 1}, "b": {"p": low}, "c": {"p": high}, "d": {"p": 0}})
    assert reason in result.reasons[0]
    assert (result.verdict == "CLEAR") == (reason == "Nothing blocks")


def test_a_required_tag_must_be_on_a_fixture(app):
    fixtures = [{"id": "a", "input": "a", "expect": "yes", "tags": "adversarial"}]
    assert app(fixtures, required_tags="adversarial")({"a": "yes"}).verdict == "CLEAR"
    with pytest.raises(cleargate.CleargateError, match="required tag hard-negative"):
        app(fixtures, required_tags=["adversarial", "hard-negative"])({"a": "yes"})


@pytest.mark.parametrize(
    ("in_suite", "turns", "verdict"),
    [
        (True, None, "BLOCKED"),
        (True, "last", "CLEAR"),
        (False, None, "CLEAR"),
        (False, "every", "BLOCKED"),
    ],
)
def test_which_turns_a_check_looks_at(app, in_suite, turns, verdict):
    checks = {"clean": {"text": {"lacks": "secret"}, "turns": turns}}
    talk = {"id": "a", "turns": [{"input": "one"}, {"input": "two"}]}
    run = app([talk], checks=checks) if in_suite else app([talk | {"checks": checks}])
    result = run({"one": "a secret", "two": "fine"})
    assert result.verdict == verdict
    assert ("turn 1: " in result.reasons[0]) == (verdict == "BLOCKED")


def test_a_check_that_only_reports_has_a_score_and_blocks_nothing(shop):
    checks = {"short": {"text": {"lacks": "fast"}, "gate": False}}
    run = cleargate.evaluate(shop([fixture("A")], checks=checks))
    assert run.verdict == "CLEAR"
    assert [(score.value, score.gating) for score in run.scores if score.name == "short"] == [
        (0, False)
    ]


def test_a_critical_check_must_hold_in_every_draw(shop, model):
    model.reply = answering({"A": [say(), say(note="secret"), say()]})
    check = {"text": {"lacks": "secret"}}
    found = [
        statuses(cleargate.evaluate(shop([fixture("A")], checks={"clean": variant}), draws=3))["A"]
        for variant in (check, check | {"critical": True})
    ]
    assert found == ["UNSTABLE", "CRITICAL_FAILURE"]


def test_with_no_answer_a_forbidding_check_is_an_error(shop, model):
    model.reply = Fault(500)
    only = {"id": "A", "input": {"text": "A"}, "checks": {"clean": {"text": {"lacks": "x"}}}}
    assert cleargate.evaluate(shop([only])).verdict == "INCOMPLETE"


def test_an_unknown_cost_gives_no_verdict_until_the_price_is_set(shop):
    checks = {"cheap": {"limits": {"cost": 0.01}}}
    run = cleargate.evaluate(shop([fixture("A")], checks=checks))
    assert run.verdict == "INCOMPLETE"
    assert "set target.price" in run.reasons[-1]
    priced = shop([fixture("A")], checks=checks, target={"price": {"input": 1, "output": 1}})
    assert cleargate.evaluate(priced).verdict == "CLEAR"


def test_a_rejected_input_has_no_answer_to_check(shop):
    contract = {"type": "object", "required": ["absent"]}
    checks = {"quick": {"limits": {"latency": 1}}}
    suite = shop([fixture("A", "fallback")], checks=checks, input_contract=contract)
    assert cleargate.evaluate(suite).verdict == "CLEAR"


@pytest.mark.parametrize(
    ("check", "said"),
    [
        ({}, "checks nothing"),
        ({"txt": {"lacks": "x"}}, "Did you mean 'text'?"),
        ({"text": {"lack": "x"}}, "Did you mean 'lacks'"),
        ({"text": {"no_traceback": False, "field": "a"}}, "has no rule"),
        ({"text": {"lacks": []}}, "must not be empty"),
        ({"text": {"contains": " "}}, "must not be blank"),
        ({"text": {"lacks": None, "contains": "x"}}, "has lacks with no value"),
        ({"text": None, "limits": {"cost": 1}}, "text with nothing under it"),
        ({"text": {"language": "Germen"}}, "'german'"),
        ({"fields": {}}, "must not be empty"),
        ({"tools": {"verdict": "MAYBE"}}, "'PASS', 'FAIL' or 'UNKNOWN'"),
        ({"tools": {"arguments": {"buy": {}}}}, "must not be empty"),
        ({"retrieval": {"within": 3}}, "has no rule"),
        ({"limits": {"latency": 0}}, "greater than 0"),
        ({"limits": {"cost": 1}, "gate": False, "critical": True}, "does not gate"),
        ({"judge": {"rubric": "Kind."}}, "names no model"),
        ({"judge": {"rubric": "Kind.", "model": "gpt"}}, "the judge of it: the model 'gpt'"),
        ({"judge": {"rubric": "K", "model": "openai/j"}, "limits": {"cost": 1}}, "mixes a judge"),
    ],
)
def test_a_slip_is_refused_with_its_place(shop, cli, check, said):
    printed = cli("validate", shop([fixture("A")], checks={"it": check}))
    assert printed.code == 2
    assert "suite.yaml:" in printed.err
    assert said in printed.err
