"""Makes one call: a deadline on each try, retries, and when a failure stops the whole run."""

import asyncio
import time
from asyncio import sleep
from collections.abc import Callable, Mapping
from random import uniform
from typing import TYPE_CHECKING, NoReturn, TypeVar

from cleargate.errors import Outage
from cleargate.targets.http.address import Address
from cleargate.targets.http.pace import Pace
from cleargate.targets.http.response import NoAnswer, NotConnected, Response, Retry

if TYPE_CHECKING:  # a Python target has no use for these
    import httpx

    from cleargate.targets.http.connection import Connections

T = TypeVar("T")

FIRST_WAIT = 0.2
"""Seconds before the first retry; each later wait is twice the last. Tests shorten this."""
TRIES = 5
THROTTLED_TRIES = 8  # in a row, while no other call is answered
TIMEOUT_TRIES = 2
MOST_TRIES = 40
LONGEST_WAIT = 120.0
OUTAGE_AFTER = 50  # different requests that used up their tries, with no answer in between


class _TimedOut(Retry):
    """The whole response did not come before the deadline."""


class _Unreachable(Retry):
    """No connection was made, so nothing was sent. `outage` is raised if the tries run out."""

    def __init__(self, outage: Outage) -> None:
        super().__init__(outage.cause)
        self.outage = outage


class Client:
    """Sends POST requests to one address, within its rate limits, and retries those that fail.

    Making one costs nothing and needs no event loop. After `aclose` it can be used again.
    """

    def __init__(
        self,
        address: Address,
        *,
        concurrency: int,
        requests_per_minute: float | None = None,
        repeatable: bool = True,
        auth: "httpx.Auth | None" = None,
    ) -> None:
        """Unless `repeatable`, a request is sent again only if the server cannot have acted."""
        self.address = address
        self._repeatable = repeatable
        self._auth = auth
        self._pace = Pace(concurrency, requests_per_minute)
        self._concurrency = concurrency
        self._connections: Connections | None = None
        self._reached = False
        self._answers = 0
        self._failed_bodies: set[int] = set()
        self._outage_after = max(OUTAGE_AFTER, 2 * concurrency)
        self._outage: Outage | None = None

    def open(self) -> "Connections":
        """Returns the connections. Call it early, so that no latency includes their set-up."""
        if self._connections is None:
            from cleargate.targets.http.connection import Connections

            self._connections = Connections(
                self.address, self._concurrency, self._auth, repeatable=self._repeatable
            )
        return self._connections

    async def post(
        self,
        body: bytes,
        read: Callable[[Response], T],
        timeout: float,
        headers: Mapping[str, str] | None = None,
    ) -> tuple[T, float]:
        """Returns what `read` made of the response, and the seconds that the answering try took.

        `read` sees every response, and may raise Retry, NoAnswer or Outage.
        The last two reach the caller.
        """
        faults = throttles = timeouts = tries = 0
        answers = self._answers
        while True:
            tries += 1
            try:
                return await self._try(body, headers or {}, read, timeout)
            except Retry as retry:
                if retry.throttled:
                    # While others are answered, the server is busy and not down.
                    if answers != self._answers:
                        answers = self._answers
                        throttles = 0
                    throttles += 1
                    doublings = throttles - 1
                else:
                    faults += 1
                    doublings = faults - 1
                    never_reached = isinstance(retry, _Unreachable) and not self._reached
                    if never_reached or isinstance(retry, _TimedOut):
                        timeouts += 1
                had_no_effect = retry.throttled or isinstance(retry, _Unreachable)
                if (
                    not (self._repeatable or had_no_effect)
                    or faults >= TRIES
                    or throttles >= THROTTLED_TRIES
                    or timeouts >= TIMEOUT_TRIES
                    or tries >= MOST_TRIES
                    or retry.wait > LONGEST_WAIT
                ):
                    self._give_up(body, retry, tries)
                wait = FIRST_WAIT * 2**doublings
                await sleep(max(retry.wait, wait * uniform(0.75, 1)))

    async def aclose(self) -> None:
        connections, self._connections, self._outage = self._connections, None, None
        if connections:
            await connections.aclose()

    async def _try(
        self, body: bytes, headers: Mapping[str, str], read: Callable[[Response], T], timeout: float
    ) -> tuple[T, float]:
        connections = self.open()
        await self._pace.enter()
        started = time.monotonic()
        try:
            if self._outage:
                raise Outage(*self._outage.args)
            response = await self._send(connections, body, headers, timeout)
            latency = time.monotonic() - started
            self._reached = True
            value = read(response)
            self._answers += 1
            self._failed_bodies.clear()
            self._pace.answered()
            return value, latency
        except Retry as retry:
            if retry.throttled:
                self._pace.throttled(started)
            raise
        except Outage as outage:
            self._stop(outage)
        finally:
            self._pace.leave()

    async def _send(
        self, connections: "Connections", body: bytes, headers: Mapping[str, str], timeout: float
    ) -> Response:
        """Returns the response to one request. Raises Retry or Outage if there is none."""
        try:
            async with asyncio.timeout(timeout):
                return await connections.post(body, headers)
        except TimeoutError:
            raise _TimedOut(f"timed out: no whole answer within {timeout:g} s") from None
        except NotConnected as failure:
            outage = Outage(f"cannot connect to {self.address}: {failure.cause}.", failure.fix)
            # A restart or a lost packet should not end a run.
            if self._reached or failure.timed_out:
                raise _Unreachable(outage) from None
            raise outage from None

    def _give_up(self, body: bytes, last: Retry, tries: int) -> NoReturn:
        """Raise NoAnswer if only this call has failed, or Outage if the service is down."""
        if isinstance(last, _Unreachable):
            self._stop(last.outage)
        if last.wait > LONGEST_WAIT:
            cause = f"{self.address} asks for a wait of {last.wait:,.0f} s ({last})."
            self._stop(Outage(cause, "Run again after that time, with --resume."))
        self._failed_bodies.add(hash(body))
        if len(self._failed_bodies) >= self._outage_after:
            cause = f"{self.address} answered none of the last {self._outage_after} calls ({last})."
            self._stop(Outage(cause, "Run again with --resume when the service is back."))
        note = f"{tries} tries" if tries > 1 else "not sent again, as it may have written"
        raise NoAnswer(f"{last} ({note})") from None

    def _stop(self, outage: Outage) -> NoReturn:
        """Raise the outage. Calls that are still waiting raise it too, and send nothing."""
        self._outage = self._outage or outage
        raise outage from None
