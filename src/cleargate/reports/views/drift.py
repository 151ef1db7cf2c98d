"""The reports of a drift week and of a daily replay."""

from collections.abc import Iterator, Sequence

from cleargate.files.cells import key
from cleargate.ledger import Ledger
from cleargate.model.figure import Figure
from cleargate.model.note import Note
from cleargate.model.step import BY_ME, Step
from cleargate.model.text import plural, shorten
from cleargate.monitor.drift.moves import Level, Move
from cleargate.monitor.drift.replays import DailyReplay
from cleargate.monitor.drift.report import DriftCause, DriftFinding, DriftReport
from cleargate.monitor.drift.weeks import span
from cleargate.release.advice import end_hold, way_back
from cleargate.release.production import Production
from cleargate.reports.report import Passage, Report, Row, Section, Table, tone_of
from cleargate.reports.views.drift_charts import charts
from cleargate.suite.load import Suite

_NAMED = 3  # alarms of each sort in the lead
_MOST_MOVES = 20


def drift_report(week: DriftReport, suite: Suite, now: Production) -> Report:
    is_all_said = len(week.alarms) <= _NAMED and len(set(map(_story, week.alarms))) <= 1
    sections = [
        Section("Alarms", [_alarms(week.alarms)], is_routine=is_all_said),
        _measures("All executions", week, week.overall, is_routine=False),
        *charts(week, () if week.synthetic else now.ledger.deployments),
        _measures("By version and segment", week, week.by_group, is_routine=True),
        Section("About", list(_about(week, suite)), is_routine=True),
    ]
    is_actionable = week.complete and not week.synthetic
    return Report(
        week.level,
        f"{week.suite}, {week.week}",
        tone_of(week.level),
        qualifier=week.headline.removeprefix(week.level),
        topic="Drift",
        reasons=[*_reasons(week), *_holds(week, now.ledger)],
        steps=list(_steps(week, suite, now)) if is_actionable else [],
        figures=list(_figures(week)),
        sections=sections,
        notes=list(_notes(week, suite)),
        context=f"Against {plural(week.reference_rows, 'execution')} in {span(week.reference)}"
        if week.reference
        else "",
    )


def _reasons(week: DriftReport) -> Iterator[str]:
    if week.synthetic:
        yield "SYNTHETIC executions: nothing is stored or posted."
    yield from (note.message for note in week.caveats)
    if week.is_quiet:
        yield f"Nothing moved in {plural(week.rows, 'execution')}."
    yield from (alarm.message for alarm in week.new_alarms[:_NAMED])
    for alarm in week.ongoing[:_NAMED]:
        yield f"Ongoing {alarm.level} since {alarm.since}: {alarm.message}"
    if more := len(week.new_alarms[_NAMED:]) + len(week.ongoing[_NAMED:]):
        yield f"And {plural(more, 'more alarm')}."
    yield from (finding.message for finding in week.recovered[:_NAMED])
    if (accepted := week.acknowledgement) and week.is_acknowledged:
        why = f": {accepted.reason}" if accepted.reason else "."
        yield f"{accepted.by or 'Someone'} acknowledged this week as the new normal{why}"


def _holds(week: DriftReport, ledger: Ledger) -> Iterator[str]:
    for hold in () if week.synthetic else ledger.holds:
        if hold.week == week.week:
            yield "This week set a hold." if hold.active else "This week's hold has ended."
        elif hold.active and hold.week < week.week:
            yield f"The hold of {hold.week} still stands."


def _steps(week: DriftReport, suite: Suite, now: Production) -> Iterator[Step]:
    command = f"cleargate drift {suite.argument} --week {week.week}"
    accept = f"{command} --acknowledge --by {BY_ME} --reason 'it is intended'"
    if any(note.kind == "no_verdict" for note in week.caveats):
        yield Step("Correct the settings or the log. Then run:", command)
    elif week.level is Level.NO_DATA or any(note.kind == "cut_short" for note in week.caveats):
        yield Step("Check that production runs and that the export is whole. Then run:", command)
    if now.deployment and any(alarm.kind == "not_live" for alarm in week.alarms):
        yield Step(f"Switch production to {now.deployment.version}, or release what it serves.")
        if set(week.not_live) - {run.prompt_version for run in now.ledger.runs}:
            yield Step("If the log only has another name for it, accept that:", accept)
    elif week.new_alarms and not week.is_acknowledged:
        yield from _after_an_alarm(week, suite, now)
        if week.cause is not DriftCause.MODEL:
            yield Step("If the shift is intended, accept it:", accept)
    elif week.ongoing and not (now.held or week.is_acknowledged):
        yield Step("Nothing is new. If the shift is intended, accept it:", accept)
    if now.held:
        yield end_hold(suite, now.ledger)


def _after_an_alarm(week: DriftReport, suite: Suite, now: Production) -> Iterator[Step]:
    # After a rollback, the version that moved is gone, and a further step back would be wrong.
    is_replaced = bool(now.deployment and now.deployment.rollback)
    if week.cause is DriftCause.PROMPT and now.back_to and not (now.failing or is_replaced):
        reason = f"drift in {week.week}"
        yield way_back(suite, now.ledger, now.back_to, reason, f"If {now.version} is at fault, ")
    elif week.cause is DriftCause.MODEL:
        yield Step("See whether the live version still passes:", f"cleargate run {suite.argument}")
    elif not now.held:
        yield Step("Look at the sampled executions:", f"cleargate review {suite.argument}")


def _figures(week: DriftReport) -> Iterator[Figure]:
    if week.rows:
        yield Figure("Executions", week.rows)
    for alarm in week.alarms[:_NAMED]:
        if (move := alarm.move) and not move.group:
            tone = tone_of(alarm.level)
            yield Figure(move.measure.label, move.shown_now, before=move.shown_before, tone=tone)
    if week.reviews:
        yield Figure("Awaiting review", week.reviews.waiting, link="/review")


def _notes(week: DriftReport, suite: Suite) -> Iterator[Note]:
    if week.alarms and week.alarms[0].evidence:
        alarm = week.alarms[0]
        yield Note("cause", f"Likely cause {alarm.cause}: {' '.join(alarm.evidence)}")
    doubts = {"unreadable", "missing", "usual"}
    if not any(alarm.kind == "not_live" for alarm in week.alarms):
        doubts.add("not_deployed")
    for note in week.notes:
        if note not in week.caveats:
            yield Note("warning" if note.kind in doubts else "method", note.message)
    if (accepted := week.acknowledgement) and not week.is_acknowledged:
        why = f": {accepted.reason}" if accepted.reason else "."
        who = f"{accepted.by or 'Someone'} acknowledged {accepted.week}"
        yield Note("method", f"{who}, where the reference now starts{why}")
    for example in week.unreadable_examples:
        yield Note("method", f"Left out: {example}")
    sampled = week.sampled
    if size := sampled.near_threshold + sampled.random:
        parts = f"{sampled.near_threshold:,} near the threshold, {sampled.random:,} at random"
        flagged = f", and {len(week.flagged)} flagged" if week.flagged else ""
        yield Note("method", f"Review sample: {size:,} ({parts}){flagged}.")
    if week.reviews and week.reviews.waiting:
        yield Note("advice", f"List what awaits review: cleargate review {suite.argument}")


def _story(alarm: DriftFinding) -> tuple[object, ...]:
    """One shift moves two paths. Their alarms have one story, whose evidence is told once."""
    return alarm.kind, alarm.cause, alarm.move and alarm.move.group


def _alarms(alarms: Sequence[DriftFinding]) -> Table:
    rows, told = [], None
    for alarm in alarms:
        story = _story(alarm)
        details = alarm.evidence if told and story != told else ()
        cells = (alarm.level, "new" if alarm.new else f"since {alarm.since}", alarm.cause or "")
        rows.append(Row(cells, tone_of(alarm.level), [alarm.message, *details]))
        told = story
    return Table(("Level", "Began", "Likely cause"), rows, most=8)


def _measures(title: str, week: DriftReport, moves: Sequence[Move], is_routine: bool) -> Section:
    """An alarm that began earlier is measured against the weeks before it, so its row has both."""
    began = {
        (alarm.move.measure, alarm.move.group): alarm
        for alarm in week.alarms
        if alarm.move and alarm.since != week.week
    }
    rows = []
    for move in sorted(moves, key=lambda move: -move.level.rank):
        name = shorten(move.measure.label, 50) + (f", {move.group.label}" if move.group else "")
        level = move.level if move.level.rank else ""
        details = []
        if (alarm := began.get((move.measure, move.group))) and alarm.move:
            details.append(f"It was {alarm.move.shown_before} before the alarm of {alarm.since}.")
        cells = (name, move.shown_before, move.shown_now, move.shown_change, level)
        rows.append(Row(cells, tone_of(level) if level else "plain", details))
    header = (
        "Measure",
        span(week.reference) if week.reference else "Before",
        "This week",
        "Change",
        "",
    )
    return Section(title, [Table(header, rows, _MOST_MOVES)], is_routine=is_routine)


def _about(week: DriftReport, suite: Suite) -> Iterator[Passage]:
    spec = suite.spec.drift
    has_personal_ids = spec and key(spec.id) in map(key, spec.personal)
    if week.flagged and not has_personal_ids:
        yield Passage("Flagged", ", ".join(week.flagged))
    if week.source:
        yield Passage("Source", week.source)
    yield Passage("Time zone", week.timezone)


def replay_report(result: DailyReplay, suite: Suite, ledger: Ledger) -> Report:
    steps = []
    if result.level is Level.NO_DATA:
        steps.append(Step("Fix the cause, then repeat it:", f"cleargate replay {suite.argument}"))
    elif result.level is not Level.OK:
        text = "The model is the cause. Ask the provider, and see what a full run says:"
        steps.append(Step(text, f"cleargate run {suite.argument}"))
    if ledger.active_holds:
        steps.append(end_hold(suite, ledger))
    return Report(
        result.level,
        suite.name,
        tone_of(result.level),
        qualifier=" again" if result.level is Level.OK and result.follows else "",
        topic="Replay",
        reasons=[result.message, *result.evidence],
        steps=steps,
    )
