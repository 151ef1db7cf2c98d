"""From one fixture's draws to its status, with the reasons for it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cleargate.gate.entries import (
    EVERY_RULE,
    broken_rules,
    commonest,
    median_confidence,
    rule_count,
    rules_broken_by,
)
from cleargate.gate.result import CheckResult, FixtureResult, Status
from cleargate.gate.rules import Gate
from cleargate.gate.sequential import Finding
from cleargate.model.answer import Draw
from cleargate.model.baseline import BaselineEntry, Count, exact
from cleargate.model.reason import Reason, ReasonKind
from cleargate.suite.fixture import Fixture

CONFIDENCE_MOVE = exact(0.10)


class _Series(NamedTuple):
    """A check's outcomes, or those of one of its rules. An error counts as a pass."""

    rule: str | None
    base: Count | None
    outcomes: list[bool]


def findings(gate: Gate, fixture: Fixture, draws: Sequence[Draw]) -> dict[str, Finding]:
    """The gating checks that did not simply hold."""
    return {name: finding for name, (finding, _) in _findings(gate, fixture, draws).items()}


def _findings(
    gate: Gate, fixture: Fixture, draws: Sequence[Draw]
) -> dict[str, tuple[Finding, _Series]]:
    found = {}
    for name in () if all(draw.passed for draw in draws) else fixture.gating:
        each = [
            (_test(gate, fixture, name, one), one) for one in _series(gate, fixture, name, draws)
        ]
        worst = max(each, key=lambda pair: pair[0])
        if worst[0] is not Finding.HELD:
            found[name] = worst
    return found


def _series(gate: Gate, fixture: Fixture, name: str, draws: Sequence[Draw]) -> Iterator[_Series]:
    """The whole check, then, if it is a known failure, each rule that used to hold."""
    base = gate.base(fixture, name)
    yield _Series(None, base, [draw.holds(name) is not False for draw in draws])
    if base and (known := gate.entries[fixture.id].broken_rules.get(name)):
        broken = [set(rules_broken_by(draw, name)) for draw in draws]
        for rule in sorted(set().union(*broken) - {EVERY_RULE}):
            if (held := rule_count(known, rule, base.draws)).passing:
                yield _Series(rule, held, [one.isdisjoint({rule, EVERY_RULE}) for one in broken])


def _test(gate: Gate, fixture: Fixture, name: str, series: _Series) -> Finding:
    _, base, outcomes = series
    if all(outcomes):
        return Finding.HELD
    if base and base.passes and name in gate.tested[fixture.id]:
        return gate.sequential.finding(base, outcomes)
    must_pass = base is None or (base.passing and name not in gate.allowed)
    return Finding.FELL if must_pass and not Count.of(outcomes).passing else Finding.HELD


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
    found = _findings(gate, fixture, draws)
    fell = {name: series for name, (finding, series) in found.items() if finding is Finding.FELL}
    checks = {}
    for name in dict.fromkeys([*(check.name for check in fixture.checks), *fixture.gating]):
        now = Count.of([draw.holds(name) for draw in draws])
        broken = {} if now.passing else broken_rules(name, draws)
        checks[name] = CheckResult(now, gate.base(fixture, name), name in fell, broken)
    confidence = median_confidence(draws)
    shift = _confidence_shift(fixture, entry, confidence)
    status, reasons = _status(gate, fixture, draws, checks, fell, violations_block)
    count = Count.of([draw.passed for draw in draws])
    suspects = []
    if not status.blocks and status is not Status.ERROR:
        if shift and count.passing:
            if status in (Status.PASS, Status.UNSTABLE):
                status, reasons = Status.CONFIDENCE_SHIFT, []
            reasons.append(shift)
        suspects = [name for name, (finding, _) in found.items() if finding is Finding.SUSPECT]
        reasons += [
            Reason("suspect", fixture.id, {"check": n, "draws": len(draws)}) for n in suspects
        ]
    shifted = status is Status.CONFIDENCE_SHIFT and shift and shift.evidence["new"]
    return FixtureResult(
        fixture.id,
        status,
        draws=len(draws),
        passes=count.passes,
        errors=len(draws) - count.draws,
        expected=fixture.expected,
        baseline=entry.count if entry else None,
        path=commonest(draw.path for draw in draws),
        baseline_path=_baseline_path(entry),
        confidence=confidence,
        baseline_confidence=entry.reference_confidence if entry else None,
        checks=checks,
        suspect=bool(suspects),
        needs_approval=bool(suspects or shifted),
        tags=fixture.tags,
        rationale=fixture.rationale,
        fingerprint=fixture.fingerprint,
        structured_reasons=tuple(reasons),
    )


def _status(
    gate: Gate,
    fixture: Fixture,
    draws: Sequence[Draw],
    checks: dict[str, CheckResult],
    fell: dict[str, _Series],
    violations_block: bool,
) -> tuple[Status, list[Reason]]:
    id, entry = fixture.id, gate.entries.get(fixture.id)

    def among(kind: ReasonKind, whys: list[str]) -> list[Reason]:
        return [Reason(kind, id, {"why": whys[0], "count": len(whys), "draws": len(draws)})]

    def of_check(kind: ReasonKind, name: str) -> Reason:
        now, base = checks[name].now, checks[name].baseline
        failed = [draw.outcomes[name] for draw in draws if draw.holds(name) is False]
        rule = fell[name].rule if name in fell else None
        whys = [one.broken.get(rule) if rule else one.reason for one in failed]
        if rule:
            now, base = Count.of(fell[name].outcomes), fell[name].base
        evidence = {"check": name, "why": commonest(whys), "now": now.pair}
        return Reason(kind, id, evidence | {"baseline": base and base.pair, "rule": rule})

    violations = [draw.violation for draw in draws if draw.violation]
    if violations and violations_block:
        return Status.CONTRACT_VIOLATION, among("contract_violation", violations)
    if critical := _critical_failures(fixture, draws):
        return Status.CRITICAL_FAILURE, [of_check("critical_failure", name) for name in critical]
    if fell:
        return Status.REGRESSION, [of_check("regression", name) for name in fell]
    missed = [name for name in fixture.gating if checks[name].now.passes < checks[name].now.draws]
    passing = Count.of([draw.passed is not False for draw in draws]).passing
    if entry is None and not passing:
        reasons = [of_check("regression", name) for name in missed]
        return Status.REGRESSION, reasons or among("contract_violation", violations)
    if errors := [draw.error for draw in draws if draw.error is not None]:
        return Status.ERROR, among("error", errors)
    reasons = [of_check("missed", name) for name in missed]
    if violations and not reasons:
        reasons = among("tolerated_violation", violations)
    if entry and not (before := _worst_count(fixture, entry)).passing:
        if passing:
            return Status.FIXED, [Reason("fixed", id, {"baseline": before.pair})]
        return Status.KNOWN_FAILURE, reasons
    if all(draw.passed for draw in draws):
        return Status.PASS, []
    allowed = [name for name in missed if name in gate.allowed]
    return Status.UNSTABLE, reasons + [Reason("judged_by_score", id, {"check": n}) for n in allowed]


def _worst_count(fixture: Fixture, entry: BaselineEntry) -> Count:
    """The entry's own count leaves out the checks that `baseline --new` added later."""
    counts = [entry.checks[name] for name in fixture.gating if name in entry.checks]
    return next((count for count in (entry.count, *counts) if not count.passing), entry.count)


def _critical_failures(fixture: Fixture, draws: Sequence[Draw]) -> list[str]:
    names = fixture.gating if fixture.critical else [c.name for c in fixture.checks if c.critical]
    return [
        name for name in dict.fromkeys(names) if any(draw.holds(name) is False for draw in draws)
    ]


def confidence_moved(before: float | None, now: float | None) -> bool:
    if before is None or now is None or now == before:
        return False
    return abs(exact(now) - exact(before)) > CONFIDENCE_MOVE


def _confidence_shift(
    fixture: Fixture, entry: BaselineEntry | None, now: float | None
) -> Reason | None:
    """Its evidence says whether it is `new`, or the baseline had it too."""
    before = entry.reference_confidence if entry else None
    if now is None:
        return None
    if confidence_moved(before, now):
        return Reason("confidence_moved", fixture.id, {"before": before, "now": now, "new": True})
    low, high = fixture.min_confidence, fixture.max_confidence
    if low is not None and now < low:
        evidence = {"minimum": low, "new": before is None or before >= low}
    elif high is not None and now > high:
        evidence = {"maximum": high, "new": before is None or before <= high}
    else:
        return None
    return Reason("confidence_out_of_bounds", fixture.id, {"now": now, **evidence})


def _baseline_path(entry: BaselineEntry | None) -> str | None:
    if entry is None:
        return None
    return entry.pin or min(entry.paths, key=lambda path: (-entry.paths[path], path), default=None)
