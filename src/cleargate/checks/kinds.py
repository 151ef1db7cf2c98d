"""The kinds of named check that a suite can write."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cleargate.checks.check import Test
from cleargate.checks.matchers import Matcher, fields_test


@dataclass(frozen=True)
class Kind:
    argument: Any
    """The type of the value that is written after the kind's key."""
    build: Callable[[Any, Path], Test]
    """From that value and the suite's folder."""
    about: str


KINDS = {
    "fields": Kind(
        dict[str, Matcher], lambda value, _: fields_test(value), "Matchers, as in `expect`."
    ),
}
