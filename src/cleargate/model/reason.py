"""Why the gate decided as it did, as values. `runs/sentences.py` puts them into words."""

from dataclasses import dataclass, field
from typing import Any, Literal

ReasonKind = Literal[
    # About a fixture. These three block.
    "contract_violation",
    "critical_failure",
    "regression",
    # About a fixture, without blocking.
    "missed",
    "tolerated_violation",
    "judged_by_score",
    "error",
    "fixed",
    "confidence_moved",
    "confidence_out_of_bounds",
    "suspect",
    "skipped",
    # About a score, a path or a numeric field over the suite. All of these block.
    "score_fell",
    "score_past_allowance",
    "score_under_floor",
    "grade_fell",
    "mix_moved",
    "field_shifted",
    "field_out_of_bounds",
    "field_not_a_number",
    "field_lost",
    "contract_past_allowance",
]

OF_FIXTURE = ("contract_violation", "critical_failure", "regression")
"""The kinds with which one fixture blocks."""
SUITE_FALLS = ("score_fell", "score_past_allowance", "grade_fell", "mix_moved", "field_shifted")
"""The kinds that say that the suite as a whole is worse than its baseline."""


@dataclass(frozen=True, slots=True)
class Reason:
    kind: ReasonKind
    subject: str
    """A fixture's id, or the name of a score, path or field."""
    evidence: dict[str, Any] = field(default_factory=dict)
    """JSON values. A count is a pair: passes, then draws."""
