import pytest

from cleargate.credentials import Environment
from cleargate.errors import InputError
from cleargate.suite.model_spec import ModelSpec
from cleargate.targets.models import check_model, open_model
from cleargate.targets.models.protocol import Chat, Tool, ToolResult
from tests.servers.model import Raw, calls, in_turn

USER = {"role": "user", "content": "hello"}
SCHEMA = {
    "type": "object",
    "properties": {"why": {"type": "string"}, "path": {"type": "string"}},
    "required": ["why", "path"],
    "additionalProperties": False,
}
LOOKUP = Tool("lookup", "Find a firm.", {"type": "object", "properties": {}})
CLAUDE = {"model": "anthropic/small", "params": {"max_tokens": 50}}


def test_only_what_is_written_is_sent(server, ask):
    ask(model="openai/org/name:free", params={"temperature": 0})
    (request,) = server.requests
    assert request.body == {"model": "org/name:free", "messages": [USER], "temperature": 0}
    assert "authorization" not in request.headers


def test_text_reaches_the_model_unchanged(server, ask, provider):
    text = "see {# note, {{ 6*7 }} and {% x \r\n\x00 é 😀 \u2028"
    ask(text, **provider)
    assert server.requests[0].text == text


def test_structured_output_keeps_the_order_of_properties(server, ask):
    ask(Chat([USER], schema=SCHEMA))
    wanted = server.requests[0].body["response_format"]
    named = {"name": "answer", "strict": True, "schema": SCHEMA}
    assert wanted == {"type": "json_schema", "json_schema": named}
    assert list(wanted["json_schema"]["schema"]["properties"]) == ["why", "path"]


def test_anthropic_gets_the_system_text_and_the_schema_in_its_own_places(server, ask):
    chat = Chat([{"role": "system", "content": "Be brief."}, USER], schema=SCHEMA)
    ask(chat, model="anthropic/small", params={"max_tokens": 9, "output_config": {"effort": "low"}})
    assert server.requests[0].body == {
        "model": "small",
        "max_tokens": 9,
        "system": "Be brief.",
        "messages": [USER],
        "output_config": {"effort": "low", "format": {"type": "json_schema", "schema": SCHEMA}},
    }


def test_headers_can_choose_anthropics_older_version(server, ask):
    server.key = "older-style-key"
    headers = {"Anthropic-Version": "2023-06-01", "X-Api-Key": server.key}
    params = {"max_tokens": 9, "temperature": 0}
    assert ask(model="anthropic/small", params=params, headers=headers).text == "ok"
    assert "authorization" not in server.requests[0].headers


@pytest.mark.parametrize("path", ["", "/", "/v1", "/v1/", "/v1/messages"])
def test_anthropics_address_works_with_or_without_v1(server, ask, path):
    ask(base_url=server.origin + path, **CLAUDE)
    assert server.requests[0].path == "/v1/messages"


def test_each_provider_gets_its_own_key(server, ask, provider, tmp_path):
    (tmp_path / ".env").write_text("OPENAI_API_KEY=key-openai\nANTHROPIC_API_KEY=key-anthropic\n")
    ask(**provider)
    (request,) = server.requests
    assert request.headers["authorization"] == f"Bearer key-{provider['model'].split('/')[0]}"


def test_azure_keeps_its_query_and_gets_its_own_key_header(server, ask, monkeypatch, transport):
    monkeypatch.setenv("OPENAI_API_KEY", "azure-key-1234")
    ask(base_url=f"{server.origin}/openai/deployments/mine?api-version=2026-01-01")
    (request,) = server.requests
    assert request.path == "/openai/deployments/mine/chat/completions"
    assert request.query == "api-version=2026-01-01"
    assert request.headers["api-key"] == "azure-key-1234"
    assert "authorization" not in request.headers


def test_a_login_in_the_address_is_sent_as_basic_auth(server, ask, transport):
    ask(base_url=server.url.replace("//", "//Aladdin:open%20sesame@"))
    assert server.requests[0].headers["authorization"] == "Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ=="


def test_a_cookie_does_not_carry_from_draw_to_draw(server, ask_many, transport):
    server.reply = Raw({"choices": [{"message": {"content": "a"}}]}, 200, {"set-cookie": "a=b"})
    ask_many(2, concurrency=1)
    assert "cookie" not in server.requests[1].headers


def test_a_tool_call_and_its_result_make_a_request_that_the_provider_takes(server, using, provider):
    server.reply = in_turn(calls(("lookup", {"firm": "Acme"}), ("lookup", {})), "done")

    async def work(model):
        first = await model.ask(Chat([USER], tools=[LOOKUP]), 0)
        first_call, second_call = first.requests
        results = model.results(
            [ToolResult(first_call, "found"), ToolResult(second_call, "no", failed=True)]
        )
        return first, await model.ask(Chat([USER, first.message, *results], tools=[LOOKUP]), 0)

    first, second = using(work, **provider)
    assert first.answer.flaw is None
    assert [(request.name, request.arguments) for request in first.requests] == [
        ("lookup", {"firm": "Acme"}),
        ("lookup", {}),
    ]
    assert second.answer.text == "done"


@pytest.mark.parametrize(
    ("written", "read"), [(None, {}), ('{"a": ', '{"a": '), ("[1]", "[1]"), ('{"a":NaN}',) * 2]
)
def test_arguments_that_are_no_json_object_stay_text(server, using, written, read):
    server.reply = calls(("lookup", written))
    reply = using(lambda model: model.ask(Chat([USER], tools=[LOOKUP]), 0))
    assert reply.requests[0].arguments == read


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({}, "no model is named"),
        ({"model": "gpt-x"}, "needs a provider"),
        ({"model": "openai/"}, "needs a provider and a name"),
        ({"model": "opnai/x"}, "Did you mean 'openai'"),
        ({"model": "anthropic/x"}, "max_tokens"),
        ({"model": "openai/x", "params": {"stream": True}}, "stream"),
        ({"model": "openai/x", "params": {"messages": []}}, "messages"),
        ({"model": "openai/x", "params": {"tools": "lookup"}}, "must be a list"),
        ({"model": "local/x", "params": {"n": 2}}, "must be 1"),
        ({"model": "local/x", "base_url": "http://127.0.0.1:1"}, "cannot have a base address"),
        ({"model": "openai/x", "headers": {"x-team": "a\nb"}}, "line break"),
        ({"model": "openai/x", "headers": {"x team": "a"}}, "cannot be set"),
    ],
)
def test_a_model_that_cannot_work_is_refused_before_any_call(settings, words):
    with pytest.raises(InputError, match=words):
        check_model(ModelSpec(**settings))


@pytest.mark.parametrize("url", [None, "http://127.0.0.1.example.test/v1"])
def test_a_key_is_needed_to_call_another_machine_but_not_to_validate(tmp_path, url):
    spec = ModelSpec(model="openai/x", base_url=url)
    check_model(spec)
    with pytest.raises(InputError, match="OPENAI_API_KEY is not set"):
        open_model(spec, Environment(tmp_path), tmp_path, concurrency=1)


def test_a_key_with_a_stray_character_is_refused_without_being_shown(ask, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "“sk-pasted-key”")
    with pytest.raises(InputError, match="outside ASCII") as raised:
        ask()
    assert "pasted" not in str(raised.value)
