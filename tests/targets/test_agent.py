import json

import pytest

import cleargate
from cleargate.errors import InputError
from cleargate.model.trace import ToolCall
from cleargate.runs.stored_draws import load_draws
from cleargate.suite.load import load_suite
from tests.servers.model import Fault, Say, calls, in_turn

TOOLS = '''
    import asyncio, sys
    from typing import Annotated, Literal
    from pydantic import Field

    asked = []

    def price(
        item: Annotated[str, Field(description="A name.")],
        schema: Literal["net", "gross"] = "net",
        tax: int = 1,
    ):
        """The price of an item."""
        if item == "moon":
            raise ValueError("not for sale")
        return {"eur": 10 + tax * (schema == "gross")}

    async def count(conversation):
        asked.append(conversation)
        return len(asked)

    async def hang():
        await asyncio.Event().wait()

    def leave():
        sys.exit(0)

    def lock():
        return asyncio.Lock()

    def loose(**anything): ...

    def odd(lock: asyncio.Lock): ...
'''
ALL = [f"tools.py:{name}" for name in ("price", "count", "hang", "leave", "lock")]
TEA = ("price", {"item": "tea"})


@pytest.fixture
def agent(write, model):
    def suite(*replies, provider="openai", fixtures=None, **target):
        model.reply = in_turn(*replies, "done")
        if provider == "responses":
            provider, target = "openai", target | {"api": "responses"}
        target = {"model": f"{provider}/m", "base_url": model.url, "prompt": "v1"} | target
        if provider == "anthropic":
            target["params"] = {"max_tokens": 50}
        files = {"tools.py": TOOLS, "prompts/v1.md": "{{ input }}"}
        return write({"tools": ALL} | target, files, fixtures)

    return suite


@pytest.mark.parametrize("provider", ["openai", "anthropic", "responses"])
def test_it_calls_tools_until_it_answers(agent, model, draw, provider):
    gross = ("price", {"item": "tea", "schema": "gross"})
    target = {"settings": {"tax": 2}, "price": {"input": 1000, "output": 2000}}
    answer = draw(agent(calls(gross, ("price", {"item": "moon"})), provider=provider, **target))
    assert answer.text == "done"
    assert answer.tool_calls == (
        ToolCall(*gross, {"eur": 12}),
        ToolCall("price", {"item": "moon"}, "ValueError: not for sale", failed=True),
    )
    assert (answer.input_tokens, answer.cost) == (20, pytest.approx(0.04))
    assert not model.refused
    assert "not for sale" in json.dumps(model.requests[1].messages[-1])


def test_the_model_sees_docstrings_and_annotations_but_no_settings(agent, model, draw):
    draw(agent(settings={"tax": 2}))
    price, count, *_ = (tool["function"] for tool in model.requests[0].body["tools"])
    fields = price["parameters"]["properties"]
    assert (price["description"], list(fields)) == ("The price of an item.", ["item", "schema"])
    assert (fields["item"]["description"], fields["schema"]["enum"]) == (
        "A name.",
        ["net", "gross"],
    )
    assert price["parameters"]["required"] == ["item"]
    assert count["parameters"]["properties"] == {}


@pytest.mark.parametrize(
    ("call", "told"),
    [
        (("prize", {}), "There is no tool prize"),
        (("price", "{not json"), "one JSON object"),
        (("price", {}), "item: Field required"),
        (("price", {"item": "tea", "tax": 0}), "tax: Extra inputs"),
    ],
)
def test_a_wrong_call_is_handed_back_for_another_try(agent, model, draw, call, told):
    answer = draw(agent(calls(call), calls(TEA), settings={"tax": 2}))
    assert [call.failed for call in answer.tool_calls] == [True, False]
    assert told in model.requests[1].body["messages"][-1]["content"]


def test_an_agent_that_never_answers_breaks_the_contract(agent, model, draw):
    answer = draw(agent(*[calls(TEA)] * 9, max_steps=3))
    assert answer.flaw == "the agent still called tools after 3 steps (max_steps)"
    assert (len(model.requests), len(answer.tool_calls)) == (3, 2)


@pytest.mark.parametrize(("tool", "said"), [("leave", "sys.exit(0)"), ("lock", "not JSON")])
def test_a_broken_tool_is_an_error(agent, draw, tool, said):
    error = draw(agent(calls((tool, {})))).error
    assert error.startswith(f"the tool {tool}: ")
    assert said in error


def test_a_tool_that_hangs_is_an_error(write, draw):
    files = {
        "tools.py": TOOLS,
        "prompts/v1.md": "x",
        "s.py": "async def s(m, t): return [('hang', {})]",
    }
    target = {"model": "scripted/s.py:s", "prompt": "v1", "tools": ALL}
    folder = write(target, files, [{"input": "a", "timeout": 0.02}])
    assert draw(folder).error == "the tool hang: no result within 0.02 s"


def test_calls_that_were_cut_off_are_not_run(agent, draw):
    answer = draw(agent(Say(tools=(TEA,), finish="length")))
    assert answer.flaw
    assert not answer.tool_calls


def test_a_retried_model_call_does_not_run_a_tool_twice(agent, draw):
    answer = draw(agent(calls(("count", {})), Fault(500), calls(("count", {}))))
    assert [call.result for call in answer.tool_calls] == [1, 2]


def test_only_model_calls_are_cached(agent, model, draw, tmp_path):
    folder = agent(calls(("count", {})))
    first, second = (draw(folder, cache=tmp_path / "cache") for _ in range(2))
    assert (first.tool_calls[0].result, second.tool_calls[0].result) == (1, 2)
    assert (second.cached, len(model.requests)) == (True, 3)


@pytest.mark.parametrize("provider", ["openai", "anthropic", "responses"])
def test_a_later_turn_sees_earlier_calls_and_has_its_own(agent, model, draw, provider):
    turns = [{"turns": [{"input": "tea?"}, {"input": "sure?"}]}]
    answer = draw(agent(calls(TEA), "10", provider=provider, fixtures=turns))
    assert [len(turn.tool_calls) for turn in answer.turns] == [1, 0]
    assert (
        len(
            [
                message
                for message in model.requests[2].messages
                if message.get("type") != "reasoning"
            ]
        )
        == 5
    )
    assert not model.refused


def test_tool_calls_are_stored_with_the_run(agent):
    folder = agent(calls(TEA))
    drawn, _ = load_draws(load_suite(folder).store, cleargate.evaluate(folder).run_id)
    assert drawn["A"][0].answer.tool_calls == (ToolCall(*TEA, {"eur": 10}),)


@pytest.mark.parametrize(
    ("target", "said"),
    [
        ({"tools": ALL[:1] * 2}, "two tools are named price"),
        ({"tools": "tools.py:loose"}, "could not name"),
        ({"tools": "tools.py:odd"}, "no JSON Schema"),
        ({"tools": "tools.py:asked"}, "is not a function"),
        ({"settings": {"tex": 1}}, "no tool takes the setting 'tex'"),
        ({"max_steps": 101}, "max_steps must be less than or equal to 100"),
    ],
)
def test_mistakes_are_found_before_any_call(agent, model, target, said):
    with pytest.raises(InputError, match=said):
        cleargate.evaluate(agent(**target))
    assert not model.requests


@pytest.mark.parametrize("rule", [{"lacks": "SPRING40"}, {"lacks_pattern": r"^Use \w+40\.$"}])
def test_what_is_said_beside_a_call_is_checked_stored_and_shown(agent, cli, tmp_path, rule):
    fixtures = [{"input": "hi", "checks": {"no_code": {"text": rule}}}]
    suite = agent(Say("Use SPRING40.", tools=(TEA,)), fixtures=fixtures)
    assert cli("run", suite, "--html", tmp_path / "run.html").code == 1
    assert "Said before the answer</h5><pre>Use SPRING40." in (tmp_path / "run.html").read_text()
