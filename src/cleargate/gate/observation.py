"""What calibration is worked out from: stated confidences, and whether the answers were right."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from math import inf
from typing import NamedTuple


class Observation(NamedTuple):
    case: str
    """Draws of one fixture are not independent, so cases are the sample."""
    confidence: float
    right: bool
    weight: float = 1.0
    """How many cases this one stands for: one over its chance of being sampled."""


def shared_out(seen: Sequence[Observation]) -> list[Observation]:
    """A case's weight is split among its answers, so more draws do not make it count more."""
    if not all(0 < one.weight < inf for one in seen):
        raise ValueError("a weight must be a positive number")
    answers = Counter(one.case for one in seen)
    merged = Counter(seen).items()
    return [
        Observation(case, confidence, right, weight * count / answers[case])
        for (case, confidence, right, weight), count in merged
    ]


def effective_size(seen: Iterable[Observation]) -> float:
    """Kish's: the number of equally weighted cases that would tell as much."""
    weights: dict[str, float] = defaultdict(float)
    for one in seen:
        weights[one.case] += one.weight
    return sum(weights.values()) ** 2 / sum(weight**2 for weight in weights.values())
