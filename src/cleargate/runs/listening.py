"""How a command hears from a run while it goes: its progress, and warnings before any call."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Listener = Callable[[int, int], None]
"""Gets the draws that are done, and those asked for so far."""

listener: ContextVar[Listener] = ContextVar("listener", default=lambda done, total: None)
warner: ContextVar[Callable[[str], None]] = ContextVar("warner", default=lambda line: None)

T = TypeVar("T")


@contextmanager
def listening(variable: ContextVar[T], new: T) -> Iterator[None]:
    token = variable.set(new)
    try:
        yield
    finally:
        variable.reset(token)
