"""The kinds of test. This one list drives the rounds, the verdict, the budget and the estimate."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from cleargate.gate.best import EditedChecks, gate_at_best
from cleargate.gate.critical import ContractViolations, CriticalChecks
from cleargate.gate.datasets import DatasetScores, LabelCollapses
from cleargate.gate.fields import FieldBounds, PathMix, WatchedFields
from cleargate.gate.grades import Marks
from cleargate.gate.kind import Test
from cleargate.gate.preferences import Preferences
from cleargate.gate.regressions import Regressions
from cleargate.gate.rules import TESTABLE_DRAWS, Gate
from cleargate.gate.scores import Allowances, Floors, SuiteScores, TagScores
from cleargate.suite.fixture import Fixture

KINDS: list[type[Test]] = [
    Regressions,
    CriticalChecks,
    ContractViolations,
    DatasetScores,
    LabelCollapses,
    SuiteScores,
    TagScores,
    Allowances,
    Floors,
    PathMix,
    WatchedFields,
    Marks,
    Preferences,
    FieldBounds,
    EditedChecks,
]
"""A test is asked only once those above it want no more draws."""

_BEST_SHARE = 0.2  # of a test's share, where the best level is not the baseline itself


class Funded(NamedTuple):
    """A test with the part of the suite's false-block rate that it may spend."""

    test: Test
    alpha: float
    """That part, divided among its statistical tests: the significance level of each."""


def tests_of(gate: Gate) -> list[Funded]:
    """Returns every test against the baseline, then those against the best level.

    Their shares add up to the suite's false-block rate.
    """
    tests = [kind(gate) for kind in KINDS]
    sizes = [test.size for test in tests]
    all_weights = sum(test.weight for test, size in zip(tests, sizes, strict=True) if size)
    best = gate_at_best(gate)
    against_baseline = []
    against_best = []
    for test, size in zip(tests, sizes, strict=True):
        share = gate.spec.false_block_rate * test.weight / (all_weights or 1)
        if best and test.has_best_level:
            at_best = type(test)(best)
            against_best.append(Funded(at_best, share * _BEST_SHARE / (at_best.size or 1)))
            share *= 1 - _BEST_SHARE
        against_baseline.append(Funded(test, share / (size or 1)))
    return against_baseline + against_best


def lacking_cases(gate: Gate) -> Sequence[Fixture]:
    """Returns the cases for which some test needs more than the baseline has."""
    ids = {fixture.id for kind in KINDS for fixture in kind(gate).lacking()}
    return [fixture for fixture in gate.fixtures if fixture.id in ids]


def most_draws(gate: Gate, filled: Collection[str] = ()) -> dict[str, int]:
    """Returns the most draws that each case may get, control draws included.

    `filled` are the cases whose entries are still to come. They may get all that any test wants.
    """
    most = {case.id: gate.first_look(case) for case in gate.fixtures}
    for kind in KINDS:
        for id, count in kind(gate).most_draws().items():
            most[id] = max(most[id], count)
    for case in gate.fixtures:
        if case.id in filled and not case.dataset:
            most[case.id] = max(most[case.id], Regressions(gate).last_look)
        if gate.asks_control(case.dataset_name) and (case.id in gate.entries or case.id in filled):
            # The control gets as many as the candidate may, or enough to test a fixture that rose.
            least_control = 0 if case.dataset else TESTABLE_DRAWS
            most[case.id] += max(most[case.id], least_control)
    return most
