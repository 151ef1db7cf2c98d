"""How far can stated confidence be trusted? Measures it against how often the answer is right,
and finds the routing threshold that would make the answers that are kept accurate enough."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from math import hypot, inf, sqrt
from operator import attrgetter
from statistics import NormalDist
from typing import Literal, NamedTuple

from cleargate.gate.draws import Drawn
from cleargate.gate.stats import Z_95, wilson
from cleargate.model.value import value_class
from cleargate.suite.fixture import Fixture

ENOUGH = 10  # cases, before anything is said of them
CANDIDATES = 20  # thresholds that are tried, at most
USEFUL_AUC = 0.65
_CONFIDENCE = attrgetter("confidence")

EDGES = (0.6, 0.7, 0.8, 0.9)
LABELS = ("under 0.60", "0.60–0.69", "0.70–0.79", "0.80–0.89", "0.90 and up")
TOLERANCE = 0.10  # of the gap between a band's confidence and its accuracy
_CHI_SQUARED_95 = (3.8415, 5.9915, 7.8147, 9.4877, 11.0705)  # for one to five bands

Reading = Literal["calibrated", "overconfident", "underconfident", "too few to tell"]


class Observation(NamedTuple):
    """One answer's stated confidence, and whether it was right."""

    case: str
    """Draws of one fixture are not independent, so cases are the sample."""
    confidence: float
    right: bool
    weight: float = 1.0
    """How many cases this one stands for: one over its chance of being sampled."""


def shared_out(answers: Sequence[Observation]) -> list[Observation]:
    """Splits each case's weight among its answers, so more draws do not make it count more."""
    if not all(0 < answer.weight < inf for answer in answers):
        raise ValueError("a weight must be a positive number")
    per_case = Counter(answer.case for answer in answers)
    merged = Counter(answers).items()
    return [
        Observation(case, confidence, right, weight * count / per_case[case])
        for (case, confidence, right, weight), count in merged
    ]


def total_weight(answers: Iterable[Observation]) -> float:
    return sum(answer.weight for answer in answers)


def effective_size(answers: Iterable[Observation]) -> float:
    """Returns Kish's size: the number of equally weighted cases that would tell as much."""
    weights: dict[str, float] = defaultdict(float)
    for answer in answers:
        weights[answer.case] += answer.weight
    return sum(weights.values()) ** 2 / sum(weight**2 for weight in weights.values())


@value_class
class Advice:
    finding: Literal["threshold", "out of reach", "no signal", "cannot tell"]
    target_accuracy: float
    text: str
    threshold: float | None = None
    fallback_share: float | None = None
    accuracy: float | None = None
    """Of the answers that the threshold keeps. It runs high, as the same data chose it."""
    least_accuracy: float | None = None
    """A 95% lower bound that allows for that choice."""
    auc: float | None = None
    """How often a right answer has more confidence than a wrong one; 0.5 is chance."""


class _Cut(NamedTuple):
    """What one threshold would do."""

    threshold: float
    fallback_share: float
    accuracy: float
    size: float
    """The effective size of the answers that it keeps."""

    # Both are corrected for continuity, or a short run of right answers would prove too much.
    def least_accuracy(self, z: float) -> float:
        return wilson(max(0.0, self.accuracy - 0.5 / self.size), self.size, z)[0]

    def most_accuracy(self, z: float) -> float:
        return wilson(min(1.0, self.accuracy + 0.5 / self.size), self.size, z)[1]


def advise(answers: Sequence[Observation], current: float, target: float) -> Advice:
    """Returns advice on the threshold, from answers whose weights are shared out."""
    ordered = sorted(answers, key=_CONFIDENCE, reverse=True)
    all_cuts = _cuts(ordered)
    cuts = _candidates(all_cuts)
    z = NormalDist().inv_cdf(1 - 0.05 / len(cuts))  # Bonferroni, as any cut may be chosen
    auc, least_auc, most_auc = _auc(ordered)
    goal = f"{target * 100:g}% accuracy"
    advice = Advice("cannot tell", target, "", auc=auc)
    if sure := [cut for cut in cuts if cut.least_accuracy(z) >= target]:
        cut = sure[0]
        least = cut.least_accuracy(z)
        now = next((other.fallback_share for other in all_cuts if other.threshold >= current), 1.0)
        text = (
            f"A threshold of {cut.threshold:g} reaches {goal}: {cut.fallback_share:.0%} would fall "
            f"back ({now:.0%} at today's {current:g}), and {cut.accuracy:.1%} of the rest were "
            f"right; at least {least:.1%}, allowing for the threshold being chosen on this data."
        )
        return Advice(
            "threshold", target, text, cut.threshold, cut.fallback_share, cut.accuracy, least, auc
        )
    if round(effective_size(answers)) < ENOUGH:
        text = f"The data cannot tell which threshold reaches {goal}: there are too few cases."
        return replace(advice, text=text)
    is_like_chance = auc is not None and least_auc <= 0.5 and most_auc < USEFUL_AUC
    if len(all_cuts) == 1 or is_like_chance:
        why = f"it is always {all_cuts[0].threshold:g}"
        if len(all_cuts) > 1:
            why = f"it is higher on a right answer than a wrong one {auc:.0%} of the time"
            why += ", where chance gives 50%"
        text = f"Confidence carries no signal: {why}. Raising the threshold will not buy accuracy."
        return replace(advice, finding="no signal", text=text)
    hopeful = [cut for cut in cuts if cut.accuracy >= target]
    best = hopeful[0] if hopeful else max(cuts, key=lambda cut: cut.accuracy)
    observed = f"At {best.threshold:g}, {best.fallback_share:.0%} would fall back"
    observed += f" and {best.accuracy:.1%} of the rest were right"
    if all(cut.most_accuracy(Z_95) < target for cut in cuts):
        text = f"No threshold that keeps enough cases to judge reaches {goal}. {observed}."
        return replace(advice, finding="out of reach", text=text)
    text = (
        f"The data cannot tell which threshold reaches {goal}. {observed}, but the true share "
        f"could be as low as {best.least_accuracy(z):.1%}."
    )
    return replace(advice, text=text)


def _cuts(ordered: Sequence[Observation]) -> list[_Cut]:
    """Returns a cut at each stated confidence, lowest first. `ordered` has the highest first."""
    total = total_weight(ordered)
    by_case: dict[str, float] = defaultdict(float)
    kept = right = squares = 0.0
    cuts = []
    for confidence, alike in groupby(ordered, _CONFIDENCE):
        for case, _, is_right, weight in alike:
            squares += weight * (2 * by_case[case] + weight)  # the growth of its case's square
            by_case[case] += weight
            kept += weight
            right += weight * is_right
        fallback_share = max(0.0, 1 - kept / total)
        cuts.append(_Cut(confidence, fallback_share, accuracy=right / kept, size=kept**2 / squares))
    return cuts[::-1]


def _candidates(cuts: Sequence[_Cut]) -> list[_Cut]:
    """Returns the cuts to try. They are few, since each costs certainty, and they are picked by
    confidence alone, blind to what was right."""
    first: dict[int, _Cut] = {}
    for cut in cuts:
        if not first or round(cut.size) >= ENOUGH:
            first.setdefault(int(cut.fallback_share * CANDIDATES), cut)
    return list(first.values())


def _auc(ordered: Sequence[Observation]) -> tuple[float | None, float, float]:
    """Returns the area under the ROC curve, and the ends of DeLong's interval, summed by case.

    With few right or few wrong cases, the interval is 0 to 1.
    """
    right = [answer for answer in ordered if answer.right]
    wrong = [answer for answer in ordered if not answer.right]
    if not right or not wrong:
        return None, 0.0, 1.0
    rights, wrongs = total_weight(right), total_weight(wrong)
    # An answer's placement is the share of the other kind that it is ranked correctly against.
    placed: list[tuple[str, float, float]] = []  # its case, its share of its kind, its placement
    rights_above = wrongs_above = 0.0
    for _, group in groupby(ordered, _CONFIDENCE):
        tied = list(group)
        tied_rights = total_weight(answer for answer in tied if answer.right)
        tied_wrongs = total_weight(answer for answer in tied if not answer.right)
        of_right = 1 - (wrongs_above + tied_wrongs / 2) / wrongs  # a tie counts half
        of_wrong = (rights_above + tied_rights / 2) / rights
        for answer in tied:
            if answer.right:
                placed.append((answer.case, answer.weight / rights, of_right))
            else:
                placed.append((answer.case, answer.weight / wrongs, of_wrong))
        rights_above += tied_rights
        wrongs_above += tied_wrongs
    auc = sum(share * placement for _, share, placement in placed) / 2  # each kind gives it once
    if round(min(effective_size(right), effective_size(wrong))) < ENOUGH:
        return auc, 0.0, 1.0
    influences: dict[str, float] = defaultdict(float)
    for case, share, placement in placed:
        influences[case] += share * (placement - auc)
    margin = Z_95 * sqrt(sum(influence**2 for influence in influences.values()))
    return auc, auc - margin, auc + margin


@value_class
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


@value_class
class Statistic:
    value: float
    interval: tuple[float, float]
    """95%, with cases as the sample."""

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.interval[0]:.3f}–{self.interval[1]:.3f})"


@value_class
class Calibration:
    bands: tuple[Band, ...]
    threshold: float
    ece: Statistic | None = None
    """Expected calibration error: the mean gap between a band's confidence and its accuracy."""
    brier: Statistic | None = None
    advice: Advice | None = None

    @property
    def lines(self) -> list[str]:
        """What goes under the table of bands."""
        lines = []
        if self.ece:
            lines.append(
                f"Calibration error {self.ece}, Brier score {self.brier}; lower is better."
            )
        if self.advice:
            lines.append(self.advice.text)
        return lines


@value_class
class _BandSums:
    weight: float
    size: float
    """The effective number of cases."""
    confidence: float
    accuracy: float

    @classmethod
    def of(cls, answers: Sequence[Observation]) -> "_BandSums":
        weight = total_weight(answers)
        confidence = sum(answer.weight * answer.confidence for answer in answers) / weight
        accuracy = total_weight(answer for answer in answers if answer.right) / weight
        return cls(weight, effective_size(answers), confidence, accuracy)

    @property
    def gap(self) -> float:
        return abs(self.confidence - self.accuracy)


def observations(fixtures: Iterable[Fixture], drawn: Drawn) -> list[Observation]:
    """Returns the valid answers, judged by the path that the model stated, before routing."""
    answers = []
    for fixture in fixtures:
        for draw in drawn[fixture.id]:
            if draw.confidence is not None and not draw.error:
                right = draw.stated_path in fixture.paths if fixture.paths else bool(draw.passed)
                answers.append(Observation(fixture.id, draw.confidence, right))
    return answers


def calibrate(
    seen: Sequence[Observation], threshold: float, target_accuracy: float = 0.9
) -> Calibration:
    weighted = shared_out(sorted(seen))  # so that the order of draws changes no rounding
    counts = [0] * len(LABELS)
    members: list[list[Observation]] = [[] for _ in LABELS]
    for answer in seen:
        counts[bisect_right(EDGES, answer.confidence)] += 1
    for answer in weighted:
        members[bisect_right(EDGES, answer.confidence)].append(answer)
    sums = [_BandSums.of(band) if band else None for band in members]
    bands = tuple(map(_band, LABELS, counts, members, sums))
    if not seen:
        return Calibration(bands, threshold)
    if stray := [answer.confidence for answer in weighted if not 0 <= answer.confidence <= 1]:
        text = f"The data cannot tell: a confidence of {stray[0]:g} is not between 0 and 1."
        return Calibration(bands, threshold, advice=Advice("cannot tell", target_accuracy, text))
    size = effective_size(weighted)
    loss = sum(answer.weight * (answer.confidence - answer.right) ** 2 for answer in weighted)
    brier = min(1.0, loss / total_weight(weighted))
    return Calibration(
        bands,
        threshold,
        _ece([band for band in sums if band], size),
        # No loss between 0 and 1 varies more than a yes or no with the same mean.
        Statistic(brier, wilson(brier, size)),
        advise(weighted, threshold, target_accuracy),
    )


def _band(label: str, answers: int, members: Sequence[Observation], sums: _BandSums | None) -> Band:
    if sums is None:
        return Band(label)
    gap = round(sums.confidence - sums.accuracy, 9)
    reading: Reading = "calibrated"
    if round(sums.size) < ENOUGH:
        reading = "too few to tell"
    elif abs(gap) > TOLERANCE:
        reading = "overconfident" if gap > 0 else "underconfident"
    cases, interval = len({answer.case for answer in members}), wilson(sums.accuracy, sums.size)
    return Band(label, answers, cases, sums.confidence, sums.accuracy, interval, reading)


def _ece(bands: Sequence[_BandSums], size: float) -> Statistic:
    """Returns the expected calibration error. Its interval adds the bands' own in quadrature.

    Noise widens a gap whichever way it points, so the estimate runs high, and a bootstrap would
    never reach 0. The lower end therefore allows for every band's noise at once (Scheffé).
    """
    total = sum(band.weight for band in bands)
    ece = sum(band.weight * band.gap for band in bands) / total
    # Another sample would also share the cases out differently among the bands.
    gap_variance = sum(band.weight * (band.gap - ece) ** 2 for band in bands) / total
    margin_of_shares = Z_95 * sqrt(gap_variance / size)
    down, up = [margin_of_shares], [margin_of_shares]
    scheffe_z = sqrt(_CHI_SQUARED_95[len(bands) - 1])
    for band in bands:
        low, high = wilson(band.accuracy, band.size, scheffe_z)
        end_toward_confidence = high if band.confidence > band.accuracy else low
        widest_gap = max(abs(band.confidence - end) for end in wilson(band.accuracy, band.size))
        down.append(band.weight / total * (end_toward_confidence - band.accuracy))
        up.append(band.weight / total * (widest_gap - band.gap))
    return Statistic(ece, (max(0.0, ece - hypot(*down)), min(1.0, ece + hypot(*up))))
