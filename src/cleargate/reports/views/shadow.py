"""A shadow run's report."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from cleargate.errors import some
from cleargate.gate.result import Verdict
from cleargate.model.figure import Figure
from cleargate.model.note import Note
from cleargate.model.step import Step
from cleargate.model.text import dollars, interval, percent, plural, seconds
from cleargate.monitor.drift.moves import RARE
from cleargate.monitor.shadow.change import CONTRACT
from cleargate.monitor.shadow.decision import Finding
from cleargate.monitor.shadow.plan import ShadowPlan
from cleargate.monitor.shadow.report import Example, Move, Score, ShadowReport
from cleargate.reports.report import (
    Attempt,
    Case,
    Cases,
    Passage,
    Report,
    Row,
    Section,
    Side,
    Table,
    tone_of,
)
from cleargate.reports.views.answers import gist

_ROWS = 8  # of each table
_GAPS = {
    "stopped": "The run stopped before every row was answered.",
    "unanswered": "Some rows lack an answer.",
    "nothing_to_compare": "These answers have no steady field and no check to compare them by.",
    "contract_never_kept": "All answers of both versions broke the contract, so none was compared.",
}


def plan_lines(shadow: ShadowPlan) -> Iterator[str]:
    """Yields what a run will take, which is said before the first call."""
    found, rows = shadow.estimate, plural(len(shadow.executions), "logged input")
    yield (
        f"Calls: {found.least_calls:,}, as each version answers {rows} of {shadow.week} twice; "
        f"at most {found.most_calls:,} if rows are in doubt."
    )
    if found.cost_a_call:
        yield f"Cost: about {dollars(found.cost_a_call * found.least_calls)}, {found.basis}."
    if found.judged:
        yield "Judges and embedding models make further calls."


def shadow_report(shadow: ShadowReport, suite: str) -> Report:
    """`suite` is its name on the command line."""
    errors = [error[:1].upper() + error[1:] for error in shadow.errors]
    scores = _telling(shadow)
    share = Figure("Changed", shadow.changed, "fine share", interval=shadow.interval)
    figures = [] if shadow.changed is None else [share]
    rows = [Row([_name(score), _figure(score).text], _figure(score).tone) for score in scores]
    changed = Cases([_case(example, shadow) for example in shadow.examples], len(shadow.examples))
    return Report(
        shadow.verdict,
        _subject(shadow),
        tone_of(shadow.verdict),
        topic="Shadow",
        reasons=[*_reasons(shadow), *errors],
        steps=[_next_step(shadow, suite)],
        figures=[*figures, *map(_figure, scores[:4])],
        sections=[
            Section(
                "Changed rows", [changed], f"{len(shadow.examples)} of {shadow.changed_rows:,}"
            ),
            _moves(shadow),
            Section("Segments that changed", [_segments(shadow)]),
            Section("Scores", [Table(["", "Live → candidate"], rows)], is_routine=len(scores) <= 4),
        ],
        notes=[*_notes(shadow), *(Note("warning", text) for text in shadow.notes)],
        context=_context(shadow),
    )


def _case(example: Example, shadow: ShadowReport) -> Case:
    faults = [
        f"The candidate {_failed(score)}."
        for score in shadow.scores
        if score.kind == "passed" and score.name in example.broke
    ]
    answers = {"Live": example.live, "Candidate": example.candidate}
    return Case(
        example.id,
        "BROKE" if example.broke else "CHANGED",
        "bad" if example.broke else "warn",
        score=example.id,
        reasons=faults,
        name=gist(example.input, 80),
        input=[Passage("", example.input)],
        sides=[Side(title, [Attempt([Passage("", text)])]) for title, text in answers.items()],
    )


def impersonal(shadow: ShadowReport) -> ShadowReport:
    """Returns it without inputs, answers, errors and rare values, any of which may be personal.

    Of the fields' values only paths and listed labels stay, as others may be read from the input.
    """

    def common(moves: Sequence[Move]) -> tuple[Move, ...]:
        return tuple(move for move in moves if move.listed)

    segments = [segment for segment in shadow.segments if segment.rows >= RARE]
    update = {
        "examples": (),
        "errors": (),
        "fields": (),
        "other_fields": (),
        "moves": common(shadow.moves),
        "segments": tuple(replace(segment, moves=common(segment.moves)) for segment in segments),
    }
    return shadow.model_copy(update=update)


def _subject(shadow: ShadowReport) -> str:
    candidate, live = shadow.candidate, shadow.live
    names = []
    for side, otherwise in ((candidate, "as it is"), (live, "the live version")):
        model = side.model if candidate.model != live.model else None
        names.append(" on ".join(filter(None, (side.version, model))) or otherwise)
    return f"{shadow.suite} {' against '.join(names)}, on the traffic of {shadow.week}"


def _reasons(shadow: ShadowReport) -> Iterator[str]:
    """Yields what decided the verdict, the gravest first."""
    if shadow.gap:
        yield _GAPS[shadow.gap]
    yield from (_fall(shadow, found) for found in shadow.findings if found.kind != "changed")
    if shadow.changed is None or shadow.gap not in (None, "unanswered"):
        return
    excess = next((found for found in shadow.findings if found.kind == "changed"), None)
    held = f"{'more than' if excess else 'within'} the allowance of {shadow.allowance * 100:g}%"
    if excess and not excess.blocks:
        held += ", but may be noise"
    share = (
        f"{shadow.changed:.1%} of the answers changed (95% interval {interval(shadow.interval)})"
    )
    yield f"{share}, which is {held}."
    if shadow.moves:
        move = shadow.moves[0]
        rows = plural(move.rows, "row")
        yield f"The commonest move is of {move.field}: {_moved(move)}, in {rows}."
    if excess and (segments := _segments(shadow).rows):
        yield f"It changed most in {segments[0].cells[0]}: {segments[0].cells[1]}."
    passed = (score for score in shadow.scores if score.kind == "passed")
    best = max(passed, key=lambda score: score.candidate - score.live, default=None)
    if best and best.candidate - best.live > shadow.allowance:
        rise = f"from {best.live:.1%} to {best.candidate:.1%}"
        yield f'The score "{_name(best)}" rose {rise}. A fix is no change.'


def _fall(shadow: ShadowReport, found: Finding) -> str:
    if found.kind == "unsafe":
        return (
            f"The candidate failed the critical check {found.name} on inputs that the live version "
            "gave no answer to."
        )
    kind = "marks" if found.kind == "mark" else "passed"
    score = next(score for score in shadow.scores if (score.kind, score.name) == (kind, found.name))
    doubt = "" if found.blocks else " That may be noise."
    if kind == "marks":
        fall = f"from {score.live:.4g} to {score.candidate:.4g}"
        return f"The mean mark of {found.name} fell {fall}.{doubt}"
    return (
        f"The candidate {_failed(score)} in {1 - score.candidate:.1%} of its "
        f"answers, and the live version in {1 - score.live:.1%}.{doubt}"
    )


def _next_step(shadow: ShadowReport, suite: str) -> Step:
    if shadow.queued:
        rows = plural(shadow.queued, "changed row")
        return Step(f"Review the {rows} in the queue:", f"cleargate review {suite}")
    if shadow.verdict is Verdict.CLEAR:
        version = shadow.candidate.version
        prompt = f" --prompt {shlex.quote(version)}" if version else ""
        text = "A shadow run ships nothing. Run the fixtures next:"
        return Step(text, f"cleargate run {suite}{prompt}")
    if shadow.gap == "nothing_to_compare":
        return Step("Add a check to the suite, such as `similar: baseline`; or set shadow.fields.")
    if shadow.gap == "contract_never_kept":
        return Step("Check drift.inputs. To see the answers:", f"cleargate run {suite}")
    if shadow.verdict is Verdict.INCOMPLETE:
        return Step("Repeat the command with --resume, which pays only for what is missing.")
    if any(found.blocks and found.kind != "changed" for found in shadow.findings):
        return Step("Fix the candidate. With --queue, a run sends the changed rows to review.")
    return Step("Fix the candidate; or, if you meant this change, raise --allowance.")


def _moves(shadow: ShadowReport) -> Section:
    rows = [Row([move.field, _moved(move), plural(move.rows, "row")]) for move in shadow.moves]
    return Section(
        "What moved in every try", [Table(["Field", "Live → candidate", ""], rows, _ROWS)]
    )


def _moved(move: Move) -> str:
    return f"{move.live} → {move.candidate}"


def _segments(shadow: ShadowReport) -> Table:
    """A segment of a few rows shows some change by wobble alone, so only sure ones are listed."""
    rows = []
    for segment in shadow.segments:
        if segment.interval[0] > 0 and segment.changed > 0:
            name = f"{segment.column}: {segment.value or '(blank)'}"
            share = f"{percent(segment.changed)} of {segment.rows:,} ({interval(segment.interval)})"
            rows.append(Row([name, share, some(map(_moved, segment.moves), 2)]))
    return Table(["Segment", "Rows changed", "Mostly"], rows, _ROWS)


def _telling(shadow: ShadowReport) -> list[Score]:
    """Returns those that block first. For marks or the contract, 100% twice tells nothing."""
    marked = {CONTRACT, *(score.name for score in shadow.scores if score.kind == "marks")}
    shown = (
        score
        for score in shadow.scores
        if not (
            score.kind == "passed" and score.name in marked and score.live == score.candidate == 1
        )
    )
    return sorted(shown, key=lambda score: not score.blocks)


def _failed(score: Score) -> str:
    if score.name == CONTRACT:
        return "broke the contract"
    return f"{'matched' if score.unwanted else 'failed'} the check {score.name}"


def _name(score: Score) -> str:
    if score.name == CONTRACT:
        return "contract kept"
    name = f"{score.name}, mean mark" if score.kind == "marks" else score.name
    if score.unwanted:
        return f"not {name}"
    return f"matches {name}" if score.kind == "matched" else name


def _figure(score: Score) -> Figure:
    figure = Figure(_name(score), score.candidate, "fine share", score.live)
    if score.kind == "marks":
        figure = replace(figure, unit="mark")
    return replace(figure, tone="bad") if score.blocks else figure


def _notes(shadow: ShadowReport) -> Iterator[Note]:
    if shadow.wobble:
        yield Note(
            "method",
            f"The share that changed leaves out random variation: two live answers differ in "
            f"{shadow.wobble:.1%} of the rows, and the two versions in {shadow.differed:.1%}.",
        )
    if shadow.other_fields == ("$",):
        text = "The answers are free text, so their checks were compared, and not their wording."
        yield Note("method", text)
    elif shadow.other_fields:
        compared = f"Compared: {some(shadow.fields, 8)}. " if shadow.fields else ""
        others = f"Not compared: {some(shadow.other_fields, 8)}. shadow.fields sets that."
        yield Note("method", compared + others)
    if shadow.verdict is Verdict.CLEAR and shadow.interval and shadow.interval[1] > 0.15:
        most = f"{percent(shadow.interval[1])} of all answers change"
        yield Note("warning", f"These rows cannot rule out that {most}. --rows N takes more.")
    if shadow.left_out:
        count = plural(shadow.left_out, "execution")
        yield Note("warning", f"Left out: {count} that the live version cannot take or answer.")
    if shadow.queued == 0:
        yield Note("advice", "Nothing was queued: no row changed that is not in the queue already.")


def _context(shadow: ShadowReport) -> str:
    live, own = shadow.live.usage, shadow.candidate.usage
    parts = [plural(shadow.rows, "row"), plural(shadow.calls, "call")]
    if live.cost or own.cost:
        parts.append(f"cost {dollars(live.cost)} live, {dollars(own.cost)} candidate")
    if live.latency_median is not None and own.latency_median is not None:
        parts.append(f"latency {seconds(live.latency_median)} → {seconds(own.latency_median)}")
    return " · ".join(parts)
