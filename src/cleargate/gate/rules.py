"""What a run is held to, and how the false-block rate is shared among its tests."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from cleargate.gate.control import LAST_LOOKS, Controlled
from cleargate.gate.sequential import FIRST_BLOCKING_LOOK, LOOKS, Sequential
from cleargate.model.answer import Draw
from cleargate.model.baseline import BaselineEntry, Count
from cleargate.suite.checks.check import gradings
from cleargate.suite.fixture import Dataset, Fixture
from cleargate.suite.spec import Draws, GateSpec, Routing

Drawn = Mapping[str, Sequence[Draw]]
"""Each fixture's draws, in the order of their numbers."""
Group = tuple[str, str | None]
"""A check's name, and a tag or None for the whole suite."""

SHALLOW_BASELINE_DRAWS = 10
"""For a prompt. Control draws and later runs add to them where that is needed."""
DEEP_BASELINE_DRAWS = 20
TESTABLE_DRAWS = 8
ROW_DRAWS = 4
"""Under auto, the draws of a dataset's row in a baseline, and the most in a run."""
_CONTROL_SHARE = 0.25  # of a check's share: that test has many draws, and needs little
_WEIGHTS = {
    "checks": 12,
    "scores": 4,
    "tags": 2,
    "mix": 1,
    "watch": 1,
    "grades": 8,
    "datasets": 1,
    "labels": 1,
}


def all_answered(drawn: Drawn) -> bool:
    """Rates over a suite are given only then: one pass beside nine errors is not 100%."""
    return all(any(draw.error is None for draw in draws) for draws in drawn.values())


@dataclass(frozen=True)
class Gate:
    fixtures: Sequence[Fixture]
    """Those that are drawn, with the rows of datasets."""
    entries: Mapping[str, BaselineEntry]
    """The baseline's entries that still describe their fixtures."""
    spec: GateSpec = field(default_factory=GateSpec)
    draws: Draws = "auto"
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
    later: Mapping[str, Mapping[str, Count]] = field(default_factory=dict)
    """By fixture and check, the draws of the baseline's version in runs since it was recorded."""
    given: Mapping[str, int] = field(default_factory=dict)
    """By fixture, the number of its answers that were made elsewhere. No more can be drawn."""
    seeded: bool = False
    """The model is sent a seed, so its draws may not be independent."""
    repeated: frozenset[str] = frozenset()
    """The fixtures whose draws turned out to be one completion over again."""

    @cached_property
    def promises(self) -> list[Fixture]:
        """The fixtures that are no dataset's rows. Each must hold by itself."""
        return [fixture for fixture in self.fixtures if fixture.dataset is None]

    @cached_property
    def datasets(self) -> dict[Dataset, list[Fixture]]:
        """Each dataset's rows."""
        rows = defaultdict(list)
        for fixture in self.fixtures:
            if fixture.dataset:
                rows[fixture.dataset].append(fixture)
        return dict(rows)

    def first_look(self, fixture: Fixture) -> int:
        """The draws that it gets, whatever they show."""
        if fixture.id in self.given:
            return self.given[fixture.id]
        return self.least_of_row if fixture.dataset and self.draws == "auto" else self.looks[0]

    @cached_property
    def looks(self) -> tuple[int, ...]:
        if self.draws != "auto":
            return (self.draws,)
        return (self.least, *(look for look in LOOKS if look > self.least))

    @property
    def group_look(self) -> int:
        """The draws of each fixture that decide a test across fixtures."""
        return max(self.least, FIRST_BLOCKING_LOOK) if self.draws == "auto" else self.draws

    def base(self, fixture: Fixture, check: str) -> Count | None:
        entry = self.entries.get(fixture.id)
        return entry.checks.get(check) if entry else None

    @cached_property
    def allowed(self) -> frozenset[str]:
        """The checks that are judged by their score's allowance alone."""
        rules = self.spec.scores.items()
        return frozenset(name for name, rule in rules if rule.allowance is not None)

    @cached_property
    def tested(self) -> dict[str, dict[str, Count]]:
        """By fixture, the checks whose baseline has enough draws for statistics."""
        return {
            fixture.id: {
                name: base
                for name in (fixture.gating if self.draws == "auto" and not fixture.dataset else ())
                if name not in self.allowed
                and fixture.id not in self.repeated
                and (base := self.base(fixture, name))
                and base.draws >= TESTABLE_DRAWS
            }
            for fixture in self.fixtures
        }

    @cached_property
    def groups(self) -> dict[Group, list[Fixture]]:
        """The scores that are tested. A group of one is already tested as a fixture."""
        groups = defaultdict(list)
        for fixture in self.fixtures:
            for name in self.tested[fixture.id]:
                for tag in (None, *fixture.tags):
                    groups[name, tag].append(fixture)
        return {
            (name, tag): members
            for (name, tag), members in groups.items()
            if len(members) > 1 and (tag is None or len(members) < len(groups[name, None]))
        }

    @cached_property
    def mixed(self) -> list[Fixture]:
        """The fixtures whose paths are tested as a mix."""
        return [
            fixture
            for fixture in (self.promises if self.draws == "auto" and self.routing else ())
            if (entry := self.entries.get(fixture.id)) and entry.draws >= TESTABLE_DRAWS
            if fixture.id not in self.repeated
        ]

    @cached_property
    def sequential(self) -> Sequential:
        """The test against the baseline's counts. It runs again with the later counts added."""
        share = (1 - _CONTROL_SHARE * self.controlled) / (2 if self.later else 1)
        return Sequential(self.alpha("checks") * share, self.looks)

    @cached_property
    def with_control(self) -> Controlled:
        looks = (*self.looks, *(look for look in LAST_LOOKS if look > self.looks[-1]))
        return Controlled(self.alpha("checks") * _CONTROL_SHARE, looks)

    @cached_property
    def confidence_varies(self) -> bool:
        """Whether any fixture stated more than one confidence in the baseline."""
        return any(entry.confidences for entry in self.entries.values())

    def alpha(self, family: str) -> float:
        """The share of the false-block rate for one test of a family. The shares add up to it."""
        tests = self._tests
        weight = _WEIGHTS[family] / (sum(_WEIGHTS[one] for one in tests if tests[one]) or 1)
        return self.spec.false_block_rate * weight / (tests[family] or 1)

    @cached_property
    def _tests(self) -> dict[str, int]:
        return {
            "checks": sum(
                (base.passes > 0) + (name in self.entries[id].broken_rules)
                for id, bases in self.tested.items()
                for name, base in bases.items()
            ),
            "scores": sum(tag is None for _, tag in self.groups),
            "tags": sum(tag is not None for _, tag in self.groups),
            "mix": bool(self.mixed),
            "watch": len(self.spec.watch),
            "grades": len(
                {
                    (name, grading, fixture.dataset)
                    for fixture in self.fixtures
                    if (entry := self.entries.get(fixture.id)) and entry.marks
                    for name, grading in gradings(fixture.checks).items()
                    if grading.gating and name in entry.marks
                }
            ),
            "datasets": sum(
                len({name for row in rows for name in row.gating})
                for rows in self.datasets.values()
            ),
            "labels": sum(dataset.label_field is not None for dataset in self.datasets),
        }
