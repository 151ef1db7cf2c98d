"""Lets a command show how far the calls are, through any steps or flows that lie between."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[int, int], None]
"""Gets the draws that are done, and those asked for so far."""

listener: ContextVar[Listener] = ContextVar("listener", default=lambda done, total: None)


@contextmanager
def listening(new: Listener) -> Iterator[None]:
    token = listener.set(new)
    try:
        yield
    finally:
        listener.reset(token)
