"""One evaluation: the result that every report renders, and that the store keeps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from math import ceil
from typing import Any

from pydantic import model_validator

from cleargate.errors import InputError, some
from cleargate.gate.calibration import Calibration
from cleargate.gate.grades import Grade
from cleargate.gate.result import (
    DatasetResult,
    Distribution,
    FixtureResult,
    PathShare,
    Score,
    Sensitivity,
    Status,
    TagResult,
    Verdict,
)
from cleargate.model.answer import Answer
from cleargate.model.identity import Identity
from cleargate.model.reason import Reason
from cleargate.model.record import Record
from cleargate.runs.baseline_file import Changes
from cleargate.runs.options import RunKind
from cleargate.store import Store
from cleargate.suite.spec import Draws


@dataclass(frozen=True)
class Usage:
    """None is unknown."""

    latency_median: float | None = None
    latency_p95: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    """US dollars, judges included."""
    answered_by: tuple[str, ...] = ()
    """The models that the provider said it used."""
    system_fingerprints: tuple[str, ...] = ()


def usage_of(answers: Sequence[Answer]) -> Usage:
    answered = [answer for answer in answers if answer.asked and answer.error is None]
    if not answered:
        return Usage()
    times = sorted(one.latency for one in answered if one.latency is not None and not one.cached)
    paid = answered + [
        one for a in answered for one in a.judge_replies.values() if one.error is None
    ]
    sent = [one.input_tokens for one in answered if one.input_tokens is not None]
    written = [one.output_tokens for one in answered if one.output_tokens is not None]
    return Usage(
        times[len(times) // 2] if times else None,
        times[ceil(len(times) * 0.95) - 1] if times else None,
        sum(sent) if sent else None,
        sum(written) if written else None,
        None if any(one.cost is None for one in paid) else sum(one.cost or 0.0 for one in paid),
        tuple(sorted({one.model for one in answered if one.model})),
        tuple(sorted({one.system_fingerprint for one in answered if one.system_fingerprint})),
    )


KIND = "runs"
CLOCK_SKEW = timedelta(hours=1)


@dataclass(frozen=True)
class ComparedWith:
    """The baseline that a run was held to."""

    prompt_version: str | None
    run_id: str
    recorded_at: datetime
    fingerprints: Identity
    prompt_text: str | None = None
    """None if that version's text is no longer at hand."""
    digest: str | None = None
    """Of the whole file, so that a deploy can tell if it has been edited since."""


@dataclass(frozen=True)
class NextStep:
    text: str
    command: str

    def __str__(self) -> str:
        return f"{self.text} {self.command}"


class Run(Record):
    run_id: str
    suite: str
    kind: RunKind
    prompt_version: str | None
    verdict: Verdict
    headline: str
    """The verdict, qualified if need be: "CLEAR (5 of 50 fixtures)"."""
    reasons: tuple[str, ...]
    summary: str
    notes: tuple[str, ...]
    """What changed since the baseline, and whatever else a reader should know."""
    cannot_ship: tuple[str, ...]
    """Why this run could not authorise a deploy even if it were CLEAR."""
    calls: int
    """The draws that asked the target, retries and cached answers aside."""
    cached: int
    draws: Draws
    selected_tags: tuple[str, ...]
    selected_ids: tuple[str, ...]
    started_at: datetime
    seconds: float
    counts: dict[Status, int]
    scores: tuple[Score, ...]
    tags: tuple[TagResult, ...]
    paths: tuple[PathShare, ...]
    distributions: tuple[Distribution, ...]
    calibration: Calibration | None
    sensitivity: Sensitivity
    usage: Usage
    changes: Changes
    fingerprints: Identity
    baseline: ComparedWith | None
    prompt_text: str | None
    fixtures: tuple[FixtureResult, ...]
    today: date | None = None
    """What the suite's relative dates counted from, if it has any."""
    structured_reasons: tuple[Reason, ...] = ()
    """All that blocks, as values. `reasons` has the first few as sentences."""
    partial: bool = False
    """It left out some of the suite's fixtures."""
    grades: tuple[Grade, ...] = ()
    """The checks that gave marks."""
    next_step: NextStep | None = None
    control_errors: int = 0
    """The control draws that brought no answer. They do not make a run INCOMPLETE."""
    datasets: tuple[DatasetResult, ...] = ()
    """Their rows are among `fixtures`."""
    dataset_gaps: tuple[Reason, ...] = ()
    """Where a dataset could not be held to the baseline. `cannot_ship` has them as sentences."""

    @model_validator(mode="before")
    @classmethod
    def _with_partial(cls, fields: Any) -> Any:
        """Older runs say that they are partial only in their headline."""
        if isinstance(fields, dict) and "partial" not in fields:
            return {**fields, "partial": " fixtures" in str(fields.get("headline"))}
        return fields

    @property
    def has_errors(self) -> bool:
        return any(result.errors for result in self.fixtures)

    @property
    def subject(self) -> str:
        """Such as "advisory v1.1"."""
        return f"{self.suite} {self.prompt_version}" if self.prompt_version else self.suite

    def __repr__(self) -> str:
        return f"<Run of {self.subject}: {self.headline}; {self.summary}>"

    def __str__(self) -> str:
        return "\n".join([f"{self.headline}: {self.subject}", *self.reasons])


def runs(store: Store) -> Iterator[Run]:
    """Newest first, each read only when it is reached."""
    misdated = []
    for name in reversed(store.names(KIND)):
        if (run := store.get(KIND, name, Run)) is None:
            continue
        # Ids follow the order of writing, but those of older records follow their machine's clock.
        if not run.fingerprints.behaviour and run.started_at > datetime.now(UTC) + CLOCK_SKEW:
            misdated.append(run)
        else:
            yield run
    yield from misdated


def find_run(store: Store, run_id: str) -> Run:
    """By its id, or "last"."""
    if run_id == "last":
        run = next((one for one in runs(store) if one.kind == "run"), None)
    else:
        run = store.get(KIND, run_id, Run)
    if run is None:
        newest = some(reversed(store.names(KIND)), 3)
        fix = f"The newest are: {newest}." if newest else "Make one with `cleargate run`."
        raise InputError(f"the store has no run {run_id!r} of {store.suite}.", fix)
    return run
