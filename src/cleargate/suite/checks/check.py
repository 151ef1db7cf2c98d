"""One named yes/no question about a draw."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from cleargate.model.answer import Answer, Outcome


@dataclass(frozen=True, slots=True)
class CheckContext:
    """What a check looks at."""

    input: Any
    output: Any
    """The parsed answer, with the path as routing left it; or the text, if JSON is not expected."""
    answer: Answer
    earlier: tuple["CheckContext", ...] = ()
    """A conversation's turns before this one."""
    judge_replies: Mapping[str, Answer] = field(default_factory=dict)
    """The replies of judges to the whole draw."""


Test = Callable[[CheckContext], Outcome]


@dataclass(frozen=True, slots=True)
class Check:
    """Checks of one fixture that share a name hold together, and count once toward its score."""

    name: str
    test: Test
    gating: bool = True
    critical: bool = False
    turn: int = -1
    """The answer of a conversation that it looks at."""
    every_turn: bool = False
    """A fixture with turns gets it once for each."""
    kind: str = "fields"


def for_turns(checks: list[Check], turns: int, *, answered: bool) -> list[Check]:
    """A fixture's checks, turn by turn. A rejected input has a path, but no answer to look at."""
    spread: list[Check] = []
    for check in checks:
        if check.every_turn and turns > 1:
            spread += [replace(check, turn=turn) for turn in range(turns)]
        else:
            spread.append(check)
    return spread if answered else [one for one in spread if one.kind in ("fields", "python")]
