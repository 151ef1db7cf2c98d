"""The ways in which a suite can gate the same outcomes, for benchmarks that try each of them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from cleargate.gate.entries import entry_of
from cleargate.gate.rules import SHALLOW_BASELINE_DRAWS, Gate
from cleargate.model.answer import PASSED, Answer, Draw, Outcome
from cleargate.model.baseline import BaselineEntry
from cleargate.suite.checks.check import Check, Grading
from cleargate.suite.fixture import Dataset, Fixture
from cleargate.suite.spec import GateSpec

CHECK = "answer"
JUDGE = Grading(0.2, scale=(1, 5))


def allowance(limit: float) -> GateSpec:
    return GateSpec.model_validate({"scores": {CHECK: {"allowance": limit}}})


@dataclass(frozen=True)
class Scoring:
    """With a grading, a right answer is marked 5 and a wrong one 1."""

    name: str
    size: int = 300
    dataset: Dataset | None = field(default_factory=lambda: Dataset("rows"))
    grading: Grading | None = None
    spec: GateSpec = field(default_factory=GateSpec)

    @cached_property
    def cases(self) -> list[Fixture]:
        check = Check(CHECK, lambda seen: PASSED, grading=self.grading)  # never run
        ids = map(str, range(self.size))
        return [Fixture(id, checks=(check,), dataset=self.dataset) for id in ids]

    @cached_property
    def _draw_of(self) -> dict[bool, Draw]:
        outcomes = {True: Outcome(True), False: Outcome(False, "the answer is wrong")}
        if self.grading:
            outcomes = {True: Outcome(True, mark=5), False: Outcome(True, mark=1)}
        return {
            right: Draw("", 0, Answer(), bool(outcome.passed), {CHECK: outcome})
            for right, outcome in outcomes.items()
        }

    def draws(self, outcomes: Iterable[bool]) -> list[Draw]:
        return [self._draw_of[right] for right in outcomes]

    def entries(self, outcomes: Mapping[str, Iterable[bool]]) -> dict[str, BaselineEntry]:
        return {case.id: entry_of(case, self.draws(outcomes[case.id])) for case in self.cases}

    def gate(self, entries: Mapping[str, BaselineEntry]) -> Gate:
        """Returns the gate of an edited prompt, whose old version can give control draws."""
        return Gate(
            self.cases, entries, self.spec, baseline_draws=SHALLOW_BASELINE_DRAWS, controlled=True
        )


OF_ROWS = [
    Scoring("a score"),
    Scoring("marks, with a tolerance of 5 points", grading=JUDGE),
    Scoring("an allowance of 5 points", spec=allowance(0.05)),
]
