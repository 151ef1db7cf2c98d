"""The two questions of a run: which draws are still needed, and then the verdict."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from cleargate.gate import figures
from cleargate.gate.cause import Explained, FallsOfTest, explain
from cleargate.gate.draws import Draws, Round, up_to
from cleargate.gate.entries import noting_repeats
from cleargate.gate.kinds import Funded, tests_of
from cleargate.gate.preferences import preferences
from cleargate.gate.regressions import Regressions
from cleargate.gate.result import (
    DatasetResult,
    Distribution,
    FixtureResult,
    Grade,
    PathShare,
    Preference,
    Score,
    Status,
    TagResult,
    Verdict,
)
from cleargate.gate.rules import Gate
from cleargate.gate.status import case_result, gravest, skipped_result
from cleargate.model.answer import Draw
from cleargate.model.fall import Fall, Uncompared
from cleargate.model.subject import Subject
from cleargate.model.value import value_class


@value_class
class Decision:
    verdict: Verdict
    falls: tuple[Fall, ...]
    """All that blocks: single fixtures and rows first, then the suite as a whole."""
    uncompared: tuple[Uncompared, ...]
    counts: dict[Status, int]
    fixtures: tuple[FixtureResult, ...]
    scores: tuple[Score, ...]
    tags: tuple[TagResult, ...]
    paths: tuple[PathShare, ...]
    distributions: tuple[Distribution, ...]
    grades: tuple[Grade, ...]
    preferences: tuple[Preference, ...]
    datasets: tuple[DatasetResult, ...]
    repeated: frozenset[str]
    """The fixtures whose draws were one completion over again."""
    unsteady: frozenset[str | None]
    """The datasets, or None for the fixtures, whose falls get no cause: see `Explained`."""


def compare(gate: Gate, draws: Draws, *, causes: bool = True) -> Round | Decision:
    """Returns another round, or the verdict. The causes of falls never change the verdict."""
    if first := _first_look(gate, draws):
        return first
    gate = noting_repeats(gate, draws.candidate)
    tests = tests_of(gate)
    by_test: list[FallsOfTest] = []
    for test, alpha in tests:
        if wanted := test.wanted(draws, alpha):
            return wanted
        falls = test.falls(draws, alpha)
        if test.gate.at_best:
            falls = _only_from_best(falls, by_test)
        by_test.append(FallsOfTest(test, falls))
        fallen = {fall.subject.name for fall in falls if fall.is_regression}
        draws = replace(draws, fallen=draws.fallen | fallen)
    if causes:
        explained = explain(gate, draws, by_test)
    else:
        explained = Explained([fall for of_test in by_test for fall in of_test.falls])
    if isinstance(explained, Round):
        return explained
    return decide(gate, draws, tests, explained)


def _first_look(gate: Gate, draws: Draws) -> Round:
    return Round(up_to(draws.candidate, {case.id: gate.first_look(case) for case in gate.fixtures}))


def _only_from_best(falls: Sequence[Fall], earlier: Sequence[FallsOfTest]) -> list[Fall]:
    """Returns the falls from the best level that the baseline has not shown already."""
    shown = {fall.subject for of_test in earlier for fall in of_test.falls if fall.compares}
    return [replace(fall, from_best=True) for fall in falls if fall.subject not in shown]


def uncompared(tests: Sequence[Funded], draws: Draws) -> list[Uncompared]:
    """Returns what any test could not compare with the baseline, each once."""
    gaps: dict[tuple[str, Subject], Uncompared] = {}
    for test, alpha in tests:
        if test.gate.at_best:
            continue
        for gap in test.uncompared(draws, alpha):
            gaps.setdefault((gap.kind, gap.subject), gap)
    return list(gaps.values())


def decide(gate: Gate, draws: Draws, tests: Sequence[Funded], explained: Explained) -> Decision:
    """Sums up draws of which no test wants more."""
    by_case = defaultdict(list)
    for fall in explained.falls:
        if fall.tries:
            by_case[fall.subject.name].append(fall)
    regressions, alpha = next(funded for funded in tests if isinstance(funded.test, Regressions))
    assert isinstance(regressions, Regressions)
    fixtures = [
        case_result(gate, case, draws, by_case[case.id], regressions.suspects(case, draws, alpha))
        for case in gate.standalone_fixtures
    ]
    rows = [
        case_result(gate, row, draws, by_case[row.id], ()) for row in gate.fixtures if row.dataset
    ]
    results = (*fixtures, *map(skipped_result, gate.skipped), *rows)
    falls = [fall for result in results for fall in gravest(by_case[result.id])]
    falls += [fall for fall in explained.falls if not fall.tries]
    gaps = uncompared(tests, draws)
    deciding_gaps = gaps if gate.must_compare else []
    tally = Counter(result.status for result in results)
    passes_first = sorted(Status, key=lambda status: status is not Status.PASS)
    drawn = draws.candidate
    return Decision(
        Verdict.of(blocks=bool(falls), is_complete=not (tally[Status.ERROR] or deciding_gaps)),
        tuple(falls),
        tuple(gaps),
        counts={status: tally[status] for status in passes_first if tally[status]},
        fixtures=results,
        scores=tuple(figures.scores(gate, fixtures, falls)),
        tags=tuple(figures.tag_results(fixtures)),
        paths=tuple(figures.path_shares(gate, drawn, falls)),
        distributions=tuple(figures.distributions(gate, drawn)),
        grades=tuple(figures.grades(gate, drawn, falls)),
        preferences=tuple(preferences(gate, drawn, falls)),
        datasets=tuple(figures.dataset_results(gate, drawn, rows, falls, deciding_gaps)),
        repeated=gate.repeated,
        unsteady=explained.unsteady,
    )


def run_rounds(
    gate: Gate,
    draw: Callable[[Round, Draws], Draws],
    compare: Callable[[Gate, Draws], Round | Decision] = compare,
    draws: Draws | None = None,
) -> tuple[Draws, Decision]:
    """Draws and compares until there is a verdict. `draw` adds a round to the draws so far."""
    draws = draws or Draws()
    outcome: Round | Decision = _first_look(gate, draws)
    while not isinstance(outcome, Decision):
        draws = draw(outcome, draws)
        outcome = compare(gate, draws)
    return draws, outcome


Source = Callable[[str, int], Sequence[Draw]]
"""Gives that many more draws of a fixture."""


def simulate(
    gate: Gate, candidate: Source, control: Source | None = None, *, causes: bool = True
) -> tuple[Draws, Decision]:
    """Takes draws that need no calls through the rounds. By default, both versions are alike."""
    sources = {"candidate": candidate, "control": control or candidate}
    places = {case.id: place for place, case in enumerate(gate.fixtures)}

    def draw(wanted: Round, draws: Draws) -> Draws:
        """Asks case by case, in the suite's order."""
        grown = {"candidate": dict(draws.candidate), "control": dict(draws.control)}
        for id in sorted({*wanted.candidate, *wanted.control}, key=places.__getitem__):
            for side, numbers in (("candidate", wanted.candidate), ("control", wanted.control)):
                if id in numbers:
                    new = sources[side](id, len(numbers[id]))
                    grown[side][id] = [*grown[side].get(id, ()), *new]
        return Draws(grown["candidate"], grown["control"])

    return run_rounds(gate, draw, partial(compare, causes=causes))
