import json

import pytest

from cleargate.errors import Outage
from cleargate.redaction import redact
from cleargate.targets.http import client
from tests.servers.model import (
    ERROR_IN_200,
    GARBAGE,
    QUOTA,
    Fault,
    Raw,
    Reset,
    Say,
    Stall,
    Torn,
    in_turn,
)

PASSING = [
    *(Fault(status) for status in (408, 409, 429, 500, 503, 529)),
    Fault(400, headers={"x-should-retry": "true"}),
    Reset(),
    Torn(),
    GARBAGE,
    ERROR_IN_200,
    Raw(b""),
    Raw({}),
    Raw([]),
    Raw("null"),
    Raw("[" * 100_000),
    Raw({"choices": []}),
    Raw({"choices": [{"message": None}]}),
    Raw({"choices": [{"message": {"content": 5}}]}),
    Raw({"choices": [{"message": {"content": None, "tool_calls": [7]}}]}),
    Raw(b"not packed", 200, {"content-encoding": "gzip"}),
    Raw(b"{}", 200, {"content-length": "many"}),
    Say("half an ans", finish="error"),
]


@pytest.mark.parametrize("fault", PASSING, ids=lambda fault: repr(fault)[:50])
def test_a_passing_fault_is_retried_and_a_lasting_one_is_an_error(server, ask, transport, fault):
    server.reply = in_turn(fault, "recovered")
    assert (ask().text, len(server.requests)) == ("recovered", 2)
    server.reply = fault
    answer = ask()
    assert (answer.text, answer.flaw) == (None, None)
    assert answer.error.endswith(f"({len(server.requests) - 2} tries)")


def test_nine_errors_and_one_answer_stay_nine_and_one(server, ask_many, provider):
    server.reply = lambda request: "right" if request.text == "6" else Fault(500, "Down.")
    errors = [answer.error for answer in ask_many(10, **provider)]
    assert errors == [*["HTTP 500: Down. (5 tries)"] * 6, None, *["HTTP 500: Down. (5 tries)"] * 3]


@pytest.mark.parametrize("stall", [Stall(), Stall(drip=True)])
def test_the_deadline_covers_the_whole_response(server, ask, transport, stall):
    server.reply = stall
    assert ask(timeout=0.05).error == "timed out: no whole answer within 0.05 s (2 tries)"


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (Fault(401), "refused the key"),
        (Fault(403), "refused the key"),
        (Raw([{"error": {"message": "API key not valid."}}], 400), "refused the key"),
        (Raw({"error": {"code": 401, "message": "No auth."}}), "refused the key"),
        (QUOTA, "quota"),
        (Fault(429, code="credit_balance_exhausted"), "quota"),
        (Fault(429, code="organization_spend_limit_exceeded"), "quota"),
        (Fault(429, code="project_spend_limit_exceeded"), "quota"),
        (Fault(429, code="organization_usage_limit_exceeded"), "quota"),
        (Fault(400, "Your credit balance is too low."), "quota"),
        (Raw({"error": {"code": 402, "message": "No credits."}}), "quota"),
        (Raw({"error": {"message": "Budget has been…", "type": "budget_exceeded"}}, 429), "quota"),
        (Raw({"error": {"message": "Budget has been…", "type": "budget_exceeded"}}, 400), "quota"),
        (Raw({"message": "The provided model identifier is invalid."}, 400), "not know the model"),
        (Raw({"message": "… with on-demand throughput isn’t supported."}, 400), "know the model"),
        (Raw([{"error": {"message": "It is not servable in region x."}}], 400), "know the model"),
        (Fault(404, code="model_not_found"), "does not know the model 'small'"),
        (Fault(400, "small is not a valid model ID"), "does not know the model"),
        (Fault(400, "Not with this model.", param="temperature"), "the parameter `temperature`"),
        (Raw({"message": "temperature must be at most 1"}, 422), "the parameter `temperature`"),
        (Raw("", 308, {"location": "/v2"}), "redirects to /v2"),
        (Fault(429, retry_after=3600), "asks for a wait of 3,600 s"),
    ],
)
def test_a_fault_that_cannot_recover_stops_the_run_at_once(server, ask_many, fault, words):
    server.reply = fault
    with pytest.raises(Outage, match=words) as raised:
        ask_many(100, concurrency=4, params={"temperature": 2})
    assert raised.value.fix
    assert len(server.requests) <= 4


def test_a_parameter_that_anthropic_dropped_is_named_and_not_dropped(server, ask):
    with pytest.raises(Outage, match="refused the parameter `temperature`"):
        ask(model="anthropic/small", params={"max_tokens": 5, "temperature": 0})
    assert len(server.refused) == 1


@pytest.mark.parametrize(
    "fault",
    [
        Fault(400, "Too long for this max_tokens.", "context_length_exceeded"),
        Fault(400, "prompt is too long: 210000 tokens > 200000 maximum"),
        Fault(400, "Could not fetch the image.", param="messages[0]"),
        Fault(400, "messages.0: the user's text is blank, whatever max_tokens is"),
        Fault(413),
        Fault(500, headers={"x-should-retry": "false"}),
    ],
)
def test_a_refusal_of_one_fixture_is_only_its_error(server, ask_many, fault):
    server.reply = lambda request: fault if request.text == "0" else "ok"
    answers = ask_many(3, concurrency=1, params={"max_tokens": 5})
    assert [answer.text for answer in answers] == [None, "ok", "ok"]
    assert answers[0].error == f"HTTP {fault.status}: {fault.message}"
    assert len(server.requests) == 3


def test_a_server_that_answers_nothing_stops_a_long_run(server, ask_many):
    server.reply = Fault(503)
    with pytest.raises(Outage, match="answered none of the last 50 calls"):
        ask_many(5000, concurrency=8)
    assert len(server.requests) < 60 * client.TRIES


def test_many_errors_among_answers_do_not_stop_a_run(server, ask_many):
    server.reply = lambda request: Fault(503) if int(request.text) % 4 else "ok"
    assert sum(answer.error is not None for answer in ask_many(80)) == 60


@pytest.mark.parametrize("place", ["environment", "header", "query"])
def test_a_secret_that_the_server_echoes_is_hidden(server, ask, monkeypatch, tmp_path, place):
    secret = f"sk-echoed/{place}-0123456789"
    settings = {
        "environment": {},
        "header": {"headers": {"Authorization": f"Bearer {secret}"}},
        "query": {"base_url": f"{server.url}?key={secret}"},
    }[place]
    if place == "environment":
        monkeypatch.setenv("OPENAI_API_KEY", secret)
    escaped = json.dumps({"choices": [{"message": {"content": secret}}]}).replace("/", "\\/")
    straddling = Fault(500, "x" * 285 + secret)
    for server.reply in (secret, Raw(escaped), Raw(secret), straddling, Say(refusal=secret)):
        answer = ask(cache=tmp_path / "cache", number=len(server.requests), **settings)
        shown = redact(repr(answer))  # a cut must not leave a part that this would miss
        assert "[secret]" in shown
        assert "sk-echoed" not in shown
    kept = [file.read_text() for file in tmp_path.glob("cache/*/*")]
    assert len(kept) == 3
    assert "sk-echoed" not in str(kept)
    server.reply = Fault(401, f"Incorrect key: {secret}")
    with pytest.raises(Outage, match=r"Incorrect key: \[secret\]") as raised:
        ask(**settings)
    assert "sk-echoed" not in str(raised.value)


def test_an_error_is_one_printable_line(server, ask):
    server.reply = Fault(400, "bad\n\x1b[31m\ud800")
    assert ask().error == "HTTP 400: bad \ufffd[31m\ufffd"


@pytest.mark.parametrize("whose", ["enforced", "contract", "linked_organization"])
def test_anthropics_spend_limit_stops_the_run_at_once(server, ask, whose):
    server.reply = Fault(429, "Try again next month.", f"{whose}_spend_limit_reached")
    with pytest.raises(Outage, match="quota is used up"):
        ask(model="anthropic/small", params={"max_tokens": 50})
    assert len(server.requests) == 1


def test_anthropics_ramp_limit_is_waited_out(server, ask):
    server.reply = in_turn(Fault(429, "Slow down.", "ramp_limit_exceeded"), "ok")
    assert ask(model="anthropic/small", params={"max_tokens": 50}).text == "ok"


def test_geminis_wait_is_read_from_the_body(server, ask, monkeypatch):
    waits = []

    async def sleep(seconds):
        waits.append(seconds)

    monkeypatch.setattr(client, "sleep", sleep)
    details = [{"@type": "google.rpc.QuotaFailure"}, {"retryDelay": "34.5s"}]
    error = {"code": 429, "message": "You exceeded your current quota.", "details": details}
    server.reply = in_turn(Raw([{"error": error}], 429), "ok")
    assert (ask().text, waits) == ("ok", [34.5])
