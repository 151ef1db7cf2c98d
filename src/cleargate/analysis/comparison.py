"""Compares the runs of one suite over several models or prompt versions, with no I/O.

Reports render the values here, and compute nothing.
"""

from collections.abc import Iterator, Sequence
from dataclasses import field, replace
from enum import StrEnum
from functools import cached_property
from itertools import combinations
from statistics import fmean
from typing import NamedTuple

from cleargate.gate.draws import Drawn
from cleargate.gate.entries import commonest
from cleargate.gate.result import Status
from cleargate.gate.stats import STEPS, p_value_by_signs, wilson
from cleargate.model.answer import Draw
from cleargate.model.record import Record
from cleargate.model.value import value_class
from cleargate.runs.run import Run
from cleargate.suite.fixture import PIN

ALPHA = 0.05
"""The highest probability that a comparison calls any difference clear, when there is none."""
FEWEST = 6
"""Five fixtures all fall to one side by chance once in 16, which is over ALPHA."""


class Conclusion(StrEnum):
    DIFFERENT = "DIFFERENT"
    NO_CLEAR_DIFFERENCE = "NO_CLEAR_DIFFERENCE"
    INCOMPLETE = "INCOMPLETE"

    @property
    def exit_code(self) -> int:
        return 3 if self is Conclusion.INCOMPLETE else 0


@value_class
class Rate:
    check: str | None
    """None for the draws that pass every gating check."""
    fixtures: int
    value: float | None
    """The mean of its fixtures' rates. None if the check broke on any draw."""
    interval: tuple[float, float] | None
    """95%, with fixtures as the sample."""


@value_class
class Variant:
    """One model with one version. If any draw is an error, it has no figures at all."""

    name: str
    model: str | None
    prompt_version: str | None
    run_id: str
    calls: int
    errors: int
    problem: str | None = None
    scores: tuple[Rate, ...] = ()
    violations: int | None = None
    critical_failures: int | None = None
    """Fixtures that would block a release, however well the rest did."""
    latency_median: float | None = None
    latency_p95: float | None = None
    cost: float | None = None
    """US dollars for the target's calls, judges aside. None if the price is unknown."""
    cost_per_1000_calls: float | None = None
    marks: dict[str, float] = field(default_factory=dict)
    """Each graded check's mean."""


@value_class
class Difference:
    check: str | None
    ahead: str
    behind: str
    by: float
    """The gap between their scores, from 0 to 1; or between their mean marks."""
    better_on: int
    worse_on: int
    """The numbers of fixtures on which the variant that is ahead did better, and worse."""
    p_value: float
    """Two-sided, allowing for the comparison's other tests."""
    clear: bool
    of_marks: bool = False


@value_class
class Showing:
    """How one variant did on one fixture."""

    passes: int
    path: str | None
    """The commonest path."""
    reason: str | None
    """The reason for its first miss."""


@value_class
class Disagreement:
    id: str
    expected: str
    variants: dict[str, Showing]


class Comparison(Record):
    suite: str
    conclusion: Conclusion
    fixtures: int
    draws: int
    calls: int
    variants: tuple[Variant, ...]
    differences: tuple[Difference, ...]
    """Every pair of variants, on every score."""
    disagreements: tuple[Disagreement, ...]
    """The fixtures whose passes or path differ, the widest gap first."""
    notes: tuple[str, ...]


def p_value_of_gap(gaps: Sequence[int]) -> float:
    """Returns the exact two-sided p-value of the sum of the fixtures' gaps in passes.

    If two variants are alike, each gap was as likely to have the other sign. With one draw, this is
    McNemar's exact test. More draws sharpen each gap, but never count as more fixtures.
    """
    lead = 1 if sum(gaps) > 0 else -1
    return min(1.0, 2 * p_value_by_signs(-lead * gap for gap in gaps))


def adjusted_p_values(tests: Sequence[Sequence[int]]) -> list[float]:
    """Returns each test's p-value, allowing for the others by Holm's method.

    A test on too few fixtures can never be clear, whatever their signs, so it costs the others
    nothing; nor does one that repeats another.
    """
    p_values = {gaps: p_value_of_gap(gaps) for gaps in set(map(tuple, tests))}
    testable = [gaps for gaps in p_values if sum(gap != 0 for gap in gaps) >= FEWEST]
    testable.sort(key=p_values.__getitem__)
    highest = 0.0
    for rank, gaps in enumerate(testable):
        adjusted = min(1.0, (len(testable) - rank) * p_values[gaps])
        highest = max(highest, adjusted)
        p_values[gaps] = highest
    return [p_values[tuple(gaps)] for gaps in tests]


@value_class
class VariantRun:
    """One variant's run. All have the same fixtures, and the same number of draws of each."""

    name: str
    run: Run
    drawn: Drawn

    @cached_property
    def errors(self) -> int:
        return sum(result.errors for result in self.run.fixtures)

    @cached_property
    def passes(self) -> dict[str | None, list[int] | None]:
        """By check, each of its fixtures' passes; None if the check broke on any draw."""
        results = self.run.fixtures
        passes: dict[str | None, list[int] | None] = {None: [result.passes for result in results]}
        names = dict.fromkeys(name for result in results for name in result.checks if name != PIN)
        for name in names:
            counts = [
                (result.checks[name].now, result.draws)
                for result in results
                if name in result.checks
            ]
            is_whole = all(count.draws == draws for count, draws in counts)
            passes[name] = [count.passes for count, _ in counts] if is_whole else None
        return passes

    @cached_property
    def marks(self) -> dict[str, dict[str, float]]:
        """By graded check, each of its fixtures' mean mark."""
        marks: dict[str, dict[str, float]] = {}
        for grade in self.run.grades:
            means = {id: fixture.mean for id, fixture in grade.fixtures.items()}
            marks.setdefault(grade.name, {}).update(means)
        return marks


def compare_variants(
    variants: Sequence[VariantRun], draws: int, notes: Sequence[str]
) -> Comparison:
    """Returns the comparison of the variants' runs.

    Calls may fail just where a variant is weak, so one with errors is not scored on the rest.
    """
    whole = [variant for variant in variants if not variant.errors]
    differences = _differences(whole, draws)
    conclusion = Conclusion.NO_CLEAR_DIFFERENCE
    if len(whole) < len(variants):
        conclusion = Conclusion.INCOMPLETE
    elif any(difference.clear for difference in differences):
        conclusion = Conclusion.DIFFERENT
    elif any(difference.better_on for difference in differences):
        notes = [*notes, "This is not the gate: `cleargate run` blocks on one fixture that fell."]
    return Comparison(
        suite=variants[0].run.suite,
        conclusion=conclusion,
        fixtures=len(variants[0].drawn),
        draws=draws,
        calls=sum(variant.run.calls for variant in variants),
        variants=tuple(_variant(variant, draws) for variant in variants),
        differences=tuple(differences),
        disagreements=tuple(sorted(_disagreements(whole), key=_widest_gap, reverse=True)),
        notes=tuple(notes),
    )


def _variant(variant: VariantRun, draws: int) -> Variant:
    run = variant.run
    summary = Variant(
        variant.name,
        run.fingerprints.model,
        run.prompt_version,
        run.run_id,
        run.calls,
        variant.errors,
    )
    if variant.errors:
        return replace(summary, problem=run.reasons[-1])
    made = [draw for tries in variant.drawn.values() for draw in tries]
    costs = [draw.answer.cost for draw in made if draw.answer.asked]
    cost = cost_per_1000_calls = None
    if costs and None not in costs:
        cost = sum(filter(None, costs))
        cost_per_1000_calls = 1000 * cost / len(costs)
    return replace(
        summary,
        scores=tuple(_rates(variant, draws)),
        violations=sum(draw.violation is not None for draw in made),
        critical_failures=run.counts.get(Status.CRITICAL_FAILURE, 0),
        latency_median=run.usage.latency_median,
        latency_p95=run.usage.latency_p95,
        cost=cost,
        cost_per_1000_calls=cost_per_1000_calls,
        marks={name: fmean(means.values()) for name, means in variant.marks.items()},
    )


def _rates(variant: VariantRun, draws: int) -> Iterator[Rate]:
    for check, passes in variant.passes.items():
        if passes is None:
            fixtures = sum(check in result.checks for result in variant.run.fixtures)
            yield Rate(check, fixtures, None, None)
        else:
            value = sum(passes) / (draws * len(passes))
            yield Rate(check, len(passes), value, wilson(value, len(passes)))


class _Gaps(NamedTuple):
    """The gaps between two variants on one check, a fixture at a time, in whole steps."""

    check: str | None
    steps: list[int]
    mean: float
    of_marks: bool = False


def _gaps(first: VariantRun, second: VariantRun, draws: int) -> Iterator[_Gaps]:
    for check, mine in first.passes.items():
        theirs = second.passes.get(check)
        if mine is not None and theirs is not None:
            steps = [a - b for a, b in zip(mine, theirs, strict=True)]
            yield _Gaps(check, steps, sum(steps) / (draws * len(steps)))
    for check, marks in first.marks.items():
        others = second.marks.get(check, {})
        if gaps := [marks[id] - others[id] for id in marks if id in others]:
            widest = max(map(abs, gaps)) or 1
            steps = [round(gap / widest * STEPS) for gap in gaps]
            yield _Gaps(check, steps, fmean(gaps), of_marks=True)


def _differences(variants: Sequence[VariantRun], draws: int) -> list[Difference]:
    tests = []
    for first, second in combinations(variants, 2):
        for gaps in _gaps(first, second, draws):
            if gaps.mean >= 0:
                tests.append((gaps, first.name, second.name, gaps.steps))
            else:
                tests.append((gaps, second.name, first.name, [-step for step in gaps.steps]))
    p_values = adjusted_p_values([steps for *_, steps in tests])
    return [
        Difference(
            gaps.check,
            ahead,
            behind,
            by=abs(gaps.mean),
            better_on=sum(step > 0 for step in steps),
            worse_on=sum(step < 0 for step in steps),
            p_value=p_value,
            clear=p_value <= ALPHA,
            of_marks=gaps.of_marks,
        )
        for (gaps, ahead, behind, steps), p_value in zip(tests, p_values, strict=True)
    ]


def _disagreements(variants: Sequence[VariantRun]) -> Iterator[Disagreement]:
    if not variants:
        return
    for result in variants[0].run.fixtures:
        shown = {variant.name: _showing(variant.drawn[result.id]) for variant in variants}
        if len({(showing.passes, showing.path) for showing in shown.values()}) > 1:
            yield Disagreement(result.id, result.expected, shown)


def _showing(draws: Sequence[Draw]) -> Showing:
    reason = None
    if miss := next((draw for draw in draws if not draw.passed), None):
        failed = (outcome.reason for outcome in miss.outcomes.values() if outcome.passed is False)
        reason = miss.violation or "; ".join(failed)
    path = commonest(draw.path for draw in draws)
    return Showing(sum(bool(draw.passed) for draw in draws), path, reason)


def _widest_gap(disagreement: Disagreement) -> int:
    passes = [showing.passes for showing in disagreement.variants.values()]
    return max(passes) - min(passes)
