import pytest

import cleargate
from cleargate.errors import InputError
from cleargate.runs.driver import run_suite
from cleargate.runs.options import Options

# Each target answers with all that the user has said so far, so "a", then "ab".
APP = """
    def answer(input, history):
        return "".join(turn["input"] for turn in history) + input

    def script(messages, tools):
        return "".join(one["content"] for one in messages if one["role"] == "user")

    def tool(): ...

    def forgetful(input):
        return input

    def fails_second(input, history):
        return 1 / (1 - len(history))

    def who(input, conversation):
        return conversation
"""
FILES = {
    "app.py": APP,
    "prompts/v1.md": "{{ input }}",
    "step/v1.md": "{% for turn in history %}{{ turn.input }}{% endfor %}{{ input }}",
}
SCRIPTED = {"model": "scripted/app.py:script", "prompt": "v1"}
TURNS = [{"input": "a"}, {"input": "b"}, {"input": "c"}]


@pytest.fixture(params=["model", "agent", "function", "endpoint", "prompt chain", "function chain"])
def target(request, webhook):
    webhook.reply = lambda body: "".join(turn["input"] for turn in body["before"]) + body["now"]
    body = {"before": "{{ history }}", "now": "{{ input }}"}
    return {
        "model": SCRIPTED,
        "agent": SCRIPTED | {"tools": "app.py:tool"},
        "function": {"python": "app.py:answer"},
        "endpoint": {"http": {"url": webhook.url, "body": body}, "staging": webhook.url},
        "prompt chain": SCRIPTED | {"chain": [{"name": "s", "prompts": "step"}]},
        "function chain": {"chain": [{"name": "s", "python": "app.py:answer"}]},
    }[request.param]


def test_every_kind_of_target_holds_a_conversation_with_checks_for_each_turn(write, target):
    def fixture(id, first):
        turns = [{"input": "a", "expect": first}, {"input": "b", "expect": "ab"}]
        return {"id": id, "turns": turns, "expect": "ab"}

    folder = write(target, FILES, [fixture("right", "a"), fixture("wrong", "z")])
    for run in (cleargate.evaluate(folder), run_suite(folder, Options(rejudge="last"))):
        results = {result.id: result for result in run.fixtures}
        assert (results["right"].status, results["wrong"].status) == ("PASS", "REGRESSION")
        assert "turn 1: the answer is a, not z" in results["wrong"].reasons[0]


def test_a_turn_without_an_answer_ends_the_conversation(write, draw):
    answer = draw(write({"python": "app.py:fails_second"}, FILES, [{"turns": TURNS}]))
    assert answer.error.startswith("turn 2: the function raised ZeroDivisionError")
    assert len(answer.turns) == 2


def test_each_draw_has_one_conversation_id_of_its_own(write, draw):
    answers = draw(write({"python": "app.py:who"}, FILES, [{"turns": TURNS}]), times=2)
    first, second = ({turn.text for turn in answer.turns} for answer in answers)
    assert (len(first), len(second), len(first | second)) == (1, 1, 2)


def test_turns_are_refused_where_nothing_could_remember(write, webhook):
    for target in ({"python": "app.py:forgetful"}, {"http": webhook.url, "staging": webhook.url}):
        with pytest.raises(InputError, match="could not remember"):
            cleargate.evaluate(write(target, FILES, [{"turns": TURNS}]))


def test_a_fixture_for_another_model_is_skipped_and_bars_a_deploy(write, model, cli, tmp_path):
    model.reply = "ok"
    fixtures = [{"input": "a"}, {"id": "B", "input": "b", "models": "openai/big*"}]
    folder = write({"model": "openai/m", "base_url": model.url, "prompt": "v1"}, FILES, fixtures)
    assert set(cleargate.record_baseline(folder).fixtures) == {"A"}
    run = cleargate.evaluate(folder)
    assert {result.id: result.status for result in run.fixtures} == {"A": "PASS", "B": "SKIPPED"}
    assert (run.headline, run.cannot_ship) == ("CLEAR (1 of 2 fixtures)", ("it skipped B",))
    assert {request.text for request in model.requests} == {"a"}
    assert "SKIPPED" in cli("run", folder, "--junit", "run.xml").out.upper()
    assert "<skipped" in (tmp_path / "run.xml").read_text()
    assert not run_suite(folder, Options(model="openai/big-1")).cannot_ship


def test_a_scripted_run_says_so_and_cannot_ship(write):
    run = cleargate.evaluate(write(SCRIPTED, FILES))
    assert run.headline == "CLEAR (scripted model)"
    assert run.cannot_ship == ("a scripted model answered",)


@pytest.mark.parametrize(
    ("line", "said"), [("1 / 0", "the script raised ZeroDivisionError"), ("return [1]", "pairs")]
)
def test_a_broken_script_is_an_error(write, draw, line, said):
    folder = write(SCRIPTED, FILES | {"app.py": f"def script(messages, tools): {line}"})
    assert said in draw(folder).error
