"""From one case's draws and falls to its status, with the reasons for it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from cleargate.gate.draws import Draws
from cleargate.gate.entries import broken_rules, commonest, counted_draws, median_confidence
from cleargate.gate.paired import Pair
from cleargate.gate.result import CheckResult, FixtureResult, Status
from cleargate.gate.rules import TESTABLE_DRAWS, Gate
from cleargate.gate.stats import p_value_of_fall
from cleargate.model.answer import Draw
from cleargate.model.baseline import BaselineEntry, Count, exact
from cleargate.model.fall import Basis, Fall, Reason, Tries, cause_of_all
from cleargate.model.subject import Subject
from cleargate.model.text import shorten
from cleargate.redaction import redact
from cleargate.suite.fixture import PIN, Fixture
from cleargate.suite.prompt import are_messages

CONFIDENCE_MOVE = exact(0.10)
_APPROVAL_SHARE = 0.5  # of the false-block rate: how often chance may ask for this approval

_FALLEN = 0.01  # the p-value under which a check that cannot block is shown as fallen
_BLOCKING = {"contract": Status.CONTRACT_VIOLATION, "critical": Status.CRITICAL_FAILURE}
_RANKS = {status: rank for rank, status in enumerate(Status)}


class Remark(NamedTuple):
    """Something about one case that does not block, as it is stored and as a clause."""

    reason: Reason
    text: str


def check_fall(
    gate: Gate, fixture: Fixture, draws: Sequence[Draw], check: str, tries: Tries, basis: Basis
) -> Fall:
    """Returns the fall of a case that blocks for missing a check."""
    why = _commonest_miss(draws, check, tries.rule)
    kind = "critical_failure" if basis == "critical" else "regression"
    before = p_value = None
    if tries.baseline:
        before = float(tries.baseline.rate)
        p_value = p_value_of_fall(tries.baseline, tries.now)
    return Fall(
        kind,
        Subject("fixture", fixture.id, check, fixture.id, fixture.dataset_name),
        basis,
        _miss_text(check, why, tries, at_best=gate.at_best),
        before=before,
        now=float(tries.now.rate),
        share=1 / gate.scope_size(fixture),
        cases=(fixture.id,),
        p_value=p_value,
        tries=tries,
        details={"why": why},
    )


def check_remark(
    kind: str, gate: Gate, fixture: Fixture, draws: Sequence[Draw], check: str
) -> Remark:
    """Returns the remark on a check that a case missed without blocking."""
    why = _commonest_miss(draws, check, None)
    base = gate.base(fixture, check)
    now = Count.of(draw.holds(check) for draw in draws)
    evidence = {
        "check": check,
        "why": why,
        "now": now.pair,
        "baseline": base.pair if base else None,
        "rule": None,
    }
    return Remark(Reason(kind, fixture.id, evidence), _miss_text(check, why, Tries(base, now)))


def _commonest_miss(draws: Sequence[Draw], check: str, rule: str | None) -> str | None:
    failed = [draw.outcomes[check] for draw in draws if draw.holds(check) is False]
    if rule:
        return commonest(outcome.broken.get(rule) for outcome in failed)
    return commonest(outcome.reason for outcome in failed)


def _miss_text(check: str, why: str | None, tries: Tries, *, at_best: bool = False) -> str:
    names_check = why and (check in why or check in ("answer", PIN))
    said = why if names_check else f"{check}: {why}"
    if tries.baseline is None:
        return f"{said}. This version passed {tries_text(tries.now)}; there is no baseline for it"
    before = "At its best, it passed" if at_best else "The baseline passed"
    if tries.rule:
        before += " that rule in"
    return f"{said}. {before} {tries_text(tries.baseline)}; this version passed {tries.now}"


def tries_text(count: Count) -> str:
    """Such as "3 of 10 tries"."""
    noun = "try" if count.draws == 1 else "tries"
    return f"{count} {noun}"


def fault_remark(kind: str, fixture: Fixture, faults: Sequence[str], draws: int) -> Remark:
    """Returns the remark on a case's errors or violations, which names the first of them."""
    evidence = {"why": faults[0], "count": len(faults), "draws": draws}
    among = f" ({len(faults)} of {draws} tries)" if draws > 1 else ""
    return Remark(Reason(kind, fixture.id, evidence), faults[0] + among)


def violation_fall(gate: Gate, fixture: Fixture, draws: Sequence[Draw]) -> Fall:
    """Returns the fall of a case that blocks for breaking the contract."""
    violations = [draw.violation for draw in draws if draw.violation]
    reason, text = fault_remark("contract_violation", fixture, violations, len(draws))
    entry = gate.recorded(fixture)
    base = entry.count if entry else None
    kept = Count(len(draws) - len(violations), len(draws))
    return Fall(
        reason.kind,
        Subject("fixture", fixture.id, None, fixture.id, fixture.dataset_name),
        "contract",
        text,
        before=float(base.rate) if base else None,
        now=float(kept.rate),
        share=1 / gate.scope_size(fixture),
        cases=(fixture.id,),
        tries=Tries(base, kept),
        details=reason.evidence,
    )


class Shift(NamedTuple):
    remark: Remark | None = None
    """None if confidence has not shifted."""
    is_new: bool = False
    """The baseline did not have it too."""
    open: bool = False
    """The median has moved, but more draws are needed to tell that from chance."""


_NO_SHIFT = Shift()


class _MedianShift(NamedTuple):
    """A shift that the median shows, before it is tested."""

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
    """Returns how a fixture's confidence has moved. That blocks nothing, but a deploy then needs
    approval."""
    entry, now = gate.recorded(fixture), median_confidence(draws)
    if now is None:
        return _NO_SHIFT
    before = entry.reference_confidence if entry else None
    shifts = list(_median_shifts(fixture, before, now))
    if not shifts:
        return _NO_SHIFT
    stated = [draw.confidence for draw in draws if draw.confidence is not None]
    steady = len(set(stated)) == 1 and not gate.confidence_varies
    alpha = gate.spec.false_block_rate * _APPROVAL_SHARE / len(gate.fixtures)
    for seen in shifts:
        shift = Shift(seen.remark, seen.is_new)
        if steady or not (entry and before is not None and gate.tested[fixture.id]):
            return shift
        old = Count.of(map(seen.is_as_before, _stated_in_baseline(entry, before)))
        new = Count.of(map(seen.is_as_before, stated))
        if not seen.is_new or p_value_of_fall(old, new) <= alpha:
            return shift
        if len(draws) < gate.looks[-1]:
            return shift._replace(open=True)
        if seen.is_bound:  # the suite's own bound needs no test
            return shift
    return _NO_SHIFT


def _stated_in_baseline(entry: BaselineEntry, median: float) -> list[float]:
    if not entry.confidences or entry.live_confidence is not None:
        return [median] * entry.draws
    return [float(value) for value, count in entry.confidences.items() for _ in range(count)]


def _median_shifts(fixture: Fixture, before: float | None, now: float) -> Iterator[_MedianShift]:
    if before is not None and confidence_moved(before, now):
        rose = now > before

        def is_as_before(value: float) -> bool:
            return not (confidence_moved(before, value) and (value > before) == rose)

        reason = Reason("confidence_moved", fixture.id, {"before": before, "now": now, "new": True})
        remark = Remark(reason, f"median confidence moved from {before:g} to {now:g}")
        yield _MedianShift(remark, is_new=True, is_bound=False, is_as_before=is_as_before)
    low, high = fixture.min_confidence, fixture.max_confidence
    if low is not None and now < low:
        is_new = before is None or before >= low
        remark = _out_of_bounds(fixture, now, "minimum", low, is_new)
        yield _MedianShift(remark, is_new, is_bound=True, is_as_before=lambda value: value >= low)
    elif high is not None and now > high:
        is_new = before is None or before <= high
        remark = _out_of_bounds(fixture, now, "maximum", high, is_new)
        yield _MedianShift(remark, is_new, is_bound=True, is_as_before=lambda value: value <= high)


def _out_of_bounds(fixture: Fixture, now: float, bound: str, limit: float, is_new: bool) -> Remark:
    side = "under" if now < limit else "over"
    known = "" if is_new else ", as in the baseline"
    evidence = {"now": now, bound: limit, "new": is_new}
    text = f"median confidence {now:g} is {side} its {bound}, {limit:g}{known}"
    return Remark(Reason("confidence_out_of_bounds", fixture.id, evidence), text)


def _status_of(fall: Fall) -> Status:
    return _BLOCKING.get(fall.basis, Status.REGRESSION)


def gravest(falls: Sequence[Fall]) -> list[Fall]:
    """Returns those of one case's falls that give it its status. The others follow from them."""
    if not falls:
        return []
    status = min(map(_status_of, falls), key=_RANKS.__getitem__)
    return [fall for fall in falls if _status_of(fall) is status]


def worth_saying(falls: Sequence[Fall]) -> list[Fall]:
    """Returns one case's falls without that of its pin, if a wrong path already explains it."""
    others = [fall.tries.now for fall in falls if fall.tries and fall.subject.check != PIN]
    return [
        fall
        for fall in falls
        if fall.subject.check != PIN or not (fall.tries and fall.tries.now in others)
    ]


def case_result(
    gate: Gate, case: Fixture, draws: Draws, falls: Sequence[Fall], suspects: Sequence[str]
) -> FixtureResult:
    """Returns a case's result. `falls` are those of its own passes, and `suspects` its checks
    that may have fallen."""
    counted = counted_draws(gate, case, draws.candidate[case.id])
    entry = gate.recorded(case)
    count = Count.of([draw.passed for draw in counted])
    fell = {fall.subject.check for fall in falls if fall.is_regression}
    checks = {}
    for name in case.scored:
        now = Count.of([draw.holds(name) for draw in counted])
        broken = {} if now.passing else broken_rules(name, counted)
        checks[name] = CheckResult(now, gate.base(case, name), name in fell, broken)
    result = FixtureResult(
        case.id,
        Status.PASS,
        draws=len(counted),
        passes=count.passes,
        errors=len(counted) - count.draws,
        expected=case.expected,
        baseline=entry.count if entry else None,
        path=commonest([draw.path for draw in counted]),
        baseline_path=_baseline_path(entry),
        confidence=median_confidence(counted),
        baseline_confidence=entry.reference_confidence if entry else None,
        checks=checks,
        tags=case.tags,
        rationale=case.rationale,
        fingerprint=case.fingerprint,
        control=_control_count(draws.control.get(case.id)),
        dataset=case.dataset_name,
        label=case.label,
    )
    if blocking := gravest(falls):
        return replace(
            result,
            status=_status_of(blocking[0]),
            reasons=tuple(dict.fromkeys(fall.text for fall in worth_saying(blocking))),
            structured_reasons=tuple(fall.reason for fall in blocking),
            cause=cause_of_all(fall for fall in blocking if fall.cause),
        )
    if errors := [draw.error for draw in counted if draw.error is not None]:
        remark = fault_remark("error", case, errors, len(counted))
        return _with_status(result, Status.ERROR, [remark])
    if case.dataset:
        return _row_result(gate, case, counted, result)
    return _fixture_result(gate, case, counted, result, suspects)


def _control_count(draws: Sequence[Draw] | None) -> Count | None:
    """Returns None if no control draw brought an answer."""
    if not draws:
        return None
    count = Count.of(draw.passed for draw in draws)
    return count if count.draws else None


def skipped_result(fixture: Fixture) -> FixtureResult:
    reason = Reason("skipped", fixture.id, {"models": list(fixture.models)})
    remark = Remark(reason, f"it needs the model {' or '.join(fixture.models)}")
    result = FixtureResult(fixture.id, Status.SKIPPED, tags=fixture.tags)
    return _with_status(result, Status.SKIPPED, [remark])


def _with_status(result: FixtureResult, status: Status, remarks: Sequence[Remark]) -> FixtureResult:
    if status is result.status and not remarks:
        return result
    return replace(
        result,
        status=status,
        reasons=tuple(dict.fromkeys(remark.text for remark in remarks if remark.text)),
        structured_reasons=tuple(remark.reason for remark in remarks),
    )


def _missed_checks(case: Fixture, result: FixtureResult) -> list[str]:
    counts = {name: result.checks[name].now for name in case.gating}
    return [name for name, now in counts.items() if now.passes < now.draws]


def _remarks_on(
    kind: str,
    gate: Gate,
    case: Fixture,
    draws: Sequence[Draw],
    result: FixtureResult,
    checks: Sequence[str],
) -> list[Remark]:
    """Returns a remark on each check. A wrong path also misses the pin, which then gets no text."""
    others = [result.checks[name].now for name in checks if name != PIN]
    remarks = []
    for name in checks:
        remark = check_remark(kind, gate, case, draws, name)
        if name == PIN and result.checks[PIN].now in others:
            remark = remark._replace(text="")
        elif kind == "fallen":
            remark = remark._replace(text=f"{remark.text}. Only its score can block")
        remarks.append(remark)
    return remarks


def _row_result(
    gate: Gate, row: Fixture, draws: Sequence[Draw], result: FixtureResult
) -> FixtureResult:
    """Returns the result of a row that neither blocks nor has an error."""
    now = Count(result.passes, result.draws)
    if now.passes == now.draws and (result.baseline is None or result.baseline.passing):
        return result
    remarks = _remarks_on("missed", gate, row, draws, result, _missed_checks(row, result))
    if result.baseline:
        pair = Pair(result.baseline, now)
        if pair.lost or pair.gained:
            status = Status.LOST if pair.lost else Status.GAINED
            return replace(_with_status(result, status, remarks), excerpt=_excerpt(row.input))
    if now.passes == now.draws:
        return result
    status = Status.MISSED if 2 * now.passes < now.draws else Status.UNSTABLE
    return _with_status(result, status, remarks)


def _excerpt(input: Any) -> str:
    """Returns the start of an input. It is redacted first, as a cut could leave half a secret."""
    values: list[Any] = list(input.values()) if isinstance(input, dict) else [input]
    parts = []
    for value in values:
        shown = value[-1].get("content") if are_messages(value) else value
        parts.append(str(shown))
    text = " | ".join(parts)
    return shorten(" ".join(redact(text).split()), 120)


def _fixture_result(
    gate: Gate,
    fixture: Fixture,
    draws: Sequence[Draw],
    result: FixtureResult,
    suspects: Sequence[str],
) -> FixtureResult:
    """Returns the result of a fixture that neither blocks nor has an error."""
    status, remarks = _status_by_passes(gate, fixture, draws, result)
    shift = confidence_shift(gate, fixture, draws)
    if shift.remark and Count(result.passes, result.draws).passing:
        if status in (Status.PASS, Status.UNSTABLE):
            status, remarks = Status.CONFIDENCE_SHIFT, []
        remarks.append(shift.remark)
    for name in suspects:
        reason = Reason("suspect", fixture.id, {"check": name, "draws": len(draws)})
        text = f"{name} may have fallen, but {len(draws)} tries could not show it for sure"
        remarks.append(Remark(reason, text))
    result = _with_status(result, status, remarks)
    if suspects or (status is Status.CONFIDENCE_SHIFT and shift.is_new):
        return replace(result, suspect=bool(suspects), needs_approval=True)
    return result


def _status_by_passes(
    gate: Gate, fixture: Fixture, draws: Sequence[Draw], result: FixtureResult
) -> tuple[Status, list[Remark]]:
    entry = gate.recorded(fixture)
    if result.passes == result.draws and (entry is None or entry.flawless):
        return Status.PASS, []
    missed = _missed_checks(fixture, result)
    allowed = [name for name in missed if name in gate.judged_by_score]
    if fallen := [name for name in allowed if _is_lower(gate, result.checks[name])]:
        return Status.FALLEN, _remarks_on("fallen", gate, fixture, draws, result, fallen)
    remarks = _remarks_on("missed", gate, fixture, draws, result, missed)
    violations = [draw.violation for draw in draws if draw.violation]
    if violations and not remarks:
        remarks = [fault_remark("tolerated_violation", fixture, violations, len(draws))]
    before = _worst_count(fixture, entry) if entry else None
    if before and not before.passing:
        if not Count(result.passes, result.draws).passing:
            return Status.KNOWN_FAILURE, remarks
        reason = Reason("fixed", fixture.id, {"baseline": before.pair})
        text = f"it passes now; the baseline passed {tries_text(before)}"
        return Status.FIXED, [Remark(reason, text)]
    if result.passes == result.draws:
        return Status.PASS, []
    for name in allowed:
        reason = Reason("judged_by_score", fixture.id, {"check": name})
        remarks.append(Remark(reason, f"{name} is judged by its score"))
    return Status.UNSTABLE, remarks


def _is_lower(gate: Gate, check: CheckResult) -> bool:
    """Whether a check went from passing to failing; beyond chance, where that can be tested."""
    base, now = check.baseline, check.now
    if base is None or not base.passing or now.passing:
        return False
    if gate.draws != "auto" or base.draws < TESTABLE_DRAWS:
        return True
    return p_value_of_fall(base, now) <= _FALLEN


def _worst_count(fixture: Fixture, entry: BaselineEntry) -> Count:
    """Returns the first failing count of the entry or its gating checks, or else the entry's own.
    That one leaves out the checks that `baseline --new` added later."""
    counts = [entry.checks[name] for name in fixture.gating if name in entry.checks]
    return next((count for count in (entry.count, *counts) if not count.passing), entry.count)


def _baseline_path(entry: BaselineEntry | None) -> str | None:
    """Returns the pinned path, or else the commonest."""
    if entry is None:
        return None
    return entry.pin or max(sorted(entry.paths), key=entry.paths.__getitem__, default=None)
