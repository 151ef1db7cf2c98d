"""What a target gave for one draw, before anything is judged."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class ToolCall:
    name: str
    arguments: Any = None
    result: Any = None
    failed: bool = False
    """The tool refused or raised."""


@dataclass(frozen=True, slots=True)
class Answer:
    """Everything that was paid for. It is journalled whole, so it can be judged again later."""

    text: str | None = None
    flaw: str | None = None
    """Why production could not use it, such as a refusal or a cut-off: a contract violation."""
    error: str | None = None
    """Why there is no answer: neither a pass nor a failure."""
    asked: bool = True
    """False when the target was never called: a rejected input, or a run that had stopped."""
    cached: bool = False
    latency: float | None = None
    """Seconds, without waits in queues or between retries."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    """US dollars; None when the price is unknown."""
    model: str | None = None
    system_fingerprint: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    sources: tuple[Any, ...] = ()
    """The passages that the application retrieved, best first."""
    steps: dict[str, str] = field(default_factory=dict)
    """A chain's earlier outputs, by step."""
    turns: tuple["Answer", ...] = ()
    """A conversation's answers in order. The other fields then hold the last text, and totals."""
    opinions: dict[str, "Answer"] = field(default_factory=dict)
    """The replies of judges, by the key of the check that asked."""
