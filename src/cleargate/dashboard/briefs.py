"""Stored runs and results in brief, for lists. They never change, so each is read in full once."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import TypeVar

from pydantic import ValidationError

from cleargate.analysis.comparison import Comparison
from cleargate.analysis.drill.result import Drill
from cleargate.analysis.judge_trial import JudgeTrial
from cleargate.analysis.wobble_rates import Wobble
from cleargate.errors import InputError
from cleargate.files.text import write_whole
from cleargate.gate.result import FixtureResult, Status, Verdict
from cleargate.model.baseline import Count
from cleargate.model.fingerprint import sha256
from cleargate.model.record import FORMAT, Record
from cleargate.model.text import Figure
from cleargate.model.value import slotted_value_class, value_class
from cleargate.monitor.shadow.report import ShadowReport
from cleargate.reports.report import Report
from cleargate.reports.views.analysis import (
    comparison_report,
    drill_report,
    judge_report,
    wobble_report,
)
from cleargate.reports.views.run import WITH_VERDICT
from cleargate.reports.views.shadow import shadow_report
from cleargate.runs.figures import tracked_figures
from cleargate.runs.options import RunKind
from cleargate.runs.results import RESULTS, StoredResult, result_times
from cleargate.runs.run import KIND, Run
from cleargate.store import Store
from cleargate.suite.load import Suite

_CACHE = "briefs-1"

T = TypeVar("T")


@slotted_value_class
class _Counted:
    id: str
    status: Status
    draws: int
    passes: int
    errors: int
    needs_approval: bool


class _Outline(Run):
    """A run without the details of its fixtures, which take most of the time to read."""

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
            figures=tuple(tracked_figures(run)),
            flips=flips if counts else None,
        )

    @property
    def title(self) -> str:
        """Its kind, version and headline, such as "run v2 BLOCKED"."""
        return " ".join(filter(None, (self.kind, self.prompt_version, self.headline)))

    @property
    def whole(self) -> bool:
        return not self.partial and self.verdict is not Verdict.INCOMPLETE


def tally(result: FixtureResult) -> Count:
    """Returns the passes among the answered draws. Errors are neither passes nor failures."""
    return Count(result.passes, result.draws - result.errors)


@value_class
class ListedRuns:
    briefs: Sequence[Brief]
    """Newest first."""
    faults: Sequence[str]
    """Why runs could not be read. One damaged run must not hide the rest."""


def readable(
    briefs: Iterable[Brief], read: Callable[[str], T], faults: list[str]
) -> Iterator[tuple[Brief, T]]:
    """Yields each run with what `read` gives for its id. A damaged one adds to `faults`."""
    for brief in briefs:
        try:
            yield brief, read(brief.run_id)
        except InputError as error:
            faults.append(str(error))


class Briefs:
    """The suite's stored runs in brief, each of which is read in full once on a machine."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._known: dict[str, Brief] = {}

    def read(self) -> ListedRuns:
        briefs, faults = [], []
        for name in reversed(self.store.names(KIND)):
            try:
                if brief := self._known.get(name) or self._load(name):
                    briefs.append(self._known.setdefault(name, brief))
            except InputError as error:
                faults.append(str(error))
        return ListedRuns(briefs, faults)

    def _load(self, name: str) -> Brief | None:
        path = self.store.local / _CACHE / f"{sha256(name)[:32]}.json"
        with suppress(OSError, ValidationError):
            return Brief.model_validate_json(path.read_bytes())
        run = _outline(self.store, name)
        if run is None:
            return None
        brief = Brief.of(run)
        with suppress(OSError):  # a store that may only be read is merely slower
            write_whole(path, brief.model_dump_json().encode())
        return brief


def result_report(stored: StoredResult, name: str, suite: Suite) -> Report:
    fields, where = json.dumps(stored.result), f"{suite.store.blobs}: the result {name}"
    match stored.kind:
        case "wobble":
            return wobble_report(Wobble.parse(fields, where))
        case "compare":
            return comparison_report(Comparison.parse(fields, where))
        case "drill":
            return drill_report(Drill.parse(fields, where))
        case "shadow":
            return shadow_report(ShadowReport.parse(fields, where), suite.argument)
        case "judge":
            return judge_report(JudgeTrial.parse(fields, where))


@value_class
class ListedResult:
    name: str
    kind: str
    run_ids: tuple[str, ...]
    report: Report
    """Only its headline and figures, which quote no answer."""


class Results:
    """The suite's stored results, each of which is read only once."""

    def __init__(self, suite: Suite) -> None:
        self._suite = suite
        self._known: dict[str, ListedResult] = {}

    def read(self, faults: list[str]) -> list[ListedResult]:
        """Returns the results, newest first. One that is damaged adds to `faults` instead."""
        names = list(result_times(self._suite.store))[::-1]
        for name in set(names) - self._known.keys():
            try:
                if stored := self._suite.store.get(RESULTS, name, StoredResult):
                    whole = result_report(stored, name, self._suite)
                    short = Report(whole.verdict, whole.subject, whole.tone, figures=whole.figures)
                    self._known[name] = ListedResult(name, stored.kind, stored.run_ids, short)
            except InputError as error:
                faults.append(str(error))
        return [self._known[name] for name in names if name in self._known]
