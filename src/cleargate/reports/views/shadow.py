"""A shadow run's report."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from cleargate.errors import short_list
from cleargate.gate.result import Verdict
from cleargate.model.note import Note, Step
from cleargate.model.text import Figure, Tone, Unit, dollars, interval, percent, plural, seconds
from cleargate.monitor.drift.report import RARE
from cleargate.monitor.shadow.change import CONTRACT
from cleargate.monitor.shadow.decision import Worsening
from cleargate.monitor.shadow.plan import ShadowPlan
from cleargate.monitor.shadow.report import Example, FieldMove, ShadowReport, ShadowScore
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
from cleargate.reports.views.cases import gist

_ROWS = 8  # of each table
_GAPS = {
    "stopped": "The run stopped before every row was answered.",
    "unanswered": "Some rows lack an answer.",
    "nothing_to_compare": "These answers have no steady field and no check to compare them by.",
    "contract_never_kept": "All answers of both versions broke the contract, so none was compared.",
}


def plan_lines(shadow: ShadowPlan) -> Iterator[str]:
    """Yields what a run will take, which is said before the first call."""
    estimate, rows = shadow.estimate, plural(len(shadow.executions), "logged input")
    yield (
        f"Calls: {estimate.least_calls:,}, as each version answers {rows} of {shadow.week} twice; "
        f"at most {estimate.most_calls:,} if rows are in doubt."
    )
    if estimate.cost_a_call:
        cost = dollars(estimate.cost_a_call * estimate.least_calls)
        yield f"Cost: about {cost}, {estimate.basis}."
    if estimate.judged:
        yield "Judges and embedding models make further calls."


def shadow_report(shadow: ShadowReport, suite: str) -> Report:
    """`suite` is the suite's name on the command line."""
    errors = [error[:1].upper() + error[1:] for error in shadow.errors]
    scores = [_figure(score) for score in _telling_scores(shadow)]
    figures = scores[:4]
    if shadow.changed is not None:
        figures.insert(0, Figure("Changed", shadow.changed, "fine share", interval=shadow.interval))
    rows = [Row([score.label, score.text], score.tone) for score in scores]
    changed = Cases([_case(example, shadow) for example in shadow.examples], len(shadow.examples))
    return Report(
        shadow.verdict,
        _subject(shadow),
        tone_of(shadow.verdict),
        topic="Shadow",
        reasons=[*_reasons(shadow), *errors],
        steps=[_next_step(shadow, suite)],
        figures=figures,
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

    def listed(moves: Sequence[FieldMove]) -> tuple[FieldMove, ...]:
        return tuple(move for move in moves if move.listed)

    segments = [segment for segment in shadow.segments if segment.rows >= RARE]
    update = {
        "examples": (),
        "errors": (),
        "fields": (),
        "other_fields": (),
        "moves": listed(shadow.moves),
        "segments": tuple(replace(segment, moves=listed(segment.moves)) for segment in segments),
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
    yield from (_fall(shadow, finding) for finding in shadow.findings if finding.kind != "changed")
    if shadow.changed is None or shadow.gap not in (None, "unanswered"):
        return
    excess = next((finding for finding in shadow.findings if finding.kind == "changed"), None)
    share = (
        f"{shadow.changed:.1%} of the answers changed (95% interval {interval(shadow.interval)})"
    )
    allowance = f"the allowance of {shadow.allowance * 100:g}%"
    if excess is None:
        yield f"{share}, which is within {allowance}."
    elif excess.blocks:
        yield f"{share}, which is more than {allowance}."
    else:
        yield f"{share}, which is more than {allowance}, but may be noise."
    if shadow.moves:
        move = shadow.moves[0]
        rows = plural(move.rows, "row")
        yield f"The commonest move is of {move.field}: {_moved(move)}, in {rows}."
    segments = _segments(shadow).rows
    if excess and segments:
        name, changed, _ = segments[0].cells
        yield f"It changed most in {name}: {changed}."
    passed = (score for score in shadow.scores if score.kind == "passed")
    best = max(passed, key=lambda score: score.candidate - score.live, default=None)
    if best and best.candidate - best.live > shadow.allowance:
        rise = f"from {best.live:.1%} to {best.candidate:.1%}"
        yield f'The score "{_name(best)}" rose {rise}. A fix is no change.'


def _fall(shadow: ShadowReport, finding: Worsening) -> str:
    if finding.kind == "unsafe":
        return (
            f"The candidate failed the critical check {finding.name} on inputs that the live "
            "version gave no answer to."
        )
    kind = "marks" if finding.kind == "mark" else "passed"
    score = next(
        score for score in shadow.scores if (score.kind, score.name) == (kind, finding.name)
    )
    doubt = "" if finding.blocks else " That may be noise."
    if kind == "marks":
        fall = f"from {score.live:.4g} to {score.candidate:.4g}"
        return f"The mean mark of {finding.name} fell {fall}.{doubt}"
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
    if any(finding.blocks and finding.kind != "changed" for finding in shadow.findings):
        return Step("Fix the candidate. With --queue, a run sends the changed rows to review.")
    return Step("Fix the candidate; or, if you meant this change, raise --allowance.")


def _moves(shadow: ShadowReport) -> Section:
    rows = [Row([move.field, _moved(move), plural(move.rows, "row")]) for move in shadow.moves]
    return Section(
        "What moved in every try", [Table(["Field", "Live → candidate", ""], rows, _ROWS)]
    )


def _moved(move: FieldMove) -> str:
    return f"{move.live} → {move.candidate}"


def _segments(shadow: ShadowReport) -> Table:
    """A segment of a few rows shows some change by wobble alone, so only sure ones are listed."""
    rows = []
    for segment in shadow.segments:
        if segment.interval[0] > 0 and segment.changed > 0:
            name = f"{segment.column}: {segment.value or '(blank)'}"
            share = f"{percent(segment.changed)} of {segment.rows:,} ({interval(segment.interval)})"
            rows.append(Row([name, share, short_list(map(_moved, segment.moves), 2)]))
    return Table(["Segment", "Rows changed", "Mostly"], rows, _ROWS)


def _telling_scores(shadow: ShadowReport) -> list[ShadowScore]:
    """Returns the scores worth showing, those that block first. For a marked check or the
    contract, a pass rate of 100% in both versions tells nothing."""
    marked = {CONTRACT, *(score.name for score in shadow.scores if score.kind == "marks")}

    def is_telling(score: ShadowScore) -> bool:
        always_passed = score.kind == "passed" and score.live == score.candidate == 1
        return not (always_passed and score.name in marked)

    return sorted(filter(is_telling, shadow.scores), key=lambda score: not score.blocks)


def _failed(score: ShadowScore) -> str:
    if score.name == CONTRACT:
        return "broke the contract"
    verb = "matched" if score.unwanted else "failed"
    return f"{verb} the check {score.name}"


def _name(score: ShadowScore) -> str:
    if score.name == CONTRACT:
        return "contract kept"
    name = f"{score.name}, mean mark" if score.kind == "marks" else score.name
    if score.unwanted:
        return f"not {name}"
    return f"matches {name}" if score.kind == "matched" else name


def _figure(score: ShadowScore) -> Figure:
    unit: Unit = "mark" if score.kind == "marks" else "fine share"
    tone: Tone = "bad" if score.blocks else "plain"
    return Figure(_name(score), score.candidate, unit, score.live, tone=tone)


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
        compared = f"Compared: {short_list(shadow.fields, 8)}. " if shadow.fields else ""
        others = f"Not compared: {short_list(shadow.other_fields, 8)}. shadow.fields sets that."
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
    live, candidate = shadow.live.usage, shadow.candidate.usage
    parts = [plural(shadow.rows, "row"), plural(shadow.calls, "call")]
    if live.cost or candidate.cost:
        parts.append(f"cost {dollars(live.cost)} live, {dollars(candidate.cost)} candidate")
    if live.latency_median is not None and candidate.latency_median is not None:
        parts.append(
            f"latency {seconds(live.latency_median)} → {seconds(candidate.latency_median)}"
        )
    return " · ".join(parts)
