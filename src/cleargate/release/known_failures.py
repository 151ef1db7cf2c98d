"""Failures that a candidate's baseline calls known, though the live version does not have them."""

from collections.abc import Iterator
from itertools import islice

from cleargate.gate.entries import rule_count
from cleargate.gate.result import CheckResult
from cleargate.gate.rules import TESTABLE_DRAWS
from cleargate.gate.stats import chance_of_fall
from cleargate.model.baseline import Count
from cleargate.release.against_live import falls_from_live
from cleargate.release.candidate import Candidate

_MOST_RUNS = 50  # of the live version, whose results are read


def unshared_failures(candidate: Candidate) -> Iterator[str]:
    """A failure is known only if the live version has it too, or a person accepted it. A baseline
    of the live version shows that by itself. For any other, the live version's runs are asked."""
    plan, run, live = candidate.plan, candidate.run, candidate.plan.live
    against, baseline = run.baseline, plan.baseline
    if not (live and against and baseline) or plan.is_deployed_as(live):
        return
    if live.is_of(against.prompt_version, against.fingerprints):
        return
    yield from falls_from_live(candidate, live)
    accepted = {
        pair for one in baseline.accepted if one.at > live.deployed_at for pair in one.failures
    }
    failing = {
        (result.fingerprint, name): (result.id, check)
        for result in run.fixtures
        if not result.dataset
        for name, check in result.checks.items()
        if name in plan.fixtures[result.id].gating and name not in plan.gate.allowed
        if check.baseline and not check.now.passing and (result.fingerprint, name) not in accepted
    }
    of_live = _live_results(candidate) if failing else {}
    for (fingerprint, name), (id, check) in failing.items():
        there = of_live.get((fingerprint, name))
        if there is None and check.baseline and not check.baseline.passing:
            yield f"{id} fails {name}, and no run of {live.version}, which is live, does."
        elif there and _worse_than(there, check, plan.gate.spec.false_block_rate / len(failing)):
            yield f"{id} fails {name}, which {live.version}, the live version, passes."


def _live_results(candidate: Candidate) -> dict[tuple[str | None, str], CheckResult]:
    """By fixture content and check, the live version's newest results under today's checks."""
    live, now = candidate.plan.live, candidate.run.fingerprints
    found: dict[tuple[str | None, str], CheckResult] = {}
    assert live
    own = (
        run
        for run in candidate.ledger.runs
        if run.calls and run.fingerprints.contracts == now.contracts
        if live.is_of(run.prompt_version, run.fingerprints)
    )
    for outline in islice(own, _MOST_RUNS):
        run, then = candidate.stored_run(outline.run_id), outline.fingerprints
        for result in run.fixtures if run else ():
            for name, check in result.checks.items():
                if not check.now.draws or then.checks.get(name) != now.checks.get(name):
                    continue
                key = result.fingerprint, name
                if key not in found:
                    found[key] = check
                elif run and run.draws == "auto" and _needs_more(found[key]):
                    found[key] = CheckResult(found[key].now + check.now)
    return found


def _needs_more(check: CheckResult) -> bool:
    """Two passes in three draws may be luck."""
    return check.now.passing and check.now.draws < TESTABLE_DRAWS


def _worse_than(live: CheckResult, check: CheckResult, alpha: float) -> bool:
    """Whether the candidate clearly fails the check, or one of its rules, where `live` does not."""
    if live.now.passing or not live.broken_rules:
        base = check.baseline or Count(0, 0)
        pairs = [(live.now, Count(check.now.passes + base.passes, check.now.draws + base.draws))]
    else:
        pairs = [
            (
                rule_count(live.broken_rules, rule, live.now.draws),
                rule_count(check.broken_rules, rule, check.now.draws),
            )
            for rule in check.broken_rules
        ]
    return any(
        chance_of_fall(before, now) <= alpha or (before.passes == before.draws and not now.passes)
        for before, now in pairs
        if before.passing
    )
