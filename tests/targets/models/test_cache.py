import itertools

import pytest

from cleargate.targets.models.protocol import Chat, Tool
from tests.servers.model import ERROR_IN_200, GARBAGE, Fault, calls, in_turn


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


def test_five_draws_are_five_requests_and_are_replayed_in_order(server, ask, cache, provider):
    turns = itertools.cycle("ab")
    server.reply = lambda request: next(turns)
    settings = provider | {"cache": cache, "price": {"input": 1, "output": 1}}
    first, again = ([ask(number=number, **settings) for number in range(5)] for _ in range(2))
    assert len(server.requests) == 5
    assert [answer.text for answer in first] == [answer.text for answer in again] == list("ababa")
    assert [(answer.cached, answer.cost) for answer in first] == [(False, 15e-6)] * 5
    assert [(answer.cached, answer.cost) for answer in again] == [(True, 0)] * 5
    assert again[0].latency == first[0].latency


@pytest.mark.parametrize(
    "change",
    [
        {"params": {"temperature": 1, "max_tokens": 5}},
        {"params": {"temperature": 0, "max_tokens": 6}},
        {"model": "openai/large"},
        {"chat": "hello "},
        {"headers": {"x-route": "canary"}},
        {"base_url": "{}/other"},
        {"base_url": "{}?api-version=2"},
    ],
)
def test_any_change_to_the_request_is_a_fresh_call(server, ask, cache, change):
    settings = {"cache": cache, "params": {"temperature": 0, "max_tokens": 5}}
    ask(**settings)
    address = {"base_url": change.get("base_url", "{}").format(server.url)}
    assert not ask(**settings | change | address).cached
    assert ask(**settings).cached


def test_a_new_key_or_timeout_keeps_the_cache(ask, cache, monkeypatch):
    ask(cache=cache)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-rotated-key")
    assert ask(cache=cache, timeout=5).cached


@pytest.mark.parametrize("fault", [ERROR_IN_200, GARBAGE, Fault(500), Fault(400)])
def test_a_fault_is_never_cached(server, ask, cache, fault):
    server.reply = fault
    assert ask(cache=cache).error
    server.reply = in_turn(ERROR_IN_200, "recovered")
    answers = [ask(cache=cache), ask(cache=cache)]
    assert [(answer.text, answer.cached) for answer in answers] == [
        ("recovered", False),
        ("recovered", True),
    ]


@pytest.mark.parametrize(
    "damage", [lambda old: b"", lambda old: old[:-9], lambda old: old.replace(b'"ok"', b'"no"')]
)
def test_a_damaged_entry_is_a_miss_and_is_fixed(ask, cache, damage):
    ask(cache=cache)
    (file,) = cache.glob("*/*")
    file.write_bytes(damage(file.read_bytes()))
    assert [ask(cache=cache).cached for _ in range(2)] == [False, True]


def test_a_cache_that_cannot_be_written_costs_no_answer(ask, cache):
    cache.write_text("a file, not a folder")
    assert ask(cache=cache).text == "ok"


def test_tool_calls_are_replayed_with_their_ids(server, using, cache, provider):
    server.reply = calls(("lookup", {"firm": "Acme"}))
    chat = Chat([{"role": "user", "content": "a"}], tools=[Tool("lookup", "", {"type": "object"})])
    first, again = (using(lambda m: m.ask(chat, 0), cache=cache, **provider) for _ in range(2))
    assert again.answer.cached
    assert (again.message, again.requests) == (first.message, first.requests)
