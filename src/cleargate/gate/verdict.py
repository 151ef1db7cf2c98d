"""The two questions of a run: which draws are still needed, and then the verdict."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cleargate.gate.fields import distributions, field_limits, field_shifts, watch_trials
from cleargate.gate.mix import mix_trials, path_mix
from cleargate.gate.result import (
    Distribution,
    FixtureResult,
    PathShare,
    Score,
    Status,
    TagResult,
    Verdict,
)
from cleargate.gate.rules import Drawn, Gate
from cleargate.gate.scores import score_trials, scores
from cleargate.gate.sequential import Finding
from cleargate.gate.status import can_draw, findings, fixture_result
from cleargate.gate.trials import Evidence
from cleargate.model.baseline import Count, exact

_NAMED = 5  # fixtures whose reasons are among the verdict's


@dataclass(frozen=True)
class Decision:
    verdict: Verdict
    reasons: tuple[str, ...]
    summary: str
    """Such as "8 passed, 2 regressions of 10"."""
    counts: dict[Status, int]
    fixtures: tuple[FixtureResult, ...]
    scores: tuple[Score, ...]
    tags: tuple[TagResult, ...]
    paths: tuple[PathShare, ...]
    distributions: tuple[Distribution, ...]
    suite_falls: tuple[str, ...]
    """The reasons for which a score, the mix or a field is worse than the baseline's."""


def next_round(gate: Gate, drawn: Drawn) -> dict[str, range]:
    """The numbers of the draws that each fixture still needs. Empty when the verdict is due."""
    have = {fixture.id: len(drawn.get(fixture.id, ())) for fixture in gate.fixtures}
    first = gate.looks[0]
    wanted = {id: range(count, first) for id, count in have.items() if count < first}
    if wanted or gate.draws != "auto":
        return wanted
    for fixture in gate.fixtures:
        draws = drawn[fixture.id]
        found = findings(gate, fixture, draws).values()
        if Finding.OPEN in found and Finding.FELL not in found and can_draw(gate, fixture, draws):
            wanted[fixture.id] = range(len(draws), min(n for n in gate.looks if n > len(draws)))
    if wanted:
        return wanted
    evidence = Evidence.of(gate, drawn)
    trials = [
        t for each in (score_trials, mix_trials, watch_trials) for t in each(evidence).values()
    ]
    return {id: range(have[id], gate.group_look) for trial in trials for id in trial.short}


def decide(gate: Gate, drawn: Drawn) -> Decision:
    if next_round(gate, drawn):
        raise AssertionError("the gate was asked for a verdict before it had seen its draws")
    draws = [draw for fixture in gate.fixtures for draw in drawn[fixture.id]]
    violations = sum(draw.violation is not None for draw in draws)
    violations_block = violations > exact(gate.spec.contract_allowance) * len(draws)
    results = [fixture_result(gate, f, drawn[f.id], violations_block) for f in gate.fixtures]
    evidence = Evidence.of(gate, drawn)
    scored, paths = scores(evidence, results), path_mix(evidence)
    falls = [reason for each in (scored, paths) for one in each if (reason := one.fell)]
    falls += field_shifts(evidence)
    limits = [score.under_floor for score in scored if score.under_floor] + field_limits(evidence)
    tags = _by_tag(results)
    for fixture in gate.skipped:
        reason = f"it needs the model {' or '.join(fixture.models)}"
        results.append(
            FixtureResult(fixture.id, Status.SKIPPED, reasons=(reason,), tags=fixture.tags)
        )
    tally = Counter(result.status for result in results)
    counts = {
        status: tally[status] for status in sorted(Status, key=_passes_first) if tally[status]
    }
    summary = ", ".join(status.counted(n) for status, n in counts.items()) + f" of {len(results):,}"
    blocking = [result for result in results if result.status.blocks]
    errors = [result for result in results if result.status is Status.ERROR]
    reasons = [*_blocking_reasons(blocking), *falls, *limits]
    if violations_block and gate.spec.contract_allowance:
        reasons.append(
            f"{violations:,} of {len(draws):,} draws broke the contract, more than the "
            f"allowance of {gate.spec.contract_allowance:g}."
        )
    verdict = Verdict.BLOCKED if reasons else Verdict.INCOMPLETE if errors else Verdict.CLEAR
    if errors:
        reasons.append(f"Not every fixture was judged: {summary}.")
    return Decision(
        verdict,
        tuple(reasons or [f"Nothing blocks: {summary}."]),
        summary,
        counts,
        tuple(results),
        tuple(scored),
        tuple(tags),
        tuple(paths),
        tuple(distributions(evidence)),
        tuple(falls),
    )


def _passes_first(status: Status) -> bool:
    return status is not Status.PASS


def _blocking_reasons(blocking: Sequence[FixtureResult]) -> Iterator[str]:
    verbs = {
        Status.CONTRACT_VIOLATION: "broke the contract",
        Status.CRITICAL_FAILURE: "failed a critical check",
        Status.REGRESSION: "regressed",
    }
    for result in blocking[:_NAMED]:
        new = result.status is Status.REGRESSION and result.baseline is None
        yield f"{result.id} {'fails' if new else verbs[result.status]}: {result.reasons[0]}."
    if (more := len(blocking) - _NAMED) > 0:
        yield f"{more:,} more {'fixture blocks' if more == 1 else 'fixtures block'}."


def _by_tag(results: Sequence[FixtureResult]) -> list[TagResult]:
    tagged = defaultdict(list)
    for result in results:
        for tag in result.tags:
            tagged[tag].append(result)
    return [
        TagResult(
            tag,
            len(members),
            sum(Count(one.passes, one.draws).passing for one in members),
            sum(one.baseline.passing for one in members if one.baseline)
            if any(one.baseline for one in members)
            else None,
            sum(one.status.blocks for one in members),
            sum(one.status is Status.ERROR for one in members),
        )
        for tag, members in sorted(tagged.items())
    ]
