"""From one fixture's draws to its status."""

from collections.abc import Sequence

from cleargate.gate.entries import commonest, median_confidence
from cleargate.gate.result import CheckResult, FixtureResult, Status
from cleargate.gate.rules import Gate
from cleargate.gate.sequential import Finding
from cleargate.model.answer import Draw
from cleargate.model.baseline import BaselineEntry, Count, exact
from cleargate.suite.fixture import PIN, Fixture

CONFIDENCE_MOVE = exact(0.10)


def findings(gate: Gate, fixture: Fixture, draws: Sequence[Draw]) -> dict[str, Finding]:
    """The gating checks that did not simply hold. An error is given the benefit of the doubt."""
    found: dict[str, Finding] = {}
    for name in () if all(draw.passed for draw in draws) else fixture.gating:
        outcomes = [draw.holds(name) is not False for draw in draws]
        if all(outcomes):
            continue
        base = gate.base(fixture, name)
        if base and base.passes and name in gate.tested[fixture.id]:
            finding = gate.sequential.finding(base, outcomes)
        else:
            watched = base is None or (base.passing and name not in gate.allowed)
            finding = Finding.FELL if watched and not Count.of(outcomes).passing else Finding.HELD
        if finding is not Finding.HELD:
            found[name] = finding
    return found


def can_draw(gate: Gate, fixture: Fixture, draws: Sequence[Draw]) -> bool:
    """False once more draws could not change the fixture's status, or would add to an outage."""
    intolerable = not gate.spec.contract_allowance
    return all(
        draw.passed or not (draw.error or (draw.violation and intolerable)) for draw in draws
    ) and not _critical_failures(fixture, draws)


def fixture_result(
    gate: Gate, fixture: Fixture, draws: Sequence[Draw], violations_block: bool
) -> FixtureResult:
    entry = gate.entries.get(fixture.id)
    found = findings(gate, fixture, draws)
    names = dict.fromkeys([*(check.name for check in fixture.checks), *fixture.gating])
    checks = {
        name: CheckResult(
            Count.of([draw.holds(name) for draw in draws]),
            entry.checks.get(name) if entry else None,
            found.get(name) is Finding.FELL,
        )
        for name in names
    }
    confidence = median_confidence(draws)
    shift, new_shift = _confidence_shift(fixture, entry, confidence)
    status, reasons = _status(gate, fixture, draws, checks, violations_block, bool(shift))
    suspects = [name for name, finding in found.items() if finding is Finding.SUSPECT]
    count = Count.of([draw.passed for draw in draws])
    open_to_approval = not status.blocks and status is not Status.ERROR
    if open_to_approval:
        reasons += [shift] if shift and count.passing else []
        reasons += [f"{name} is still suspect after {len(draws)} draws" for name in suspects]
    return FixtureResult(
        fixture.id,
        status,
        draws=len(draws),
        passes=count.passes,
        errors=len(draws) - count.draws,
        reasons=tuple(dict.fromkeys(reasons)),
        expected=fixture.expected,
        baseline=entry.count if entry else None,
        path=commonest(draw.path for draw in draws),
        baseline_path=_baseline_path(entry),
        confidence=confidence,
        baseline_confidence=entry.confidence if entry else None,
        checks=checks,
        suspect=open_to_approval and bool(suspects),
        needs_approval=open_to_approval
        and (bool(suspects) or (status is Status.CONFIDENCE_SHIFT and new_shift)),
        tags=fixture.tags,
        rationale=fixture.rationale,
        fingerprint=fixture.fingerprint,
    )


def _status(
    gate: Gate,
    fixture: Fixture,
    draws: Sequence[Draw],
    checks: dict[str, CheckResult],
    violations_block: bool,
    shifted: bool,
) -> tuple[Status, list[str]]:
    entry = gate.entries.get(fixture.id)
    if violations_block and (broke := [draw.violation for draw in draws if draw.violation]):
        return Status.CONTRACT_VIOLATION, [broke[0] + _among(len(broke), len(draws))]
    if critical := _critical_failures(fixture, draws):
        return Status.CRITICAL_FAILURE, _explained(critical, draws, checks)
    if fell := [name for name, check in checks.items() if check.fell]:
        return Status.REGRESSION, _explained(fell, draws, checks)
    missed = [name for name in fixture.gating if checks[name].now.passes < checks[name].now.draws]
    reasons = _explained(missed, draws, checks) or [d.violation for d in draws if d.violation]
    passing = Count.of([draw.passed is not False for draw in draws]).passing
    if entry is None and not passing:
        return Status.REGRESSION, reasons
    if errors := [draw.error for draw in draws if draw.error is not None]:
        return Status.ERROR, [errors[0] + _among(len(errors), len(draws))]
    if entry and not (before := _worst_count(fixture, entry)).passing:
        if passing:
            return Status.FIXED, [f"passed {before} in the baseline, and passes now"]
        return Status.KNOWN_FAILURE, reasons
    if passing and shifted:
        return Status.CONFIDENCE_SHIFT, []
    if not all(draw.passed for draw in draws):
        allowed = [f"{name} is judged by its score" for name in missed if name in gate.allowed]
        return Status.UNSTABLE, reasons + allowed
    return Status.PASS, []


def _worst_count(fixture: Fixture, entry: BaselineEntry) -> Count:
    """The entry's own count leaves out the checks that `baseline --new` added later."""
    counts = [entry.checks[name] for name in fixture.gating if name in entry.checks]
    return next((count for count in (entry.count, *counts) if not count.passing), entry.count)


def _critical_failures(fixture: Fixture, draws: Sequence[Draw]) -> list[str]:
    names = fixture.gating if fixture.critical else [c.name for c in fixture.checks if c.critical]
    return [name for name in names if any(draw.holds(name) is False for draw in draws)]


def _explained(
    names: Sequence[str], draws: Sequence[Draw], checks: dict[str, CheckResult]
) -> list[str]:
    """For each check, its commonest reason and the evidence."""
    reasons = []
    for name in names:
        check = checks[name]
        if name == PIN and any(checks[one].now == check.now for one in names if one != PIN):
            continue  # a wrong path also leaves the pin; that is said once
        why = commonest(draw.outcomes[name].reason for draw in draws if draw.holds(name) is False)
        evidence = f"passed {check.now}, with no baseline"
        if check.baseline:
            evidence = f"passed {check.baseline}, now {check.now}"
        named = why if why and (name in why or name == "answer") else f"{name}: {why}"
        reasons.append(f"{named}; {evidence}")
    return reasons


def _among(count: int, draws: int) -> str:
    return f" ({count} of {draws} draws)" if draws > 1 else ""


def _confidence_shift(
    fixture: Fixture, entry: BaselineEntry | None, now: float | None
) -> tuple[str | None, bool]:
    """The reason, and whether the baseline was free of it."""
    before = entry.confidence if entry else None
    if now is None:
        return None, False
    if before is not None and now != before and abs(exact(now) - exact(before)) > CONFIDENCE_MOVE:
        return f"median confidence moved from {before:g} to {now:g}", True
    low, high = fixture.min_confidence, fixture.max_confidence
    if low is not None and now < low:
        new, reason = before is None or before >= low, f"under its minimum, {low:g}"
    elif high is not None and now > high:
        new, reason = before is None or before <= high, f"over its maximum, {high:g}"
    else:
        return None, False
    return f"median confidence {now:g} is {reason}{'' if new else ', as in the baseline'}", new


def _baseline_path(entry: BaselineEntry | None) -> str | None:
    if entry is None:
        return None
    return entry.pin or min(entry.paths, key=lambda path: (-entry.paths[path], path), default=None)
