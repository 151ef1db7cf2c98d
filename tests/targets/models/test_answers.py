import gzip
import json

import pytest

from cleargate import limits
from cleargate.errors import Outage
from cleargate.model.trace import Tokens
from cleargate.suite.model_spec import ModelSpec, Price
from cleargate.targets.models import price_of
from cleargate.targets.models.anthropic import Anthropic
from cleargate.targets.models.openai import OpenAI
from cleargate.targets.models.prices import Tariff
from cleargate.targets.models.protocol import Chat
from tests.servers.model import Fault, Raw, Say, calls

CLAUDE = {"model": "anthropic/small", "params": {"max_tokens": 50}}


def completion(message, **rest):
    return {"choices": [{"message": message, "finish_reason": "eos"}], **rest}


def test_an_answer_has_its_text_tokens_model_and_cost(server, ask, provider):
    server.reply = Say("hi", input_tokens=1000, output_tokens=200, model="small-2026")
    answer = ask(price={"input": 2, "output": 10}, **provider)
    assert (answer.text, answer.flaw, answer.error) == ("hi", None, None)
    assert (answer.input_tokens, answer.output_tokens, answer.model) == (1000, 200, "small-2026")
    assert answer.cost == pytest.approx(0.004)
    assert answer.latency > 0


def test_the_fingerprint_is_kept_and_an_unknown_price_is_none(ask):
    answer = ask(model="openai/gpt-4o")
    assert (answer.system_fingerprint, answer.cost) == ("fp_loopback", None)


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (None, "null"),
        ("", "empty"),
        (" \n", "empty"),
        (Say('{"a": 1}', finish="length"), "cut off"),
        (Say(refusal="I cannot help."), "refused"),
        (Say("so", finish="content_filter"), "filter|refused"),
        (Fault(400, "content_filter: the prompt", "content_filter"), "content filter"),
        (calls(("lookup", {})), "called a tool"),
    ],
)
def test_an_unusable_answer_is_a_flaw_and_is_not_retried(server, ask, provider, reply, words):
    server.reply = reply
    answer = ask(**provider)
    assert any(word in answer.flaw for word in words.split("|"))
    assert (answer.error, len(server.requests)) == (None, 1)


@pytest.mark.parametrize(
    "stop", ["pause_turn", "model_context_window_exceeded", "schema_enforcement_failed"]
)
def test_anthropics_other_early_stops_are_flaws(server, ask, stop):
    server.reply = Say("{}", finish=stop)
    assert ask(**CLAUDE).flaw


def test_text_parts_are_joined_without_the_thinking(server, ask):
    parts = [
        {"type": "thinking", "thinking": '{"draft": 1}'},
        {"type": "text", "text": "a"},
        {"type": "text", "text": "b"},
    ]
    server.reply = Raw(completion({"content": parts, "reasoning_content": "hm"}))
    assert ask().text == "ab"
    server.reply = Raw({"content": parts, "stop_reason": "end_turn"})
    assert ask(**CLAUDE).text == "ab"


@pytest.mark.parametrize("usage", [None, {}, {"prompt_tokens": "9", "completion_tokens": -1}])
def test_missing_usage_is_unknown_and_not_zero(server, ask, usage):
    server.reply = Raw(completion({"content": "a"}, usage=usage, error=None))
    answer = ask(price={"input": 1, "output": 1})
    assert (answer.text, answer.input_tokens, answer.cost) == ("a", None, None)


def test_anthropics_cache_tokens_are_added_to_the_input(server, ask):
    usage = {"input_tokens": 1, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 300}
    server.reply = Raw({"content": [{"type": "text", "text": "a"}], "usage": usage})
    assert ask(**CLAUDE).input_tokens == 321


def test_a_lone_surrogate_is_replaced_and_a_pair_is_kept(server, ask, provider):
    server.reply = "a\ud83d b 😀"
    assert ask(**provider).text == "a\ufffd b 😀"


@pytest.mark.parametrize("packed", [False, True])
def test_an_answer_over_the_limit_is_a_flaw(server, ask, transport, packed):
    body = json.dumps(completion({"content": "x" * limits.ANSWER_BYTES})).encode()
    zipped = {"content-encoding": "gzip"}
    server.reply = Raw(gzip.compress(body, 1), 200, zipped) if packed else Raw(body)
    answer = ask()
    assert (answer.text, answer.flaw) == (None, "the answer is over the limit of 10 MB")


def test_a_compressed_answer_is_read(server, ask, transport):
    body = gzip.compress(json.dumps(completion({"content": "a"})).encode())
    server.reply = Raw(body, 200, {"content-encoding": "gzip"})
    assert ask().text == "a"


@pytest.mark.parametrize(
    ("settings", "price"),
    [
        ({"model": "openai/gpt-4o"}, Price(input=2.5, output=10)),
        ({"model": "anthropic/claude-sonnet-4-5"}, Price(input=3, output=15)),
        ({"model": "openai/gpt-4o", "price": {"input": 1, "output": 2}}, Price(input=1, output=2)),
        ({"model": "openai/no-such-model"}, None),
        ({"model": "openai/gpt-4o", "base_url": "https://gateway.example.test/v1"}, None),
        ({"model": "local/any"}, Price(input=0, output=0)),
    ],
)
def test_a_price_is_the_suites_or_the_hosts_listed_one(offline, settings, price):
    assert price_of(ModelSpec(**settings)) == price


def test_a_listed_price_discounts_cached_tokens(offline):
    tariff = Tariff("gpt-4o", "https://api.openai.com/v1", None)
    # 600 tokens at $2.50 a million, 400 at $1.25, and 100 at $10
    assert tariff.cost(Tokens(1000, 100, cache_read=400)) == pytest.approx(0.003)
    assert tariff.cost(Tokens(10, 100, cache_read=400)) is None


def test_openai_counts_the_tokens_written_to_its_cache():
    details = {"cached_tokens": 3, "cache_write_tokens": 4}
    usage = {"prompt_tokens": 10, "completion_tokens": 2, "prompt_tokens_details": details}
    said = OpenAI("any", {}).read({"choices": [{"message": {"content": "ok"}}], "usage": usage})
    assert said.tokens == Tokens(10, 2, cache_read=3, cache_write=4)


def test_an_answer_keeps_the_id_of_its_response(ask, provider):
    ids = tuple(ask(**provider).response_id for _ in range(2))
    assert ids in [("chatcmpl-1", "chatcmpl-2"), ("msg_1", "msg_2"), ("resp_1", "resp_2")]


def test_the_tier_that_served_a_call_sets_its_price(offline):
    asked = {"model": "openai/gpt-4o", "params": {"service_tier": "priority"}}
    assert price_of(ModelSpec(**asked)) == Price(input=4.25, output=17)
    tariff = Tariff("gpt-4o", "https://api.openai.com/v1", None, asked["params"])
    response = {"choices": [{"message": {"content": "ok"}}], "service_tier": "default"}
    served = OpenAI("gpt-4o", {}).read(response).pricing
    assert tariff.cost(Tokens(1000, 0)) == pytest.approx(0.00425)
    assert tariff.cost(Tokens(1000, 0), served) == pytest.approx(0.0025)


def test_anthropics_speed_and_its_hour_of_caching_cost_more(offline):
    usage = {"input_tokens": 0, "output_tokens": 100, "cache_creation_input_tokens": 1000}
    usage |= {"speed": "fast", "cache_creation": {"ephemeral_1h_input_tokens": 1000}}
    said = Anthropic("any", {"max_tokens": 1}).read({"content": [], "usage": usage})
    tariff = Tariff("claude-opus-5", "https://api.anthropic.com", None)
    # 1,000 tokens at $20 a million, and 100 at $50
    assert tariff.cost(said.tokens, said.pricing) == pytest.approx(0.025)


def test_thinking_that_shows_only_in_the_total_is_paid_for(server, ask):
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 400}
    server.reply = Raw({"choices": [{"message": {"content": "ok"}}], "usage": usage})
    answer = ask(price={"input": 0, "output": 1000})
    assert (answer.output_tokens, answer.cost) == (300, pytest.approx(0.3))


def test_an_output_limit_that_comes_as_a_400_is_one_cut_off_answer(server, ask):
    said = "Could not finish the message because max_tokens or model output limit was reached."
    server.reply = Fault(400, said)
    answer = ask(params={"max_tokens": 5}, price={"input": 1, "output": 1})
    assert ("cut off" in answer.flaw, answer.cost, len(server.requests)) == (True, 0, 1)


CLAUDE = {"model": "anthropic/small", "params": {"max_tokens": 50}}


def prefilled(text):
    return Chat([{"role": "user", "content": "Sort it."}, {"role": "assistant", "content": text}])


@pytest.mark.parametrize(
    ("settings", "prefill", "reply", "text"),
    [
        (CLAUDE, '{"team":', ' "billing"}', '{"team": "billing"}'),
        (CLAUDE, "Dear", " Ann", "Dear Ann"),
        ({}, "{", '"team": 1}', '{"team": 1}'),
        ({}, "{", '{"team": 1}', '{"team": 1}'),
        ({}, "Understood.", "Dear Ann", "Dear Ann"),
        ({"api": "responses"}, "Understood.", "Dear Ann", "Dear Ann"),
    ],
)
def test_a_prefill_is_joined_where_it_was_continued(
    server, ask, tmp_path, settings, prefill, reply, text
):
    server.reply = reply
    fresh, replayed = (ask(prefilled(prefill), cache=tmp_path, **settings) for _ in range(2))
    assert (fresh.text, replayed.text, replayed.cached) == (text, text, True)


def test_a_prefill_that_is_refused_stops_the_run(ask):
    with pytest.raises(Outage, match="the prompt's last message"):
        ask(prefilled("{\n"), **CLAUDE)
