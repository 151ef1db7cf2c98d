"""What a run is held to: its cases, the baseline's counts for them, and the suite's settings."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import field
from functools import cached_property

from cleargate.gate.sequential import FIRST_BLOCKING_LOOK, LOOKS
from cleargate.model.answer import Draw
from cleargate.model.baseline import BaselineEntry, Count
from cleargate.model.subject import Subject
from cleargate.model.value import value_class
from cleargate.suite.fixture import Dataset, Fixture
from cleargate.suite.spec import DrawCount, GateSpec, Routing

SHALLOW_BASELINE_DRAWS = 10
"""For a prompt. Control draws and later runs add to them where that is needed."""
DEEP_BASELINE_DRAWS = 20
TESTABLE_DRAWS = 8
"""The draws that a fixture needs in the baseline, to get a statistical test of its own."""
FEWEST_TO_BLOCK = 6
"""Fewer lost rows can never show a fall."""
ROW_DRAWS = 4
"""Under auto, the draws of a dataset's row in a baseline, and the most in a run."""


@value_class
class Gate:
    """One run's rules. A case is a fixture, or a dataset's row. A look is a number of draws at
    which a test decides, or asks for more."""

    fixtures: Sequence[Fixture]
    """Every case that is drawn, the rows of datasets included."""
    entries: Mapping[str, BaselineEntry]
    """The baseline's entries that still describe their fixtures."""
    spec: GateSpec = field(default_factory=GateSpec)
    draws: DrawCount = "auto"
    least: int = LOOKS[0]
    """Under auto, the draws that every fixture gets."""
    routing: Routing | None = None
    skipped: Sequence[Fixture] = ()
    partial: bool = False
    """Some of the suite's fixtures were not selected."""
    least_of_row: int = 2
    """Under auto, the draws that every row of a dataset gets."""
    baseline_draws: int = DEEP_BASELINE_DRAWS
    """Under auto, the draws of each fixture that a baseline of this target keeps."""
    controlled: bool = False
    """The baseline's version differs from the candidate, and can give control draws."""
    unchanged: bool = False
    """The candidate is the baseline's own prompt on the same model."""
    is_baseline_version: bool = False
    """The candidate is the baseline's version, so it is its own reference on a new case."""
    later: Mapping[str, Mapping[str, Count]] = field(default_factory=dict)
    """By fixture and check, the draws of the baseline's version in runs since it was recorded."""
    raised: frozenset[str] = frozenset()
    """The cases whose entries hold those runs' results, as they beat the baseline's."""
    given: Mapping[str, int] = field(default_factory=dict)
    """By fixture, the number of its answers that were made elsewhere. No more can be drawn."""
    seeded: bool = False
    """The model is sent a seed, so its draws may not be independent."""
    repeated: frozenset[str] = frozenset()
    """The fixtures whose draws turned out to be one completion over again."""
    removed: Sequence[BaselineEntry] = ()
    """The baseline's rows whose input the suite no longer has."""
    edited_checks: frozenset[str] = frozenset()
    """The checks that the baseline counted in an earlier form."""
    graded_checks: frozenset[str] = frozenset()
    """The checks of which the baseline has marks, in whichever form."""
    unrecorded: frozenset[str] = frozenset()
    """New fixtures whose entry was filled in for this run. They must pass, as any new one must."""
    superseded: Mapping[str, BaselineEntry] = field(default_factory=dict)
    """What the baseline counted under those earlier forms, where its answers are not at hand."""
    claimed_failures: frozenset[str] = frozenset()
    """The cases that a branch records as failing. The baseline's version must confirm that."""
    must_compare: bool = False
    """Whatever gates and cannot be compared leaves the run without a verdict."""
    at_best: bool = False
    """The entries hold the best level, in place of the baseline's counts."""
    explaining: bool = False
    """A fall has been shown, and the question is who caused it."""

    @cached_property
    def scopes(self) -> dict[Dataset | None, list[Fixture]]:
        """The cases that are judged together: each dataset's rows, and under None the fixtures."""
        scopes = defaultdict(list)
        for fixture in self.fixtures:
            scopes[fixture.dataset].append(fixture)
        return dict(scopes)

    @property
    def standalone_fixtures(self) -> list[Fixture]:
        """The fixtures that are no dataset's rows. Each must hold by itself."""
        return self.scopes.get(None, [])

    @property
    def datasets(self) -> dict[Dataset, list[Fixture]]:
        """Each dataset's rows."""
        return {dataset: rows for dataset, rows in self.scopes.items() if dataset}

    def scope_size(self, fixture: Fixture) -> int:
        """Returns the number of cases that it is judged together with, itself included."""
        return len(self.scopes[fixture.dataset])

    @cached_property
    def looks(self) -> tuple[int, ...]:
        """The numbers of draws at which a single fixture is judged."""
        if self.draws != "auto":
            return (self.draws,)
        return (self.least, *(look for look in LOOKS if look > self.least))

    def first_look(self, fixture: Fixture) -> int:
        """Returns the draws that it gets, whatever they show."""
        if fixture.id in self.given:
            return self.given[fixture.id]
        return self.group_looks(fixture.dataset)[0]

    def group_looks(self, dataset: Dataset | None) -> tuple[int, int]:
        """Returns each case's draws at the first look of a test across cases, and at its second."""
        if self.draws != "auto":
            return self.draws, self.draws
        if dataset:
            return self.least_of_row, ROW_DRAWS
        return self.least, max(self.least, FIRST_BLOCKING_LOOK)

    def kept_draws(self, fixture: Fixture) -> int:
        """Returns the draws of it that a baseline keeps."""
        if self.draws != "auto":
            return self.draws
        return ROW_DRAWS if fixture.dataset else self.baseline_draws

    def asks_control(self, dataset: str | None) -> bool:
        """Whether a fall of this dataset, or of the fixtures, gets control draws.

        A fixed number of draws is all that a fixture gets. A dataset's test holds for any number.
        """
        return self.controlled and (self.draws == "auto" or dataset is not None)

    def leeway(self, limit: float) -> float:
        """Returns the part of a tolerance or allowance that a fall must pass. A fall just past its
        limit would pass it again only by luck, so its cause needs half."""
        return limit / 2 if self.explaining else limit

    def recorded(self, fixture: Fixture) -> BaselineEntry | None:
        """Returns the entry that says whether the fixture used to pass."""
        return None if fixture.id in self.unrecorded else self.entries.get(fixture.id)

    def base(self, fixture: Fixture, check: str) -> Count | None:
        """Returns the baseline's count of a case's check."""
        entry = self.entries.get(fixture.id)
        return entry.checks.get(check) if entry else None

    def base_marks(self, fixture: Fixture, check: str) -> Sequence[float]:
        entry = self.entries.get(fixture.id)
        return entry.marks.get(check, ()) if entry else ()

    @cached_property
    def judged_by_score(self) -> frozenset[str]:
        """The checks that are judged by their score's allowance alone."""
        rules = self.spec.scores.items()
        return frozenset(name for name, rule in rules if rule.allowance is not None)

    @cached_property
    def watched(self) -> list[str]:
        return [watch.field for watch in self.spec.watch]

    @cached_property
    def tested(self) -> dict[str, dict[str, Count]]:
        """By fixture, the checks whose baseline has enough draws for a test of that one fixture."""
        return {fixture.id: self._testable(fixture) for fixture in self.fixtures}

    def _testable(self, fixture: Fixture) -> dict[str, Count]:
        if self.draws != "auto" or fixture.dataset or fixture.id in self.repeated:
            return {}
        bases = {name: self.base(fixture, name) for name in fixture.gating}
        return {
            name: base
            for name, base in bases.items()
            if base and base.draws >= TESTABLE_DRAWS and name not in self.judged_by_score
        }

    @cached_property
    def confidence_varies(self) -> bool:
        """Whether any fixture stated more than one confidence in the baseline."""
        return any(entry.confidences for entry in self.entries.values())

    def can_draw(self, fixture: Fixture, draws: Sequence[Draw]) -> bool:
        """Returns False once more draws could not change its status, or would add to an outage."""
        missed = [draw for draw in draws if not draw.passed]
        if not missed:
            return True
        if any(draw.error for draw in missed):
            return False
        if not self.spec.contract_allowance and any(draw.violation for draw in missed):
            return False
        return not critical_failures(fixture, missed)


def critical_failures(fixture: Fixture, draws: Sequence[Draw]) -> list[str]:
    """Returns the names of the critical checks that failed in any of the draws."""
    names = [check.name for check in fixture.checks if check.critical]
    if fixture.critical:
        names = list(fixture.gating)
    return [
        name for name in dict.fromkeys(names) if any(draw.holds(name) is False for draw in draws)
    ]


def cases_of(subject: Subject, fixtures: Sequence[Fixture]) -> list[Fixture]:
    """Returns those of the fixtures and rows that the subject is about."""
    if subject.fixture:
        return [fixture for fixture in fixtures if fixture.id == subject.fixture]
    return [
        fixture
        for fixture in fixtures
        if fixture.dataset_name == subject.dataset
        and subject.tag in (None, *fixture.tags)
        and subject.label in (None, *fixture.labels)
        and subject.check in (None, *fixture.check_names)
    ]
