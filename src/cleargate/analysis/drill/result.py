"""What a drill found. It is never stored, so it can neither authorise a deploy nor bar one."""

from typing import Any, Literal

from cleargate.model.record import Record
from cleargate.model.value import value_class

VariationKind = Literal["break", "instruction", "rephrasing"]
DrillOutcome = Literal[
    "CAUGHT", "GOT_THROUGH", "UNGUARDED", "HELD", "BRITTLE", "UNDECIDED", "SKIPPED"
]
DrillVerdict = Literal["PASSED", "FAILED", "UNDECIDED"]


@value_class
class Blocker:
    """A fixture that blocked."""

    id: str
    reason: str
    input: Any = None
    """The texts that were changed, if it was rephrased."""


@value_class
class Tried:
    kind: VariationKind
    name: str
    """A break's name, an instruction's text, or a way to rephrase."""
    outcome: DrillOutcome
    where: str = ""
    """An instruction's file and line."""
    fixtures: int = 0
    calls: int = 0
    blockers: tuple[Blocker, ...] = ()
    reasons: tuple[str, ...] = ()
    """Whatever the blockers do not explain."""


class Drill(Record):
    suite: str
    prompt_version: str | None
    verdict: DrillVerdict
    reasons: tuple[str, ...]
    calls: int
    cached: int
    seconds: float
    tried: tuple[Tried, ...]

    @property
    def exit_code(self) -> int:
        return {"PASSED": 0, "FAILED": 1, "UNDECIDED": 3}[self.verdict]
