"""The two questions of a run: which draws are still needed, and then the verdict."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from cleargate.gate.control import control_key, split
from cleargate.gate.datasets import judge_datasets, row_result, rows_to_draw
from cleargate.gate.fields import distributions, field_limits, field_shifts, watch_trials
from cleargate.gate.grades import Grade, grade_round, grades
from cleargate.gate.mix import mix_reasons, mix_trials, path_mix
from cleargate.gate.repeats import noting_repeats
from cleargate.gate.result import (
    DatasetResult,
    Distribution,
    FixtureResult,
    PathShare,
    Score,
    Status,
    TagResult,
    Verdict,
)
from cleargate.gate.rules import Drawn, Gate
from cleargate.gate.scores import score_reasons, score_trials, scores
from cleargate.gate.status import can_draw, draws_wanted, fixture_result
from cleargate.gate.trials import RunDraws
from cleargate.gate.violations import count_violations, draws_to_tell, past_allowance
from cleargate.model.answer import Draw
from cleargate.model.baseline import Count
from cleargate.model.reason import Reason
from cleargate.suite.fixture import Fixture

Round = Mapping[str, Sequence[int]]
"""The numbers of the draws to make, by fixture."""


@dataclass(frozen=True)
class Decision:
    verdict: Verdict
    reasons: tuple[Reason, ...]
    """All that blocks: the fixtures first, then the suite as a whole."""
    counts: dict[Status, int]
    fixtures: tuple[FixtureResult, ...]
    scores: tuple[Score, ...]
    tags: tuple[TagResult, ...]
    paths: tuple[PathShare, ...]
    distributions: tuple[Distribution, ...]
    grades: tuple[Grade, ...] = ()
    datasets: tuple[DatasetResult, ...] = ()
    repeated: frozenset[str] = frozenset()
    """The fixtures whose draws were one completion over again."""


def compare(gate: Gate, drawn: Drawn) -> Round | Decision:
    """Another round, or the verdict. `drawn` holds the control draws too: see `control_key`."""
    gate = noting_repeats(gate, drawn)
    return next_round(gate, drawn) or decide(gate, drawn)


def run_rounds(
    gate: Gate,
    draw: Callable[[Round, Drawn], Drawn],
    compare: Callable[[Gate, Drawn], Round | Decision] = compare,
) -> tuple[Drawn, Decision]:
    """Draw and compare until there is a verdict. `draw` adds a round to the draws so far."""
    drawn: Drawn = {}
    outcome: Round | Decision = next_round(gate, drawn)
    while not isinstance(outcome, Decision):
        drawn = draw(outcome, drawn)
        outcome = compare(gate, drawn)
    return drawn, outcome


def simulate(gate: Gate, source: Callable[[str, int], Sequence[Draw]]) -> tuple[Drawn, Decision]:
    """The rounds on draws that need no calls. `source` gives that many more of a fixture."""

    def draw(wanted: Round, drawn: Drawn) -> Drawn:
        more = {id: [*drawn.get(id, ()), *source(id, len(each))] for id, each in wanted.items()}
        return {**drawn, **more}

    return run_rounds(gate, draw)


def next_round(gate: Gate, drawn: Drawn) -> dict[str, range]:
    """The numbers of the draws that each fixture still needs. Empty when the verdict is due."""
    have = {fixture.id: len(drawn.get(fixture.id, ())) for fixture in gate.fixtures}
    first = {fixture.id: gate.first_look(fixture) for fixture in gate.fixtures}
    wanted = {id: range(count, first[id]) for id, count in have.items() if count < first[id]}
    if wanted or gate.draws != "auto":
        return wanted
    for fixture in gate.promises:
        keys = fixture.id, control_key(fixture.id)
        so_far = drawn[fixture.id], drawn.get(keys[1], ())
        for key, draws, count in zip(
            keys, so_far, draws_wanted(gate, fixture, *so_far), strict=True
        ):
            if count > len(draws):
                wanted[key] = range(len(draws), count)
    wanted = wanted or _for_violations(gate, drawn)
    if wanted := wanted or grade_round(gate, drawn):
        return wanted
    evidence = RunDraws.of(gate, drawn)
    trials = [
        t for each in (score_trials, mix_trials, watch_trials) for t in each(evidence).values()
    ]
    wanted = {id: range(have[id], gate.group_look) for trial in trials for id in trial.short}
    return wanted or rows_to_draw(gate, drawn)


def _for_violations(gate: Gate, drawn: Drawn) -> dict[str, range]:
    count = draws_to_tell(gate, drawn)
    return {
        one.id: range(len(drawn[one.id]), count)
        for one in gate.promises
        if len(drawn[one.id]) < count and can_draw(gate, one, drawn[one.id])
    }


def decide(gate: Gate, drawn: Drawn) -> Decision:
    """For draws of which `next_round` wants no more."""
    evidence = RunDraws.of(gate, drawn)
    drawn, control = split(drawn)
    (violations, draws), allowance = count_violations(gate, drawn), gate.spec.contract_allowance
    violations_block = past_allowance(gate, violations, draws)
    results = [
        fixture_result(gate, one, drawn[one.id], violations_block, control.get(one.id, ()))
        for one in gate.promises
    ]
    rows = [row_result(gate, f, drawn[f.id], violations_block) for f in gate.fixtures if f.dataset]
    datasets, of_datasets = judge_datasets(gate, drawn, rows)
    moved = mix_reasons(evidence)
    reasons = [r for one in (*results, *rows) if one.status.blocks for r in one.structured_reasons]
    reasons += of_datasets
    reasons += [*score_reasons(evidence, results), *moved, *field_shifts(evidence)]
    graded, lower_marks = grades(gate, drawn)
    reasons += [*lower_marks, *field_limits(evidence)]
    if violations_block and allowance:
        about = {"count": violations, "draws": draws, "allowance": allowance}
        reasons.append(Reason("contract_past_allowance", "contract", about))
    skipped = [_skipped(fixture) for fixture in gate.skipped]
    tally = Counter(result.status for result in (*results, *skipped, *rows))
    unblocked = Verdict.INCOMPLETE if tally[Status.ERROR] else Verdict.CLEAR
    return Decision(
        Verdict.BLOCKED if reasons else unblocked,
        tuple(reasons),
        {status: tally[status] for status in sorted(Status, key=_passes_first) if tally[status]},
        (*results, *skipped, *rows),
        tuple(scores(gate, results)),
        tuple(_by_tag(results)),
        tuple(path_mix(evidence, moved)),
        tuple(distributions(evidence)),
        grades=tuple(graded),
        datasets=tuple(datasets),
        repeated=gate.repeated,
    )


def _skipped(fixture: Fixture) -> FixtureResult:
    reason = Reason("skipped", fixture.id, {"models": list(fixture.models)})
    return FixtureResult(
        fixture.id, Status.SKIPPED, tags=fixture.tags, structured_reasons=(reason,)
    )


def _passes_first(status: Status) -> bool:
    return status is not Status.PASS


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
