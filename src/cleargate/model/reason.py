"""The form in which runs and blocks store what the gate found, and in which programs read it."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from cleargate.model.record import IF_SET


@dataclass(frozen=True, slots=True)
class Reason:
    """Only `Fall.of` reads the evidence back. All other code decides on a `Fall`."""

    kind: str
    subject: str
    """A fixture's id, or the name of a score, path, field or dataset."""
    evidence: dict[str, Any] = field(default_factory=dict)
    """JSON values. A count is a pair: passes, then draws."""
    text: Annotated[str, IF_SET] = ""
    """The same in words, for what blocks or was not compared."""
