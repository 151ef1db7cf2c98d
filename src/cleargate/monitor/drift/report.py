"""The result of a drift check. Every report renders this, and computes nothing."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from cleargate.model.record import Record
from cleargate.monitor.drift.summary import Acknowledgement

RARE = 3
"""A value in fewer executions may be another column's, from a row whose cells slipped."""


class Level(StrEnum):
    OK = "OK"
    WARNING = "WARNING"
    CRITICAL = "CRITICAL"
    NO_DATA = "NO_DATA"

    @property
    def rank(self) -> int:
        return {"WARNING": 1, "CRITICAL": 2}.get(self, 0)


class DriftCause(StrEnum):
    """The likely cause of an alarm."""

    PROMPT = "PROMPT"
    MODEL = "MODEL"
    INPUT_MIX = "INPUT_MIX"
    UNKNOWN = "UNKNOWN"


class ReportPart(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Measure(ReportPart):
    """A number from 0 to 1 that describes some executions."""

    kind: Literal["path", "low_confidence", "confidence", "missing"]
    of: str = ""
    """The path, or the column with missing values."""
    label: str


class Group(ReportPart):
    """The executions of one prompt version, or with one value of a segment."""

    segment: str | None
    """None for a version."""
    value: str
    label: str


class Move(ReportPart):
    """One measure in the reference and in this week, overall or in a group."""

    measure: Measure
    group: Group | None = None
    before: float | None
    now: float | None
    rows_before: int
    rows_now: int
    shown_before: str
    shown_now: str
    shown_change: str
    level: Level = Level.OK

    @property
    def rare(self) -> bool:
        """Whether this is a path that hardly any execution took."""
        taken = (self.now or 0) * self.rows_now + (self.before or 0) * self.rows_before
        return self.measure.kind == "path" and round(taken) < RARE


class DriftFinding(ReportPart):
    """An alarm, or with the level OK a note. It quotes no personal column."""

    kind: Literal[
        "shift",
        "slow_drift",
        "missing",
        "volume",
        "replay",
        "no_replay",
        "no_data",
        "too_small",
        "no_reference",
        "unreadable",
        "duplicates",
        "not_deployed",
        "history",
        "synthetic",
    ]
    message: str
    level: Level = Level.OK
    cause: DriftCause | None = None
    evidence: tuple[str, ...] = ()
    move: Move | None = None
    p_value: float | None = None
    private: bool = False
    """It quotes a rare value, and stays out of Slack."""

    @property
    def subject(self) -> str:
        """What moved, and which way. It stays the same when late rows change the numbers."""
        move = self.move
        if move is None:
            return self.kind
        way = "rose" if (move.now or 0) > (move.before or 0) else "fell"
        return f"{move.measure.kind} {move.measure.of}".strip() + f" {way}"


class WeekMix(ReportPart):
    """One week in a chart of history."""

    week: str
    rows: int
    paths: dict[str, float]
    """Each path's share of the executions that have one."""
    confidence: float | None
    versions: dict[str, int]


class Histogram(ReportPart):
    """The shares of executions in equal bins of confidence from 0 to 1; empty with none."""

    now: tuple[float, ...] = ()
    reference: tuple[float, ...] = ()
    threshold: float | None = None


class Sampled(ReportPart):
    near_threshold: int = 0
    random: int = 0
    probability: float = 0.0
    """Each execution's chance to be in the random share."""
    file: str | None = None
    """The name under which the store keeps the sampled executions."""


class Reviews(ReportPart):
    queued: int
    """Added to the queue for this week."""
    waiting: int
    """Not yet reviewed, from any week."""
    hold: bool = False


class DriftReport(Record):
    suite: str
    week: str
    level: Level
    cause: DriftCause | None
    rows: int
    findings: tuple[DriftFinding, ...]
    """Alarms first, the gravest leading; then notes."""
    sample: tuple[str, ...] = ()
    """The ids of the weekly review sample."""
    flagged: tuple[str, ...] = ()
    """The ids of up to 25 executions behind a CRITICAL alarm."""
    sampled: Sampled = Sampled()
    reviews: Reviews | None = None
    complete: bool = True
    """False while the week is in progress. Such a report is a preview, and is not stored."""
    synthetic: bool = False
    source: str = ""
    timezone: str = "UTC"
    reference: tuple[str, ...] = ()
    reference_rows: int = 0
    unreadable: int = 0
    unreadable_examples: tuple[str, ...] = ()
    """They quote cells, so they stay out of Slack."""
    duplicates: int = 0
    overall: tuple[Move, ...] = ()
    by_group: tuple[Move, ...] = ()
    history: tuple[WeekMix, ...] = ()
    histogram: Histogram = Histogram()
    acknowledgement: Acknowledgement | None = None

    @property
    def alarms(self) -> tuple[DriftFinding, ...]:
        return tuple(finding for finding in self.findings if finding.level.rank)

    @property
    def notes(self) -> tuple[DriftFinding, ...]:
        return tuple(finding for finding in self.findings if not finding.level.rank)

    @property
    def caveats(self) -> tuple[DriftFinding, ...]:
        """The notes that change what the level means, and so stand beside it."""
        kinds = ("synthetic", "no_data", "no_reference", "too_small", "no_replay")
        return tuple(note for note in self.notes if note.kind in kinds)

    @property
    def made_up(self) -> bool:
        """Whether the executions are synthetic, be they a story's or a file's."""
        return self.synthetic or any(finding.kind == "synthetic" for finding in self.findings)

    @property
    def name(self) -> str:
        """The week's name in the store. A synthetic week has its own, for its own post and hold."""
        return f"{self.week}.synthetic" if self.made_up else self.week

    @property
    def exit_code(self) -> int:
        return {Level.CRITICAL: 1, Level.NO_DATA: 3}.get(self.level, 0)

    @property
    def headline(self) -> str:
        """The level with its cause, or with the reason why an OK says little."""
        if self.cause and self.level.rank:
            return f"{self.level}, likely cause {self.cause}"
        kinds = {finding.kind for finding in self.findings}
        doubts = []
        if "no_reference" in kinds:
            doubts.append("nothing to compare with")
        elif "too_small" in kinds:
            doubts.append("too small to tell")
        if "no_replay" in kinds:
            doubts.append("the replay failed")
        return f"{self.level} ({'; '.join(doubts)})" if doubts else str(self.level)

    def with_findings(self, added: Iterable[DriftFinding]) -> Self:
        """The report with more findings, and the level and cause that all of them give."""
        # A replay holds the prompt and the inputs fixed, so among alarms of one level it is
        # the strongest evidence of a cause.
        findings = sorted(
            (*self.findings, *added), key=lambda one: (-one.level.rank, one.kind != "replay")
        )
        lead = findings[0] if findings and findings[0].level.rank else None
        level = Level.NO_DATA if not self.rows else lead.level if lead else Level.OK
        update = {"findings": tuple(findings), "level": level, "cause": lead and lead.cause}
        return self.model_copy(update=update)

    def with_replay(self, message: str, level: Level, evidence: Iterable[str] = ()) -> Self:
        """The report with the result of replaying the baseline. An alarm has the cause MODEL."""
        finding = DriftFinding(
            kind="replay",
            message=message,
            level=level,
            cause=DriftCause.MODEL if level.rank else None,
            evidence=tuple(evidence),
        )
        others = tuple(one for one in self.findings if one.kind != "replay")
        return self.model_copy(update={"findings": others}).with_findings([finding])

    def without_replay(self, why: str) -> Self:
        """The report with a note that the replay failed, which is no alarm."""
        message = f"The replay of the baseline failed, so a change of model may go unseen: {why}"
        return self.with_findings([DriftFinding(kind="no_replay", message=message)])

    def with_reviews(self, *, queued: int, waiting: int, hold: bool) -> Self:
        reviews = Reviews(queued=queued, waiting=waiting, hold=hold)
        return self.model_copy(update={"reviews": reviews})
