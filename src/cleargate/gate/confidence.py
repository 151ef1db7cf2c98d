"""Has a fixture's stated confidence moved? A shift blocks nothing, but a deploy needs approval."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from cleargate.gate.entries import median_confidence
from cleargate.gate.rules import Gate
from cleargate.gate.stats import chance_of_fall
from cleargate.model.answer import Draw
from cleargate.model.baseline import BaselineEntry, Count, exact
from cleargate.model.reason import Reason
from cleargate.suite.fixture import Fixture

CONFIDENCE_MOVE = exact(0.10)
_SHARE = 0.5  # of the false-block rate: how often chance may ask for this approval


class Shift(NamedTuple):
    reason: Reason | None = None
    """Its evidence says whether the shift is `new`, or the baseline had it too."""
    open: bool = False
    """The median has moved, but more draws are needed to tell that from chance."""


def confidence_moved(before: float | None, now: float | None) -> bool:
    if before is None or now is None or now == before:
        return False
    return abs(exact(now) - exact(before)) > CONFIDENCE_MOVE


def confidence_shift(gate: Gate, fixture: Fixture, draws: Sequence[Draw]) -> Shift:
    entry, now = gate.entries.get(fixture.id), median_confidence(draws)
    if now is None:
        return Shift()
    before = entry.reference_confidence if entry else None
    stated = [draw.confidence for draw in draws if draw.confidence is not None]
    steady = len(set(stated)) == 1 and not gate.confidence_varies
    for reason, as_before in _shifts(fixture, before, now):
        if steady or not (entry and before is not None and gate.tested[fixture.id]):
            return Shift(reason)
        counts = (Count.of(map(as_before, one)) for one in (_stated(entry, before), stated))
        alpha = gate.spec.false_block_rate * _SHARE / len(gate.fixtures)
        if not reason.evidence["new"] or chance_of_fall(*counts) <= alpha:
            return Shift(reason)
        if len(draws) < gate.looks[-1]:
            return Shift(reason, open=True)
        if reason.kind == "confidence_out_of_bounds":  # the suite's own bound needs no test
            return Shift(reason)
    return Shift()


def _stated(entry: BaselineEntry, median: float) -> list[float]:
    if not entry.confidences or entry.live_confidence is not None:
        return [median] * entry.draws
    return [float(one) for one, count in entry.confidences.items() for _ in range(count)]


def _shifts(
    fixture: Fixture, before: float | None, now: float
) -> Iterator[tuple[Reason, Callable[[float], bool]]]:
    """What the median shows, each with a test of whether one value is on the old side of it."""
    if before is not None and confidence_moved(before, now):
        rose = now > before
        moved = Reason("confidence_moved", fixture.id, {"before": before, "now": now, "new": True})
        yield moved, lambda one: not (confidence_moved(before, one) and (one > before) == rose)
    low, high = fixture.min_confidence, fixture.max_confidence
    if low is not None and now < low:
        evidence = {"now": now, "minimum": low, "new": before is None or before >= low}
        yield Reason("confidence_out_of_bounds", fixture.id, evidence), lambda one: one >= low
    elif high is not None and now > high:
        evidence = {"now": now, "maximum": high, "new": before is None or before <= high}
        yield Reason("confidence_out_of_bounds", fixture.id, evidence), lambda one: one <= high
