"""The result of a drift check. Every report renders this, and computes nothing."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from cleargate.model.record import IF_SET, Record
from cleargate.monitor.drift.summary import Acknowledgement

RARE = 3
"""A value in fewer executions may be another column's, from a row whose cells slipped."""

_CAVEATS = (
    "synthetic",
    "no_data",
    "no_verdict",
    "no_reference",
    "too_small",
    "cut_short",
    "no_replay",
    "no_judge",
)


class AlarmLevel(StrEnum):
    OK = "OK"
    WARNING = "WARNING"
    CRITICAL = "CRITICAL"
    NO_DATA = "NO_DATA"

    @property
    def rank(self) -> int:
        return {"WARNING": 1, "CRITICAL": 2}.get(self, 0)

    @property
    def exit_code(self) -> int:
        return {"CRITICAL": 1, "NO_DATA": 3}.get(self, 0)


class ReportPart(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Measure(ReportPart):
    """A number that describes some executions: a share or a confidence, a mean `mark` or `number`.

    `check` is the share of answers that fail a check, and `contract` that break the contract.
    `match` is the share that pass a check which the suite puts to tagged fixtures only.
    """

    kind: Literal[
        "path",
        "low_confidence",
        "confidence",
        "missing",
        "check",
        "match",
        "contract",
        "error",
        "mark",
        "number",
    ]
    of: str = ""
    """The path, the check or the column."""
    label: str
    key: Annotated[str, IF_SET] = ""
    """The name of its sums in a summary, if it is scored. An edited check gets another."""
    critical: Annotated[bool, IF_SET] = False
    """The suite marks the check critical."""
    span: Annotated[float, IF_SET] = 0.0
    """For a mark: the top of its scale less the bottom, if they are known."""


class Group(ReportPart):
    """The executions of one prompt version, or with one value of a segment."""

    segment: str | None
    """None for a version."""
    value: str
    label: str

    @classmethod
    def named(cls, segment: str | None, value: str) -> Self:
        label = f"{segment} = {value}" if segment else f"version {value}"
        return cls(segment=segment, value=value, label=label)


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
    level: AlarmLevel = AlarmLevel.OK

    @property
    def rose(self) -> bool:
        return (self.now or 0) > (self.before or 0)

    @property
    def rare(self) -> bool:
        """Whether this is a path that hardly any execution took."""
        taken = (self.now or 0) * self.rows_now + (self.before or 0) * self.rows_before
        return self.measure.kind == "path" and round(taken) < RARE


class Episode(ReportPart):
    """An alarm over the weeks that it lasts: one measure that moved one way."""

    measure: Measure
    group: Group | None
    sign: int
    """1 for a rise, and -1 for a fall."""
    slow: bool
    normal: tuple[str, ...]
    """The weeks that it is measured against."""
    since: str
    last: str
    origin: str
    """Names its cause. Episodes with one origin open one hold."""
    level: AlarmLevel = AlarmLevel.OK
    size: float = 0.0
    """Its level and size when it was last new, or when it had all but ended."""
    told: bool = False
    """False if it was found only in looking back, at weeks that had no report."""
    ended: bool = False


class DriftCause(StrEnum):
    """The likely cause of an alarm."""

    PROMPT = "PROMPT"
    MODEL = "MODEL"
    INPUT_MIX = "INPUT_MIX"
    UNKNOWN = "UNKNOWN"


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
        "no_verdict",
        "too_small",
        "no_reference",
        "unreadable",
        "duplicates",
        "not_deployed",
        "not_live",
        "history",
        "synthetic",
        "recovered",
        "usual",
        "cut_short",
        "scoring",
        "no_judge",
    ]
    message: str
    level: AlarmLevel = AlarmLevel.OK
    cause: DriftCause | None = None
    evidence: tuple[str, ...] = ()
    move: Move | None = None
    p_value: float | None = None
    private: bool = False
    """It quotes a rare value, and stays out of Slack."""
    new: bool = Field(default_factory=lambda fields: fields.get("level", AlarmLevel.OK).rank > 0)
    """False for an alarm that was raised before and has not grown, and for a note."""
    since: str | None = None
    """The week in which the alarm began."""
    origin: Annotated[str, IF_SET] = ""
    """Names the alarm's cause. Alarms with one origin open one hold."""
    size: Annotated[float, IF_SET] = 0.0
    """With no move: the share of the replay that fell, or the times that the volume doubled."""

    @property
    def subject(self) -> str:
        """What moved, and which way. It stays the same when late rows change the numbers."""
        move = self.move
        if move is None:
            return self.kind
        way = "rose" if move.rose else "fell"
        return f"{move.measure.kind} {move.measure.of}".strip() + f" {way}"


class WeekMix(ReportPart):
    """One week in a chart of history."""

    week: str
    rows: int
    paths: dict[str, float]
    """Each path's share of the executions that have one."""
    confidence: float | None
    versions: dict[str, int]
    scores: Annotated[dict[str, float], IF_SET] = Field(default_factory=dict)
    """The value of each scored check, mark and number, by its label."""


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


class ReviewCounts(ReportPart):
    queued: int
    """Added to the queue for this week."""
    waiting: int
    """Not yet reviewed, from any week."""
    hold: bool = False


class DriftReport(Record):
    suite: str
    week: str
    level: AlarmLevel
    cause: DriftCause | None
    rows: int
    findings: tuple[DriftFinding, ...]
    """New alarms, then ongoing ones, the gravest leading in each; then notes."""
    sample: tuple[str, ...] = ()
    """The ids of the weekly review sample."""
    flagged: tuple[str, ...] = ()
    """The ids of up to 25 executions behind a CRITICAL alarm."""
    sampled: Sampled = Sampled()
    reviews: ReviewCounts | None = None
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
    incidents: tuple[Episode, ...] | None = None
    """What the next week's check carries on. None in a report that followed no episodes."""
    not_live: Annotated[tuple[str, ...], IF_SET] = ()
    """The versions that still served at the week's end, though another was live."""

    @property
    def alarms(self) -> tuple[DriftFinding, ...]:
        return tuple(finding for finding in self.findings if finding.level.rank)

    @property
    def new_alarms(self) -> tuple[DriftFinding, ...]:
        return tuple(alarm for alarm in self.alarms if alarm.new)

    @property
    def ongoing(self) -> tuple[DriftFinding, ...]:
        return tuple(alarm for alarm in self.alarms if not alarm.new)

    @property
    def recovered(self) -> tuple[DriftFinding, ...]:
        return tuple(finding for finding in self.findings if finding.kind == "recovered")

    @property
    def notes(self) -> tuple[DriftFinding, ...]:
        return tuple(
            finding
            for finding in self.findings
            if not finding.level.rank and finding.kind != "recovered"
        )

    @property
    def caveats(self) -> tuple[DriftFinding, ...]:
        """The notes that change what the level means, and so stand beside it."""
        return tuple(note for note in self.notes if note.kind in _CAVEATS)

    @property
    def is_quiet(self) -> bool:
        """Whether the week could have shown a move, and has none to tell of."""
        telling = ("no_reference", "too_small", "recovered", "usual")
        has_something_to_tell = any(finding.kind in telling for finding in self.findings)
        return self.level == AlarmLevel.OK and not has_something_to_tell

    @property
    def is_acknowledged(self) -> bool:
        """Whether a person has accepted this very week as the new normal."""
        return self.acknowledgement is not None and self.acknowledgement.week == self.week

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
        return self.level.exit_code

    @property
    def headline(self) -> str:
        """The level with its cause, or with the reason why an OK says little."""
        if self.cause and self.level.rank:
            news = self.new_alarms
            if news and news[0].level == self.level:
                return f"{self.level}, likely cause {self.cause}"
            if news:
                return f"{self.level} (ongoing, with a new {news[0].level})"
            return f"{self.level} (ongoing, nothing new)"
        kinds = {finding.kind for finding in self.findings}
        if "no_verdict" in kinds:
            return f"{self.level} (no verdict)"
        doubts = []
        if "recovered" in kinds:
            doubts.append("recovered")
        if "no_reference" in kinds:
            doubts.append("nothing to compare with")
        elif "too_small" in kinds:
            doubts.append("too small to tell")
        if "no_replay" in kinds:
            doubts.append("the replay failed")
        if "no_judge" in kinds:
            doubts.append("a judge failed")
        if not doubts:
            return str(self.level)
        return f"{self.level} ({'; '.join(doubts)})"

    def with_findings(self, added: Iterable[DriftFinding]) -> Self:
        """Returns the report with more findings, and the level and cause that all of them give."""
        # A replay holds the prompt and the inputs fixed, so among alarms of one level it is
        # the strongest evidence of a cause.
        findings = sorted(
            (*self.findings, *added),
            key=lambda finding: (not finding.new, -finding.level.rank, finding.kind != "replay"),
        )
        alarms = (finding for finding in findings if finding.level.rank)
        lead = max(alarms, key=lambda finding: finding.level.rank, default=None)
        level, cause = AlarmLevel.OK, None
        if lead:
            level, cause = lead.level, lead.cause
        is_blind = any(finding.kind == "no_verdict" for finding in findings)
        if not self.rows or (is_blind and level is not AlarmLevel.CRITICAL):
            level = AlarmLevel.NO_DATA
        update = {"findings": tuple(findings), "level": level, "cause": cause}
        return self.model_copy(update=update)

    def following(self, earlier: "DriftReport | None", *kinds: str) -> Self:
        """Returns the report with its alarms of these kinds marked as new, ongoing or ended.

        It is for alarms that have no move, and so no episode. `earlier` is the report before.
        """
        before, earlier_week = {}, self.week
        if earlier:
            before = {alarm.kind: alarm for alarm in earlier.alarms if alarm.kind in kinds}
            earlier_week = earlier.week
        findings = []
        for finding in self.findings:
            if finding.kind in kinds and finding.level.rank:
                old = before.pop(finding.kind, None)
                finding = _followed(finding, self.week, old, earlier_week)
            findings.append(finding)
        for kind, old in before.items():
            since = old.since or earlier_week
            subject = "version" if kind == "not_live" else kind
            message = f"The {subject} alarm of {since} has ended."
            findings.append(DriftFinding(kind="recovered", message=message, since=since))
        return self.model_copy(update={"findings": ()}).with_findings(findings)

    def with_reviews(self, *, queued: int, waiting: int, hold: bool) -> Self:
        reviews = ReviewCounts(queued=queued, waiting=waiting, hold=hold)
        return self.model_copy(update={"reviews": reviews})


def _followed(alarm: DriftFinding, week: str, old: DriftFinding | None, then: str) -> DriftFinding:
    """Returns the alarm as it follows the `old` one of its kind, reported in the week `then`."""
    if old is None or old.size * alarm.size < 0:
        since, new = week, True
    else:
        since = old.since or then
        has_grown = abs(alarm.size) > 1.5 * abs(old.size) > 0
        new = alarm.level.rank > old.level.rank or has_grown
    return alarm.model_copy(update={"new": new, "since": since, "origin": f"{since} {alarm.kind}"})
