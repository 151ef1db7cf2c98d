"""Sees the requests that users' code sends to models, and which try each belongs to.

It only copies bytes, and changes nothing that is sent or received.
"""

from __future__ import annotations

import re
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from cleargate.application.patches import Function, Patch
from cleargate.application.recording import is_outside_answers

_MODEL_PATH = re.compile(
    r"/(completions|responses|messages|embeddings|embed|api/chat|api/generate)/?$"
    r"|:(generateContent|streamGenerateContent|embedContent|rawPredict|streamRawPredict)$"
    r"|/model/[^/]+/invoke$"
)
_NAMES_A_MODEL = re.compile(rb'"(model|anthropic_version)"\s*:')
"""A post to a chat channel goes to /messages too. Google alone names the model only in the path."""


@dataclass(eq=False)
class Exchange:
    """One request, and as much of its response as the code has read."""

    url: str
    """Without its query, which may hold a key."""
    request: bytes
    started: float
    status: int | None = None
    chunks: list[bytes] = field(default_factory=list)
    seconds: float | None = None
    error: str | None = None
    """Why no response came."""
    is_over: bool = False
    when_over: Callable[[Exchange], None] | None = None

    def end(self) -> None:
        was_over, self.is_over = self.is_over, True
        if self.when_over and not was_over:
            self.when_over(self)

    def receive(self, chunk: bytes | str) -> None:
        if isinstance(chunk, str):
            chunk = chunk.encode()
        self.chunks.append(chunk)
        self.seconds = time.perf_counter() - self.started

    def copy(self) -> Exchange:
        return replace(self, chunks=[b"".join(self.chunks)], when_over=None)


class Calls:
    """The exchanges of one try; or, for a whole project, those of no known try."""

    def __init__(self, when_over: Callable[[Exchange], None] | None = None) -> None:
        self.when_over = when_over
        self.exchanges: list[Exchange] = []
        self.is_open = True

    def take(self, *, unfinished: bool = True) -> list[Exchange]:
        """Returns the exchanges so far, and forgets them."""
        taken = [exchange for exchange in self.exchanges.copy() if unfinished or exchange.is_over]
        for exchange in taken:
            self.exchanges.remove(exchange)
        return [exchange.copy() for exchange in taken]


_current: ContextVar[Calls | None] = ContextVar("calls", default=None)
_strays: list[Calls] = []
"""Of each project whose code is running, the latest last."""


@contextmanager
def keeping_strays(strays: Calls) -> Iterator[None]:
    _strays.append(strays)
    try:
        yield
    finally:
        _strays.remove(strays)


@contextmanager
def belonging_to(calls: Calls | None) -> Iterator[None]:
    """Requests that are sent inside, by its tasks and its pools of threads too, go to `calls`."""
    token = _current.set(calls)
    try:
        yield
    finally:
        _current.reset(token)


def _begin(request: Any) -> Exchange | None:
    """Returns the record of a request that is about to go to a model; None for any other."""
    calls = _current.get()
    if calls is None and is_outside_answers():
        return None
    if calls is None or not calls.is_open:
        calls = _strays[-1] if _strays else None
    url = str(request.url).partition("?")[0]
    if calls is None or request.method != "POST" or not _MODEL_PATH.search(url):
        return None
    body = getattr(request, "_content", None) or getattr(request, "body", None)
    if isinstance(body, str):
        body = body.encode()
    is_googles = url.endswith("Content")
    if not (isinstance(body, bytes) and (is_googles or _NAMES_A_MODEL.search(body))):
        return None
    earlier = getattr(request, "_cleargate", None)
    if earlier and earlier.seconds is None:  # another library's wrapper lies between two of ours
        return None
    exchange = Exchange(url, body, time.perf_counter(), when_over=calls.when_over)
    request._cleargate = exchange
    calls.exchanges.append(exchange)
    return exchange


@contextmanager
def _sending(exchange: Exchange) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        exchange.error = type(error).__name__
        exchange.receive(b"")
        exchange.end()
        raise
    exchange.receive(b"")


def _follow(response: Any, exchange: Exchange) -> Any:
    """Returns the response, whose body is copied now, or else as the code reads it."""
    exchange.status = response.status_code
    content = getattr(response, "_content", None)
    if isinstance(content, bytes):
        exchange.receive(content)
        exchange.end()
        return response
    copiers = {"iter_bytes": _copied, "iter_content": _copied, "aiter_bytes": _copied_async}
    for name, copier in copiers.items():
        if hasattr(response, name):
            setattr(response, name, partial(copier, getattr(response, name), exchange))
    return response


def _copied(read: Function, exchange: Exchange, *arguments: Any, **keywords: Any) -> Iterator[Any]:
    try:
        for chunk in read(*arguments, **keywords):
            if not exchange.is_over:
                exchange.receive(chunk)
            yield chunk
    finally:
        exchange.end()


async def _copied_async(
    read: Function, exchange: Exchange, *arguments: Any, **keywords: Any
) -> AsyncIterator[Any]:
    chunks = read(*arguments, **keywords)
    try:
        async for chunk in chunks:
            if not exchange.is_over:
                exchange.receive(chunk)
            yield chunk
    finally:
        exchange.end()
        await chunks.aclose()


def _watched(send: Function) -> Function:
    def watched(client: Any, request: Any, *arguments: Any, **keywords: Any) -> Any:
        exchange = _begin(request)
        if exchange is None:
            return send(client, request, *arguments, **keywords)
        with _sending(exchange):
            response = send(client, request, *arguments, **keywords)
        return _follow(response, exchange)

    return watched


def _watched_async(send: Function) -> Function:
    async def watched(client: Any, request: Any, *arguments: Any, **keywords: Any) -> Any:
        exchange = _begin(request)
        if exchange is None:
            return await send(client, request, *arguments, **keywords)
        with _sending(exchange):
            response = await send(client, request, *arguments, **keywords)
        return _follow(response, exchange)

    return watched


def _keeping_the_try(submit: Function) -> Function:
    """Returns a pool's `submit` that passes on the current try, as threads inherit no context.

    A bare thread may serve many tries, so it gets none.
    """

    def submitting(pool: Any, function: Function, /, *arguments: Any, **keywords: Any) -> Any:
        calls = _current.get()
        if calls is None:
            return submit(pool, function, *arguments, **keywords)

        def work() -> Any:
            with belonging_to(calls):
                return function(*arguments, **keywords)

        return submit(pool, work)

    return submitting


PATCHES = (
    Patch("httpx", "Client.send", _watched),
    Patch("httpx", "AsyncClient.send", _watched_async),
    Patch("httpx2", "Client.send", _watched),
    Patch("httpx2", "AsyncClient.send", _watched_async),
    Patch("requests", "Session.send", _watched),
    Patch("concurrent.futures.thread", "ThreadPoolExecutor.submit", _keeping_the_try),
)
