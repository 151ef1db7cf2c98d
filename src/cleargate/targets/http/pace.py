"""Rate limits: how many requests at once, and how many a minute."""

import asyncio
from asyncio import sleep
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import monotonic

_shards: ContextVar[int] = ContextVar("shards", default=1)


@contextmanager
def sharing_rates(shards: int) -> Iterator[None]:
    """Inside this block, every limit of requests a minute is divided among this many shards."""
    token = _shards.set(shards)
    try:
        yield
    finally:
        _shards.reset(token)


class Pace:
    """Makes requests wait for their turn.

    The number at once is halved when the server throttles, and grows back as it answers.
    """

    def __init__(self, concurrency: int, requests_per_minute: float | None) -> None:
        self._concurrency = concurrency
        self._allowed = float(concurrency)
        self._running = 0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._interval = 60 / requests_per_minute if requests_per_minute else 0
        self._next_start = 0.0
        self._halved_at = 0.0

    async def enter(self) -> None:
        """Wait for a turn. Each turn ends with `leave`."""
        if not self._waiting and not self._interval and self._running < int(self._allowed):
            self._running += 1
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        self._admit()
        try:
            await turn
            if self._interval:
                now = monotonic()
                start = max(now, self._next_start)
                self._next_start = start + self._interval * _shards.get()
                await sleep(start - now)
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.leave()
            raise

    def leave(self) -> None:
        self._running -= 1
        self._admit()

    def answered(self) -> None:
        """Note an answer, which allows slightly more requests at once."""
        self._allowed = min(self._concurrency, self._allowed + max(1 / self._allowed, 1 / 8))

    def throttled(self, started: float) -> None:
        """Note that the server throttled a request that was sent at the time `started`."""
        # A burst that was sent together is refused together, and counts once.
        if started >= self._halved_at:
            self._allowed = max(1, self._allowed / 2)
            self._halved_at = monotonic()

    def _admit(self) -> None:
        while self._waiting and self._running < int(self._allowed):
            turn = self._waiting.popleft()
            if not turn.done():
                self._running += 1
                turn.set_result(None)
