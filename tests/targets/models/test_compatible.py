"""Gemini, Groq, Ollama and OpenRouter."""

import pytest

from cleargate.credentials import NAMES, Environment
from cleargate.errors import InputError
from cleargate.model.parts import TextPart
from cleargate.suite.model_spec import ModelSpec
from cleargate.targets.http import client
from cleargate.targets.models import check_model, open_model, server_of
from cleargate.targets.models.protocol import Chat
from tests.servers.model import Raw, in_turn

PATHS = {"gemini": "/v1beta/openai", "groq": "/openai/v1", "ollama": "/v1", "openrouter": "/api/v1"}


@pytest.mark.parametrize("name", PATHS)
def test_each_gets_only_its_own_key_on_its_own_route(server, ask, monkeypatch, name):
    for variable in NAMES:
        monkeypatch.setenv(variable, f"value-of-{variable}")
    assert ask(model=f"{name}/maker/small:free", base_url=server.origin).text == "ok"
    [request] = server.requests
    assert request.path == f"{PATHS[name]}/chat/completions"
    assert request.headers["authorization"] == f"Bearer value-of-{name.upper()}_API_KEY"
    assert request.body["model"] == "maker/small:free"


@pytest.mark.parametrize("name", ["gemini", "groq", "openrouter"])
def test_openais_key_is_no_substitute(monkeypatch, tmp_path, name):
    monkeypatch.setenv("OPENAI_API_KEY", "only for OpenAI")
    with pytest.raises(InputError, match=f"{name.upper()}_API_KEY is not set"):
        open_model(ModelSpec(model=f"{name}/m"), Environment(tmp_path), tmp_path, concurrency=1)


def test_a_key_is_not_sent_to_another_providers_server():
    with pytest.raises(InputError, match="must not get GROQ_API_KEY"):
        check_model(ModelSpec(model="groq/m", base_url="https://API.openai.com/v1"))
    check_model(ModelSpec(model="openai/m", base_url="https://api.groq.com/openai/v1"))


def test_ollama_is_found_by_its_variable_and_is_free(server, ask, tmp_path):
    (tmp_path / ".env").write_text(f"OLLAMA_HOST=127.0.0.1:{server.port}")
    answer = ask(model="ollama/llama3.2", base_url=None)
    assert (answer.text, answer.cost) == ("ok", 0)
    assert "authorization" not in server.requests[0].headers


@pytest.mark.parametrize(
    ("host", "base"),
    [
        ("", "http://127.0.0.1:11434"),
        (":5000", "http://127.0.0.1:5000"),
        ("gpu.invalid", "http://gpu.invalid:11434"),
        ("gpu.invalid/llm/", "http://gpu.invalid:11434/llm"),
        ("https://gpu.invalid/v1", "https://gpu.invalid"),
        ("[::1]", "http://[::1]:11434"),
    ],
)
def test_ollamas_host_needs_no_scheme_port_or_key(monkeypatch, tmp_path, host, base):
    monkeypatch.setenv("OLLAMA_HOST", host)
    spec, environment = ModelSpec(model="ollama/m"), Environment(tmp_path)
    assert server_of(spec, environment).url == f"{base}/v1/chat/completions"
    open_model(spec, environment, tmp_path, concurrency=1)


@pytest.mark.parametrize("host", ["gpu:many", "ftp://gpu", "[::1"])
def test_a_bad_ollama_host_is_named(monkeypatch, tmp_path, host):
    monkeypatch.setenv("OLLAMA_HOST", host)
    with pytest.raises(InputError, match="OLLAMA_HOST"):
        server_of(ModelSpec(model="ollama/m"), Environment(tmp_path))


def test_a_cache_breakpoint_is_left_out_where_it_is_unknown(server, ask):
    ask(
        Chat([{"role": "user", "content": [TextPart("Hi", {"type": "ephemeral"})]}]), model="groq/m"
    )
    assert server.requests[0].messages[0]["content"] == [{"type": "text", "text": "Hi"}]


@pytest.mark.parametrize(
    "error",
    [
        {"message": "Failed to generate JSON.", "code": "json_validate_failed"},
        {"message": "Failed to call a function.", "code": "tool_use_failed"},
        {"message": "attempted to call tool 'refund' which was not in request.tools"},
    ],
)
def test_a_models_bad_output_on_groq_is_a_flaw(server, ask, error):
    error |= {"type": "invalid_request_error", "failed_generation": '{"team": '}
    server.reply = Raw({"error": error}, 400)
    answer = ask(model="groq/m")
    assert (answer.text, answer.error, len(server.requests)) == ('{"team": ', None, 1)
    assert error["message"] in answer.flaw


@pytest.mark.parametrize("message", [{}, {"message": {"role": "assistant", "content": "Half"}}])
@pytest.mark.parametrize(
    ("finish", "flaw"),
    [
        ("content_filter: PROHIBITED_CONTENT", "content filter"),
        ("function_call_filter: MALFORMED_FUNCTION_CALL", "rejected"),
    ],
)
def test_geminis_filters_give_a_flaw(server, ask, message, finish, flaw):
    server.reply = Raw({"choices": [{"index": 0, "finish_reason": finish, **message}]})
    assert flaw in ask(model="gemini/m").flaw
    assert len(server.requests) == 1


def test_openrouters_budget_for_calls_in_flight_is_waited_for(server, ask, monkeypatch):
    waits = []

    async def sleep(seconds):
        waits.append(seconds)

    monkeypatch.setattr(client, "sleep", sleep)
    error = {"code": 402, "message": "…", "metadata": {"reason": "in_flight_budget_exhausted"}}
    server.reply = in_turn(Raw({"error": error}, 402, {"retry-after": 120}), "ok")
    assert (ask(model="openrouter/m").text, waits) == ("ok", [120])
