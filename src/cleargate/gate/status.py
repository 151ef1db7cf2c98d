"""From one case's draws and falls to its status, with the reasons for it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from cleargate.gate.confidence import confidence_shift
from cleargate.gate.draws import Draws
from cleargate.gate.entries import broken_rules, commonest, median_confidence
from cleargate.gate.misses import Remark, check_remark, fault_remark, tries_text
from cleargate.gate.paired import Pair
from cleargate.gate.repeats import counted_draws
from cleargate.gate.result import CheckResult, FixtureResult, Status
from cleargate.gate.rules import TESTABLE_DRAWS, Gate
from cleargate.gate.stats import chance_of_fall
from cleargate.model.answer import Draw
from cleargate.model.baseline import BaselineEntry, Count
from cleargate.model.fall import Fall, cause_of_all
from cleargate.model.reason import Reason
from cleargate.model.text import shorten
from cleargate.redaction import redact
from cleargate.suite.fixture import PIN, Fixture
from cleargate.suite.prompt import are_messages

_FALLEN = 0.01  # the p-value under which a check that cannot block is shown as fallen
_BLOCKING = {"contract": Status.CONTRACT_VIOLATION, "critical": Status.CRITICAL_FAILURE}
_RANKS = {status: rank for rank, status in enumerate(Status)}


def _status_of(fall: Fall) -> Status:
    return _BLOCKING.get(fall.basis, Status.REGRESSION)


def gravest(falls: Sequence[Fall]) -> list[Fall]:
    """Returns those of one case's falls that give it its status. The others follow from them."""
    status = min(map(_status_of, falls), key=_RANKS.__getitem__, default=None)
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
    """`falls` are those of its own passes, and `suspects` its checks that may have fallen."""
    own = counted_draws(gate, case, draws.candidate[case.id])
    entry = gate.recorded(case)
    count = Count.of([draw.passed for draw in own])
    control = Count.of([draw.passed for draw in draws.control.get(case.id, ())])
    fell = {fall.subject.check for fall in falls if fall.is_regression}
    checks = {}
    for name in case.scored:
        now = Count.of([draw.holds(name) for draw in own])
        broken = {} if now.passing else broken_rules(name, own)
        checks[name] = CheckResult(now, gate.base(case, name), name in fell, broken)
    result = FixtureResult(
        case.id,
        Status.PASS,
        draws=len(own),
        passes=count.passes,
        errors=len(own) - count.draws,
        expected=case.expected,
        baseline=entry.count if entry else None,
        path=commonest(draw.path for draw in own),
        baseline_path=_baseline_path(entry),
        confidence=median_confidence(own),
        baseline_confidence=entry.reference_confidence if entry else None,
        checks=checks,
        tags=case.tags,
        rationale=case.rationale,
        fingerprint=case.fingerprint,
        control=control if control.draws else None,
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
    if errors := [draw.error for draw in own if draw.error is not None]:
        return _with(result, Status.ERROR, [fault_remark("error", case, errors, len(own))])
    if case.dataset:
        return _of_row(gate, case, own, result)
    return _of_fixture(gate, case, own, result, suspects)


def skipped_result(fixture: Fixture) -> FixtureResult:
    reason = Reason("skipped", fixture.id, {"models": list(fixture.models)})
    remark = Remark(reason, f"it needs the model {' or '.join(fixture.models)}")
    result = FixtureResult(fixture.id, Status.SKIPPED, tags=fixture.tags)
    return _with(result, Status.SKIPPED, [remark])


def _with(result: FixtureResult, status: Status, remarks: Sequence[Remark]) -> FixtureResult:
    if status is result.status and not remarks:
        return result
    return replace(
        result,
        status=status,
        reasons=tuple(dict.fromkeys(remark.text for remark in remarks if remark.text)),
        structured_reasons=tuple(remark.reason for remark in remarks),
    )


def _missed(case: Fixture, result: FixtureResult) -> list[str]:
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
    """A wrong path also leaves the pin, which is not worth a sentence of its own."""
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


def _of_row(
    gate: Gate, row: Fixture, draws: Sequence[Draw], result: FixtureResult
) -> FixtureResult:
    """No miss of a row blocks by itself."""
    now = Count(result.passes, result.draws)
    remarks = _remarks_on("missed", gate, row, draws, result, _missed(row, result))
    pair = Pair(result.baseline, now) if result.baseline else None
    if pair and (pair.lost or pair.gained):
        moved = _with(result, Status.LOST if pair.lost else Status.GAINED, remarks)
        return replace(moved, excerpt=_excerpt(row.input))
    if now.passes == now.draws:
        return result
    return _with(result, Status.MISSED if 2 * now.passes < now.draws else Status.UNSTABLE, remarks)


def _excerpt(input: Any) -> str:
    """Redacted before it is cut, which could leave half a secret."""
    values: list[Any] = list(input.values()) if isinstance(input, dict) else [input]
    said = (value[-1].get("content") if are_messages(value) else value for value in values)
    text = " | ".join(map(str, said))
    return shorten(" ".join(redact(text).split()), 120)


def _of_fixture(
    gate: Gate,
    fixture: Fixture,
    draws: Sequence[Draw],
    result: FixtureResult,
    suspects: Sequence[str],
) -> FixtureResult:
    """Returns the result of a fixture that neither blocks nor has an error."""
    status, remarks = _by_passes(gate, fixture, draws, result)
    shift = confidence_shift(gate, fixture, draws)
    if shift.remark and Count(result.passes, result.draws).passing:
        if status in (Status.PASS, Status.UNSTABLE):
            status, remarks = Status.CONFIDENCE_SHIFT, []
        remarks.append(shift.remark)
    for name in suspects:
        reason = Reason("suspect", fixture.id, {"check": name, "draws": len(draws)})
        text = f"{name} may have fallen, but {len(draws)} tries could not show it for sure"
        remarks.append(Remark(reason, text))
    result = _with(result, status, remarks)
    if suspects or (status is Status.CONFIDENCE_SHIFT and shift.is_new):
        return replace(result, suspect=bool(suspects), needs_approval=True)
    return result


def _by_passes(
    gate: Gate, fixture: Fixture, draws: Sequence[Draw], result: FixtureResult
) -> tuple[Status, list[Remark]]:
    missed = _missed(fixture, result)
    allowed = [name for name in missed if name in gate.allowed]
    if fallen := [name for name in allowed if _is_lower(gate, result.checks[name])]:
        return Status.FALLEN, _remarks_on("fallen", gate, fixture, draws, result, fallen)
    remarks = _remarks_on("missed", gate, fixture, draws, result, missed)
    violations = [draw.violation for draw in draws if draw.violation]
    if violations and not remarks:
        remarks = [fault_remark("tolerated_violation", fixture, violations, len(draws))]
    entry = gate.recorded(fixture)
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
    base, now = check.baseline, check.now
    if base is None or not base.passing or now.passing:
        return False
    if gate.draws != "auto" or base.draws < TESTABLE_DRAWS:
        return True
    return chance_of_fall(base, now) <= _FALLEN


def _worst_count(fixture: Fixture, entry: BaselineEntry) -> Count:
    """The entry's own count leaves out the checks that `baseline --new` added later."""
    counts = [entry.checks[name] for name in fixture.gating if name in entry.checks]
    return next((count for count in (entry.count, *counts) if not count.passing), entry.count)


def _baseline_path(entry: BaselineEntry | None) -> str | None:
    if entry is None:
        return None
    return entry.pin or min(entry.paths, key=lambda path: (-entry.paths[path], path), default=None)
