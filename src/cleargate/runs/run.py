"""One evaluation: the result that every report renders, and that the store keeps."""

from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime
from math import ceil
from typing import Annotated, Any

from pydantic import model_validator

from cleargate.errors import InputError, short_list
from cleargate.gate.calibration import Calibration
from cleargate.gate.result import (
    DatasetResult,
    Distribution,
    FixtureResult,
    Grade,
    PathShare,
    Preference,
    Score,
    Sensitivity,
    Status,
    TagResult,
    Verdict,
)
from cleargate.ledger import kinds
from cleargate.ledger.snapshot import CLOCK_SKEW, RunOutline
from cleargate.model.answer import Answer
from cleargate.model.baseline import Acceptance
from cleargate.model.fall import Cause, Culprit, Fall, Reason
from cleargate.model.identity import Application, EditedFile, Identity
from cleargate.model.note import Note, NoteKind, Step
from cleargate.model.record import IF_SET, Record
from cleargate.model.trace import known_sum
from cleargate.model.value import value_class
from cleargate.runs.baseline_file import Changes
from cleargate.runs.options import RunKind
from cleargate.store import Store
from cleargate.suite.spec import DrawCount


@value_class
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
    """Returns the totals. An application pays for its calls even where it then gives no answer."""
    answered = [answer for answer in answers if answer.asked and answer.error is None]
    paid = answered + [answer for answer in answers if answer.error is not None and answer.trace]
    if not paid:
        return Usage()
    live = (answer for answer in answered if not answer.cached)
    times = sorted(answer.latency for answer in live if answer.latency is not None)
    strays = [call for answer in answers for call in answer.stray_calls]
    replies = (reply for answer in answered for reply in answer.judge_replies.values())
    costs = [reply.cost for reply in replies if reply.error is None]
    costs += [*(answer.cost for answer in paid), *(call.cost for call in strays)]
    sent = [*(answer.input_tokens for answer in paid), *(call.tokens.input for call in strays)]
    written = [*(answer.output_tokens for answer in paid), *(call.tokens.output for call in strays)]
    traced = (call for answer in answered for call in answer.trace if call.reply)
    models = {*(answer.model for answer in answered), *(call.model for call in traced)}
    median = p95 = cost = None
    if times:
        median, p95 = times[len(times) // 2], times[ceil(len(times) * 0.95) - 1]
    if None not in costs:
        cost = sum(filter(None, costs), 0.0)
    system_fingerprints = {answer.system_fingerprint for answer in answered}
    return Usage(
        latency_median=median,
        latency_p95=p95,
        input_tokens=known_sum(sent),
        output_tokens=known_sum(written),
        cost=cost,
        answered_by=tuple(sorted(filter(None, models))),
        system_fingerprints=tuple(sorted(filter(None, system_fingerprints))),
    )


def model_calls_of(answers: Sequence[Answer]) -> int | None:
    """Returns the calls that reached a model, judges included; None if none could be seen."""
    strays = sum(len(answer.stray_calls) for answer in answers)
    of_target = known_sum(answer.model_calls for answer in answers)
    if of_target is None and not strays:
        return None
    replies = (reply for answer in answers for reply in answer.judge_replies.values())
    return (of_target or 0) + strays + sum(reply.model_calls or 0 for reply in replies)


KIND = kinds.RUNS


@value_class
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
    added_runs: Annotated[tuple[str, ...], IF_SET] = ()
    """The runs in which `baseline --new` drew further answers."""
    edited_files: Annotated[tuple[EditedFile, ...], IF_SET] = ()
    """An application's files that have changed since, if their old texts are at hand."""


@value_class
class BranchChanges:
    """What a branch did to the tests and the baseline of its base."""

    base_ref: str
    base_commit: str
    accepted: tuple[Acceptance, ...]
    tests: tuple[str, ...]
    """A sentence for each kind of change that could hide a fall."""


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
    draws: DrawCount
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
    preferences: Annotated[tuple[Preference, ...], IF_SET] = ()
    """The judges that compared the answers with the baseline's."""
    next_step: Step | None = None
    control_errors: int = 0
    """The control draws that brought no answer. They do not make a run INCOMPLETE."""
    datasets: tuple[DatasetResult, ...] = ()
    """Their rows are among `fixtures`."""
    dataset_gaps: tuple[Reason, ...] = ()
    """Those of `uncompared` that are about a dataset."""
    uncompared: tuple[Reason, ...] = ()
    """What gates, and could not be held to the baseline. `cannot_ship` has them as sentences."""
    cause: Cause | None = None
    """CHANGE if the edit caused any fall, and MODEL if the model caused all."""
    branch: Annotated[BranchChanges | None, IF_SET] = None
    """With `--base-ref`."""
    obstacles: Annotated[tuple[str, ...], IF_SET] = ()
    """What would stop a release on this CLEAR run. It is worked out whenever the run is shown."""
    note_kinds: Annotated[tuple[NoteKind, ...], IF_SET] = ()
    """The kind of each of `notes`."""
    model_calls: int | None = None
    """The calls that reached a model, judges included. None if the target's cannot be seen."""
    application: Annotated[Application | None, IF_SET] = None
    blame_step: Annotated[Step | None, IF_SET] = None
    """If the edit may be the cause, the command that finds its culprit."""
    culprits: Annotated[tuple[Culprit, ...], IF_SET] = ()
    """With `--blame`. The store does not keep them."""

    @model_validator(mode="before")
    @classmethod
    def _with_partial(cls, fields: Any) -> Any:
        """Older runs say that they are partial only in their headline."""
        if isinstance(fields, dict) and "partial" not in fields:
            return {**fields, "partial": " fixtures" in str(fields.get("headline"))}
        return fields

    @property
    def falls(self) -> list[Fall]:
        """All that blocks."""
        return [Fall.of(reason) for reason in self.structured_reasons]

    @property
    def typed_notes(self) -> list[Note]:
        """Older runs gave no kinds. Their advice is known by the command in it."""
        kinds: Sequence[NoteKind] = self.note_kinds or [
            "advice" if ": cleargate baseline " in text else "warning" for text in self.notes
        ]
        return list(map(Note, kinds, self.notes))

    @property
    def outline(self) -> RunOutline:
        return RunOutline.model_validate(self.model_dump(include=set(RunOutline.model_fields)))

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
    """Yields the stored runs, newest first. Each is read only when it is reached."""
    misdated = []
    for name in reversed(store.names(KIND)):
        run = store.get(KIND, name, Run)
        if run is None:
            continue
        # Ids follow the order of writing, but those of older records follow their machine's clock.
        if not run.fingerprints.behaviour and run.started_at > datetime.now(UTC) + CLOCK_SKEW:
            misdated.append(run)
        else:
            yield run
    yield from misdated


def find_run(store: Store, run_id: str) -> Run:
    """Returns the run with this id; for "last", the newest of the kind that can ship."""
    if run_id == "last":
        run = next((stored for stored in runs(store) if stored.kind == "run"), None)
    else:
        run = store.get(KIND, run_id, Run)
    if run is None:
        newest = short_list(reversed(store.names(KIND)), 3)
        fix = f"The newest are: {newest}." if newest else "Make one with `cleargate run`."
        raise InputError(f"the store has no run {run_id!r} of {store.suite}.", fix)
    return run
