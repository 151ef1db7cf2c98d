"""An application's calls to models, seen through the vendors' real SDKs."""

import json
import os
import pathlib
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import httpx
import pytest

import cleargate
from cleargate.model.trace import ToolCall
from tests.servers.model import Fault, Say, calls, in_turn

pytestmark = pytest.mark.slow

AGENT = """
    import json
    import openai

    client = openai.OpenAI(base_url="{url}", api_key="none")
    TOOLS = [{{"type": "function", "function": {{"name": "look_up", "parameters": {{}}}}}}]

    def answer(input):
        messages = [{{"role": "system", "content": "Be brief."}}]
        messages.append({{"role": "user", "content": input}})
        while True:
            reply = client.chat.completions.create(model="gpt-4o", messages=messages, tools=TOOLS)
            message = reply.choices[0].message
            if not message.tool_calls:
                return message.content
            messages.append(message.model_dump(exclude_none=True))
            for call in message.tool_calls:
                result = json.dumps({{"found": json.loads(call.function.arguments)["id"]}})
                messages.append({{"role": "tool", "tool_call_id": call.id, "content": result}})
"""
PLAIN = """
    import httpx

    client = httpx.Client()

    def ask(text, model="gpt-4o"):
        body = {{"model": model, "messages": [{{"role": "user", "content": text}}]}}
        response = client.post("{url}/chat/completions", json=body)
        return response.json()["choices"][0]["message"]["content"]

"""
APP = {"python": "app.py:answer"}
MILLION = Say("ok", input_tokens=1_000_000, output_tokens=0)
PRICE = {"price": {"input": 2, "output": 8}}


def look_up_once(request):
    if request.messages[-1]["role"] == "tool":
        return f"It is {request.text}."
    return calls(("look_up", {"id": request.text}))


@pytest.fixture
def app(write, model):
    """Writes an application whose `answer` is given, and may use `ask`."""

    def suite(source, target=None, **keys):
        return write(APP | (target or {}), {"app.py": PLAIN.format(url=model.url) + source}, **keys)

    return suite


def test_a_try_has_its_calls_prompts_tools_tokens_and_cost(write, model, draw, place):
    model.reply = look_up_once
    answer = draw(write(APP | PRICE | place, {"app.py": AGENT.format(url=model.url)}))
    first, second = answer.trace
    assert [(m.role, m.text) for m in first.messages] == [
        ("system", "Be brief."),
        ("user", "hello"),
    ]
    assert (second.repeated, second.reply.text, second.model) == (3, "It is hello.", "gpt-4o")
    assert answer.tool_calls == (ToolCall("look_up", {"id": "hello"}, {"found": "hello"}),)
    assert (answer.model_calls, answer.input_tokens, answer.output_tokens) == (2, 20, 10)
    assert answer.cost == pytest.approx((20 * 2 + 10 * 8) / 1e6)


def test_tries_at_once_each_get_their_own_calls(write, model):
    model.reply = look_up_once
    fixtures = [
        {
            "id": id,
            "input": id,
            "checks": {"own": {"tools": {"arguments": {"look_up": {"id": id}}}}},
        }
        for id in "ABCDEFGHIJKLMNOP"
    ]
    run = cleargate.evaluate(write(APP, {"app.py": AGENT.format(url=model.url)}, fixtures), draws=3)
    assert (run.verdict, run.calls, run.model_calls, len(model.requests)) == ("CLEAR", 48, 96, 96)


STREAMS = {
    "chat": """
        stream = openai.OpenAI(**AT).chat.completions.create(
            model="m", messages=ASKED, stream=True, stream_options={"include_usage": True})
        return "".join(c.choices[0].delta.content or "" for c in stream if c.choices)""",
    "responses, async": """
        client = openai.AsyncOpenAI(**AT)
        stream = await client.responses.create(model="m", input=ASKED, stream=True)
        return "".join([e.delta async for e in stream if e.type.endswith("text.delta")])""",
    "anthropic": """
        client = anthropic.Anthropic(api_key="none", base_url=AT["base_url"].removesuffix("/v1"))
        with client.messages.stream(model="m", max_tokens=9, messages=ASKED) as stream:
            return "".join(stream.text_stream)""",
    "requests": """
        body = {"model": "m", "messages": ASKED, "stream": True,
                "stream_options": {"include_usage": True}}
        with requests.post(AT["base_url"] + "/chat/completions", json=body, stream=True) as got:
            lines = [json.loads(line[5:]) for line in got.iter_lines() if b"{" in line]
        return "".join(c["delta"].get("content", "") for line in lines for c in line["choices"])""",
}


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("kind", STREAMS)
def test_a_streamed_call_is_put_together(write, model, draw, kind):
    model.reply = "A longer answer."
    source = f"""
    import anthropic, json, openai, requests
    AT = {{"base_url": "{model.url}", "api_key": "none"}}
    ASKED = [{{"role": "user", "content": "Why?"}}]
    {"async " if "async" in kind else ""}def answer(input):{STREAMS[kind]}
    """
    answer = draw(write(APP, {"app.py": source}))
    [call] = answer.trace
    assert (answer.text, call.reply.text, call.question) == (model.reply, model.reply, "Why?")
    assert (answer.input_tokens, answer.output_tokens) == (10, 5)


def test_a_pool_of_threads_keeps_the_try(app, draw, place):
    source = """
    from concurrent.futures import ThreadPoolExecutor
    pool = ThreadPoolExecutor(2)
    def answer(input):
        return list(pool.map(ask, ["a", "b", "c"]))
    """
    answers = draw(app(source, place), times=2)
    assert [(answer.model_calls, answer.stray_calls) for answer in answers] == [(3, ())] * 2


def test_a_call_of_no_known_try_is_counted_and_said(app, model, place):
    source = """
    import threading
    ask("on import")
    def answer(input):
        thread = threading.Thread(target=ask, args=["aside"])
        thread.start()
        thread.join()
        return ask(input)
    """
    run = cleargate.evaluate(app(source, place | {"concurrency": 1}), draws=2)
    assert (run.calls, run.model_calls, len(model.requests)) == (2, 5, 5)
    assert run.usage.input_tokens == 50
    assert run.application.mean_try.calls == 1
    assert any(note.startswith("3 model calls belonged to no known try") for note in run.notes)


def test_a_request_that_is_no_model_call_is_left_alone(app, model, draw):
    source = f"""
    def answer(input):
        client.post("{model.url}/messages", json={{"to": "someone"}})
        client.post("{model.url}/orders", json={{"model": "a bicycle"}})
        return "ok"
    """
    assert draw(app(source)).trace == ()


def test_a_failed_call_is_in_the_trace_and_costs_nothing(app, model, draw):
    model.reply = in_turn(Fault(500, "Overloaded."), MILLION)
    source = """
    def answer(input):
        try:
            return ask(input)
        except KeyError:
            return ask(input)
    """
    answer = draw(app(source, PRICE))
    assert [call.error for call in answer.trace] == ["HTTP 500: Overloaded.", None]
    assert (answer.model_calls, answer.cost) == (2, 2)


def test_the_applications_own_report_wins(write, model, draw):
    model.reply = look_up_once
    source = AGENT.replace("return message.content", 'return {{"used": ["own"]}}')
    target = APP | {"response": {"tool_calls": "used"}}
    answer = draw(write(target, {"app.py": source.format(url=model.url)}))
    assert (answer.tool_calls, answer.model_calls) == ((ToolCall("own"),), 2)


def test_a_forbidden_tool_blocks_and_the_report_has_the_trace(write, model, cli, tmp_path):
    model.reply = look_up_once
    fixtures = [{"input": "hello", "checks": {"safe": {"tools": {"none_of": ["look_up"]}}}}]
    suite = write(APP, {"app.py": AGENT.format(url=model.url)}, fixtures)
    printed = cli("run", suite, "--html", "report.html")
    assert (printed.code, "1 try (2 model calls)" in printed.out) == (1, True)
    page = (tmp_path / "report.html").read_text()
    assert "Model call 2: gpt-4o" in page
    assert "Be brief." in page


@pytest.mark.parametrize(
    ("returned", "is_said"),
    [('"ok"', True), ("ask(input)", False), ('{"tool_calls": []}', False)],
    ids=["unseen", "seen", "reported"],
)
def test_a_rule_that_passes_for_want_of_sight_says_so(app, returned, is_said):
    fixtures = [{"input": "hello", "checks": {"safe": {"tools": {"none_of": ["refund"]}}}}]
    run = cleargate.evaluate(app(f"    def answer(input): return {returned}", fixtures=fixtures))
    assert any("No tool call could be seen for A" in note for note in run.notes) == is_said


def test_limits_hold_a_try_to_its_cost_and_one_with_no_call_is_free(app, model):
    model.reply = MILLION
    source = """
    def answer(input):
        return "".join(ask("go") for _ in range(input)) or "known"
    """
    fixtures = [{"id": id, "input": n} for id, n in {"none": 0, "once": 1, "twice": 2}.items()]
    checks = {"cheap": {"limits": {"cost": 3}}}
    run = cleargate.evaluate(app(source, PRICE, fixtures=fixtures, checks=checks))
    assert [result.status for result in run.fixtures] == ["PASS", "PASS", "REGRESSION"]
    assert run.usage.cost == 6


@pytest.mark.parametrize(
    ("returned", "target", "tries", "said"),
    [
        ("ask(input)", PRICE, 3, "the limit of $5 was reached"),
        ("ask(input, 'own-model')", {}, 1, "the price of own-model is unknown"),
        ("'ok'", {}, 20, "no model call was seen in 20 tries"),
    ],
)
def test_max_cost_stops_an_application(app, model, cli, returned, target, tries, said):
    model.reply = MILLION
    suite = app(f"    def answer(input): return {returned}", target | {"concurrency": 1})
    printed = cli("run", suite, "--max-cost", 5, "--draws", 30, "--json", "run.json")
    assert (printed.code, said in " ".join(printed.out.split())) == (3, True)
    assert json.loads(pathlib.Path("run.json").read_text())["calls"] == tries


def test_a_dearer_model_and_a_longer_prompt_are_named(app, model):
    model.reply = lambda request: Say("ok", input_tokens=len(request.text))
    cleargate.record_baseline(app("    def answer(input): return ask(input * 200, 'gpt-4o-mini')"))
    run = cleargate.evaluate(app("    def answer(input): return ask(input * 9200, 'gpt-4o')"))
    assert run.verdict == "CLEAR"
    assert "The application's model changed: gpt-4o-mini → gpt-4o." in run.notes
    assert "The prompts that a try sends changed in size: 1,000 → 46,000 characters." in run.notes
    assert any(note.startswith("The cost of 1,000 tries changed: $0.15") for note in run.notes)


def test_a_chain_and_an_agent_count_the_calls_of_their_functions(write, model, place):
    files = {
        "app.py": PLAIN.format(url=model.url) + "    def look_up(id: str): return ask('inner')"
    }
    files["prompts/v1.md"] = "{{ input }}"
    target = {"model": "openai/m", "base_url": model.url, "prompt": "v1"} | place
    steps = [{"name": "a", "python": "app.py:look_up"}, {"name": "b", "prompts": "prompts"}]
    assert cleargate.evaluate(write(target | {"chain": steps}, files)).model_calls == 2
    model.reply = lambda request: "ok" if request.text == "inner" else look_up_once(request)
    assert cleargate.evaluate(write(target | {"tools": "app.py:look_up"}, files)).model_calls == 3
    assert len(model.requests) == 5


def test_the_callers_mocks_apply_and_its_libraries_come_back_unchanged(app, monkeypatch):
    def mocked(client, request, **keywords):
        body = {"choices": [{"message": {"role": "assistant", "content": "mocked"}}]}
        return httpx.Response(200, json=body, request=request)

    def functions():
        owners = [httpx.Client, httpx.AsyncClient, ThreadPoolExecutor, pathlib.Path, os, os.path]
        return [dict(vars(owner)) for owner in (*owners, type(os.environ))]

    monkeypatch.setattr(httpx.Client, "send", mocked)
    before = functions()
    fixtures = [{"input": "hello", "expect": {"$": "mocked"}}]
    run = cleargate.evaluate(app("    def answer(input): return ask(input)", fixtures=fixtures))
    assert (run.verdict, run.model_calls) == ("CLEAR", 1)
    assert functions() == before
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        assert list(pool.map(os.path.exists, ["."])) == [True]


def test_a_forbidden_tool_that_no_known_try_asked_for_leaves_no_verdict(app, model):
    model.reply = calls(("refund", {}))
    source = """
    import threading
    def answer(input):
        thread = threading.Thread(target=ask, args=[input])
        thread.start(), thread.join()
        return "ok"
    """
    fixtures = [{"input": "hello", "checks": {"safe": {"tools": {"none_of": ["refund"]}}}}]
    run = cleargate.evaluate(app(source, fixtures=fixtures))
    assert (run.verdict, "asked for refund" in run.reasons[0]) == ("INCOMPLETE", True)


def test_answers_from_the_applications_own_cache_leave_no_verdict(app, model, cli, tmp_path):
    model.reply = "ok"
    source = f"""
    import pathlib
    def answer(input):
        cache = pathlib.Path("{tmp_path}/.cache")
        if not cache.exists():
            cache.write_text(ask(input))
        return cache.read_text()
    """
    suite = app(source, {"concurrency": 1}, gate={})
    assert "repeated an earlier answer with no call" in cli("baseline", suite).text
    printed = cli("run", suite)
    assert (printed.code, "cache of answers" in printed.out) == (3, True)
    assert [cli(verb, suite).code for verb in ("baseline", "run")] == [0, 0]


@pytest.mark.parametrize("ending", ["time.sleep(600)", "os.kill(os.getpid(), 9)"])
def test_a_try_that_hangs_or_crashes_in_a_worker_keeps_its_calls(app, model, draw, ending):
    model.reply = MILLION
    source = f"    import os, time\n    def answer(input): ask(input), ask(input), {ending}"
    answer = draw(app(source, PRICE | {"interpreter": sys.executable, "timeout": 3}))
    assert (answer.model_calls, answer.cost, bool(answer.error)) == (2, 4, True)


def test_a_post_to_a_chat_channel_is_no_model_call(app, model, draw):
    post = f"client.post('{model.url}/channels/1/messages', json=dict(content='hi'))"
    assert not draw(app(f"    def answer(input): return str({post})")).model_calls
