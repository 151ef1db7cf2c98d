"""Has a fixture's stated confidence moved? A shift blocks nothing, but a deploy needs approval."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from cleargate.gate.entries import median_confidence
from cleargate.gate.misses import Remark
from cleargate.gate.rules import Gate
from cleargate.gate.stats import chance_of_fall
from cleargate.model.answer import Draw
from cleargate.model.baseline import BaselineEntry, Count, exact
from cleargate.model.reason import Reason
from cleargate.suite.fixture import Fixture

CONFIDENCE_MOVE = exact(0.10)
_SHARE = 0.5  # of the false-block rate: how often chance may ask for this approval


class Shift(NamedTuple):
    remark: Remark | None = None
    is_new: bool = False
    """The baseline did not have it too."""
    open: bool = False
    """The median has moved, but more draws are needed to tell that from chance."""


class _Sign(NamedTuple):
    """What the median shows."""

    remark: Remark
    is_new: bool
    is_bound: bool
    """It left the fixture's own bounds."""
    is_as_before: Callable[[float], bool]
    """Whether one stated value is on the old side."""


def confidence_moved(before: float | None, now: float | None) -> bool:
    if before is None or now is None or now == before:
        return False
    return abs(exact(now) - exact(before)) > CONFIDENCE_MOVE


def confidence_shift(gate: Gate, fixture: Fixture, draws: Sequence[Draw]) -> Shift:
    entry, now = gate.recorded(fixture), median_confidence(draws)
    if now is None:
        return Shift()
    before = entry.reference_confidence if entry else None
    stated = [draw.confidence for draw in draws if draw.confidence is not None]
    steady = len(set(stated)) == 1 and not gate.confidence_varies
    alpha = gate.spec.false_block_rate * _SHARE / len(gate.fixtures)
    for sign in _signs(fixture, before, now):
        shift = Shift(sign.remark, sign.is_new)
        if steady or not (entry and before is not None and gate.tested[fixture.id]):
            return shift
        old = Count.of(map(sign.is_as_before, _stated(entry, before)))
        new = Count.of(map(sign.is_as_before, stated))
        if not sign.is_new or chance_of_fall(old, new) <= alpha:
            return shift
        if len(draws) < gate.looks[-1]:
            return shift._replace(open=True)
        if sign.is_bound:  # the suite's own bound needs no test
            return shift
    return Shift()


def _stated(entry: BaselineEntry, median: float) -> list[float]:
    if not entry.confidences or entry.live_confidence is not None:
        return [median] * entry.draws
    return [float(value) for value, count in entry.confidences.items() for _ in range(count)]


def _signs(fixture: Fixture, before: float | None, now: float) -> Iterator[_Sign]:
    if before is not None and confidence_moved(before, now):
        rose = now > before

        def is_as_before(value: float) -> bool:
            return not (confidence_moved(before, value) and (value > before) == rose)

        reason = Reason("confidence_moved", fixture.id, {"before": before, "now": now, "new": True})
        remark = Remark(reason, f"median confidence moved from {before:g} to {now:g}")
        yield _Sign(remark, True, False, is_as_before)
    low, high = fixture.min_confidence, fixture.max_confidence
    if low is not None and now < low:
        is_new = before is None or before >= low
        remark = _out_of_bounds(fixture, now, "minimum", low, is_new)
        yield _Sign(remark, is_new, True, lambda value: value >= low)
    elif high is not None and now > high:
        is_new = before is None or before <= high
        remark = _out_of_bounds(fixture, now, "maximum", high, is_new)
        yield _Sign(remark, is_new, True, lambda value: value <= high)


def _out_of_bounds(fixture: Fixture, now: float, bound: str, limit: float, is_new: bool) -> Remark:
    side = "under" if now < limit else "over"
    known = "" if is_new else ", as in the baseline"
    evidence = {"now": now, bound: limit, "new": is_new}
    text = f"median confidence {now:g} is {side} its {bound}, {limit:g}{known}"
    return Remark(Reason("confidence_out_of_bounds", fixture.id, evidence), text)
