"""One named yes/no question about a draw."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cleargate.answer import Answer


@dataclass(frozen=True, slots=True)
class Outcome:
    passed: bool | None
    """None when the check itself broke: an error, neither a pass nor a failure."""
    reason: str = ""


PASSED = Outcome(True)


@dataclass(frozen=True, slots=True)
class Seen:
    """What a check looks at."""

    input: Any
    output: Any
    """The parsed answer, with the path as routing left it; or the text, if JSON is not expected."""
    answer: Answer


Test = Callable[[Seen], Outcome]


@dataclass(frozen=True, slots=True)
class Check:
    """Checks of one fixture that share a name hold together, and count once toward its score."""

    name: str
    test: Test
    gating: bool = True
    critical: bool = False
    turn: int = -1
    """The answer of a conversation that it looks at."""
