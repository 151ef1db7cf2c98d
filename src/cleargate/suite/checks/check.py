"""One named question about a draw. The answer is yes or no, and may come with a mark."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import field, replace
from math import inf
from typing import Any, Literal

from cleargate.model.answer import Answer, Outcome
from cleargate.model.value import slotted_value_class, value_class

REFERENCE = "reference"
"""The name of a case's gold answer."""


@slotted_value_class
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
    baseline_embeddings: Mapping[str, str] = field(default_factory=dict)
    """The fixture's `BaselineEntry.embeddings`."""
    values: Mapping[str, Any] = field(default_factory=dict)
    """What the case holds beside its input, for the last turn. The target never sees it."""
    old: "CheckContext | None" = None
    """The same turn of the baseline's answer that this try is compared with, if any."""

    @property
    def reference(self) -> Any:
        return self.values.get(REFERENCE)

    @property
    def named_values(self) -> dict[str, Any]:
        return named_values(self.input, self.values)


def named_values(input: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    """Returns all that a rubric can name."""
    return {"input": input, **(input if isinstance(input, dict) else {}), **values}


CheckFunction = Callable[[CheckContext], Outcome]

DEFAULT_TOLERANCE = 0.05
"""A share of the scale, or of the baseline's mean where there is no scale."""


@value_class
class Grading:
    """What a check's marks are held to."""

    tolerance: float | None = None
    """How far their mean may fall. None: a share of the baseline's mean."""
    pass_mark: float | None = None
    scale: tuple[float, float] | None = None
    gating: bool = True

    def tolerance_at(self, mean: float) -> float:
        return DEFAULT_TOLERANCE * abs(mean) if self.tolerance is None else self.tolerance

    def collapse_at(self, mean: float) -> float:
        """The fall with which one fixture blocks by itself: 5 tolerances, or half the scale."""
        tolerance = self.tolerance_at(mean)
        half = (self.scale[1] - self.scale[0]) / 2 if self.scale else inf
        return max(tolerance, min(5 * tolerance, half))


@slotted_value_class
class Check:
    """Checks of one fixture that share a name hold together, and count once toward its score."""

    name: str
    test: CheckFunction
    gating: bool = True
    critical: bool = False
    turn: int = -1
    """The index of the conversation's answer that it looks at; -1 is the last."""
    every_turn: bool = False
    """Whether a conversation gets a copy of it for each turn."""
    kind: str = "fields"
    """The key that it was written under: `expect`, `text`, `python` and so on."""
    scope: str = ""
    """`suite` for a suite's check, and `fixture` for a fixture's that was copied to each turn.
    It keeps their rules apart from those of a turn's or fixture's own check of the same name."""
    grading: Grading | None = None
    """Set if its test may give a mark."""
    needs: frozenset[str] = frozenset()
    """The values that a case must have for it, such as the reference."""
    compares: Literal["gates", "reports"] | None = None
    """Set if it compares the answer with an old one. No try fails by that, so it never gates."""

    def lacks(self, input: Any, values: Mapping[str, Any]) -> set[str]:
        """Returns what it needs and a case does not have."""
        return set(self.needs - named_values(input, values).keys())

    def label(self, rule: str = "") -> str:
        """Returns a rule's name, which sets it apart from the rules of checks of the same name."""
        label = f"{self.kind}.{rule}" if rule else self.kind
        if self.scope:
            label = f"{self.scope}: {label}"
        if self.turn >= 0:
            label = f"turn {self.turn + 1}: {label}"
        return label


def gradings(checks: Iterable[Check]) -> dict[str, Grading]:
    """Returns the grading of each check that may give marks, by the check's name."""
    return {check.name: check.grading for check in checks if check.grading}


def for_turns(checks: list[Check], turns: int, *, answered: bool) -> list[Check]:
    """Returns a fixture's checks, with a copy for each turn of those that look at every turn.

    An input that was rejected has a path but no answer, so only checks of the output apply.
    """
    spread: list[Check] = []
    for check in checks:
        if check.every_turn and turns > 1:
            scope = check.scope or "fixture"
            spread += [replace(check, turn=turn, scope=scope) for turn in range(turns)]
        else:
            spread.append(check)
    if answered:
        return spread
    return [check for check in spread if check.kind in ("expect", "fields", "python")]
