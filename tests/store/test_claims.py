import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from cleargate.credentials import Environment
from cleargate.posts.runs import REMEMBERED
from cleargate.store import claims, open_store
from cleargate.store.claims import ClaimMark, claimed


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(claims, "POLL_SECONDS", 0.005)
    return open_store(tmp_path, "shop", Environment(tmp_path))


def attempt(store, key="event"):
    with claimed(store, key, remembered=REMEMBERED) as claim:
        if claim:
            claim.done = True
        return claim is not None


def test_of_many_at_once_one_acts(store):
    together = threading.Barrier(8)

    def arrive(_):
        together.wait()
        return attempt(store)

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(arrive, range(8))) == 1
    assert attempt(store, "another")


def test_a_duplicate_that_waits_takes_over_from_an_attempt_that_fails(store):
    with ThreadPoolExecutor(1) as pool:
        with claimed(store, "event"):
            waiting = pool.submit(attempt, store)
            with pytest.raises(TimeoutError):
                waiting.result(0.05)
        assert waiting.result()


@pytest.mark.parametrize(
    ("stage", "age", "acts"),
    [
        ("working", timedelta(minutes=4), True),  # as `kill -9` leaves it
        ("done", timedelta(hours=23), False),
        ("done", timedelta(hours=25), True),
    ],
)
def test_no_event_is_swallowed_for_good(store, stage, age, acts):
    store.put("claims/event", "00000001", ClaimMark(stage=stage, at=datetime.now(UTC) - age))
    assert attempt(store) == acts


def test_a_long_attempt_keeps_showing_that_it_is_alive(store, monkeypatch, eventually):
    monkeypatch.setattr(claims, "BEAT_SECONDS", 0.01)
    with claimed(store, "event") as claim:
        eventually(lambda: len(store.names("claims/event")) > 2)
        claim.done = True
    assert not attempt(store)
