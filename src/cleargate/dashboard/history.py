"""Stored runs in brief. A run never changes, so each is read in full once on a machine."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import TypeVar

from pydantic import ValidationError

from cleargate.errors import InputError
from cleargate.files.text import write_whole
from cleargate.gate.calibration import Estimate
from cleargate.gate.result import FixtureResult, Score, Status, Verdict
from cleargate.model.baseline import Count
from cleargate.model.fingerprint import fingerprint, sha256
from cleargate.model.record import FORMAT, Record
from cleargate.runs.options import RunKind
from cleargate.runs.run import KIND, Run, Usage
from cleargate.store import Store

_CACHE = "briefs-1"

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class _Counted:
    id: str
    draws: int
    passes: int
    errors: int
    needs_approval: bool


class _Outline(Run):
    """Most of the time that a large run takes to read goes to details of its fixtures."""

    fixtures: tuple[_Counted, ...]  # type: ignore[assignment]


def _outline(store: Store, name: str) -> Run | None:
    with suppress(ValidationError):
        run = _Outline.model_validate_json(store.get_bytes(KIND, f"{name}.json") or b"")
        if run.format <= FORMAT:
            return run
    return store.get(KIND, name, Run)  # which says what is wrong with it


def tallies(store: Store, name: str) -> dict[str, Count]:
    run = _outline(store, name)
    return {result.id: tally(result) for result in run.fixtures} if run else {}


class Brief(Record):
    run_id: str
    kind: RunKind
    prompt_version: str | None
    model: str | None
    verdict: Verdict
    headline: str
    summary: str
    started_at: datetime
    partial: bool
    """It left out some fixtures, so its figures are not those of the suite."""
    fresh: bool
    """All its answers were asked for anew."""
    behaviour: str
    """Equal for runs of the same target, fixtures and checks."""
    passing: int
    answered: int
    needs_approval: bool
    scores: tuple[Score, ...]
    marks: dict[str, float]
    """Each graded check's mean."""
    ece: Estimate | None
    usage: Usage

    @classmethod
    def of(cls, run: Run) -> "Brief":
        counts = [count for one in run.fixtures if (count := tally(one)).draws]
        prints = run.fingerprints
        selected = run.partial or run.selected_tags or run.selected_ids
        return cls(
            **{name: getattr(run, name) for name in _AS_IS},
            model=prints.model,
            partial=bool(selected or run.counts.get(Status.SKIPPED)),
            fresh=run.calls > 0 and not run.cached,
            behaviour=fingerprint(
                [prints.key, prints.contracts, prints.checks, prints.fixtures, str(run.today)]
            ),
            passing=sum(count.passing for count in counts),
            answered=len(counts),
            needs_approval=any(one.needs_approval for one in run.fixtures) and not run.cannot_ship,
            scores=tuple(score for score in run.scores if score.tag is None),
            marks={grade.title: grade.mean for grade in run.grades},
            ece=run.calibration.ece if run.calibration else None,
        )

    @property
    def pass_rate(self) -> float | None:
        return self.passing / self.answered if self.answered else None

    @property
    def outcome(self) -> str:
        """The headline. A baseline has no verdict to show."""
        return "" if self.kind == "baseline" else self.headline

    @property
    def whole(self) -> bool:
        return not self.partial and self.verdict is not Verdict.INCOMPLETE


_AS_IS = (
    "run_id",
    "kind",
    "prompt_version",
    "verdict",
    "headline",
    "summary",
    "started_at",
    "usage",
)


def tally(result: FixtureResult) -> Count:
    """Errors are neither passes nor failures."""
    return Count(result.passes, result.draws - result.errors)


@dataclass(frozen=True)
class Listed:
    briefs: Sequence[Brief]
    """Newest first."""
    faults: Sequence[str]
    """One damaged run must not hide the rest."""


def readable(
    briefs: Iterable[Brief], read: Callable[[str], T], faults: list[str]
) -> Iterator[tuple[Brief, T]]:
    """Each run with what `read` gives for its id. One that is damaged adds to `faults` instead."""
    for brief in briefs:
        try:
            yield brief, read(brief.run_id)
        except InputError as error:
            faults.append(str(error))


class History:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._known: dict[str, Brief] = {}

    def read(self) -> Listed:
        briefs, faults = [], []
        for name in reversed(self.store.names(KIND)):
            try:
                if brief := self._known.get(name) or self._load(name):
                    briefs.append(self._known.setdefault(name, brief))
            except InputError as error:
                faults.append(str(error))
        return Listed(briefs, faults)

    def _load(self, name: str) -> Brief | None:
        path = self.store.local / _CACHE / f"{sha256(name)[:32]}.json"
        with suppress(OSError, ValidationError):
            return Brief.model_validate_json(path.read_bytes())
        if (run := _outline(self.store, name)) is None:
            return None
        brief = Brief.of(run)
        with suppress(OSError):  # a store that may only be read is merely slower
            write_whole(path, brief.model_dump_json().encode())
        return brief
