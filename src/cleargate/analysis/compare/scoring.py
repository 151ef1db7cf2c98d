"""From each variant's draws to the comparison. No I/O."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from statistics import fmean
from typing import NamedTuple

from cleargate.analysis.compare.result import (
    Comparison,
    Conclusion,
    Difference,
    Disagreement,
    Rate,
    Showing,
    Variant,
)
from cleargate.gate.draws import Drawn
from cleargate.gate.entries import commonest
from cleargate.gate.exact import STEPS, p_value_by_signs
from cleargate.gate.result import Status
from cleargate.gate.stats import wilson
from cleargate.model.answer import Draw
from cleargate.runs.run import Run
from cleargate.suite.fixture import PIN

ALPHA = 0.05
"""The most that any difference in one comparison is called clear, when there is none."""
FEWEST = 6
"""Five fixtures all fall to one side by chance once in 16, which is over ALPHA."""


def chance_of_gap(gaps: Sequence[int]) -> float:
    """The exact two-sided p-value of the sum of these gaps in passes, one for each fixture.

    If two variants are alike, each gap was as likely to have the other sign. With one draw, this is
    McNemar's exact test. More draws sharpen each gap, but never count as more fixtures.
    """
    lead = 1 if sum(gaps) > 0 else -1
    return min(1.0, 2 * p_value_by_signs(-lead * gap for gap in gaps))


def adjusted_chances(tests: Sequence[Sequence[int]]) -> list[float]:
    """Each test's p-value, allowing for the others by Holm's method.

    A test on too few fixtures can never be clear, whatever their signs, so it costs the others
    nothing; nor does one that repeats another.
    """
    chances = {gaps: chance_of_gap(gaps) for gaps in set(map(tuple, tests))}
    able = sorted(
        (gaps for gaps in chances if sum(map(bool, gaps)) >= FEWEST), key=chances.__getitem__
    )
    highest = 0.0
    for rank, gaps in enumerate(able):
        highest = chances[gaps] = max(highest, min(1.0, (len(able) - rank) * chances[gaps]))
    return [chances[tuple(gaps)] for gaps in tests]


@dataclass(frozen=True)
class VariantRun:
    """Every variant has the same fixtures, and the same number of draws of each."""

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
        found: dict[str | None, list[int] | None] = {None: [one.passes for one in results]}
        for name in dict.fromkeys(name for one in results for name in one.checks if name != PIN):
            counts = [(one.checks[name].now, one.draws) for one in results if name in one.checks]
            whole = all(count.draws == draws for count, draws in counts)
            found[name] = [count.passes for count, _ in counts] if whole else None
        return found

    @cached_property
    def marks(self) -> dict[str, dict[str, float]]:
        """By graded check, each of its fixtures' mean mark."""
        found: dict[str, dict[str, float]] = {}
        for grade in self.run.grades:
            found.setdefault(grade.name, {}).update({k: v.mean for k, v in grade.fixtures.items()})
        return found


def compare_variants(
    variants: Sequence[VariantRun], draws: int, notes: Sequence[str]
) -> Comparison:
    """Calls may fail just where a variant is weak, so one with errors is not scored on the rest."""
    whole = [one for one in variants if not one.errors]
    differences = _differences(whole, draws)
    conclusion = Conclusion.NO_CLEAR_DIFFERENCE
    if len(whole) < len(variants):
        conclusion = Conclusion.INCOMPLETE
    elif any(one.clear for one in differences):
        conclusion = Conclusion.DIFFERENT
    elif any(one.better_on for one in differences):
        notes = [*notes, "This is not the gate: `cleargate run` blocks on one fixture that fell."]
    return Comparison(
        suite=variants[0].run.suite,
        conclusion=conclusion,
        fixtures=len(variants[0].drawn),
        draws=draws,
        calls=sum(one.run.calls for one in variants),
        variants=tuple(_variant(one, draws) for one in variants),
        differences=tuple(differences),
        disagreements=tuple(sorted(_disagreements(whole), key=_gap, reverse=True)),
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
    made = [draw for each in variant.drawn.values() for draw in each]
    costs = [draw.answer.cost for draw in made if draw.answer.asked]
    cost = sum(filter(None, costs)) if costs and None not in costs else None
    return replace(
        summary,
        scores=tuple(_rates(variant, draws)),
        violations=sum(draw.violation is not None for draw in made),
        critical_failures=run.counts.get(Status.CRITICAL_FAILURE, 0),
        latency_median=run.usage.latency_median,
        latency_p95=run.usage.latency_p95,
        cost=cost,
        cost_per_1000_calls=None if cost is None else 1000 * cost / len(costs),
        marks={name: fmean(each.values()) for name, each in variant.marks.items()},
    )


def _rates(variant: VariantRun, draws: int) -> Iterator[Rate]:
    for check, passes in variant.passes.items():
        if passes is None:
            yield Rate(check, sum(check in one.checks for one in variant.run.fixtures), None, None)
        else:
            value = sum(passes) / (draws * len(passes))
            yield Rate(check, len(passes), value, wilson(value, len(passes)))


class _Gaps(NamedTuple):
    """Between two variants on one check, a fixture at a time, in whole steps."""

    check: str | None
    steps: list[int]
    mean: float
    of_marks: bool = False


def _gaps(first: VariantRun, second: VariantRun, draws: int) -> Iterator[_Gaps]:
    for check, mine in first.passes.items():
        if mine is not None and (theirs := second.passes.get(check)) is not None:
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
            ahead, behind, sign = (first, second, 1) if gaps.mean >= 0 else (second, first, -1)
            tests.append((gaps, ahead.name, behind.name, [sign * step for step in gaps.steps]))
    chances = adjusted_chances([steps for *_, steps in tests])
    return [
        Difference(
            gaps.check,
            leader,
            other,
            by=abs(gaps.mean),
            better_on=sum(step > 0 for step in steps),
            worse_on=sum(step < 0 for step in steps),
            p_value=chance,
            clear=chance <= ALPHA,
            of_marks=gaps.of_marks,
        )
        for (gaps, leader, other, steps), chance in zip(tests, chances, strict=True)
    ]


def _disagreements(variants: Sequence[VariantRun]) -> Iterator[Disagreement]:
    for result in variants[0].run.fixtures if variants else ():
        shown = {one.name: _showing(one.drawn[result.id]) for one in variants}
        if len({(one.passes, one.path) for one in shown.values()}) > 1:
            yield Disagreement(result.id, result.expected, shown)


def _showing(draws: Sequence[Draw]) -> Showing:
    reason = None
    if miss := next((draw for draw in draws if not draw.passed), None):
        failed = (one.reason for one in miss.outcomes.values() if one.passed is False)
        reason = miss.violation or "; ".join(failed)
    path = commonest(draw.path for draw in draws)
    return Showing(sum(bool(draw.passed) for draw in draws), path, reason)


def _gap(disagreement: Disagreement) -> int:
    passes = [one.passes for one in disagreement.variants.values()]
    return max(passes) - min(passes)
