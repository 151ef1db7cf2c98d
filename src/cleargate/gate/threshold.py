"""Which routing threshold would make the answers that are kept accurate enough?"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from math import inf, sqrt
from operator import attrgetter
from statistics import NormalDist
from typing import Literal, NamedTuple

from cleargate.gate.stats import Z_95, wilson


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


ENOUGH = 10  # cases, before anything is said of them
CANDIDATES = 20
USEFUL_AUC = 0.65
_CONFIDENCE = attrgetter("confidence")


@dataclass(frozen=True)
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
    threshold: float
    fallback_share: float
    accuracy: float
    size: float

    def bounds(self, z: float) -> tuple[float, float]:
        """Corrected for continuity, or a short run of right answers would prove too much."""
        low, high = max(0.0, self.accuracy - 0.5 / self.size), self.accuracy + 0.5 / self.size
        return wilson(low, self.size, z)[0], wilson(min(1.0, high), self.size, z)[1]


def advise(seen: Sequence[Observation], current: float, target: float) -> Advice:
    """`seen` has each case's weight shared out."""
    ordered = sorted(seen, key=_CONFIDENCE, reverse=True)
    every = _cuts(ordered)
    cuts = _candidates(every)
    z = NormalDist().inv_cdf(1 - 0.05 / len(cuts))
    auc, least_auc, most_auc = _auc(ordered)
    goal = f"{target * 100:g}% accuracy"
    advice = Advice("cannot tell", target, "", auc=auc)
    if cut := next((cut for cut in cuts if cut.bounds(z)[0] >= target), None):
        least = cut.bounds(z)[0]
        now = next((one.fallback_share for one in every if one.threshold >= current), 1.0)
        text = (
            f"A threshold of {cut.threshold:g} reaches {goal}: {cut.fallback_share:.0%} would fall "
            f"back ({now:.0%} at today's {current:g}), and {cut.accuracy:.1%} of the rest were "
            f"right; at least {least:.1%}, allowing for the threshold being chosen on this data."
        )
        return Advice("threshold", target, text, *cut[:3], least, auc)
    cases = effective_size(seen)
    if round(cases) < ENOUGH:
        text = f"The data cannot tell which threshold reaches {goal}: there are too few cases."
        return replace(advice, text=text)
    if len(every) == 1 or (auc is not None and least_auc <= 0.5 and most_auc < USEFUL_AUC):
        why = f"it is always {every[0].threshold:g}"
        if len(every) > 1:
            why = f"it is higher on a right answer than a wrong one {auc:.0%} of the time"
            why += ", where chance gives 50%"
        text = f"Confidence carries no signal: {why}. Raising the threshold will not buy accuracy."
        return replace(advice, finding="no signal", text=text)
    hopeful = [cut for cut in cuts if cut.accuracy >= target]
    best = hopeful[0] if hopeful else max(cuts, key=lambda cut: cut.accuracy)
    observed = f"At {best.threshold:g}, {best.fallback_share:.0%} would fall back"
    observed += f" and {best.accuracy:.1%} of the rest were right"
    if all(cut.bounds(Z_95)[1] < target for cut in cuts):
        text = f"No threshold that keeps enough cases to judge reaches {goal}. {observed}."
        return replace(advice, finding="out of reach", text=text)
    text = (
        f"The data cannot tell which threshold reaches {goal}. {observed}, but the true share "
        f"could be as low as {best.bounds(z)[0]:.1%}."
    )
    return replace(advice, text=text)


def _cuts(ordered: Sequence[Observation]) -> list[_Cut]:
    """At each confidence that was stated, from the lowest."""
    total = sum(one.weight for one in ordered)
    by_case: dict[str, float] = defaultdict(float)
    kept = right = squares = 0.0
    cuts = []
    for confidence, alike in groupby(ordered, _CONFIDENCE):
        for case, _, is_right, weight in alike:
            squares += weight * (2 * by_case[case] + weight)
            by_case[case] += weight
            kept += weight
            right += weight * is_right
        cuts.append(_Cut(confidence, max(0.0, 1 - kept / total), right / kept, kept**2 / squares))
    return cuts[::-1]


def _candidates(cuts: Sequence[_Cut]) -> list[_Cut]:
    """Few, since each costs certainty; and picked by confidence alone, blind to what was right."""
    first: dict[int, _Cut] = {}
    for cut in cuts:
        if not first or round(cut.size) >= ENOUGH:
            first.setdefault(int(cut.fallback_share * CANDIDATES), cut)
    return list(first.values())


def _auc(ordered: Sequence[Observation]) -> tuple[float | None, float, float]:
    """With DeLong's interval, summed by case. From few cases of a kind, that can be any value."""
    right, wrong = ([one for one in ordered if one.right == kind] for kind in (True, False))
    if not right or not wrong:
        return None, 0.0, 1.0
    rights, wrongs = (sum(one.weight for one in each) for each in (right, wrong))
    placed: list[tuple[str, float, float]] = []
    rights_above = wrongs_above = 0.0
    for _, group in groupby(ordered, _CONFIDENCE):
        alike = list(group)
        tied_rights = sum(one.weight for one in alike if one.right)
        tied_wrongs = sum(one.weight for one in alike if not one.right)
        beats = 1 - (wrongs_above + tied_wrongs / 2) / wrongs
        beaten = (rights_above + tied_rights / 2) / rights
        placed += [
            (one.case, one.weight / rights, beats)
            if one.right
            else (one.case, one.weight / wrongs, beaten)
            for one in alike
        ]
        rights_above += tied_rights
        wrongs_above += tied_wrongs
    auc = sum(share * place for _, share, place in placed) / 2
    if round(min(effective_size(right), effective_size(wrong))) < ENOUGH:
        return auc, 0.0, 1.0
    influence: dict[str, float] = defaultdict(float)
    for case, share, place in placed:
        influence[case] += share * (place - auc)
    margin = Z_95 * sqrt(sum(one**2 for one in influence.values()))
    return auc, auc - margin, auc + margin
