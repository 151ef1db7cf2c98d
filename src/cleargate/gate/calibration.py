"""Does stated confidence match how often the answer is right?"""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import hypot, sqrt
from typing import Literal

from cleargate.gate.draws import Drawn
from cleargate.gate.stats import Z_95, wilson
from cleargate.gate.threshold import ENOUGH, Advice, Observation, advise, effective_size, shared_out
from cleargate.suite.fixture import Fixture

EDGES = (0.6, 0.7, 0.8, 0.9)
LABELS = ("under 0.60", "0.60–0.69", "0.70–0.79", "0.80–0.89", "0.90 and up")
TOLERANCE = 0.10
_CHI_SQUARED_95 = (3.8415, 5.9915, 7.8147, 9.4877, 11.0705)  # for one to five bands

Reading = Literal["calibrated", "overconfident", "underconfident", "too few to tell"]


@dataclass(frozen=True)
class Band:
    label: str
    answers: int = 0
    fixtures: int = 0
    confidence: float | None = None
    accuracy: float | None = None
    interval: tuple[float, float] | None = None
    reading: Reading = "too few to tell"

    @property
    def off(self) -> bool:
        return self.reading in ("overconfident", "underconfident")


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: tuple[float, float]
    """95%, with cases as the sample."""

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.interval[0]:.3f}–{self.interval[1]:.3f})"


@dataclass(frozen=True)
class Calibration:
    bands: tuple[Band, ...]
    threshold: float
    ece: Estimate | None = None
    """Expected calibration error: the mean gap between a band's confidence and its accuracy."""
    brier: Estimate | None = None
    advice: Advice | None = None

    @property
    def lines(self) -> list[str]:
        """What goes under the table of bands."""
        scores = f"Calibration error {self.ece}, Brier score {self.brier}; lower is better."
        return [scores] * bool(self.ece) + ([self.advice.text] if self.advice else [])


@dataclass(frozen=True)
class _Sums:
    """One band's."""

    weight: float
    size: float
    confidence: float
    accuracy: float

    @classmethod
    def of(cls, seen: Sequence[Observation]) -> "_Sums":
        weight = sum(one.weight for one in seen)
        confidence = sum(one.weight * one.confidence for one in seen) / weight
        accuracy = sum(one.weight for one in seen if one.right) / weight
        return cls(weight, effective_size(seen), confidence, accuracy)

    @property
    def gap(self) -> float:
        return abs(self.confidence - self.accuracy)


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


def calibrate(
    seen: Sequence[Observation], threshold: float, target_accuracy: float = 0.9
) -> Calibration:
    weighted = shared_out(sorted(seen))  # so that the order of draws changes no rounding
    answers = [0] * len(LABELS)
    members: list[list[Observation]] = [[] for _ in LABELS]
    for one in seen:
        answers[bisect_right(EDGES, one.confidence)] += 1
    for one in weighted:
        members[bisect_right(EDGES, one.confidence)].append(one)
    sums = [_Sums.of(each) if each else None for each in members]
    bands = tuple(map(_band, LABELS, answers, members, sums))
    if not seen:
        return Calibration(bands, threshold)
    if stray := [one.confidence for one in weighted if not 0 <= one.confidence <= 1]:
        text = f"The data cannot tell: a confidence of {stray[0]:g} is not between 0 and 1."
        return Calibration(bands, threshold, advice=Advice("cannot tell", target_accuracy, text))
    size = effective_size(weighted)
    loss = sum(one.weight * (one.confidence - one.right) ** 2 for one in weighted)
    brier = min(1.0, loss / sum(one.weight for one in weighted))
    return Calibration(
        bands,
        threshold,
        _ece([one for one in sums if one], size),
        # No loss between 0 and 1 varies more than a yes or no with the same mean.
        Estimate(brier, wilson(brier, size)),
        advise(weighted, threshold, target_accuracy),
    )


def _band(label: str, answers: int, seen: Sequence[Observation], sums: _Sums | None) -> Band:
    if sums is None:
        return Band(label)
    gap = round(sums.confidence - sums.accuracy, 9)
    reading: Reading = "calibrated"
    if round(sums.size) < ENOUGH:
        reading = "too few to tell"
    elif abs(gap) > TOLERANCE:
        reading = "overconfident" if gap > 0 else "underconfident"
    cases, interval = len({one.case for one in seen}), wilson(sums.accuracy, sums.size)
    return Band(label, answers, cases, sums.confidence, sums.accuracy, interval, reading)


def _ece(bands: Sequence[_Sums], size: float) -> Estimate:
    """The bands' own intervals, added in quadrature.

    Noise widens a gap whichever way it points, so the estimate runs high, and a bootstrap would
    never reach 0. The lower end therefore allows for every band's noise at once (Scheffé).
    """
    total = sum(band.weight for band in bands)
    ece = sum(band.weight * band.gap for band in bands) / total
    of_shares = sqrt(sum(band.weight * (band.gap - ece) ** 2 for band in bands) / total / size)
    down, up = [Z_95 * of_shares], [Z_95 * of_shares]
    for band in bands:
        low, high = wilson(band.accuracy, band.size, sqrt(_CHI_SQUARED_95[len(bands) - 1]))
        toward = high if band.confidence > band.accuracy else low
        widest = max(abs(band.confidence - end) for end in wilson(band.accuracy, band.size))
        down.append(band.weight / total * (toward - band.accuracy))
        up.append(band.weight / total * (widest - band.gap))
    return Estimate(ece, (max(0.0, ece - hypot(*down)), min(1.0, ece + hypot(*up))))
