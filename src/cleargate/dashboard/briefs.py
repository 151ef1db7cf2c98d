"""Stored runs in brief. A run never changes, so each is read in full once on a machine."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import TypeVar

from pydantic import ValidationError

from cleargate.errors import InputError
from cleargate.files.text import write_whole
from cleargate.gate.result import FixtureResult, Status, Verdict
from cleargate.model.baseline import Count
from cleargate.model.figure import Figure
from cleargate.model.fingerprint import sha256
from cleargate.model.record import FORMAT, Record
from cleargate.reports.views.run import WITH_VERDICT
from cleargate.runs.figures import measured
from cleargate.runs.options import RunKind
from cleargate.runs.run import KIND, Run
from cleargate.store import Store

_CACHE = "briefs-1"

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class _Counted:
    id: str
    status: Status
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


class Brief(Record):
    run_id: str
    kind: RunKind
    prompt_version: str | None
    model: str | None
    verdict: Verdict
    headline: str
    """Blank for a run that was not made for a verdict."""
    started_at: datetime
    partial: bool
    """It left out some fixtures, so its figures are not those of the suite."""
    fresh: bool
    """All its answers were asked for anew."""
    needs_approval: bool
    figures: tuple[Figure, ...]
    flips: dict[str, Count] | None
    """The cases that both passed and failed. None if no case had two tries."""

    @classmethod
    def of(cls, run: Run) -> "Brief":
        is_selected = run.partial or run.selected_tags or run.selected_ids
        is_waiting = any(result.needs_approval for result in run.fixtures)
        counts = {result.id: tally(result) for result in run.fixtures if result.draws > 1}
        flips = {id: count for id, count in counts.items() if 0 < count.passes < count.draws}
        return cls(
            run_id=run.run_id,
            kind=run.kind,
            prompt_version=run.prompt_version,
            model=run.fingerprints.model,
            verdict=run.verdict,
            headline=run.headline if run.kind in WITH_VERDICT else "",
            started_at=run.started_at,
            partial=bool(is_selected or run.counts.get(Status.SKIPPED)),
            fresh=run.calls > 0 and not run.cached,
            needs_approval=is_waiting and not run.cannot_ship,
            figures=tuple(measured(run)),
            flips=flips if counts else None,
        )

    @property
    def title(self) -> str:
        """Such as "run v2 BLOCKED"."""
        return " ".join(filter(None, (self.kind, self.prompt_version, self.headline)))

    @property
    def whole(self) -> bool:
        return not self.partial and self.verdict is not Verdict.INCOMPLETE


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


class Briefs:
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
