"""Does stated confidence match how often the answer is right?"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal, NamedTuple

from cleargate.gate.intervals import wilson
from cleargate.gate.rules import Drawn
from cleargate.suite.fixture import Fixture

EDGES = (0.6, 0.7, 0.8, 0.9)
LABELS = ("under 0.60", "0.60–0.69", "0.70–0.79", "0.80–0.89", "0.90 and up")
TOLERANCE = 0.10
ENOUGH = 10  # fixtures in a band

Reading = Literal["calibrated", "overconfident", "underconfident", "too few to tell"]


class Observation(NamedTuple):
    case: str
    """Draws of one fixture are not independent, so cases are the sample."""
    confidence: float
    right: bool


@dataclass(frozen=True)
class Band:
    label: str
    answers: int = 0
    fixtures: int = 0
    confidence: float | None = None
    accuracy: float | None = None
    interval: tuple[float, float] | None = None
    reading: Reading = "too few to tell"


@dataclass(frozen=True)
class Calibration:
    bands: tuple[Band, ...]
    threshold: float


def observations(fixtures: Iterable[Fixture], drawn: Drawn) -> list[Observation]:
    """The contract-valid answers, judged by the path that the model stated, before routing."""
    return [
        Observation(
            fixture.id,
            draw.confidence,
            draw.stated_path in fixture.paths if fixture.paths else bool(draw.passed),
        )
        for fixture in fixtures
        for draw in drawn[fixture.id]
        if draw.confidence is not None and not draw.error
    ]


def calibrate(seen: Sequence[Observation], threshold: float) -> Calibration:
    bands: list[dict[str, list[Observation]]] = [defaultdict(list) for _ in LABELS]
    for one in seen:
        bands[bisect_right(EDGES, one.confidence)][one.case].append(one)
    return Calibration(tuple(map(_band, LABELS, bands)), threshold)


def _band(label: str, cases: dict[str, list[Observation]]) -> Band:
    if not cases:
        return Band(label)
    confidence = fmean([fmean([one.confidence for one in case]) for case in cases.values()])
    accuracy = fmean([fmean([one.right for one in case]) for case in cases.values()])
    gap = round(confidence - accuracy, 9)
    reading: Reading = "calibrated"
    if len(cases) < ENOUGH:
        reading = "too few to tell"
    elif abs(gap) > TOLERANCE:
        reading = "overconfident" if gap > 0 else "underconfident"
    answers = sum(map(len, cases.values()))
    interval = wilson(accuracy, len(cases))
    return Band(label, answers, len(cases), confidence, accuracy, interval, reading)
