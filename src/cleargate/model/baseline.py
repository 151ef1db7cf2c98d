"""The accepted behaviour of a version: counts, and no answers."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import field
from datetime import datetime
from fractions import Fraction
from typing import Annotated, Any, Self

from pydantic import FiniteFloat

from cleargate.model.fingerprint import fingerprint, sha256
from cleargate.model.identity import Application, Identity
from cleargate.model.record import IF_NOT_NONE, IF_SET, Record
from cleargate.model.subject import Subject
from cleargate.model.value import slotted_value_class, value_class

MOST_FOLLOWED = 30
"""How many earlier runs a baseline names."""
_NO_TRIES = "a count has no tries"


def exact(number: float) -> Fraction:
    """Returns the decimal as it was written, so that 0.8 - 0.7 is not over 0.1."""
    return Fraction(repr(number))


@slotted_value_class
class Count:
    passes: int
    draws: int

    def __post_init__(self) -> None:
        if not 0 <= self.passes <= self.draws:
            raise ValueError(f"{self.passes} passes cannot come from {self.draws} tries")

    @classmethod
    def of(cls, outcomes: Iterable[bool | None]) -> "Count":
        """Counts the outcomes, without the errors."""
        passes = draws = 0
        for outcome in outcomes:
            if outcome is not None:
                passes += outcome
                draws += 1
        return cls(passes, draws)

    @property
    def passing(self) -> bool:
        return 2 * self.passes > self.draws

    @property
    def rate(self) -> Fraction:
        return Fraction(self.passes, self.draws)

    @property
    def pair(self) -> list[int]:
        """The count as a reason's evidence holds it."""
        return [self.passes, self.draws]

    def __add__(self, other: "Count") -> "Count":
        return Count(self.passes + other.passes, self.draws + other.draws)

    def __str__(self) -> str:
        return f"{self.passes} of {self.draws}"


def _require_tries(counts: Iterable[Count]) -> None:
    for count in counts:
        if not count.draws:
            raise ValueError(_NO_TRIES)


@slotted_value_class
class Level:
    """How one case did, by check."""

    checks: Annotated[dict[str, Count], IF_SET] = field(default_factory=dict)
    marks: Annotated[dict[str, tuple[FiniteFloat, ...]], IF_SET] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _require_tries(self.checks.values())
        if not all(self.marks.values()):
            raise ValueError(_NO_TRIES)

    def __bool__(self) -> bool:
        return bool(self.checks or self.marks)


@slotted_value_class
class BaselineEntry:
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
    broken_rules: Annotated[dict[str, dict[str, int]], IF_SET] = field(default_factory=dict)
    """For each check that fails, how many draws broke each of its rules. The others held."""
    drawn_on: Annotated[str | None, IF_SET] = None
    """Ties it to the behaviour and checks that gave these counts: see `Baseline.stamp`."""
    live_confidence: Annotated[float | None, IF_NOT_NONE] = None
    """The median before a shift that still needs approval. It applies until this version ships."""
    marks: Annotated[dict[str, tuple[FiniteFloat, ...]], IF_SET] = field(default_factory=dict)
    """For each graded check, the marks of the draws, lowest first."""
    embeddings: Annotated[dict[str, str], IF_SET] = field(default_factory=dict)
    """For each `similar` check that compares with the baseline, the answers' mean embedding."""
    dataset: Annotated[str | None, IF_SET] = None
    """The name of the dataset, if this is a row."""
    label: Annotated[str | None, IF_SET] = None
    """The class that the row expects."""
    labels: Annotated[dict[str, int], IF_SET] = field(default_factory=dict)
    """How many draws gave each class."""
    confidences: Annotated[dict[str, int], IF_SET] = field(default_factory=dict)
    """How often each confidence was stated, if there was more than one."""
    violations: Annotated[int, IF_SET] = 0
    """The draws that broke the contract."""
    best: Annotated[Level, IF_SET] = field(default_factory=Level)
    """Its results when each check was at its best level, where they differ from those above."""
    input: Annotated[str, IF_SET] = ""
    """For a row or a graded fixture, the hash of its input."""

    def __post_init__(self) -> None:
        _require_tries([self.count, *self.checks.values()])

    @property
    def count(self) -> Count:
        return Count(self.passes, self.draws)

    @property
    def reference_confidence(self) -> float | None:
        """What a run's median confidence is compared with."""
        return self.confidence if self.live_confidence is None else self.live_confidence

    @property
    def flawless(self) -> bool:
        """Whether it has no miss and no marks, and so can excuse nothing."""
        if self.marks or self.passes < self.draws:
            return False
        return all(count.passes == count.draws for count in self.checks.values())


@value_class
class Acceptance:
    """A fall that someone accepted when the baseline was written."""

    version: str | None
    reason: str
    fell: tuple[str, ...]
    at: datetime
    failures: Annotated[tuple[tuple[str, str], ...], IF_SET] = ()
    """The fingerprint of each fixture that fell, with the name of its check."""
    subjects: Annotated[tuple[Subject, ...], IF_SET] = ()
    """What else fell or was not compared, such as a dataset's score."""
    by: Annotated[str | None, IF_SET] = None
    run_id: Annotated[str | None, IF_SET] = None


def joined(text: str, included: Mapping[str, str]) -> str:
    """Returns a prompt and the files that it includes, as one text to hash and to compare."""
    return "\n".join([text, *(f"== {name} ==\n{included[name]}" for name in sorted(included))])


class PromptText(Record):
    """One version of a `prompt_file`. It is kept as lines, so that git can show what changed."""

    name: str
    lines: tuple[str, ...]
    included: Annotated[dict[str, tuple[str, ...]], IF_SET] = {}  # noqa: RUF012 - pydantic copies it

    @classmethod
    def of(cls, name: str, text: str, included: Mapping[str, str]) -> Self:
        others = {file: tuple(content.split("\n")) for file, content in included.items()}
        return cls(name=name, lines=tuple(text.split("\n")), included=others)

    @property
    def text(self) -> str:
        return "\n".join(self.lines)

    @property
    def included_texts(self) -> dict[str, str]:
        return {name: "\n".join(lines) for name, lines in self.included.items()}

    @property
    def whole(self) -> str:
        return joined(self.text, self.included_texts)

    @property
    def version(self) -> str:
        return sha256(self.whole)[:12]


class Baseline(Record):
    suite: str
    prompt_version: str | None
    recorded_at: datetime
    run_id: str
    fingerprints: Identity
    answered_by: tuple[str, ...] = ()
    """The models that the provider said it used."""
    versions: dict[str, str] = {}  # noqa: RUF012 - pydantic copies it
    """The text's SHA-256 of every version that was ever baselined."""
    accepted: tuple[Acceptance, ...] = ()
    origin: Annotated[str | None, IF_SET] = None
    """SUITE/RUN of this file's first recording. Each later one was compared with the one before."""
    behaviour: Annotated[str | None, IF_SET] = None
    """The key of the identity at recording. `baseline --new` may find more files, but keeps it."""
    prompt_text: Annotated[PromptText | None, IF_SET] = None
    """The text of a `prompt_file`, for the diff and for control draws once that is edited."""
    added_runs: Annotated[tuple[str, ...], IF_SET] = ()
    """The runs in which `baseline --new` drew further entries."""
    follows: Annotated[tuple[str, ...], IF_SET] = ()
    """The last runs of the baselines that this file held before, oldest first."""
    application: Annotated[Application | None, IF_SET] = None
    fixtures: dict[str, BaselineEntry]

    def descends_from(self, other: "Baseline") -> bool:
        """Whether it is the other, or was recorded in a checkout that had the other."""
        return other.drawn_in[0] in (*self.drawn_in, *self.follows)

    @property
    def drawn_in(self) -> list[str]:
        """The ids of the runs whose answers it counts, newest first."""
        return [*reversed(self.added_runs), self.run_id]

    def stamp(self, entry: BaselineEntry) -> str:
        """Returns the `drawn_on` of an entry that belongs here. Git merges this file line by line,
        so it can come to hold entries that another branch drew on another version."""
        identity = self.fingerprints
        checks = {name: digest for name, digest in identity.checks.items() if name in entry.checks}
        return fingerprint([self.behaviour or identity.key, identity.contracts, checks])

    def owns(self, entry: BaselineEntry) -> bool:
        """Whether the entry was drawn on this baseline's version. Flawless entries are recorded
        with no stamp, so that a diff shows only what moved."""
        if entry.drawn_on is None:
            return entry.flawless or self.behaviour is None
        return entry.drawn_on == self.stamp(entry)

    def digest(self) -> str:
        """Returns a hash that tells whether the file has been edited."""
        return sha256(self.model_dump_json())

    def text(self) -> str:
        """Returns sorted JSON with one line for each fixture."""

        def line(value: Any) -> str:
            return json.dumps(value, sort_keys=True, ensure_ascii=False)

        fields = self.model_dump(mode="json")
        rows = []
        for name, entry in sorted(fields.pop("fixtures").items()):
            filled = {key: value for key, value in entry.items() if value not in (None, {})}
            rows.append(f"    {line(name)}: {line(filled)}")
        head = json.dumps(fields, sort_keys=True, ensure_ascii=False, indent=2).removesuffix("\n}")
        return f'{head},\n  "fixtures": {{\n' + ",\n".join(rows) + "\n  }\n}\n"
