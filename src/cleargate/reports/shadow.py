"""A shadow run in words: for the terminal, for Slack and for Prefect's page."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from cleargate.errors import CleargateError, some
from cleargate.gate.result import Verdict
from cleargate.monitor.drift.moves import RARE
from cleargate.monitor.production import production
from cleargate.monitor.shadow.change import CONTRACT
from cleargate.monitor.shadow.decision import Finding
from cleargate.monitor.shadow.plan import ShadowPlan
from cleargate.monitor.shadow.report import Example, Move, Score, ShadowReport, Side
from cleargate.reports import words
from cleargate.reports.briefing import REVIEW_QUEUE, briefed
from cleargate.reports.markdown import escape, table_markdown
from cleargate.reports.slack import Delivery, Item, Message, Step, post
from cleargate.reports.tables import Row, Table, tone_of
from cleargate.reports.terminal import Terminal
from cleargate.suite.load import Suite

_ROWS = 8  # of each table
_EXAMPLES = 5
_GAPS = {
    "stopped": "The run stopped before every row was answered.",
    "unanswered": "Some rows lack an answer.",
    "nothing_to_compare": "These answers have no steady field and no check to compare them by.",
    "contract_never_kept": "All answers of both versions broke the contract, so none was compared.",
}


def plan_lines(shadow: ShadowPlan) -> list[str]:
    """What a run will take. It is said before the first call."""
    found, rows = shadow.estimate, words.plural(len(shadow.executions), "logged input")
    lines = [
        f"Calls: {found.least_calls:,}, as each version answers {rows} of {shadow.week} twice; "
        f"at most {found.most_calls:,} if rows are in doubt."
    ]
    if found.cost_a_call:
        lines.append(
            f"Cost: about {words.dollars(found.cost_a_call * found.least_calls)}, {found.basis}."
        )
    return lines + ["Judges and embedding models make further calls."] * found.judged


def print_shadow(report: ShadowReport, suite: Suite) -> None:
    out, step = Terminal(), _next_step(report, suite)
    out.banner(report.verdict, tone_of(report.verdict), subject(report))
    for line in (*reasons(report), *(one[:1].upper() + one[1:] for one in report.errors)):
        out.line(line, indent=2)
    out.line(f"{step.text} {step.command}".strip(), "bold", indent=2)
    for table in _tables(report):
        out.table(table)
    if report.examples:
        shown = report.examples[:_EXAMPLES]
        out.line()
        out.line(f"Changed rows ({len(shown)} of {report.changed_rows:,})", "bold")
        for example in shown:
            _print_example(out, example, report)
    out.line()
    for note in _notes(report):
        out.line(note)
    out.line(_context(report), "dim")


def _print_example(out: Terminal, example: Example, report: ShadowReport) -> None:
    faults = (
        _failed(one) for one in report.scores if one.kind == "passed" and one.name in example.broke
    )
    broke = f"  ({some(faults)})" if example.broke else ""
    out.line(f"{example.id}  {words.shorten(example.input, 200)}", indent=2)
    out.line(f"live:      {words.shorten(example.live, 200)}", indent=6)
    out.line(f"candidate: {words.shorten(example.candidate, 200)}{broke}", indent=6)


def impersonal(report: ShadowReport) -> ShadowReport:
    """Without inputs, answers, errors and rare values, any of which may be personal.

    Of the fields' values only paths and listed labels stay, as others may be read from the input.
    """

    def common(moves: Sequence[Move]) -> tuple[Move, ...]:
        return tuple(one for one in moves if one.listed)

    segments = [one for one in report.segments if one.rows >= RARE]
    update = {
        "examples": (),
        "errors": (),
        "fields": (),
        "other_fields": (),
        "moves": common(report.moves),
        "segments": tuple(replace(one, moves=common(one.moves)) for one in segments),
    }
    return report.model_copy(update=update)


def post_shadow(report: ShadowReport, suite: Suite, flow_run: str | None = None) -> Delivery:
    report = impersonal(report)
    message = Message(
        header=f"Shadow {report.verdict}: {subject(report)}",
        lead=list(reasons(report)),
        fields=[(_score_name(one), " → ".join(_score_values(one))) for one in _telling(report)[:6]],
        items=[
            Item(table.title, "\n".join(" · ".join(filter(None, one.cells)) for one in table.rows))
            for table in (_moves(report), _segments(report))
            if table.rows
        ],
        details=[*_notes(report), _context(report)],
    )
    with suppress(CleargateError):  # with the store down, the verdict is still worth a post
        message = briefed(
            message,
            suite,
            production(suite.store),
            steps=[_next_step(report, suite)],
            pages=[REVIEW_QUEUE] if report.queued else [],
            flow_run=flow_run,
        )
    return post(message, suite.environment)


def shadow_markdown(report: ShadowReport) -> str:
    report = impersonal(report)
    parts = [
        f"## Shadow {report.verdict}: {escape(subject(report))}",
        "\n".join(f"- {escape(line)}" for line in reasons(report)),
        *map(table_markdown, _tables(report)),
        *map(escape, (*_notes(report), _context(report))),
    ]
    return "\n\n".join(parts) + "\n"


def subject(report: ShadowReport) -> str:
    def name(side: Side, otherwise: str) -> str:
        model = side.model if report.candidate.model != report.live.model else None
        return " on ".join(filter(None, (side.version, model))) or otherwise

    pair = f"{name(report.candidate, 'as it is')} against {name(report.live, 'the live version')}"
    return f"{report.suite} {pair}, on the traffic of {report.week}"


def reasons(report: ShadowReport) -> Iterator[str]:
    """What decided the verdict, the gravest first."""
    if report.gap:
        yield _GAPS[report.gap]
    yield from (_fall(report, one) for one in report.findings if one.kind != "changed")
    if report.changed is None or report.gap not in (None, "unanswered"):
        return
    found = next((one for one in report.findings if one.kind == "changed"), None)
    allowance = f"the allowance of {report.allowance * 100:g}%"
    held = f"within {allowance}" if found is None else f"more than {allowance}"
    held += ", but may be noise" if found and not found.blocks else ""
    yield (
        f"{report.changed:.1%} of the answers changed (95% interval "
        f"{words.interval(report.interval)}), which is {held}."
    )
    if report.wobble:
        yield (
            f"That leaves out random variation: two live answers differ in {report.wobble:.1%} "
            f"of the rows, and the two versions in {report.differed:.1%}."
        )
    if fixed := [one for one in report.scores if one.kind == "passed" and one.candidate > one.live]:
        best = max(fixed, key=lambda one: one.candidate - one.live)
        if best.candidate - best.live > report.allowance:
            live, now = _score_values(best)
            yield f'The score "{_score_name(best)}" rose from {live} to {now}. A fix is no change.'


def _fall(report: ShadowReport, found: Finding) -> str:
    kind = "marks" if found.kind == "mark" else "passed"
    score = next(one for one in report.scores if (one.kind, one.name) == (kind, found.name))
    doubt = "" if found.blocks else " That may be noise."
    if kind == "marks":
        live, now = _score_values(score)
        return f"The mean mark of {found.name} fell from {live} to {now}.{doubt}"
    return (
        f"The candidate {_failed(score)} in {1 - score.candidate:.1%} of its "
        f"answers, and the live version in {1 - score.live:.1%}.{doubt}"
    )


def _next_step(report: ShadowReport, suite: Suite) -> Step:
    if report.queued:
        rows = words.plural(report.queued, "changed row")
        return Step(f"Review the {rows} in the queue:", f"cleargate review {suite.argument}")
    if report.verdict is Verdict.CLEAR:
        version = report.candidate.version
        prompt = f" --prompt {shlex.quote(version)}" if version else ""
        text = "A shadow run ships nothing. Run the fixtures next:"
        return Step(text, f"cleargate run {suite.argument}{prompt}")
    if report.gap == "nothing_to_compare":
        return Step("Add a check to the suite, such as `similar: baseline`; or set shadow.fields.")
    if report.gap == "contract_never_kept":
        return Step("Check drift.inputs. To see the answers:", f"cleargate run {suite.argument}")
    if report.verdict is Verdict.INCOMPLETE:
        return Step("Repeat the command with --resume, which pays only for what is missing.")
    if any(one.blocks and one.kind != "changed" for one in report.findings):
        return Step("Fix the candidate. With --queue, a run sends the changed rows to review.")
    return Step("Fix the candidate; or, if you meant this change, raise --allowance.")


def _tables(report: ShadowReport) -> list[Table]:
    scores = [
        Row([_score_name(one), *_score_values(one)], "bad" if one.blocks else "plain")
        for one in _telling(report)
    ]
    tables = [_moves(report), _segments(report), Table("Scores", ["", "Live", "Candidate"], scores)]
    return [table for table in tables if table.rows]


def _moves(report: ShadowReport) -> Table:
    rows = [Row([one.field, _move(one), words.plural(one.rows, "row")]) for one in report.moves]
    return Table("What moved in every try", ["Field", "Live → candidate", ""], rows[:_ROWS])


def _move(move: Move) -> str:
    return f"{move.live} → {move.candidate}"


def _segments(report: ShadowReport) -> Table:
    """A segment of a few rows shows some change by wobble alone, so only sure ones are listed."""
    rows = [
        Row(
            [
                f"{one.column}: {one.value or '(blank)'}",
                f"{words.percent(one.changed)} of {one.rows:,} ({words.interval(one.interval)})",
                some(map(_move, one.moves), 2),
            ]
        )
        for one in report.segments
        if one.interval[0] > 0 and one.changed > 0
    ]
    return Table("Segments that changed", ["Segment", "Rows changed", "Mostly"], rows[:_ROWS])


def _telling(report: ShadowReport) -> list[Score]:
    """Those that block first. Where there are marks, or no contract, 100% twice tells nothing."""
    marked = {CONTRACT, *(one.name for one in report.scores if one.kind == "marks")}
    shown = (
        one
        for one in report.scores
        if not (one.kind == "passed" and one.name in marked and one.live == one.candidate == 1)
    )
    return sorted(shown, key=lambda one: not one.blocks)


def _failed(score: Score) -> str:
    if score.name == CONTRACT:
        return "broke the contract"
    return f"{'matched' if score.unwanted else 'failed'} the check {score.name}"


def _score_name(score: Score) -> str:
    if score.name == CONTRACT:
        return "contract kept"
    before = "not " if score.unwanted else "matches " if score.kind == "matched" else ""
    return f"{before}{score.name}{', mean mark' if score.kind == 'marks' else ''}"


def _score_values(score: Score) -> list[str]:
    both = (score.live, score.candidate)
    return [f"{one:.4g}" if score.kind == "marks" else f"{one:.1%}" for one in both]


def _notes(report: ShadowReport) -> Iterator[str]:
    if report.other_fields == ("$",):
        yield "The answers are free text, so their checks were compared, and not their wording."
    elif report.other_fields:
        compared = f"Compared: {some(report.fields, 8)}. " if report.fields else ""
        yield f"{compared}Not compared: {some(report.other_fields, 8)}. shadow.fields sets that."
    if report.verdict is Verdict.CLEAR and report.interval and report.interval[1] > 0.15:
        most = words.percent(report.interval[1])
        yield f"These rows cannot rule out that {most} of all answers change. --rows N takes more."
    if report.left_out:
        count = words.plural(report.left_out, "execution")
        yield f"Left out: {count} that the live version cannot take or answer."
    if report.queued == 0:
        yield "Nothing was queued: no row changed that is not in the queue already."
    yield from report.notes


def _context(report: ShadowReport) -> str:
    live, own = report.live.usage, report.candidate.usage
    parts = [words.plural(report.rows, "row"), words.plural(report.calls, "call")]
    if live.cost or own.cost:
        parts.append(f"cost {words.dollars(live.cost)} live, {words.dollars(own.cost)} candidate")
    if live.latency_median is not None and own.latency_median is not None:
        before, now = map(words.seconds, (live.latency_median, own.latency_median))
        parts.append(f"latency {before} → {now}")
    return " · ".join(parts)
