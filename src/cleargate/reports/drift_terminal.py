"""A drift report for the terminal: the level and cause, the evidence, then every measure."""

from cleargate.monitor.drift.moves import Move
from cleargate.monitor.drift.report import DriftReport
from cleargate.monitor.drift.weeks import span
from cleargate.reports import words
from cleargate.reports.drift_posts import earlier_alarms
from cleargate.reports.tables import Row, Table, tone_of
from cleargate.reports.terminal import Terminal

_MOST_ALARMS = 8
_MOST_MOVES = 20


def print_drift(report: DriftReport, suite: str = "SUITE") -> None:
    """`suite` is its name on the command line."""
    out = Terminal()
    out.banner(report.headline, tone_of(report.level), f"{report.suite}, {report.week}")
    if report.synthetic:
        out.line("SYNTHETIC executions: nothing is stored or posted.", "cyan", indent=2)
    for note in report.caveats:
        out.line(note.message, indent=2)
    if report.rows:
        line = words.plural(report.rows, "execution")
        if report.reference:
            line += f", against {report.reference_rows:,} in {span(report.reference)}"
        out.line(line, "dim", indent=2)
    _alarms(report, out)
    if earlier := earlier_alarms(report):
        out.line()
    for line in earlier:
        out.line(line)
    if report.overall:
        out.table(_measures(report))
    if closing := [*_notes(report), *_next(report, suite)]:
        out.line()
    for line in closing:
        out.line(line)


def _alarms(report: DriftReport, out: Terminal) -> None:
    told = None
    for alarm in report.new_alarms[:_MOST_ALARMS]:
        if told is None:
            out.line()
        out.line(f"{alarm.level}  {alarm.message}", "bold")
        # One shift moves two paths, and its evidence needs telling only once.
        story = (alarm.kind, alarm.cause, alarm.move and alarm.move.group)
        for number, line in enumerate(alarm.evidence if story != told else ()):
            out.line(line if number else f"{alarm.cause}: {line}", indent=2)
        told = story
    if (more := len(report.new_alarms) - _MOST_ALARMS) > 0:
        out.line(f"And {more:,} more, which --json lists.")


def _measures(report: DriftReport) -> Table:
    gravest = sorted(report.overall, key=lambda move: -move.level.rank)[:_MOST_MOVES]
    hidden = len(report.overall) - len(gravest)
    return Table(
        title="All executions",
        header=("Measure", "Before", "This week", "Change"),
        rows=tuple(_row(move) for move in report.overall if move in gravest),
        footer=(f"And {hidden:,} more, which --json lists.",) if hidden else (),
    )


def _row(move: Move) -> Row:
    label = words.shorten(move.measure.label, 50)
    tone = tone_of(move.level) if move.level.rank else "plain"
    return Row(cells=(label, move.shown_before, move.shown_now, move.shown_change), tone=tone)


def _notes(report: DriftReport) -> list[str]:
    lines = [note.message for note in report.notes if note not in report.caveats]
    if accepted := report.acknowledgement:
        lines.append(f"{accepted.by} acknowledged {accepted.week}: {accepted.reason}")
    return lines + [f"Left out: {example}" for example in report.unreadable_examples]


def _next(report: DriftReport, suite: str) -> list[str]:
    lines = []
    if report.sample:
        sampled = report.sampled
        line = f"Review sample: {len(report.sample):,}"
        parts = f" ({sampled.near_threshold:,} near the threshold, {sampled.random:,} at random)"
        line += parts if sampled.near_threshold else " at random"
        lines.append(line + (f", and {len(report.flagged)} flagged." if report.flagged else "."))
    if (reviews := report.reviews) and reviews.waiting:
        lines.append(f"Awaiting review: {reviews.waiting:,}. List them: cleargate review {suite}")
    if reviews and reviews.hold:
        lines.append(f"A hold is set: cleargate status {suite} exits 1 until it ends.")
    if report.complete and not report.synthetic and any(alarm.move for alarm in report.alarms):
        options = f"--acknowledge --week {report.week} --by NAME --reason TEXT"
        lines.append(f"To accept it as the new normal: cleargate drift {suite} {options}")
    return lines
