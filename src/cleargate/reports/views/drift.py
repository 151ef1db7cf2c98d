"""The reports of drift in production: a week's, with its charts, and a daily replay's."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from zoneinfo import ZoneInfo

from cleargate.errors import short_list
from cleargate.files.cells import key
from cleargate.ledger import Ledger
from cleargate.model.note import BY_ME, Note, NoteKind, Step
from cleargate.model.release import Deployment
from cleargate.model.text import Figure, Unit, decimal, moved, plural, shorten, spelled
from cleargate.monitor.drift import weeks
from cleargate.monitor.drift.history import DailyReplay
from cleargate.monitor.drift.report import (
    AlarmLevel,
    DriftCause,
    DriftFinding,
    DriftReport,
    Histogram,
    Move,
)
from cleargate.monitor.drift.weeks import span
from cleargate.release.advice import step_to_end_hold, step_to_roll_back
from cleargate.release.production import Production
from cleargate.reports import plot, words
from cleargate.reports.plot import SHAPES, Bar, LegendEntry, Line, Marker, Plot, Rule
from cleargate.reports.report import Passage, Report, Row, Section, Table, tone_of
from cleargate.suite.load import Suite

_NAMED = 3  # alarms of each sort in the lead
_MOST_MOVES = 20
_MOST_COLUMNS = 12
_MEANS = ("mark", "number", "confidence")
Series = Mapping[str, float]
"""A value for each week that has one."""


def drift_report(week: DriftReport, suite: Suite, now: Production) -> Report:
    is_all_said = len(week.alarms) <= _NAMED and len(set(map(_story, week.alarms))) <= 1
    deployments = () if week.synthetic else now.ledger.deployments
    sections = [
        Section("Alarms", [_alarms(week.alarms)], is_routine=is_all_said),
        _measures("All executions", week, week.overall, is_routine=False),
        *charts(week, deployments),
        _measures("By version and segment", week, week.by_group, is_routine=True),
        Section("About", list(_about(week, suite)), is_routine=True),
    ]
    steps, context = [], ""
    if week.complete and not week.synthetic:
        steps = list(_steps(week, suite, now))
    if week.reference:
        context = f"Against {plural(week.reference_rows, 'execution')} in {span(week.reference)}"
    return Report(
        week.level,
        f"{week.suite}, {week.week}",
        tone_of(week.level),
        qualifier=week.headline.removeprefix(week.level),
        topic="Drift",
        reasons=[*_reasons(week), *_holds(week, now.ledger)],
        steps=steps,
        figures=list(_figures(week)),
        sections=sections,
        notes=list(_notes(week, suite)),
        context=context,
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
    accepted = week.acknowledgement
    if accepted and week.is_acknowledged:
        statement = f"{accepted.by or 'Someone'} acknowledged this week as the new normal"
        yield words.with_reason(statement, accepted.reason)


def _holds(week: DriftReport, ledger: Ledger) -> Iterator[str]:
    if week.synthetic:
        return
    for hold in ledger.holds:
        if hold.week == week.week:
            yield "This week set a hold." if hold.active else "This week's hold has ended."
        elif hold.active and hold.week < week.week:
            yield f"The hold of {hold.week} still stands."


def _steps(week: DriftReport, suite: Suite, now: Production) -> Iterator[Step]:
    command = f"cleargate drift {suite.argument} --week {week.week}"
    accept = f"{command} --acknowledge --by {BY_ME} --reason 'it is intended'"
    caveats = {note.kind for note in week.caveats}
    if "no_verdict" in caveats:
        yield Step("Correct the settings or the log. Then run:", command)
    elif week.level is AlarmLevel.NO_DATA or "cut_short" in caveats:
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
        yield step_to_end_hold(suite, now.ledger)


def _after_an_alarm(week: DriftReport, suite: Suite, now: Production) -> Iterator[Step]:
    # After a rollback, the version that moved is gone, and a further step back would be wrong.
    is_replaced = bool(now.deployment and now.deployment.rollback)
    if week.cause is DriftCause.PROMPT and now.back_to and not (now.failing or is_replaced):
        reason = f"drift in {week.week}"
        yield step_to_roll_back(
            suite, now.ledger, now.back_to, reason, f"If {now.version} is at fault, "
        )
    elif week.cause is DriftCause.MODEL:
        yield Step("See whether the live version still passes:", f"cleargate run {suite.argument}")
    elif not now.held:
        yield Step("Look at the sampled executions:", f"cleargate review {suite.argument}")


def _figures(week: DriftReport) -> Iterator[Figure]:
    if week.rows:
        yield Figure("Executions", week.rows)
    for alarm in week.alarms[:_NAMED]:
        move = alarm.move
        if move and not move.group:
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
            kind: NoteKind = "warning" if note.kind in doubts else "method"
            yield Note(kind, note.message)
    accepted = week.acknowledgement
    if accepted and not week.is_acknowledged:
        who = f"{accepted.by or 'Someone'} acknowledged {accepted.week}"
        statement = f"{who}, where the reference now starts"
        yield Note("method", words.with_reason(statement, accepted.reason))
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
    """Returns what the alarms of one shift share, such as those of the two paths that it moves.
    Their evidence is told once."""
    group = alarm.move.group if alarm.move else None
    return alarm.kind, alarm.cause, group


def _alarms(alarms: Sequence[DriftFinding]) -> Table:
    rows, story_above = [], None
    for alarm in alarms:
        story, details = _story(alarm), [alarm.message]
        if story_above and story != story_above:  # the first one's evidence is in the lead
            details += alarm.evidence
        began = "new" if alarm.new else f"since {alarm.since}"
        rows.append(Row((alarm.level, began, alarm.cause or ""), tone_of(alarm.level), details))
        story_above = story
    return Table(("Level", "Began", "Likely cause"), rows, most=8)


def _measures(title: str, week: DriftReport, moves: Sequence[Move], is_routine: bool) -> Section:
    """An alarm that began earlier is measured against the weeks before it, so its row has both."""
    earlier_alarms = {
        (alarm.move.measure, alarm.move.group): alarm
        for alarm in week.alarms
        if alarm.move and alarm.since != week.week
    }
    rows = []
    for move in sorted(moves, key=lambda move: -move.level.rank):
        name = shorten(move.measure.label, 50)
        if move.group:
            name += f", {move.group.label}"
        details = []
        alarm = earlier_alarms.get((move.measure, move.group))
        if alarm and alarm.move:
            details.append(f"It was {alarm.move.shown_before} before the alarm of {alarm.since}.")
        cells = (name, move.shown_before, move.shown_now, move.shown_change)
        if move.level.rank:
            rows.append(Row((*cells, move.level), tone_of(move.level), details))
        else:
            rows.append(Row((*cells, ""), details=details))
    before = span(week.reference) if week.reference else "Before"
    header = ("Measure", before, "This week", "Change", "")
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
    if result.level is AlarmLevel.NO_DATA:
        steps.append(Step("Fix the cause, then repeat it:", f"cleargate replay {suite.argument}"))
    elif result.level is not AlarmLevel.OK:
        text = "The model is the cause. Ask the provider, and see what a full run says:"
        steps.append(Step(text, f"cleargate run {suite.argument}"))
    if ledger.active_holds:
        steps.append(step_to_end_hold(suite, ledger))
    has_recovered = result.level is AlarmLevel.OK and result.follows
    return Report(
        result.level,
        suite.name,
        tone_of(result.level),
        qualifier=" again" if has_recovered else "",
        topic="Replay",
        reasons=[result.message, *result.evidence],
        steps=steps,
    )


def charts(report: DriftReport, deployments: Sequence[Deployment]) -> Iterator[Section]:
    if not report.history:
        return
    shipped = defaultdict(list)
    for deployment in deployments:
        day = deployment.deployed_at.astimezone(ZoneInfo(report.timezone)).date()
        shipped[weeks.week_of(day)].append(deployment.version)
    first, last = weeks.number_of(report.history[0].week), weeks.number_of(report.week)
    week_names = [weeks.numbered(number) for number in range(first, last + 1)]
    rules = list(_version_rules(report, week_names, shipped))
    paths, scores = _path_shares(report), _score_series(report)
    plots = []
    if paths:
        commonest = list(paths.items())[: len(SHAPES)]
        plots.append(
            _weekly_plot("Mix of paths", week_names, dict(sorted(commonest)), "share", rules)
        )
    for label, (unit, series) in scores.items():
        chart = _weekly_plot(label, week_names, {label: series}, unit, rules)
        plots.append(replace(chart, keys=()))
    columns: dict[str, tuple[Unit, Series]] = {path: ("share", paths[path]) for path in paths}
    columns = dict(list((columns | scores).items())[:_MOST_COLUMNS])
    rows = []
    for week in reversed(report.history):
        values = (spelled(series.get(week.week), unit) for unit, series in columns.values())
        versions = (short_list(week.versions), short_list(shipped.get(week.week, ())))
        rows.append(Row([week.week, f"{week.rows:,}", *values, *versions]))
    table = Table(["Week", "Executions", *columns, "Versions", "Deployed"], rows)
    yield Section("By week", [*plots, table], is_routine=True)
    yield Section("Confidence", [_confidence_plot(report.histogram)], is_routine=True)


def _path_shares(report: DriftReport) -> dict[str, Series]:
    """Returns each path's share, the commonest path first."""
    weight: Counter[str] = Counter()
    for week in report.history:
        weight.update(week.paths)
    return {
        path: {week.week: week.paths.get(path, 0) for week in report.history if week.paths}
        for path, _ in weight.most_common()
    }


def _score_series(report: DriftReport) -> dict[str, tuple[Unit, Series]]:
    scores: dict[str, tuple[Unit, Series]] = {}
    for measure in (move.measure for move in report.overall):
        label = measure.label
        series = {week.week: week.scores[label] for week in report.history if label in week.scores}
        if measure.kind == "confidence":
            series = {week.week: week.confidence for week in report.history if week.confidence}
        if series:
            unit: Unit = "mark" if measure.kind in _MEANS else "fine share"
            scores[label] = unit, series
    return scores


def _version_rules(
    report: DriftReport, week_names: Sequence[str], shipped: Mapping[str, Sequence[str]]
) -> Iterator[Rule]:
    """Yields a rule at each week in which a version was deployed, or first seen."""
    logged = {week.week: week.versions for week in report.history}
    seen = set(report.history[0].versions)
    for x, name in enumerate(week_names):
        new = [version for version in logged.get(name, ()) if version not in seen]
        seen.update(new, shipped.get(name, ()))
        if name in shipped:
            yield Rule(x, f"{shorten(short_list(shipped[name], 2), 24)} deployed")
        elif new:
            yield Rule(x, f"{shorten(short_list(new, 2), 24)} first seen", "faint")


def _weekly_plot(
    title: str,
    week_names: Sequence[str],
    lines: Mapping[str, Series],
    unit: Unit,
    rules: Sequence[Rule],
) -> Plot:
    """A week with no executions keeps its place, and breaks the lines."""
    marks, drawn, keys = [], [], []
    for number, (label, series) in enumerate(lines.items()):
        shape, look = SHAPES[number], f"s{number}"
        stretches: list[list[tuple[float, float]]] = [[]]
        for x, name in enumerate(week_names):
            if name in series:
                stretches[-1].append((x, series[name]))
                tooltip = f"{name}, {label}: {spelled(series[name], unit)}"
                marks.append(Marker(x, series[name], tooltip, shape, look))
            else:
                stretches.append([])
        drawn += [Line(points, look) for points in stretches if points]
        keys.append(LegendEntry(label, shape, look))
    x_axis = plot.in_turn([name[5:] for name in week_names], 5)
    y_axis = plot.axis_for([mark.y for mark in marks], unit, from_top=False)
    description = f"{title}, by week. The table has its numbers."
    return Plot(description, x_axis, y_axis, marks, drawn, rules=rules, keys=keys, title=title)


def _confidence_plot(histogram: Histogram) -> Plot | None:
    now, before, threshold = histogram.now, histogram.reference, histogram.threshold
    if not now:
        return None
    bars, steps = [], []
    for number, share in enumerate(now):
        start, end = number / len(now), (number + 1) / len(now)
        share_before = None
        if before:
            share_before = before[number]
            steps += [(start, share_before), (end, share_before)]
        tooltip = f"{start:.2f}–{end:.2f}: {moved(share_before, share, 'share')}"
        bars.append(Bar(start, end, share, tooltip))
    lines, rules, keys = [], [], [LegendEntry("this week", "bar")]
    if before:
        lines.append(Line(steps, "ink"))
        keys.append(LegendEntry("reference", "dash", "ink"))
    if threshold is not None:
        rules.append(Rule(threshold, f"threshold {decimal(threshold)}"))
    return Plot(
        "The share of executions at each confidence, this week and in the reference.",
        plot.confidence_axis("Confidence"),
        plot.share_axis(max(*now, *before, 0)),
        lines=lines,
        bars=bars,
        rules=rules,
        keys=keys,
    )
