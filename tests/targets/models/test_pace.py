import asyncio
import threading
import time
from email.utils import formatdate

import pytest

from cleargate.targets.http import Response, client, pace
from cleargate.targets.http.pace import Pace
from tests.servers.model import Fault, in_turn


@pytest.fixture
def waits(monkeypatch):
    """The waits between tries, which are noted and skipped."""
    slept = []

    async def sleep(seconds):
        slept.append(seconds)

    monkeypatch.setattr(client, "FIRST_WAIT", 0.2)
    monkeypatch.setattr(client, "sleep", sleep)
    return slept


def test_retry_after_is_waited_for(server, ask, provider, waits):
    server.reply = in_turn(Fault(429, retry_after=1), "ok")
    assert (ask(**provider).text, waits) == ("ok", [1])


@pytest.mark.parametrize(("status", "most"), [(500, 3.01), (429, 30)])
def test_the_waits_of_one_call_are_bounded(server, ask, waits, status, most):
    server.reply = Fault(status)
    assert ask().error
    assert waits == sorted(waits)
    assert most / 2 < sum(waits) < most


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after-ms": "1500", "retry-after": "9"}, 1.5),
        ({"retry-after": "2.5"}, 2.5),
        ({"retry-after": formatdate(1_000_060, usegmt=True)}, 60),
        *(({"retry-after": text}, 0) for text in ("", "soon", "-5", "nan", "inf")),
    ],
)
def test_a_wait_is_read_in_each_of_its_forms(headers, seconds, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1_000_000)
    assert Response(429, headers, b"").asked_wait() == seconds


def test_a_server_with_room_for_two_answers_all_of_sixteen_workers(server, ask_many, monkeypatch):
    monkeypatch.setattr(client, "FIRST_WAIT", 0.005)
    room = threading.Semaphore(2)

    def reply(request):
        if not room.acquire(blocking=False):
            return Fault(429)
        time.sleep(0.005)
        room.release()
        return "ok"

    server.reply = reply
    assert [answer.text for answer in ask_many(100, concurrency=16)] == ["ok"] * 100
    assert len(server.requests) < 170


async def admitted(limiter):
    """How many of 20 calls may start. The rest are cancelled."""
    turns = [asyncio.ensure_future(limiter.enter()) for _ in range(20)]
    await asyncio.sleep(0)
    started = sum(turn.done() for turn in turns)
    for turn in turns:
        turn.cancel()
    await asyncio.gather(*turns, return_exceptions=True)
    return started


def test_a_throttled_burst_halves_the_concurrency_once_and_answers_restore_it():
    async def work():
        limiter, seen = Pace(8, None), []
        for throttled, answers in ((True, 0), (True, 0), (False, 100), (False, 0)):
            seen.append(await admitted(limiter))
            started = time.monotonic()
            for _ in range(seen[-1]):
                if throttled:
                    limiter.throttled(started)
                limiter.leave()
            for _ in range(answers):
                limiter.answered()
        return seen

    assert asyncio.run(work()) == [8, 4, 2, 8]


def test_requests_a_minute_are_spaced_evenly_and_retries_count(server, ask_many, monkeypatch):
    starts = []

    async def sleep(seconds):
        starts.append(seconds)

    monkeypatch.setattr(pace, "monotonic", lambda: 100.0)
    monkeypatch.setattr(pace, "sleep", sleep)
    server.reply = in_turn(Fault(500), "ok")
    ask_many(3, requests_per_minute=30)
    assert starts == [0, 2, 4, 6]
