"""The queue in front of a local model, with the model itself replaced."""

import asyncio
import threading

import pytest

from cleargate.targets.local import LocalModel
from cleargate.targets.models import in_process
from cleargate.targets.models.protocol import Chat

LOCAL = {"model": "local/weights.gguf", "base_url": None}
ANSWER = {"choices": [{"message": {"content": "ok"}}]}


@pytest.fixture(autouse=True)
def _no_weights(monkeypatch):
    monkeypatch.setattr(LocalModel, "load", lambda self: None)
    monkeypatch.setattr(LocalModel, "complete", lambda self, body: ANSWER)


def test_time_in_the_queue_is_not_latency(ask_many, monkeypatch):
    clock = [0]

    def complete(self, body):
        assert threading.current_thread().daemon
        clock[0] += 7
        return ANSWER

    monkeypatch.setattr(in_process, "monotonic", lambda: clock[0])
    monkeypatch.setattr(LocalModel, "complete", complete)
    assert [answer.latency for answer in ask_many(4, **LOCAL)] == [7] * 4


def test_time_in_the_queue_does_not_count_toward_the_timeout(using, monkeypatch):
    async def work(model):
        loop, ahead = asyncio.get_running_loop(), [0]
        real = loop.time
        loop.time = lambda: real() + ahead[0]

        def complete(self, body):
            ahead[0] += 40
            return ANSWER

        monkeypatch.setattr(LocalModel, "complete", complete)
        chat = Chat([{"role": "user", "content": "a"}])
        return await asyncio.gather(*(model.ask(chat, number) for number in range(4)))

    assert [reply.answer.text for reply in using(work, timeout=60, **LOCAL)] == ["ok"] * 4


def test_a_failure_is_that_draws_error(ask, monkeypatch):
    failure = {"error": {"code": 503, "message": "It stopped."}}
    monkeypatch.setattr(LocalModel, "complete", lambda self, body: failure)
    assert ask(**LOCAL).error == "HTTP 503: It stopped."


def test_new_weights_under_the_old_name_are_asked_afresh(ask, tmp_path):
    cached = []
    for weights in ("old", None, "retrained"):
        if weights:
            (tmp_path / "weights.gguf").write_text(weights)
        cached.append(ask(cache=tmp_path / "cache", **LOCAL).cached)
    assert cached == [False, True, False]
