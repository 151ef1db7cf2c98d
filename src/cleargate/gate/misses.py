"""Describes the tries of one case that missed a check, broke the contract or had an error."""

from collections.abc import Sequence
from typing import NamedTuple

from cleargate.gate.entries import commonest
from cleargate.gate.rules import Gate
from cleargate.gate.stats import chance_of_fall
from cleargate.model.answer import Draw
from cleargate.model.baseline import Count
from cleargate.model.fall import Basis, Fall, Tries
from cleargate.model.reason import Reason
from cleargate.model.subject import Subject
from cleargate.suite.fixture import PIN, Fixture


class Remark(NamedTuple):
    """Something about one case that does not block, as it is stored and as a clause."""

    reason: Reason
    text: str


def check_fall(
    gate: Gate, fixture: Fixture, draws: Sequence[Draw], check: str, tries: Tries, basis: Basis
) -> Fall:
    """Returns the fall of a case that blocks for missing a check."""
    why = _commonest_miss(draws, check, tries.rule)
    base = tries.baseline
    return Fall(
        "critical_failure" if basis == "critical" else "regression",
        Subject("fixture", fixture.id, check, fixture.id, fixture.dataset_name),
        basis,
        _miss_text(check, why, tries, at_best=gate.at_best),
        before=float(base.rate) if base else None,
        now=float(tries.now.rate),
        share=1 / gate.scope_size(fixture),
        cases=(fixture.id,),
        p_value=chance_of_fall(base, tries.now) if base else None,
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
    return commonest(outcome.broken.get(rule) if rule else outcome.reason for outcome in failed)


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
    return f"{count} {'try' if count.draws == 1 else 'tries'}"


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
    kept = Count(len(draws) - len(violations), len(draws))
    return Fall(
        reason.kind,
        Subject("fixture", fixture.id, None, fixture.id, fixture.dataset_name),
        "contract",
        text,
        before=float(entry.count.rate) if entry else None,
        now=float(kept.rate),
        share=1 / gate.scope_size(fixture),
        cases=(fixture.id,),
        tries=Tries(entry.count if entry else None, kept),
        details=reason.evidence,
    )
