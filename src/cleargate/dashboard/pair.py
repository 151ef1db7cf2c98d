"""Any two runs side by side. It sets their figures next to each other, and tests nothing."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from cleargate.dashboard.briefs import tally
from cleargate.gate.result import FixtureResult
from cleargate.model.figure import Figure
from cleargate.model.note import Note
from cleargate.model.text import UNKNOWN, decimal, interval, plural
from cleargate.reports.report import Case, Cases, Diff, Passage, Report, Row, Section, Side, Table
from cleargate.reports.views.answers import Answers, attempts, gist, input_passages
from cleargate.runs.figures import measured
from cleargate.runs.run import Run
from cleargate.store import Store


def _marks(result: FixtureResult, stored: Answers) -> set[tuple[str, float | None]]:
    draws = stored.drawn.get(result.id, ())
    return {
        (name, found.mark)
        for draw in draws
        for name, found in draw.outcomes.items()
        if found.mark is not None
    }


_WAYS: dict[str, Callable[[FixtureResult, Answers], object]] = {
    "outcome": lambda result, _: tally(result).passing,
    "path": lambda result, _: result.path,
    "errors": lambda result, _: bool(result.errors),
    "checks": lambda result, _: {
        name for name, check in result.checks.items() if not check.now.passing
    },
    "pass rate": lambda result, _: result.passes / (tally(result).draws or 1),
    "mark": _marks,
    "confidence": lambda result, _: decimal(result.confidence),
    "answer": lambda result, stored: {draw.answer.text for draw in stored.drawn.get(result.id, ())},
}
"""What is compared of a case in two runs, the gravest first."""


def pair_report(store: Store, first: Run, second: Run) -> Report:
    before = {result.id: result for result in first.fixtures}
    shared = [(before[result.id], result) for result in second.fixtures if result.id in before]
    stored = [Answers(store, run.run_id) for run in (first, second)]
    warnings = [f"The answers of a run cannot be read: {own.fault}" for own in stored if own.fault]
    ways = [way for way in _WAYS if not (warnings and way in ("mark", "answer"))]
    ranked = []
    for old, new in shared:
        differing = (
            way for way in ways if _WAYS[way](old, stored[0]) != _WAYS[way](new, stored[1])
        )
        if way := next(differing, None):
            move = abs((old.confidence or 0) - (new.confidence or 0))
            ranked.append(
                ((ways.index(way), -move), _case(way, (old, new), (first, second), stored))
            )
    cases = [case for _, case in sorted(ranked, key=lambda entry: entry[0])]
    if len(shared) < max(len(first.fixtures), len(second.fixtures)):
        warnings.append(
            f"A has {plural(len(first.fixtures), 'case')}, B has {len(second.fixtures):,}, and "
            f"they share {len(shared):,}. Their figures are not over the same cases."
        )
    diff = None
    if first.prompt_text and second.prompt_text and first.prompt_text != second.prompt_text:
        diff = Diff(first.prompt_text, second.prompt_text)
    about = f"{len(cases):,} of {len(shared):,}, the worst first"
    return Report(
        "TWO RUNS",
        f"{first.subject} beside {second.subject}",
        "plain",
        sections=[
            Section("Figures", [_figures(first, second)], "a difference here may be noise"),
            Section("Cases that differ", [Cases(cases, len(cases)) or "None."], about),
            Section("Prompt", [diff], "A → B"),
        ],
        notes=[Note("warning", text) for text in warnings],
    )


def _case(
    way: str, results: Sequence[FixtureResult], runs: Sequence[Run], stored: Sequence[Answers]
) -> Case:
    id = results[0].id
    sides = []
    for title, run, answers in zip("AB", runs, stored, strict=True):
        grades = {
            grade.name: replace(grade, blocks=False) for grade in run.grades if id in grade.fixtures
        }
        if draws := answers.drawn.get(id):
            sides.append(Side(title, attempts(draws, grades, is_old=False)))
    inputs = [input_passages(answers.inputs[id]) for answers in stored if id in answers.inputs]
    facts = []
    if inputs and inputs[0] != inputs[-1]:
        facts = [Passage(f"A's own input {part.heading}", part.text) for part in inputs[0]]
    paths = " → ".join(map(_route, results))
    passes = " → ".join(f"{result.passes}/{result.draws}" for result in results)
    input = inputs[-1] if inputs else []
    name = gist(" | ".join(part.text for part in input), 80) if results[0].dataset else ""
    return Case(
        id,
        way,
        "plain",
        paths.strip(" →"),
        passes,
        name=name,
        input=input,
        facts=facts,
        sides=sides,
    )


def _route(result: FixtureResult) -> str:
    """Returns such as "fast 0.90"."""
    confidence = None if result.confidence is None else decimal(result.confidence)
    return " ".join(filter(None, (result.path, confidence)))


def _figures(first: Run, second: Run) -> Table:
    columns = []
    for run in (first, second):
        figures = [
            *measured(run),
            *(Figure(f"Path {path.path}", path.share, "share") for path in run.paths),
        ]
        figures += [Figure("Tokens in", run.usage.input_tokens), Figure("Calls", run.calls)]
        columns.append({figure.label: _with_interval(figure) for figure in figures})
    rows = [
        Row([label, *(column.get(label, UNKNOWN) for column in columns)])
        for label in columns[0] | columns[1]
    ]
    return Table(["", "A", "B"], rows)


def _with_interval(figure: Figure) -> str:
    has_interval = figure.interval and figure.unit != "ratio"
    return f"{figure.now} ({interval(figure.interval)})" if has_interval else figure.now
