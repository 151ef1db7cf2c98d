"""Which failures a run's answers establish, whichever command drew them."""

from collections.abc import Iterator

from cleargate.gate.draws import Drawn
from cleargate.gate.result import FixtureResult, Status, Verdict
from cleargate.gate.rules import cases_of
from cleargate.gate.stats import p_value_of_fall
from cleargate.gate.status import check_fall
from cleargate.model.baseline import Count
from cleargate.model.fall import Basis, Fall, Reason, Tries
from cleargate.model.release import Block, Failure
from cleargate.redaction import redact
from cleargate.runs.baseline_file import usable_entries
from cleargate.runs.plan import Plan
from cleargate.runs.run import Run
from cleargate.suite.spec import DrawCount


def block_of(run: Run, plan: Plan, drawn: Drawn) -> Block | None:
    """Returns None if no failure is established, or the answers are not the target's, and fresh."""
    selection = plan.selection
    if plan.target.setup.scripted or plan.given or selection.calling.rejudge or selection.made_up:
        return None
    by_own_rule = run.draws == plan.suite.spec.gate.draws and run.kind != "compare"
    established = [
        (reason, fall)
        for reason, fall in zip(run.structured_reasons, run.falls, strict=True)
        if _is_established(fall, run, plan, by_own_rule)
    ]
    if not by_own_rule:
        established += ((fall.reason, fall) for fall in _clear_regressions(run, plan, drawn))
    failures = []
    for reason, fall in established:
        fingerprint = plan.fixtures[fall.subject.name].fingerprint if fall.tries else None
        failures.append(Failure(reason, redact(fall.sentence), fingerprint))
    if not failures:
        return None
    return _block(run, failures, plan.is_deployed_as(plan.live))


def _block(run: Run, failures: list[Failure], was_live: bool) -> Block:
    return Block(
        run_id=run.run_id,
        kind=run.kind,
        version=run.prompt_version,
        seen_at=run.started_at,
        identity=run.fingerprints,
        failures=tuple(failures),
        was_live=was_live,
    )


def _is_established(fall: Fall, run: Run, plan: Plan, by_own_rule: bool) -> bool:
    """`by_own_rule` is false if the run made another number of draws than the suite sets."""
    is_whole = by_own_rule and not run.partial
    if fall.is_regression:
        # A baseline's first draws of a fixture are how its failure becomes known.
        return by_own_rule and (run.kind == "run" or fall.is_worse)
    if fall.basis == "critical":
        return True
    if fall.basis == "contract":
        # A share of a few fixtures' draws is not the suite's. Violations are listed by fixture.
        return fall.tries is not None and (is_whole or not plan.gate.spec.contract_allowance)
    if run.baseline is None:
        return False
    if fall.basis == "bounds":
        return is_whole or bool(fall.cases)
    # A test holds for any number of draws, but nothing holds on cases that someone picked.
    cases = cases_of(fall.subject, plan.suite.fixtures)
    saw_all = all(case.id in plan.fixtures for case in cases)
    return saw_all and (by_own_rule or fall.basis == "test")


def _clear_regressions(run: Run, plan: Plan, drawn: Drawn) -> Iterator[Fall]:
    """Yields the regressions that the suite's own rule would find in these draws. Under `--draws`,
    or in a comparison, the gate did not apply that rule."""
    spec, baseline, gate = plan.suite.spec.gate, plan.baseline, plan.gate
    if baseline is None or baseline.fingerprints.contracts != run.fingerprints.contracts:
        return
    entries = usable_entries(
        baseline, gate.standalone_fixtures, run.fingerprints, plan.ledger.deployments
    )
    tests = sum(len(fixture.gating) for fixture in plan.suite.fixtures if not fixture.dataset)
    basis: Basis = "test" if spec.draws == "auto" else "tries"
    for result in run.fixtures:
        if result.id not in entries:
            continue
        fixture = plan.fixtures[result.id]
        for name in fixture.gating:
            base, now = entries[fixture.id].checks.get(name), result.checks[name].now
            if base is None or name in gate.judged_by_score or not now.draws:
                continue
            if _fell_clearly(base, now, spec.draws, spec.false_block_rate / tests):
                yield check_fall(gate, fixture, drawn[fixture.id], name, Tries(base, now), basis)


def _fell_clearly(base: Count, now: Count, draws: DrawCount, alpha: float) -> bool:
    if draws == "auto":
        return p_value_of_fall(base, now) <= alpha
    return now.draws >= draws and base.passing and not now.passing


def block_in_old_run(run: Run, was_live: bool) -> Block | None:
    """Returns the block of a run so old that none was stored: its identity has no named parts."""
    if run.kind != "run" or run.verdict is not Verdict.BLOCKED or run.cannot_ship:
        return None
    failures = [
        Failure(reason, f"{result.id}: {result.reasons[0]}.", result.fingerprint)
        for result in run.fixtures
        if result.status.blocks
        for reason in _old_reasons(result)
    ]
    of_suite = [score.fell or score.under_floor for score in run.scores]
    of_suite += [path.fell for path in run.paths]
    # Such a run has the fall of a field only as a sentence.
    of_suite += [reason for reason in run.reasons if reason.startswith(_OLD_FIELD_SENTENCES)]
    if run.baseline:
        failures += [Failure(Reason("score_fell", run.suite), text) for text in of_suite if text]
    return _block(run, failures, was_live) if failures else None


_OLD_FIELD_SENTENCES = (
    "The field ",
    "The lowest ",
    "The highest ",
    "The bounds on ",
    "The watched ",
)


def _old_reasons(result: FixtureResult) -> Iterator[Reason]:
    if result.status is Status.CONTRACT_VIOLATION:
        yield Reason("contract_violation", result.id, {"count": 1, "draws": result.draws})
        return
    checks = result.checks.items()
    missed = {name: check for name, check in checks if check.now.passes < check.now.draws}
    is_critical = result.status is Status.CRITICAL_FAILURE
    fell = {name: check for name, check in missed.items() if check.fell and not is_critical}
    for name, check in (fell or missed).items():
        base = check.baseline and check.baseline.pair
        evidence = {"check": name, "now": check.now.pair, "baseline": base, "rule": None}
        yield Reason("critical_failure" if is_critical else "regression", result.id, evidence)
