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
    "fallen",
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
    # About a dataset. These three block.
    "dataset_fell",
    "dataset_under_floor",
    "label_collapsed",
    # About a dataset, without blocking. A run with one of these cannot ship.
    "rows_removed",
    "rows_uncompared",
]

OF_FIXTURE = ("contract_violation", "critical_failure", "regression")
"""The kinds with which one fixture blocks."""
DATASET_FALLS = ("dataset_fell", "label_collapsed")
"""The kinds that say that a dataset is worse than in the baseline."""
SUITE_FALLS = (
    "score_fell",
    "score_past_allowance",
    "grade_fell",
    "mix_moved",
    "field_shifted",
    *DATASET_FALLS,
)
"""The kinds that say that the suite as a whole is worse than its baseline."""


@dataclass(frozen=True, slots=True)
class Reason:
    kind: ReasonKind
    subject: str
    """A fixture's id, or the name of a score, path, field or dataset."""
    evidence: dict[str, Any] = field(default_factory=dict)
    """JSON values. A count is a pair: passes, then draws."""


Cause = Literal["CHANGE", "MODEL"]
"""Of a regression: the change under test, or the model, if the baseline's version fails too."""
