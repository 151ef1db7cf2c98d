"""Which failures a run's answers establish, whichever command drew them."""

from collections.abc import Iterator

from cleargate.gate.result import FixtureResult, Status, Verdict
from cleargate.gate.stats import chance_of_fall
from cleargate.model.baseline import BaselineEntry, Count
from cleargate.model.reason import DATASET_FALLS, OF_FIXTURE, Reason
from cleargate.model.release import Block, Failure
from cleargate.runs.baseline_file import usable_entries
from cleargate.runs.datasets import saw_whole_dataset
from cleargate.runs.plan import Plan
from cleargate.runs.run import Run
from cleargate.runs.sentences import full_sentence

_OF_ONE_DRAW = ("field_out_of_bounds", "field_not_a_number")


def block_of(run: Run, plan: Plan) -> Block | None:
    """None if nothing is established, or if the answers are not the target's own, fresh ones."""
    selection = plan.selection
    if plan.target.setup.scripted or plan.given or selection.calling.rejudge or selection.made_up:
        return None
    fingerprints = {result.id: result.fingerprint for result in run.fixtures}
    failures = tuple(
        Failure(
            one, full_sentence(one), fingerprints[one.subject] if one.kind in OF_FIXTURE else None
        )
        for one in _established(run, plan)
    )
    return _block(run, failures, plan.is_deployed_as(plan.live)) if failures else None


def _block(run: Run, failures: tuple[Failure, ...], was_live: bool) -> Block:
    return Block(
        run_id=run.run_id,
        kind=run.kind,
        version=run.prompt_version,
        seen_at=run.started_at,
        identity=run.fingerprints,
        failures=failures,
        was_live=was_live,
    )


def _established(run: Run, plan: Plan) -> Iterator[Reason]:
    spec = plan.suite.spec.gate
    by_own_rule = run.draws == spec.draws and run.kind != "compare"
    # A share of a few fixtures' draws is not the suite's share.
    whole = by_own_rule and not run.partial
    for reason in run.structured_reasons:
        if reason.kind == "regression":
            is_new = reason.evidence["baseline"] is None
            # A baseline's first draws of a fixture are how its failure becomes known.
            if by_own_rule and (run.kind == "run" or not is_new):
                yield reason
        elif reason.kind == "critical_failure":
            yield reason
        elif reason.kind == "contract_violation":
            if whole or not spec.contract_allowance:
                yield reason
        elif reason.kind == "contract_past_allowance":
            continue  # its violations are listed by fixture
        elif reason.kind == "grade_fell" and not whole:
            # Its test holds for any number of draws, but a part's mean is not the suite's.
            of_suite = reason.evidence["alone"] or not run.partial
            if of_suite and reason.evidence["chance"] <= spec.false_block_rate:
                yield reason
        elif reason.kind in DATASET_FALLS:
            # Its test holds with any number of draws, but not on rows that someone picked.
            if run.kind != "compare" and saw_whole_dataset(plan, reason):
                yield reason
        elif run.baseline and (whole or reason.kind in _OF_ONE_DRAW):
            yield reason
    if not by_own_rule:
        yield from _clear_falls(run, plan)


def _clear_falls(run: Run, plan: Plan) -> Iterator[Reason]:
    """Under `--draws`, or in a comparison, the gate's own test was not applied."""
    spec, baseline = plan.suite.spec.gate, plan.baseline
    if baseline is None or baseline.fingerprints.contracts != run.fingerprints.contracts:
        return
    entries = usable_entries(baseline, plan.gate.fixtures, run.fingerprints, plan.deployments)
    for result in run.fixtures:
        for name, base, now in _counts(result, entries.get(result.id), plan):
            if spec.draws == "auto":
                tests = sum(
                    len(fixture.gating) for fixture in plan.suite.fixtures if not fixture.dataset
                )
                fell = chance_of_fall(base, now) <= spec.false_block_rate / tests
            else:
                fell = now.draws >= spec.draws and base.passing and not now.passing
            if fell:
                said = (one.evidence for one in result.structured_reasons)
                why = next((one.get("why") for one in said if one.get("check") == name), None)
                counts = {"now": now.pair, "baseline": base.pair, "rule": None}
                yield Reason(
                    "regression", result.id, {"check": name, "why": why or "missed", **counts}
                )


def _counts(
    result: FixtureResult, entry: BaselineEntry | None, plan: Plan
) -> Iterator[tuple[str, Count, Count]]:
    """Each check that could regress, with the baseline's count and the run's."""
    for name in plan.fixtures[result.id].gating if entry and not result.dataset else ():
        if (
            entry
            and name in entry.checks
            and name not in plan.gate.allowed
            and result.checks[name].now.draws
        ):
            yield name, entry.checks[name], result.checks[name].now


def block_in_old_run(run: Run, was_live: bool) -> Block | None:
    """A run with no named parts in its identity was stored with no block beside it."""
    if run.kind != "run" or run.verdict is not Verdict.BLOCKED or run.cannot_ship:
        return None
    failures = [
        Failure(reason, f"{result.id}: {result.reasons[0]}.", result.fingerprint)
        for result in run.fixtures
        if result.status.blocks
        for reason in _old_reasons(result)
    ]
    of_suite = [one.fell or one.under_floor for one in run.scores] + [one.fell for one in run.paths]
    # Such a run has the fall of a field only as a sentence.
    of_suite += [one for one in run.reasons if one.startswith(_OLD_FIELD_SENTENCES)]
    if run.baseline:
        failures += [Failure(Reason("score_fell", run.suite), text) for text in of_suite if text]
    return _block(run, tuple(failures), was_live) if failures else None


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
    missed = {name: one for name, one in result.checks.items() if one.now.passes < one.now.draws}
    critical = result.status is Status.CRITICAL_FAILURE
    fell = {name: one for name, one in missed.items() if one.fell and not critical}
    for name, one in (fell or missed).items():
        base = one.baseline and one.baseline.pair
        evidence = {"check": name, "now": one.now.pair, "baseline": base, "rule": None}
        yield Reason("critical_failure" if critical else "regression", result.id, evidence)
