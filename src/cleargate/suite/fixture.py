"""A fixed input, what is expected of the answer, and why."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import field
from typing import Any

from cleargate.errors import InputError, located, suggest
from cleargate.files.dotted import WHOLE, field_of
from cleargate.model.value import slotted_value_class
from cleargate.suite.checks.check import Check
from cleargate.suite.checks.matchers import members_in

PIN = "pin"
"""The name of the check that holds a pinned fixture to the baseline's path."""
NO_LABEL = "(no label)"
"""Stands for an answer that is none of a dataset's labels."""


@slotted_value_class
class Dataset:
    """What the rows of one dataset share."""

    name: str
    label_field: str | None = None
    """The output field whose values are classes."""
    labels: frozenset[str] = field(default=frozenset(), compare=False, repr=False)
    notes: tuple[str, ...] = field(default=(), compare=False)
    """What reading its file left out, or found doubtful."""
    is_multi_label: bool = False
    """Each row has a set of labels. Its `label` is then what `label_of_set` gives."""

    @property
    def label_check(self) -> str | None:
        """The name of the check that compares the label."""
        return None if self.label_field is None else check_name(self.label_field)

    def label_in(self, output: Any) -> str:
        """Returns the label that a parsed answer gives."""
        value = field_of(output, self.label_field or WHOLE)
        if self.is_multi_label:
            return label_of_set(map(self._known, members_in(value)))
        return self._known(value)

    def _known(self, value: Any) -> str:
        text = label_text(value)
        return text if text is not None and text in self.labels else NO_LABEL

    def labels_in(self, label: str | None) -> list[str]:
        """Returns the labels that a row's or a try's `label` stands for."""
        if label is None:
            return []
        is_set = self.is_multi_label and label.startswith("[")
        return json.loads(label) if is_set else [label]


def check_name(field: str) -> str:
    """Returns the name of the check that `expect` makes for an output field."""
    return "answer" if field == WHOLE else field


def label_of_set(labels: Iterable[str]) -> str:
    return json.dumps(sorted(set(labels)), ensure_ascii=False)


def label_text(value: Any) -> str | None:
    """Returns a value as a label; None for what cannot be one, such as a list."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, int | float):
        return json.dumps(value)
    return value.strip() if isinstance(value, str) else None


@slotted_value_class
class Fixture:
    """A promise that must hold; or, if it has a `dataset`, one row of that."""

    id: str
    input: Any = None
    checks: tuple[Check, ...] = ()
    follow_ups: tuple[Any, ...] = ()
    """The inputs of a conversation's later turns."""
    expected: str = ""
    """What its own checks expect, in words."""
    paths: tuple[str, ...] = ()
    """The paths that it accepts; none if it accepts any."""
    min_confidence: float | None = None
    max_confidence: float | None = None
    pin: bool = False
    critical: bool = False
    tags: tuple[str, ...] = ()
    rationale: str = ""
    timeout: float | None = None
    models: tuple[str, ...] = ()
    """Patterns for the models that it needs; none if any will do."""
    rejected: str | None = None
    """Why the input contract sends it to the fallback path, if it does."""
    dated: bool = False
    """It, or a check of it, holds a relative date."""
    fingerprint: str = ""
    """Of the input and expectations as written. Tags and the rationale are no part of it."""
    input_hash: str = ""
    """Of the input alone, so that a case is known again after its expectations were edited."""
    dataset: Dataset | None = None
    label: str | None = None
    """The class that a row expects."""
    values: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """Its reference, and a row's other columns that a rubric names. The target never sees them."""
    choices: Mapping[str, Sequence[Any]] = field(default_factory=dict, compare=False, repr=False)
    """By field, the values that it expects."""
    where: Callable[[], str] = field(default=str, compare=False, repr=False)
    gating: tuple[str, ...] = field(init=False)
    """The names of the checks that a draw must pass."""
    check_names: tuple[str, ...] = field(init=False)
    """The names of all its checks, gating or not."""

    def __post_init__(self) -> None:
        gating, names = {}, {}
        for check in self.checks:
            names[check.name] = True
            if check.gating:
                gating[check.name] = True
        if self.pin:
            gating[PIN] = names[PIN] = True
        object.__setattr__(self, "gating", tuple(gating))
        object.__setattr__(self, "check_names", tuple(names))

    @property
    def dataset_name(self) -> str | None:
        return self.dataset.name if self.dataset else None

    @property
    def scored(self) -> Sequence[str]:
        """The checks that can fail. A judge of old against new only gives wins and losses."""
        comparing = [check.name for check in self.checks if check.compares]
        if not comparing:
            return self.check_names
        return [name for name in self.check_names if name not in comparing]

    @property
    def labels(self) -> list[str]:
        return self.dataset.labels_in(self.label) if self.dataset else []

    @property
    def inputs(self) -> tuple[Any, ...]:
        """One for each turn."""
        return (self.input, *self.follow_ups)

    def blamed(self) -> AbstractContextManager[None]:
        """Makes errors raised inside name this fixture, and its file and line."""
        return located(self.where, f"fixture {self.id}")


def select(
    fixtures: Sequence[Fixture], tags: Sequence[str] = (), ids: Sequence[str] = ()
) -> list[Fixture]:
    """Returns those with one of the tags, and those with one of the ids; all, if none is given.

    A row's label selects it as a tag does.
    """
    if not tags and not ids:
        return list(fixtures)
    for kind, names, known in (
        ("tag", tags, {tag for fixture in fixtures for tag in _selectors(fixture)}),
        ("id", ids, {fixture.id for fixture in fixtures}),
    ):
        for name in names:
            if name not in known:
                raise InputError(f"no fixture has the {kind} {name!r}.", suggest(name, known))
    wanted_ids, wanted_tags = set(ids), set(tags)
    return [
        fixture
        for fixture in fixtures
        if fixture.id in wanted_ids or wanted_tags.intersection(_selectors(fixture))
    ]


def _selectors(fixture: Fixture) -> tuple[str, ...]:
    return (*fixture.tags, *fixture.labels)
