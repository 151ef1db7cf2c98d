"""What produced a run."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Identity:
    """What produced a run or a baseline."""

    prompt: str | None
    """The SHA-256 of the version's text, if it has one."""
    model: str | None
    params: dict[str, Any]
    """A model's parameters or a function's settings, without secrets."""
    target: str
    """The rest of what answers: its address, code or tools."""
    contracts: str
    """Both contracts, routing, and how answers are parsed."""
    checks: dict[str, str]
    """The suite's own checks, by name."""
    fixtures: str
    gate: str

    def differences(self, other: "Identity") -> list[str]:
        return [name for name, value in vars(self).items() if value != getattr(other, name)]

    def target_differences(self, other: "Identity") -> list[str]:
        """In what answers, and not in what judges."""
        of_target = ("prompt", "model", "params", "target")
        return [name for name in self.differences(other) if name in of_target]
