"""From one fixture's draws to its status, with the reasons for it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cleargate.gate.confidence import confidence_shift
from cleargate.gate.control import cause_of, draws_for_cause, level
from cleargate.gate.entries import (
    EVERY_RULE,
    broken_rules,
    commonest,
    median_confidence,
    rule_count,
    rules_broken_by,
)
from cleargate.gate.repeats import distinct
from cleargate.gate.result import CheckResult, FixtureResult, Status
from cleargate.gate.rules import TESTABLE_DRAWS, Gate
from cleargate.gate.sequential import Finding
from cleargate.gate.stats import chance_of_fall
from cleargate.model.answer import Draw
from cleargate.model.baseline import BaselineEntry, Count
from cleargate.model.reason import Cause, Reason, ReasonKind
from cleargate.suite.fixture import Fixture

_FALLEN = 0.01  # the p-value under which a check that cannot block is shown as fallen


class _Series(NamedTuple):
    """A check's outcomes, or those of one of its rules. An error counts as a pass."""

    rule: str | None
    base: Count | None
    outcomes: list[bool]
    control: list[bool | None]
    """Those of the control draws, with None for an error."""


_Findings = dict[str, tuple[Finding, _Series]]


def has_fallen(
    gate: Gate, fixture: Fixture, draws: Sequence[Draw], control: Sequence[Draw]
) -> bool:
    return bool(_with(Finding.FELL, _findings(gate, fixture, draws, control)))


def draws_wanted(
    gate: Gate, fixture: Fixture, draws: Sequence[Draw], control: Sequence[Draw]
) -> tuple[int, int]:
    """How many draws the fixture should have by the next look, and how many control draws."""
    if fixture.id in gate.repeated or not can_draw(gate, fixture, draws):
        return 0, 0
    found, controlled = _findings(gate, fixture, draws, control), _has_control(gate, control)
    if fell := _with(Finding.FELL, found):
        _, base, outcomes, of_control = next(iter(fell.values()))
        if base and controlled:
            return 0, draws_for_cause(base, Count.of(outcomes), of_control)
    elif doubtful := _with(Finding.OPEN, found):
        look = min(one for one in gate.with_control.looks if one > len(draws))
        return look, max(
            level(one.base, look) for one in doubtful.values() if one.base
        ) * controlled
    elif confidence_shift(gate, fixture, draws).open and _count(draws).passing:
        return min(look for look in gate.looks if look > len(draws)), 0
    return 0, 0


def _count(draws: Sequence[Draw]) -> Count:
    return Count.of([draw.passed for draw in draws])


def _has_control(gate: Gate, control: Sequence[Draw]) -> bool:
    """False too if the baseline's version gave only errors, as a retired model does."""
    return gate.controlled and (not control or any(draw.error is None for draw in control))


def _with(finding: Finding, found: _Findings) -> dict[str, _Series]:
    return {name: series for name, (one, series) in found.items() if one is finding}


def _findings(
    gate: Gate, fixture: Fixture, draws: Sequence[Draw], control: Sequence[Draw]
) -> _Findings:
    """The gating checks that did not simply hold."""
    found = {}
    for name in () if all(draw.passed for draw in draws) else fixture.gating:
        each = [
            (_test(gate, fixture, name, one, _has_control(gate, control)), one)
            for one in _series(gate, fixture, name, draws, control)
        ]
        worst = max(each, key=lambda pair: pair[0])
        if worst[0] is not Finding.HELD:
            found[name] = worst
    return found


def _series(
    gate: Gate, fixture: Fixture, name: str, draws: Sequence[Draw], control: Sequence[Draw]
) -> Iterator[_Series]:
    """The whole check, then, if it is a known failure, each rule that used to hold."""
    base = gate.base(fixture, name)
    outcomes = [draw.holds(name) is not False for draw in draws]
    yield _Series(None, base, outcomes, [draw.holds(name) for draw in control])
    if base and (known := gate.entries[fixture.id].broken_rules.get(name)):
        broken = {rule for draw in draws for rule in rules_broken_by(draw, name)}
        for rule in sorted(broken - {EVERY_RULE}):
            if (held := rule_count(known, rule, base.draws)).passing:
                outcomes = [_keeps(draw, name, rule) is not False for draw in draws]
                yield _Series(rule, held, outcomes, [_keeps(one, name, rule) for one in control])


def _keeps(draw: Draw, check: str, rule: str) -> bool | None:
    if draw.holds(check) is None:
        return None
    return {rule, EVERY_RULE}.isdisjoint(rules_broken_by(draw, check))


def _test(gate: Gate, fixture: Fixture, name: str, series: _Series, controlled: bool) -> Finding:
    rule, base, outcomes, control = series
    if all(outcomes):
        return Finding.HELD
    if base and base.passes and name in gate.tested[fixture.id]:
        # The baseline's own counts are always asked, so later runs cannot make a decline the norm.
        found = [gate.sequential.finding(base, outcomes)]
        if rule is None and (later := gate.later.get(fixture.id, {}).get(name)):
            found.append(gate.sequential.finding(base + later, outcomes))
        if controlled:
            found.append(gate.with_control.finding(base, outcomes, control))
        return max(found)
    must_pass = base is None or (base.passing and name not in gate.allowed)
    return Finding.FELL if must_pass and not Count.of(outcomes).passing else Finding.HELD


def _cause(gate: Gate, series: _Series) -> Cause | None:
    if series.base is None:
        return None
    if (control := Count.of(series.control)).draws:
        return cause_of(series.base, Count.of(series.outcomes), control)
    return "MODEL" if gate.unchanged else None


def can_draw(gate: Gate, fixture: Fixture, draws: Sequence[Draw]) -> bool:
    """False once more draws could not change the fixture's status, or would add to an outage."""
    intolerable = not gate.spec.contract_allowance
    return all(
        draw.passed or not (draw.error or (draw.violation and intolerable)) for draw in draws
    ) and not _critical_failures(fixture, draws)


def fixture_result(
    gate: Gate,
    fixture: Fixture,
    draws: Sequence[Draw],
    violations_block: bool,
    control: Sequence[Draw] = (),
) -> FixtureResult:
    entry = gate.entries.get(fixture.id)
    if fixture.id in gate.repeated:
        draws = distinct(draws, by_id=not gate.seeded)
    found = _findings(gate, fixture, draws, control)
    fell = _with(Finding.FELL, found)
    checks = {}
    for name in dict.fromkeys([*(check.name for check in fixture.checks), *fixture.gating]):
        now = Count.of([draw.holds(name) for draw in draws])
        broken = {} if now.passing else broken_rules(name, draws)
        checks[name] = CheckResult(now, gate.base(fixture, name), name in fell, broken)
    confidence = median_confidence(draws)
    shift = confidence_shift(gate, fixture, draws).reason
    status, reasons = _status(gate, fixture, draws, checks, fell, violations_block)
    count = _count(draws)
    suspects = []
    if not status.blocks and status is not Status.ERROR:
        if shift and count.passing:
            if status in (Status.PASS, Status.UNSTABLE):
                status, reasons = Status.CONFIDENCE_SHIFT, []
            reasons.append(shift)
        suspects = list(_with(Finding.SUSPECT, found))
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
        cause=min(filter(None, (one.evidence.get("cause") for one in reasons)), default=None),
        control=_count(control) if _count(control).draws else None,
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
        if kind == "regression" and name in fell and (cause := _cause(gate, fell[name])):
            evidence |= {"cause": cause, "control": Count.of(fell[name].control).pair}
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
    allowed = [name for name in missed if name in gate.allowed]
    if fallen := [name for name in allowed if _is_lower(gate, checks[name])]:
        return Status.FALLEN, [of_check("fallen", name) for name in fallen]
    reasons = [of_check("missed", name) for name in missed]
    if violations and not reasons:
        reasons = among("tolerated_violation", violations)
    if entry and not (before := _worst_count(fixture, entry)).passing:
        if passing:
            return Status.FIXED, [Reason("fixed", id, {"baseline": before.pair})]
        return Status.KNOWN_FAILURE, reasons
    if all(draw.passed for draw in draws):
        return Status.PASS, []
    return Status.UNSTABLE, reasons + [Reason("judged_by_score", id, {"check": n}) for n in allowed]


def _is_lower(gate: Gate, check: CheckResult) -> bool:
    base, now = check.baseline, check.now
    if base is None or not base.passing or now.passing:
        return False
    return (
        gate.draws != "auto" or base.draws < TESTABLE_DRAWS or chance_of_fall(base, now) <= _FALLEN
    )


def _worst_count(fixture: Fixture, entry: BaselineEntry) -> Count:
    """The entry's own count leaves out the checks that `baseline --new` added later."""
    counts = [entry.checks[name] for name in fixture.gating if name in entry.checks]
    return next((count for count in (entry.count, *counts) if not count.passing), entry.count)


def _critical_failures(fixture: Fixture, draws: Sequence[Draw]) -> list[str]:
    names = fixture.gating if fixture.critical else [c.name for c in fixture.checks if c.critical]
    return [
        name for name in dict.fromkeys(names) if any(draw.holds(name) is False for draw in draws)
    ]


def _baseline_path(entry: BaselineEntry | None) -> str | None:
    if entry is None:
        return None
    return entry.pin or min(entry.paths, key=lambda path: (-entry.paths[path], path), default=None)
