"""The answers that a run has so far, with what they cost and who hears of their progress."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from cleargate.errors import Outage
from cleargate.gate.draws import Key
from cleargate.model.answer import Answer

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


ERRORS_IN_A_ROW = 40
_UNSEEN_TRIES = 20
"""An application that shows no model call in so many tries probably makes them out of sight."""


@dataclass
class Spending:
    """What this attempt has spent. Answers from a journal or the cache cost nothing now."""

    max_calls: int | None = None
    max_cost: float | None = None
    calls: int = 0
    cost: float = 0.0
    _unpriced: str = ""
    """Why some cost is unknown."""
    _calls_seen: int = 0
    _tries_unseen: int = 0
    _errors_in_a_row: int = 0
    _last_error: str = ""

    def reserve(self, *, call: bool = True) -> Outage | None:
        """Counts a call that is about to be made, or returns why not. A judge's does not count."""
        again = "then run again with --resume."
        if call and self.max_calls is not None and self.calls >= self.max_calls:
            cause = f"the limit of {self.max_calls:,} calls was reached."
            return Outage(cause, f"Raise --max-calls, {again}")
        if self.max_cost is not None and self._unpriced:
            cause = f"{self._unpriced}, so the limit on cost cannot be kept."
            return Outage(cause, f"Use --max-calls in place of --max-cost, {again}")
        if self.max_cost is not None and self.cost >= self.max_cost:
            cause = f"the limit of ${self.max_cost:g} was reached."
            return Outage(cause, f"Raise --max-cost, {again}")
        if self._errors_in_a_row >= ERRORS_IN_A_ROW:
            cause = f"{self._errors_in_a_row} calls in a row brought no answer: {self._last_error}"
            return Outage(cause, f"Fix the target, {again}")
        if call:
            self.calls += 1
        return None

    def pay(self, answer: Answer) -> None:
        self.cost += answer.cost or 0
        if answer.trace or answer.stray_calls:
            self._pay_for_calls(answer)
        if answer.error is not None:
            return
        if answer.cost is None and answer.model_calls is None:
            self._tries_unseen += 1
            if self._tries_unseen >= _UNSEEN_TRIES and not self._calls_seen:
                self._unpriced = f"no model call was seen in {self._tries_unseen} tries"
        elif answer.cost is None:
            self._unpriced = self._unpriced or "an answer came without token counts"

    def _pay_for_calls(self, answer: Answer) -> None:
        """An application's own calls are in its answer's cost already, and stray ones are not."""
        calls = (*answer.trace, *answer.stray_calls)
        self.cost += sum(call.cost or 0 for call in answer.stray_calls)
        if unpriced := next((call for call in calls if call.cost is None), None):
            self._unpriced = f"a call of {unpriced.model} came without token counts"
            self._unpriced += " (a stream needs include_usage)"
            if unpriced.tokens.input is not None:
                self._unpriced = f"the price of {unpriced.model} is unknown (see target.price)"
        self._calls_seen += len(calls)

    def record(self, answer: Answer) -> None:
        if answer.cached:
            self.calls -= 1
        self.pay(answer)
        self._errors_in_a_row = 0 if answer.error is None else self._errors_in_a_row + 1
        self._last_error = answer.error or ""


@dataclass(repr=False)
class Answers:
    spending: Spending = field(default_factory=Spending)
    on_keep: Callable[[Key, Answer], None] = lambda key, answer: None
    """Saves an answer that was paid for, such as to a journal."""
    by_key: dict[Key, Answer] = field(default_factory=dict)
    reused: dict[Key, Answer] = field(default_factory=dict)
    """The answers that a stored run had paid for, as it had them."""
    settled: set[Key] = field(default_factory=set)
    """The draws that need no further source, whether or not they got an answer."""
    wanted: int = 0
    """How many draws have been asked for."""
    stop: Outage | None = None
    """Why no more calls are made."""
    control_stop: Outage | None = None
    """Why the baseline's version gives no more answers."""
    show_progress: Listener = field(default_factory=listener.get)

    def has(self, key: Key) -> bool:
        return key in self.by_key and self.by_key[key].error is None

    def keep(self, key: Key, answer: Answer) -> None:
        self.by_key[key] = answer
        self.on_keep(key, answer)

    def settle(self, keys: Iterable[Key]) -> None:
        self.settled.update(keys)
        self.show_progress(len(self.settled), self.wanted)


class AnswerSource(Protocol):
    """Somewhere that answers come from. A round goes to each of a run's sources in turn."""

    def fetch(self, keys: Sequence[Key], answers: Answers) -> None:
        """Adds what it can of these draws, and leaves the rest to the next source."""

    def close(self, answers: Answers) -> None: ...
