"""The result of a drift check. Every report renders this, and computes nothing."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import Field

from cleargate.model.record import IF_SET, Record
from cleargate.monitor.drift.moves import Incident, Level, Move, ReportPart
from cleargate.monitor.drift.summary import Acknowledgement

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
    level: Level = Level.OK
    cause: DriftCause | None = None
    evidence: tuple[str, ...] = ()
    move: Move | None = None
    p_value: float | None = None
    private: bool = False
    """It quotes a rare value, and stays out of Slack."""
    new: bool = Field(default_factory=lambda fields: fields.get("level", Level.OK).rank > 0)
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
    """New alarms, then ongoing ones, the gravest leading in each; then notes."""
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
    incidents: tuple[Incident, ...] | None = None
    """What the next week's check carries on. None in a report that followed no incidents."""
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
        return tuple(one for one in self.findings if not one.level.rank and one.kind != "recovered")

    @property
    def caveats(self) -> tuple[DriftFinding, ...]:
        """The notes that change what the level means, and so stand beside it."""
        return tuple(note for note in self.notes if note.kind in _CAVEATS)

    @property
    def is_quiet(self) -> bool:
        """Whether the week could have shown a move, and has none to tell of."""
        telling = ("no_reference", "too_small", "recovered", "usual")
        return self.level == Level.OK and not any(one.kind in telling for one in self.findings)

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
        return {Level.CRITICAL: 1, Level.NO_DATA: 3}.get(self.level, 0)

    @property
    def headline(self) -> str:
        """The level with its cause, or with the reason why an OK says little."""
        if self.cause and self.level.rank:
            news = self.new_alarms
            if news and news[0].level == self.level:
                return f"{self.level}, likely cause {self.cause}"
            beside = f", with a new {news[0].level}" if news else ", nothing new"
            return f"{self.level} (ongoing{beside})"
        kinds = {finding.kind for finding in self.findings}
        if "no_verdict" in kinds:
            return f"{self.level} (no verdict)"
        doubts = ["recovered"] * ("recovered" in kinds)
        if "no_reference" in kinds:
            doubts.append("nothing to compare with")
        elif "too_small" in kinds:
            doubts.append("too small to tell")
        if "no_replay" in kinds:
            doubts.append("the replay failed")
        if "no_judge" in kinds:
            doubts.append("a judge failed")
        return f"{self.level} ({'; '.join(doubts)})" if doubts else str(self.level)

    def with_findings(self, added: Iterable[DriftFinding]) -> Self:
        """The report with more findings, and the level and cause that all of them give."""
        # A replay holds the prompt and the inputs fixed, so among alarms of one level it is
        # the strongest evidence of a cause.
        findings = sorted(
            (*self.findings, *added),
            key=lambda one: (not one.new, -one.level.rank, one.kind != "replay"),
        )
        alarms = (one for one in findings if one.level.rank)
        lead = max(alarms, key=lambda one: one.level.rank, default=None)
        level = lead.level if lead else Level.OK
        is_blind = any(finding.kind == "no_verdict" for finding in findings)
        if not self.rows or (is_blind and level is not Level.CRITICAL):
            level = Level.NO_DATA
        update = {"findings": tuple(findings), "level": level, "cause": lead and lead.cause}
        return self.model_copy(update=update)

    def following(self, earlier: "DriftReport | None", *kinds: str) -> Self:
        """The report with its alarms of these kinds marked as new or ongoing, or noted as ended.

        It is for alarms that have no move, and so no incident. `earlier` is the report before.
        """
        before = {one.kind: one for one in earlier.alarms if one.kind in kinds} if earlier else {}
        findings = []
        for one in self.findings:
            if one.kind in kinds and one.level.rank:
                old = before.pop(one.kind, None)
                one = _followed(one, self.week, old, earlier.week if earlier else self.week)
            findings.append(one)
        for kind, old in before.items():
            since = old.since or (earlier and earlier.week)
            message = f"The {'version' if kind == 'not_live' else kind} alarm of {since} has ended."
            findings.append(DriftFinding(kind="recovered", message=message, since=since))
        return self.model_copy(update={"findings": ()}).with_findings(findings)

    def with_reviews(self, *, queued: int, waiting: int, hold: bool) -> Self:
        reviews = Reviews(queued=queued, waiting=waiting, hold=hold)
        return self.model_copy(update={"reviews": reviews})


def _followed(alarm: DriftFinding, week: str, old: DriftFinding | None, then: str) -> DriftFinding:
    """The alarm as it follows the `old` one of its kind, which was reported in the week `then`."""
    if old is None or old.size * alarm.size < 0:
        since, new = week, True
    else:
        since = old.since or then
        new = alarm.level.rank > old.level.rank or abs(alarm.size) > 1.5 * abs(old.size) > 0
    return alarm.model_copy(update={"new": new, "since": since, "origin": f"{since} {alarm.kind}"})
