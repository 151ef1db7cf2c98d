"""The answers that a run has so far. Every source of answers adds to them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from cleargate.errors import Outage
from cleargate.gate.draws import Key
from cleargate.model.answer import Answer
from cleargate.runs.listening import Listener, listener
from cleargate.runs.spending import Spending


@dataclass(repr=False)
class Answers:
    spending: Spending = field(default_factory=Spending)
    on_keep: Callable[[Key, Answer], None] = lambda key, answer: None
    """Saves an answer that was paid for, such as to a journal."""
    by_key: dict[Key, Answer] = field(default_factory=dict)
    reused: dict[Key, Answer] = field(default_factory=dict)
    """Those that a stored run had paid for, as it had them."""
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


class Source(Protocol):
    """Somewhere that answers come from. A round goes to each of a run's sources in turn."""

    def fetch(self, keys: Sequence[Key], answers: Answers) -> None:
        """Adds what it can of these draws, and leaves the rest to the next source."""

    def close(self, answers: Answers) -> None: ...
