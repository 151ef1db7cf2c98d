"""A fixed input, what is expected of the answer, and why."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

from cleargate.errors import InputError, located, suggest
from cleargate.suite.checks.check import Check

PIN = "pin"
"""The name of the check that holds a pinned fixture to the baseline's path."""


@dataclass(frozen=True, slots=True)
class Fixture:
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
    where: Callable[[], str] = field(default=str, compare=False, repr=False)
    gating: tuple[str, ...] = field(init=False)
    """The names of the checks that a draw must pass."""

    def __post_init__(self) -> None:
        names = [check.name for check in self.checks if check.gating] + [PIN] * self.pin
        object.__setattr__(self, "gating", tuple(dict.fromkeys(names)))

    @property
    def inputs(self) -> tuple[Any, ...]:
        """One for each turn."""
        return (self.input, *self.follow_ups)

    def blamed(self) -> AbstractContextManager[None]:
        """Errors raised inside name this fixture, and its file and line."""
        return located(self.where, f"fixture {self.id}")


def select(
    fixtures: Sequence[Fixture], tags: Sequence[str] = (), ids: Sequence[str] = ()
) -> list[Fixture]:
    """Those with one of the tags, and those with one of the ids; all, if neither is given."""
    for kind, names, known in (
        ("tag", tags, {tag for fixture in fixtures for tag in fixture.tags}),
        ("id", ids, {fixture.id for fixture in fixtures}),
    ):
        for name in names:
            if name not in known:
                raise InputError(f"no fixture has the {kind} {name!r}.", suggest(name, known))
    if not tags and not ids:
        return list(fixtures)
    named = set(ids)
    return [one for one in fixtures if one.id in named or not set(tags).isdisjoint(one.tags)]
