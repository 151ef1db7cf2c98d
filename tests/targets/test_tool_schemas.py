import json

import pytest

from cleargate.model.trace import ToolCall
from tests.servers.model import Say, calls, in_turn

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"name": "weather", "description": "The forecast.", "parameters": CITY}
OSLO = ("weather", {"city": "Oslo"})
CHECKS = {"choice": {"tools": {"arguments": {"weather": {"city": "Oslo"}}}}}


@pytest.fixture
def agent(write, model):
    def suite(*replies, tools=(WEATHER,), file="[]", fixture=None, **keys):
        model.reply = in_turn(*replies)
        target = {"model": "openai/m", "base_url": model.url, "prompt": "v1", "tools": tools}
        files = {
            "prompts/v1.md": "{{ input }}",
            "tools.json": file,
            "a.py": "def today(): return 1",
        }
        fixture = {"expect": {}, "checks": CHECKS} | (fixture or {"input": "Rain in Oslo?"})
        return write(target, files, [fixture], **keys)

    return suite


@pytest.mark.parametrize(
    "written",
    [
        WEATHER,
        [{"type": "function", "function": WEATHER}],
        [{"type": "function", **WEATHER}],
        {"tools": [{"name": "weather", "description": "The forecast.", "input_schema": CITY}]},
    ],
)
def test_the_call_is_the_answer(agent, draw, model, written):
    answer = draw(
        agent(Say("One moment.", tools=(OSLO,)), tools="tools.json", file=json.dumps(written))
    )
    assert (answer.text, answer.tool_calls) == ("One moment.", (ToolCall(*OSLO),))
    [request] = model.requests
    assert request.body["tools"] == [{"type": "function", "function": WEATHER}]


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (calls(OSLO), 0),
        (calls(("weather", {"city": "Bergen"})), 1),
        (calls(OSLO, ("forecast", {})), 1),
        ({"forecast": "rain"}, 1),
    ],
)
def test_the_choice_is_checked_and_the_contract_is_for_text(agent, cli, reply, code):
    assert cli("run", agent(reply, output_contract={"type": "object"})).code == code


@pytest.mark.parametrize("arguments", [{}, {"city": 7}, '{"city": '])
def test_arguments_that_break_the_schema_are_a_flaw(agent, draw, arguments):
    assert "invalid arguments" in draw(agent(calls(("weather", arguments)))).flaw


def test_functions_run_until_a_schema_is_called(agent, draw):
    answer = draw(agent(calls(("today", {})), calls(OSLO), tools=["a.py:today", WEATHER]))
    assert answer.tool_calls == (ToolCall("today", {}, 1), ToolCall(*OSLO))


def test_a_call_can_end_only_the_last_turn(agent, draw):
    turns = {"turns": [{"input": "Rain?"}, {"input": "Oslo."}]}
    assert draw(agent("Where?", calls(OSLO), fixture=turns)).flaw is None
    assert "has no result" in draw(agent(calls(OSLO), fixture=turns)).flaw


@pytest.mark.parametrize(
    ("tools", "words"),
    [
        (["tools.json"], "holds no tool"),
        (["lost.json"], "lost.json"),
        ([{"parameters": CITY}], "has no name"),
        ([{"name": "weather", "paramters": CITY}], "unknown key 'paramters'"),
        ([WEATHER | {"parameters": {"type": "thing"}}], "is not valid"),
        ([WEATHER, WEATHER], "two tools"),
        ([7], "must be file.py:function"),
    ],
)
def test_a_bad_schema_is_refused_before_any_call(agent, cli, tools, words):
    printed = cli("validate", agent("unused", tools=tools))
    assert (printed.code, words in printed.err) == (2, True)


def test_an_edit_to_a_schema_needs_a_new_run(agent, cli):
    suite = agent(calls(OSLO), tools="tools.json", file=json.dumps(WEATHER))
    assert (cli("baseline", suite).code, cli("run", suite).code) == (0, 0)
    assert cli("deploy", suite, "--prompt", "v1", "--dry-run").code == 0
    (suite / "tools.json").write_text(json.dumps(WEATHER | {"description": "Never use it."}))
    assert cli("deploy", suite, "--prompt", "v1", "--dry-run").code == 2
