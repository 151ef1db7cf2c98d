import os
import shlex

import pytest

import cleargate
from cleargate.errors import InputError, MissingExtra, Refusal
from cleargate.model.trace import ToolCall
from cleargate.runs.stored_draws import load_draws
from cleargate.suite.load import load_suite
from cleargate.targets.tools import mcp_server
from tests.servers.model import calls, in_turn
from tests.workshop import ROOT

pytestmark = pytest.mark.slow

LOOK, BUY = ("look", {"item": "tea"}), ("buy", {"item": "tea"})
# The protocol's older handshake, by hand: it starts in no time, and can fail as told.
OLD_SERVER = """
    import json, sys
    for line in sys.stdin:
        asked = json.loads(line)
        method, params = asked["method"], asked.get("params") or {}
        reply = {"error": {"code": -32601, "message": "unknown method"}}
        if method == "initialize":
            about = {"name": "old", "version": "1"}
            reply = {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                                "serverInfo": about}}
        elif method == "tools/list":
            name, more = ("crash", {}) if params.get("cursor") else ("fail", {"nextCursor": "2"})
            tool = {"name": name, "inputSchema": {"type": "object"}}
            reply = {"result": {"tools": [tool], **more}}
        elif method == "tools/call" and params["name"] == "crash":
            sys.exit(1)
        elif method == "tools/call":
            reply = {"error": {"code": params["arguments"]["code"], "message": "it failed"}}
        if "id" in asked:
            print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **reply}), flush=True)
"""
OLD = {"command": "python old.py", "read_only": True}


@pytest.fixture(scope="module")
def _server():
    from tests.servers.mcp_shop import over_http

    with over_http() as server:
        yield server


@pytest.fixture
def server(_server):
    _server.called.clear()
    _server.headers.clear()
    return _server


@pytest.fixture
def agent(write, model):
    def suite(mcp, *replies, fixtures=None, **target):
        model.reply = in_turn(*replies, "done")
        target |= {"model": "openai/m", "base_url": model.url, "prompt": "v1", "mcp": mcp}
        files = {"prompts/v1.md": "{{ input }}", "old.py": OLD_SERVER, "bad.py": "import nowhere"}
        return write(target, files, fixtures)

    return suite


def test_tools_run_over_http_with_the_test_marker(agent, server, model, draw):
    mcp = {"url": server.url, "headers": {"X-Team": "a"}, "tools": ["look", "buy"]}
    answer = draw(agent(mcp, calls(LOOK, BUY, ("look", {"item": "moon"})), staging=server.origin))
    found, bought, refused = answer.tool_calls
    assert (found, bought) == (ToolCall(*LOOK, {"eur": 10}), ToolCall(*BUY, ["tea"]))
    assert refused.failed
    assert "not for sale" in refused.result
    assert [tool["function"]["name"] for tool in model.requests[0].body["tools"]] == ["look", "buy"]
    assert {(headers["x-cleargate-test"], headers["x-team"]) for headers in server.headers} == {
        ("1", "a")
    }
    assert server.called[0][1]["cleargate/test"] is True


def test_a_server_over_stdio_gets_the_marker_and_no_keys_and_is_stopped(agent, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "swordfish")
    command = shlex.join(["python", str(ROOT / "tests/servers/mcp_shop.py")])
    asked = [("variable", {"name": name}) for name in ("CLEARGATE_TEST", "SOME_TOKEN", "SHOP")]
    mcp = {"command": command, "env": {"SHOP": "tea"}}
    folder = agent(mcp, calls(*asked, ("process", {})), staging=f"stdio:{command}")
    drawn, _ = load_draws(load_suite(folder).store, cleargate.evaluate(folder).run_id)
    *variables, process = (call.result for call in drawn["A"][0].answer.tool_calls)
    assert variables == ["1", "unset", "tea"]
    with pytest.raises(ProcessLookupError):
        os.kill(process, 0)


def test_a_server_off_staging_is_never_reached(agent, server, model):
    for mcp in (server.url, {"command": "python old.py"}):
        with pytest.raises(Refusal, match="not listed as staging"):
            cleargate.evaluate(agent(mcp, staging=f"{server.origin}/other"))
    assert not server.headers
    assert not model.requests


def test_the_run_stops_before_a_writing_tool_whatever_the_server_claims(agent, server, cli):
    folder = agent({"url": server.url, "read_only_tools": "look"}, calls(LOOK), calls(BUY))
    printed = cli("run", folder)
    assert printed.code == 2
    assert "the tool buy, which counts as writing" in " ".join(printed.text.split())
    assert [name for name, _ in server.called] == ["look"]


def test_a_redirect_within_the_host_is_not_followed(agent, server):
    moved = f"{server.origin}/moved"
    run = cleargate.evaluate(agent(moved, calls(BUY), staging=moved))
    assert (run.verdict, server.called) == ("INCOMPLETE", [])
    assert "not followed" in run.reasons[-1]


def test_a_tool_that_hangs_is_an_error(write, server, draw):
    files = {"prompts/v1.md": "x", "s.py": "async def s(messages, tools): return [('hang', {})]"}
    target = {"model": "scripted/s.py:s", "prompt": "v1", "mcp": server.url, "staging": server.url}
    folder = write(target, files, [{"input": "a", "timeout": 0.05}])
    assert draw(folder).error == "the tool hang: no result within 0.05 s"


def test_bad_arguments_go_to_the_model_and_a_servers_fault_is_an_error(agent, draw):
    answer = draw(agent(OLD, calls(("fail", {"code": -32602})), calls(("fail", {"code": -32603}))))
    assert answer.tool_calls[0] == ToolCall("fail", {"code": -32602}, "it failed", failed=True)
    assert answer.error == "the tool fail: it failed"


def test_a_server_that_dies_stops_the_run(agent):
    run = cleargate.evaluate(agent(OLD, calls(("crash", {}))))
    assert run.verdict == "INCOMPLETE"
    assert "closed the connection" in run.reasons[-1]


@pytest.mark.parametrize(
    ("mcp", "said"),
    [
        ({"command": "python bad.py"}, "No module named 'nowhere'"),
        ({"command": "./no-such-server"}, "No such file"),
        ({"url": "http://127.0.0.1:{port}/mcp"}, "Start it"),
    ],
)
def test_a_server_that_does_not_start_gives_no_verdict(agent, cli, closed_port, mcp, said):
    mcp = {key: setting.format(port=closed_port) for key, setting in mcp.items()}
    printed = cli("run", agent(mcp | {"read_only": True}))
    assert printed.code == 3
    assert said in " ".join(printed.text.split())
    assert "Traceback" not in printed.text


def test_a_program_that_never_speaks_gives_no_verdict(agent, monkeypatch):
    monkeypatch.setattr(mcp_server, "START_SECONDS", 0)
    silent = {"command": ["python", "-c", "import sys; sys.stdin.read()"], "read_only": True}
    run = cleargate.evaluate(agent(silent, timeout=0.1))
    assert run.verdict == "INCOMPLETE"
    assert "did not list its tools within 0.1 s" in run.reasons[-1]


def test_a_misspelt_or_doubled_tool_is_refused(agent, server):
    with pytest.raises(InputError, match="Did you mean 'look'"):
        cleargate.evaluate(agent({"url": server.url, "read_only_tools": "lok"}))
    with pytest.raises(InputError, match="two tools are named look"):
        cleargate.evaluate(agent([server.url] * 2, staging=server.url))


def test_the_missing_extra_is_named(agent, monkeypatch):
    monkeypatch.setattr(mcp_server, "find_spec", lambda name: None)
    with pytest.raises(MissingExtra, match=r"cleargate\[mcp\]"):
        cleargate.evaluate(agent(OLD))


LONG = "report." + "x" * 121
WIDE_SERVER = f"""
    import json, sys
    results = {{
        "shop.empty": [{{"type": "text", "text": ""}}],
        "shop_empty": [],
        "shop.link": [{{"type": "resource_link", "name": "terms", "uri": "shop://terms"}}],
        "{LONG}": [{{"type": "image", "mimeType": "image/png", "data": "UE5H"}}],
    }}
    for line in sys.stdin:
        asked = json.loads(line)
        reply = {{"error": {{"code": -32601, "message": "unknown method"}}}}
        if asked["method"] == "initialize":
            reply = {{"result": {{"protocolVersion": "2025-06-18",
                "capabilities": {{"tools": {{}}}},
                "serverInfo": {{"name": "wide", "version": "1"}},
                "instructions": "Quote euros."}}}}
        elif asked["method"] == "tools/list":
            tools = [{{"name": one, "inputSchema": {{"type": "object"}}}} for one in results]
            reply = {{"result": {{"tools": tools}}}}
        elif asked["method"] == "tools/call":
            reply = {{"result": {{"content": results[asked["params"]["name"]]}}}}
        if "id" in asked:
            print(json.dumps({{"jsonrpc": "2.0", "id": asked["id"], **reply}}), flush=True)
"""


@pytest.fixture
def wide(write, model):
    def suite(api=None, **server):
        mcp = {"command": "python wide.py", "read_only": True} | server
        target = {"model": "openai/m", "base_url": model.url, "prompt": "v1", "mcp": mcp}
        return write(target | (api or {}), {"prompts/v1.md": "{{ input }}", "wide.py": WIDE_SERVER})

    return suite


@pytest.mark.parametrize(
    "api", [{}, {"api": "responses"}, {"model": "anthropic/m", "params": {"max_tokens": 50}}]
)
def test_any_name_and_any_result_reaches_the_model_in_a_form_that_it_takes(wide, model, draw, api):
    def call_each(request):
        return calls(*((tool.get("function", tool)["name"], {}) for tool in request.body["tools"]))

    model.reply = in_turn(call_each, "done")
    answer = draw(wide(api))
    assert (answer.text, model.refused) == ("done", [])
    assert [(call.name, call.result) for call in answer.tool_calls] == [
        ("shop.empty", ""),
        ("shop_empty", ""),
        ("shop.link", {"name": "terms", "uri": "shop://terms"}),
        (LONG, "[image]"),
    ]
    assert "UE5H" in str(model.requests[1].body)


@pytest.mark.parametrize(
    ("keys", "sent", "warned"),
    [
        ({}, False, True),
        ({"instructions": True}, True, False),
        ({"instructions": False}, False, False),
    ],
)
def test_a_servers_instructions_are_sent_only_if_asked(wide, model, cli, keys, sent, warned):
    printed = cli("run", wide(**keys))
    system = {"role": "system", "content": "Quote euros."}
    assert (model.requests[0].body["messages"][0] == system) == sent
    assert ("did not get the instructions" in printed.out) == warned
