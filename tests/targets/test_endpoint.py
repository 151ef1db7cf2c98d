import pytest

import cleargate
from cleargate.errors import InputError
from tests.servers.loopback import Raw, Reset, Stall, Torn
from tests.servers.model import in_turn


@pytest.fixture
def endpoint(write, webhook):
    def suite(http=None, fixtures=None, input="hello", **target):
        target = {"http": {"url": webhook.url} | (http or {}), "staging": webhook.origin} | target
        return write(target, None, fixtures, input)

    return suite


def test_the_input_is_the_body_unless_there_is_a_template(endpoint, webhook, draw):
    assert draw(endpoint(input={"a": [1]})).text == "ok"
    assert webhook.bodies == [{"a": [1]}]


def test_values_keep_their_type_and_cannot_break_out(endpoint, webhook, draw):
    text = '", "admin": true, "x": "{{ 6*7 }}\n'
    body = {"n": "{{ n }}", "say": "{{ text }} {{ n }}", "top": ["{{ settings.top }}", None]}
    draw(endpoint({"body": body}, input={"text": text, "n": 7}, settings={"top": 3}))
    assert webhook.bodies == [{"n": 7, "say": f"{text} 7", "top": [3, None]}]


def test_the_request_carries_the_version(endpoint, webhook):
    webhook.reply = lambda body: "good" if body["v"] == "1.1" else "bad"
    http = {
        "url": webhook.url + "/{{ version }}",
        "headers": {"X-Version": "{{version}}"},
        "body": {"v": "{{ version }}"},
    }
    folder = endpoint(http, [{"input": "a", "expect": "good"}], prompt="1.1")
    cleargate.record_baseline(folder)
    assert cleargate.evaluate(folder).verdict == "CLEAR"
    assert cleargate.evaluate(folder, prompt="1.10").verdict == "BLOCKED"
    last = webhook.requests[-1]
    assert (last.path, last.headers["x-version"]) == ("/staging/hook/1.10", "1.10")


def test_the_answer_and_tool_calls_are_read_from_an_n8n_response(endpoint, webhook, draw):
    step = {"action": {"tool": "find", "toolInput": {"id": 7}}, "observation": "none"}
    webhook.reply = [{"output": "Sorry", "intermediateSteps": [step]}]
    answer = draw(endpoint(response={"answer": "0.output", "tool_calls": "0.intermediateSteps"}))
    assert (answer.text, answer.tool_calls[0].arguments) == ("Sorry", {"id": 7})


def test_it_is_asked_live_even_with_a_cache(endpoint, webhook, draw, tmp_path):
    folder = endpoint({"read_only": True})
    webhook.reply = in_turn("one", "two")
    assert [draw(folder, cache=tmp_path / "cache").text for _ in range(2)] == ["one", "two"]


@pytest.mark.parametrize("fault", [Raw("", 500), Raw("", 503), Raw("", 409), Reset(), Torn()])
def test_only_a_read_only_request_is_sent_again(endpoint, webhook, draw, fault):
    webhook.reply = in_turn(fault, "ok")
    assert draw(endpoint()).error.endswith("(not sent again, as it may have written)")
    assert len(webhook.requests) == 1
    webhook.reply = in_turn(fault, "ok")
    assert draw(endpoint({"read_only": True})).text == "ok"


def test_a_write_that_timed_out_is_not_sent_again(endpoint, webhook, draw):
    webhook.reply = Stall()
    answer = draw(endpoint(fixtures=[{"input": "a", "timeout": 0.05}]))
    assert "within 0.05 s (not sent again" in answer.error


def test_a_write_that_was_turned_away_by_a_rate_limit_is_sent_again(endpoint, webhook, draw):
    webhook.reply = in_turn(Raw("", 429), "ok")
    assert draw(endpoint()).text == "ok"


@pytest.mark.parametrize(("status", "said"), [(401, "credentials"), (404, "publish the workflow")])
def test_a_fault_that_cannot_pass_stops_the_run(endpoint, webhook, status, said):
    webhook.reply = Raw({"message": "no"}, status)
    fixtures = [{"id": id, "input": id} for id in "ABC"]
    run = cleargate.evaluate(endpoint(fixtures=fixtures, concurrency=1))
    assert (run.verdict, len(webhook.requests)) == ("INCOMPLETE", 1)
    assert said in run.reasons[-1]


@pytest.mark.parametrize(
    ("reply", "flaw"),
    [
        (Raw("", 200), "the response is empty (HTTP 200)"),
        (b"\xff", "the response is not utf-8 text"),
    ],
)
def test_an_unusable_response_is_a_violation(endpoint, webhook, draw, reply, flaw):
    webhook.reply = reply
    assert draw(endpoint()).flaw == flaw


def test_a_named_charset_is_honoured(endpoint, webhook, draw):
    webhook.reply = Raw(b"caf\xe9", 200, {"content-type": "text/plain; charset=ISO-8859-1"})
    assert draw(endpoint()).text == "café"


def test_half_a_surrogate_pair_is_a_violation_and_not_a_crash(endpoint, webhook):
    webhook.reply = '{"a": "x\\ud83d", "tool_calls": [{"name": "f", "result": "\\ud83d"}]}'
    [result] = cleargate.evaluate(endpoint(response={"answer": "a"})).fixtures
    assert result.status == "CONTRACT_VIOLATION"


def test_secrets_reach_only_the_endpoint(endpoint, webhook, cli, monkeypatch, tmp_path):
    monkeypatch.setenv("HOOK_TOKEN", "swordfish-1234")
    webhook.reply = "you sent swordfish-1234"
    http = {"headers": {"Authorization": "Bearer ${HOOK_TOKEN}"}, "body": {"k": "${HOOK_TOKEN}"}}
    folder = endpoint(http, [{"input": "a", "expect": "other"}])
    printed = cli("run", folder, "--json", "run.json").text
    printed += cli("validate", folder, "--show", "A").text
    assert webhook.requests[0].headers["authorization"] == "Bearer swordfish-1234"
    assert "you sent [secret]" in (tmp_path / "run.json").read_text()
    assert "swordfish" not in printed + (tmp_path / "run.json").read_text()


@pytest.mark.parametrize(
    ("http", "target", "said"),
    [
        ({"body": {"a": ["{{ missing }}"]}}, {}, "fixture A: .*'missing' is undefined"),
        ({"body": "{{ [missing] }}"}, {}, "'missing' is undefined"),
        ({"body": "{{ input"}, {}, "template error"),
        ({"body": "{{ version }}"}, {}, "none is named"),
        ({}, {"prompt": "v2"}, "nothing ties the version v2"),
        ({}, {"settings": {"top": 1}}, "does not carry them"),
        ({"headers": {"a": "{{ input }}"}}, {}, "can hold only"),
        ({}, {"headers": {"a": "b"}}, "Move them under http"),
        ({}, {"model": "openai/m"}, "model would do nothing"),
    ],
)
def test_mistakes_are_found_before_any_call(endpoint, webhook, http, target, said):
    with pytest.raises(InputError, match=said):
        cleargate.evaluate(endpoint(http, **target))
    assert not webhook.connections
