"""What happened inside one answer. Watched code, an endpoint's spans and a log all give this."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from cleargate.model.text import shared_start
from cleargate.model.value import slotted_value_class

N = TypeVar("N", int, float)
TYPED_ANSWER = "final_result"
"""The start of the name of the tool through which pydantic-ai has a model give its answer."""


@slotted_value_class
class ToolCall:
    name: str
    arguments: Any = None
    result: Any = None
    failed: bool = False
    """The tool refused or raised."""


@slotted_value_class
class Tokens:
    input: int | None = None
    """All of them, with those read from or written to the provider's prompt cache."""
    output: int | None = None
    cache_read: int | None = None
    cache_write: int | None = None
    cache_write_1h: int | None = None
    """Those of `cache_write` that are kept for an hour, which costs more."""


@slotted_value_class
class ToolUse:
    """A model's request for a tool."""

    id: str
    name: str
    arguments: Any = None


@slotted_value_class
class TracedMessage:
    role: str
    """system, user, assistant or tool."""
    text: str = ""
    """Without the model's reasoning."""
    tool_uses: tuple[ToolUse, ...] = ()
    result_of: str = ""
    """For a tool's message, the id of the request that it answers."""
    failed: bool = False


@slotted_value_class
class ModelCall:
    model: str | None = None
    messages: tuple[TracedMessage, ...] = ()
    """As they were sent."""
    reply: TracedMessage | None = None
    """None if the call failed, or if its content was not recorded."""
    tokens: Tokens = Tokens()
    cost: float | None = None
    error: str | None = None
    latency: float | None = None
    is_embedding: bool = False
    repeated: int = 0
    """So many messages are left out at the start: they are the previous call's, and its reply."""
    characters: int = 0
    """Of all the messages that were sent."""

    @property
    def question(self) -> str:
        """The user's last message."""
        texts = (message.text for message in reversed(self.messages) if message.role == "user")
        return next(filter(None, texts), "")

    @property
    def instructions(self) -> str:
        """The system's messages, as one text. A log may have recorded one of them twice."""
        texts = (message.text for message in self.messages if message.role == "system")
        return "\n\n".join(dict.fromkeys(texts))


@slotted_value_class
class Trace:
    input: str = ""
    answer: str = ""
    error: str | None = None
    calls: tuple[ModelCall, ...] = ()
    tool_calls: tuple[ToolCall, ...] = ()


def known_sum(values: Iterable[N | None]) -> N | None:
    """Returns the sum of those that are known; None if none is."""
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def cost_of(calls: Iterable[ModelCall]) -> float | None:
    """Returns what the calls cost together. One unknown price makes that unknown."""
    costs = [call.cost for call in calls]
    return None if None in costs else sum(filter(None, costs), 0.0)


def without_repeats(calls: Sequence[ModelCall]) -> Iterator[ModelCall]:
    """Yields the calls as they are stored. An agent sends all that was said again at each step."""
    earlier: tuple[TracedMessage | None, ...] = ()
    for call in calls:
        repeated = shared_start(earlier, call.messages)
        characters = sum(len(message.text) for message in call.messages)
        messages = call.messages[repeated:]
        yield replace(call, messages=messages, repeated=repeated, characters=characters)
        earlier = (*call.messages, call.reply)
