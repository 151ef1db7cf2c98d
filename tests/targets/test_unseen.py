"""What an application does must reach the checks, and its secrets must reach nothing."""

import asyncio

import pytest

import cleargate
from cleargate import redaction
from cleargate.runs.options import Options
from cleargate.runs.plan import build_prompts, load_fixtures
from tests.servers.model import Raw
from tests.test_credentials import everything_written

APP = {"python": "app.py:f"}
PROMPT = {"prompts/v1.md": "{{ input }}"}
SCRIPTED = {"model": "scripted/app.py:reply", "prompt": "v1"}
AGENT = """
from typing import Annotated
from pydantic import AfterValidator
def reply(messages, tools):
    return "Done." if messages[-1]["role"] == "tool" else [("delete_account", {"id": 1})]
def delete_account(id: int): return "gone"
def odd(id: Annotated[int, AfterValidator(len)]): ...
"""
SERVER = """
from mcp.server.mcpserver import MCPServer
from app import delete_account
server = MCPServer("shop")
server.tool()(delete_account)
server.run()
"""


@pytest.mark.parametrize(
    "tools",
    [{"tools": "app.py:delete_account"}, {"mcp": {"command": "python s.py", "read_only": True}}],
)
def test_a_misspelt_forbidden_tool_is_refused(write, cli, tools):
    checks = {"safe": {"tools": {"none_of": "delete_acount"}}}
    files = PROMPT | {"app.py": AGENT, "s.py": SERVER}
    printed = cli("run", write(SCRIPTED | tools, files, checks=checks))
    assert printed.code == 2
    assert "Did you mean 'delete_account'?" in printed.err


def test_a_call_of_a_tool_from_params_is_recorded(write, model, draw):
    call = {"id": "1", "type": "function", "function": {"name": "wipe", "arguments": "{}"}}
    said = {"choices": [{"message": {"content": "On it.", "tool_calls": [call]}}]}
    model.reply = Raw(said)
    params = {"tools": [{"type": "function", "function": {"name": "wipe"}}]}
    target = {"model": "openai/test", "base_url": model.url, "prompt": "v1", "params": params}
    assert [call.name for call in draw(write(target, PROMPT)).tool_calls] == ["wipe"]


def test_a_report_that_cannot_be_read_is_not_read_as_no_tool_ran(write, draw):
    source = "def f(input): return {'tool_calls': ['wipe'], 'score': float('nan')}"
    assert "NaN" in draw(write(APP, {"app.py": source})).flaw


@pytest.mark.parametrize("mark", [{"isError": True}, {"status": "error"}])
def test_a_reported_call_fails_as_mcp_and_langchain_mark_it(write, draw, mark):
    source = f"def f(input): return {{'tool_calls': [{ {'name': 'buy'} | mark }]}}"
    assert draw(write(APP, {"app.py": source})).tool_calls[0].failed


def test_a_stream_is_not_taken_for_a_list_of_words(write, draw):
    source = "def f(input):\n    yield from ('guaran', 'teed')"
    assert "stream" in draw(write(APP, {"app.py": source})).flaw


def test_a_tools_validator_that_raises_is_an_error(write, draw):
    files = PROMPT | {"app.py": AGENT.replace('("delete_account"', '("odd"')}
    assert "TypeError" in draw(write(SCRIPTED | {"tools": "app.py:odd"}, files)).error


def test_an_input_contracts_validator_that_raises_names_the_fixture(write, cli):
    source = """
    from typing import Annotated
    from pydantic import AfterValidator, BaseModel
    class In(BaseModel):
        n: Annotated[int, AfterValidator(len)]
    def f(input): return "Fine."
    """
    folder = write(APP, {"app.py": source}, input={"n": 1}, input_contract="app.py:In")
    printed = cli("validate", folder)
    assert printed.code == 2
    assert "fixture A: input_contract raised TypeError" in printed.err


def test_half_a_character_in_an_exception_is_stored(write):
    folder = write(APP, {"app.py": "def f(input): raise ValueError(chr(0xD800))"})
    assert cleargate.evaluate(folder).verdict == "INCOMPLETE"


def test_stopping_while_a_server_starts_does_not_wait_for_it(write):
    mcp = {"command": ["python", "-c", "import sys; sys.stdin.read()"], "read_only": True}
    folder = write(SCRIPTED | {"mcp": mcp}, PROMPT | {"app.py": AGENT})
    target = build_prompts(load_fixtures(folder, Options())).target

    async def interrupted():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(target.open(None), 0.2)
        await asyncio.wait_for(target.aclose(), 30)

    asyncio.run(interrupted())


@pytest.mark.parametrize(
    ("name", "value", "settings", "line"),
    [
        ("SHOP_DB", "postgres://app:Zx81Zx81@db/shop", {"db": "${SHOP_DB}"}, "return 'Fine.'"),
        ("SHOP_PASS", "a-Zx81Zx81", {"db": "${SHOP_PASS}"}, "return 'Fine.'"),
        ("SHOP_KEY", 'b"Zx81Zx81', {"db": "${SHOP_KEY}"}, "return {'said': db}"),
        ("OWN_KEY", "c-Zx81Zx81-0123456789", {}, "raise ValueError(os.environ['OWN_KEY'])"),
    ],
)
def test_secrets_are_not_stored(write, cli, monkeypatch, name, value, settings, line):
    monkeypatch.setattr(redaction, "_tags", {})
    monkeypatch.setenv(name, value)
    source = f"import os\ndef f(input, db=None):\n    {line}"
    folder = write(APP | {"settings": settings}, {"app.py": source})
    printed = cli("baseline", folder).text + cli("run", folder).text
    assert "[secret]" in (written := printed + "".join(everything_written(folder)))
    assert "Zx81Zx81" not in written


def test_an_author_is_no_secret(write, draw, monkeypatch):
    monkeypatch.setenv("AUTHOR", "Shakespeare")
    target = APP | {"settings": {"by": "${AUTHOR}"}}
    assert draw(write(target, {"app.py": "def f(input, by): return by"})).text == "Shakespeare"
