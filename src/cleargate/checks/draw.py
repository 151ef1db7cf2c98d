"""One answer to one fixture, judged."""

from dataclasses import dataclass, field

from cleargate.answer import Answer
from cleargate.checks.check import Outcome


@dataclass(frozen=True, slots=True)
class Draw:
    fixture: str
    number: int
    """Counts the fixture's draws from 0."""
    answer: Answer
    passed: bool | None
    """None for an error."""
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    """By check. A contract violation fails them all; with no answer there are none."""
    error: str | None = None
    violation: str | None = None
    path: str | None = None
    """After routing."""
    stated_path: str | None = None
    confidence: float | None = None
    values: dict[str, float] = field(default_factory=dict)
    """The numeric fields that the gate bounds or watches."""

    def holds(self, check: str) -> bool | None:
        outcome = self.outcomes.get(check)
        return outcome.passed if outcome else None
