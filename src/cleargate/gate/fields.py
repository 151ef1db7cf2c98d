"""Numeric output fields: their bounds, their distributions, and shifts in those."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import partial
from statistics import fmean, mean, median, quantiles

from cleargate.gate.result import Distribution
from cleargate.gate.rules import Gate, all_answered
from cleargate.gate.stats import Stratum
from cleargate.gate.trials import RunDraws, Trial, trial
from cleargate.model.answer import Draw
from cleargate.model.baseline import exact
from cleargate.model.reason import Reason
from cleargate.suite.fixture import Fixture
from cleargate.suite.spec import FieldRule, Watch

_SHIFTS = ("rose", "fell", "spread out")
_Pair = tuple[list[Fraction], list[Fraction]]


def field_limits(evidence: RunDraws) -> list[Reason]:
    """Reasons to block, whatever the baseline says."""
    gate = evidence.gate
    reasons = [reason for rule in gate.spec.bounds for reason in _out_of_bounds(evidence, rule)]
    for watch in gate.spec.watch:
        reasons += _lost(evidence, watch.field)
    return reasons


def field_shifts(evidence: RunDraws) -> list[Reason]:
    reasons = []
    for (watch, shift), found in watch_trials(evidence).items():
        if not found.fell:
            continue
        before, now = _summary(evidence, watch, shift)
        if abs(now - before) > exact(watch.tolerance):
            about = {"shift": shift, "before": float(before), "now": float(now)}
            reasons.append(Reason("field_shifted", watch.field, about | {"chance": found.chance}))
    return reasons


def _valid(evidence: RunDraws, fixture: Fixture) -> list[Draw]:
    draws = () if fixture.rejected else evidence.drawn[fixture.id]
    return [draw for draw in draws if not draw.error and not draw.violation]


def _out_of_bounds(evidence: RunDraws, rule: FieldRule) -> Iterator[Reason]:
    members = [one for one in evidence.gate.fixtures if rule.tag in (None, *one.tags)]
    values = [(d.values.get(rule.field), one.id) for one in members for d in _valid(evidence, one)]
    if lacking := dict.fromkeys(id for value, id in values if value is None):
        yield Reason("field_not_a_number", rule.field, {"tag": rule.tag, "fixtures": list(lacking)})
    known = [(value, id) for value, id in values if value is not None]
    if known and rule.floor is not None and (low := min(known))[0] < rule.floor:
        about = {"tag": rule.tag, "value": low[0], "fixture": low[1], "floor": rule.floor}
        yield Reason("field_out_of_bounds", rule.field, about)
    if known and rule.ceiling is not None and (top := max(known))[0] > rule.ceiling:
        about = {"tag": rule.tag, "value": top[0], "fixture": top[1], "ceiling": rule.ceiling}
        yield Reason("field_out_of_bounds", rule.field, about)


def _lost(evidence: RunDraws, field: str) -> Iterator[Reason]:
    """A watched field that no answer has any more, or never had, must not pass for steady."""
    gate = evidence.gate
    valid = [(one, draws) for one in gate.fixtures if (draws := _valid(evidence, one))]
    whole = not (gate.partial or gate.skipped) and all_answered(evidence.drawn)
    expected = whole or any(_before(gate, field, one) for one, _ in valid)
    if valid and expected and not any(field in d.values for _, draws in valid for d in draws):
        yield Reason("field_lost", field)


def watch_trials(evidence: RunDraws) -> dict[tuple[Watch, str], Trial]:
    gate = evidence.gate
    return {
        (watch, shift): trial(
            evidence,
            [fixture for fixture in gate.fixtures if _before(gate, watch.field, fixture)],
            partial(_beyond_median, gate, watch.field, shift),
            gate.alpha("watch") / len(_SHIFTS),
        )
        for watch in gate.spec.watch
        for shift in _SHIFTS
    }


def _before(gate: Gate, field: str, fixture: Fixture) -> list[Fraction]:
    entry = gate.entries.get(fixture.id)
    counts = entry.values.get(field, {}) if entry else {}
    return [Fraction(value) for value, count in counts.items() for _ in range(count)]


def _measured(gate: Gate, field: str, shift: str, fixture: Fixture, draws: Sequence[Draw]) -> _Pair:
    before = _before(gate, field, fixture)
    now = [exact(draw.values[field]) for draw in draws if field in draw.values]
    if shift != "spread out" or not before:
        return before, now
    centre = median(before + now)
    return [abs(one - centre) for one in before], [abs(one - centre) for one in now]


def _beyond_median(
    gate: Gate, field: str, shift: str, fixture: Fixture, draws: Sequence[Draw]
) -> Stratum:
    """Mood's median test, a fixture at a time: exact, whatever the field's distribution."""
    before, now = _measured(gate, field, shift, fixture, draws)
    centre, sign = median(before + now), -1 if shift == "fell" else 1
    base_hits, hits = (sum(sign * (one - centre) > 0 for one in each) for each in (before, now))
    return Stratum(base_hits, len(before), hits, len(now))


def _summary(evidence: RunDraws, watch: Watch, shift: str) -> tuple[Fraction, Fraction]:
    gate = evidence.gate
    pairs = [_measured(gate, watch.field, shift, f, evidence.drawn[f.id]) for f in gate.fixtures]
    both = [(mean(before), mean(now)) for before, now in pairs if before and now]
    return mean(pair[0] for pair in both), mean(pair[1] for pair in both)


def distributions(evidence: RunDraws) -> list[Distribution]:
    gate = evidence.gate
    groups: dict[tuple[str, str | None], list[list[float]]] = defaultdict(list)
    for fixture in gate.fixtures:
        fields: dict[str, list[float]] = defaultdict(list)
        for draw in evidence.drawn[fixture.id]:
            values = draw.values
            if gate.routing and draw.confidence is not None:
                values = {gate.routing.confidence: draw.confidence, **values}
            for name, value in values.items():
                fields[name].append(value)
        for name, each in fields.items():
            for tag in (None, *fixture.tags):
                groups[name, tag].append(each)
    found = []
    for name, tag in sorted(groups, key=lambda group: (group[0], group[1] or "")):
        members = groups[name, tag]
        typical = [median(each) for each in members]
        low, middle, high = quantiles(typical * (2 if len(typical) == 1 else 1), method="inclusive")
        lowest, highest = min(map(min, members)), max(map(max, members))
        found.append(
            Distribution(
                name, tag, len(members), lowest, (low, middle, high), highest, fmean(typical)
            )
        )
    return found
