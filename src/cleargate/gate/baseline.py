"""The accepted behaviour of a version: counts, and no answers."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from fractions import Fraction
from statistics import median
from typing import Any

from cleargate.checks.draw import Draw
from cleargate.fingerprint import sha256
from cleargate.store.records import Record
from cleargate.suite.fixture import PIN, Fixture


def exact(number: float) -> Fraction:
    """The decimal as it was written, so that 0.8 - 0.7 is not over 0.1."""
    return Fraction(repr(number))


@dataclass(frozen=True, slots=True)
class Count:
    passes: int
    draws: int

    def __post_init__(self) -> None:
        if not 0 <= self.passes <= self.draws:
            raise ValueError(f"{self.passes} passes cannot come from {self.draws} draws")

    @classmethod
    def of(cls, outcomes: Iterable[bool | None]) -> "Count":
        """Errors are left out."""
        known = [outcome for outcome in outcomes if outcome is not None]
        return cls(sum(known), len(known))

    @property
    def passing(self) -> bool:
        return 2 * self.passes > self.draws

    @property
    def rate(self) -> Fraction:
        return Fraction(self.passes, self.draws)

    def __str__(self) -> str:
        return f"{self.passes} of {self.draws}"


@dataclass(frozen=True, slots=True)
class Entry:
    """One fixture in the baseline."""

    fingerprint: str
    passes: int
    draws: int
    checks: dict[str, Count]
    paths: dict[str, int] = field(default_factory=dict)
    pin: str | None = None
    confidence: float | None = None
    """The median."""
    values: dict[str, dict[str, int]] = field(default_factory=dict)
    """For each watched field, how often each value came."""

    def __post_init__(self) -> None:
        if not self.count.draws or not all(count.draws for count in self.checks.values()):
            raise ValueError("a count has no draws")

    @property
    def count(self) -> Count:
        return Count(self.passes, self.draws)


@dataclass(frozen=True)
class Fingerprints:
    """What produced a run or a baseline."""

    prompt: str | None
    """The SHA-256 of the version's text, if it has one."""
    model: str | None
    params: dict[str, Any]
    """A model's parameters or a function's settings, without secrets."""
    target: str
    """The rest of what answers: its address, code or tools."""
    contracts: str
    """Both contracts, routing, and how answers are parsed."""
    checks: dict[str, str]
    """The suite's own checks, by name."""
    fixtures: str
    gate: str

    def differences(self, other: "Fingerprints") -> list[str]:
        return [name for name, value in vars(self).items() if value != getattr(other, name)]

    def target_differences(self, other: "Fingerprints") -> list[str]:
        """In what answers, and not in what judges."""
        of_target = ("prompt", "model", "params", "target")
        return [name for name in self.differences(other) if name in of_target]


@dataclass(frozen=True)
class Acceptance:
    """A fall that someone accepted when the baseline was written."""

    version: str | None
    reason: str
    fell: tuple[str, ...]
    at: datetime


class Baseline(Record):
    suite: str
    prompt_version: str | None
    recorded_at: datetime
    run_id: str
    fingerprints: Fingerprints
    answered_by: tuple[str, ...] = ()
    """The models that the provider said it used."""
    versions: dict[str, str] = {}  # noqa: RUF012 - pydantic copies it
    """The text's SHA-256 of every version that was ever baselined."""
    accepted: tuple[Acceptance, ...] = ()
    fixtures: dict[str, Entry]

    def digest(self) -> str:
        """Tells whether the file has been edited."""
        return sha256(self.model_dump_json())

    def text(self) -> str:
        """Sorted JSON with one line for each fixture, so that a diff shows what moved."""

        def line(value: Any) -> str:
            return json.dumps(value, sort_keys=True, ensure_ascii=False)

        fields = self.model_dump(mode="json")
        rows = [
            f"    {line(name)}: {line({k: v for k, v in entry.items() if v not in (None, {})})}"
            for name, entry in sorted(fields.pop("fixtures").items())
        ]
        head = json.dumps(fields, sort_keys=True, ensure_ascii=False, indent=2).removesuffix("\n}")
        return f'{head},\n  "fixtures": {{\n' + ",\n".join(rows) + "\n  }\n}\n"


def median_confidence(draws: Sequence[Draw]) -> float | None:
    stated = [draw.confidence for draw in draws if draw.confidence is not None]
    if len(stated) % 2:
        return median(stated)
    return float(median(map(exact, stated))) if stated else None


def commonest(paths: Iterable[str | None]) -> str | None:
    """Ties go to the first in the alphabet, so the order of draws changes nothing."""
    known = [path for path in paths if path is not None]
    return max(sorted(set(known)), key=known.count, default=None)


def entry_of(fixture: Fixture, draws: Sequence[Draw], watched: Sequence[str] = ()) -> Entry:
    """Count draws that have no errors. A pinned fixture is pinned anew, whatever it was."""
    gating = [name for name in fixture.gating if name != PIN]
    passed = [not draw.violation and all(map(draw.holds, gating)) for draw in draws]
    names = dict.fromkeys(check.name for check in fixture.checks)
    checks = {name: Count.of(draw.holds(name) for draw in draws) for name in names}
    pin = None
    if fixture.pin:
        pin = commonest(draw.path for draw, ok in zip(draws, passed, strict=True) if ok)
        held = [not draw.violation and pin in (None, draw.path) for draw in draws]
        checks[PIN] = Count.of(held)
        passed = [all(both) for both in zip(passed, held, strict=True)]
    values = {
        name: dict(Counter(repr(draw.values[name]) for draw in draws if name in draw.values))
        for name in watched
    }
    return Entry(
        fixture.fingerprint,
        sum(passed),
        len(draws),
        {name: count for name, count in checks.items() if count.draws},
        dict(Counter(draw.path for draw in draws if draw.path is not None)),
        pin,
        median_confidence(draws),
        values,
    )
