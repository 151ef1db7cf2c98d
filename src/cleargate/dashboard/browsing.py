"""The pages that only read the store: runs, results, releases, history, drift and the status."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from urllib.parse import urlencode

from starlette.exceptions import HTTPException
from starlette.responses import Response

from cleargate.dashboard.briefs import Brief, readable, result_report, tally
from cleargate.dashboard.pages import Visit
from cleargate.gate.result import FixtureResult
from cleargate.ledger import Ledger
from cleargate.model.note import Note, Step
from cleargate.model.text import UNKNOWN, Figure, decimal, interval, plural
from cleargate.monitor.drift.history import report_as_of_now, reported_weeks
from cleargate.monitor.history import changed_behaviour, history
from cleargate.monitor.status import status
from cleargate.release.advice import advised_today
from cleargate.release.production import production
from cleargate.reports.report import (
    Case,
    Cases,
    Diff,
    Link,
    Passage,
    Report,
    Row,
    Section,
    Side,
    Table,
)
from cleargate.reports.views.attempts import attempts
from cleargate.reports.views.cases import StoredCases, gist, input_passages
from cleargate.reports.views.drift import drift_report
from cleargate.reports.views.history import history_report
from cleargate.reports.views.release import deployment_report
from cleargate.reports.views.run import run_report
from cleargate.runs.figures import tracked_figures
from cleargate.runs.results import RESULTS, StoredResult
from cleargate.runs.run import KIND, Run, find_run
from cleargate.store import Store

MOST_CHOICES = 500
_FLAKY_RUNS = 30


def run_page(visit: Visit) -> Response:
    """Shows a run. One that was made for a wobble or a comparison opens as that."""
    id = visit.request.path_params["id"]
    for result in visit.pages.results.read([]):
        if id in result.run_ids:
            return _result(visit, result.name)
    return answers_page(visit)


def answers_page(visit: Visit) -> Response:
    run = advised_today(_run(visit, visit.request.path_params["id"]), visit.pages.suite)
    beside = Link("Beside another run", f"/compare?b={run.run_id}")
    return visit.report(run_report(run, visit.pages.store), actions=[beside])


def result_page(visit: Visit) -> Response:
    return _result(visit, visit.request.path_params["id"])


def _result(visit: Visit, name: str) -> Response:
    stored = visit.pages.store.get(RESULTS, name, StoredResult)
    if stored is None:
        raise HTTPException(404, f"The store has no result {name[:80]}.")
    return visit.report(result_report(stored, name, visit.pages.suite))


def release_page(visit: Visit) -> Response:
    ledger, number = Ledger(visit.pages.store), visit.request.path_params["number"]
    numbers = [str(place) for place in range(1, len(ledger.deployments) + 1)]
    if number not in numbers:
        raise HTTPException(404, f"There is no deployment {number[:20]}.")
    *earlier, deployment = ledger.deployments[: int(number)]
    said = []
    if earlier:
        said = [f"It changed {change}." for change in changed_behaviour(earlier[-1], deployment)]
    report = deployment_report(visit.pages.suite, ledger, deployment, said)
    about = f"Deployment {number}, of {deployment.deployed_at:%F %R %Z}"
    actions = [Link("Its run", f"/runs/{deployment.run_id}")] if deployment.run_id else []
    return visit.report(replace(report, context=about), actions=actions)


def whole_history(visit: Visit) -> Response:
    suite = visit.pages.suite
    return visit.report(history_report(history(suite), suite.zone))


def two_runs(visit: Visit) -> Response:
    """Shows two runs side by side: by default, the newest and the full run before it."""
    listed = visit.pages.briefs.read()
    briefs, faults = listed.briefs, list(listed.faults)

    def chosen(field: str, defaults: Iterable[Brief]) -> Run | None:
        if id := visit.field(field):
            return _run(visit, id)
        return next((run for _, run in readable(defaults, visit.pages.run, faults)), None)

    first, second = None, chosen("b", briefs)
    if second:
        others = [brief for brief in briefs if brief.run_id != second.run_id]
        # Full runs from before it come first.
        others.sort(key=lambda brief: brief.run_id > second.run_id or not brief.whole)
        first = chosen("a", others)
    if first is None or second is None:
        message = "It takes two runs to compare. Each run that you make is kept."
        command = f"cleargate run {visit.pages.suite.argument}"
        return visit.page(
            "message.html", heading="Compare", message=message, command=command, faults=faults
        )
    ids = {"a": first.run_id, "b": second.run_id}
    choices = [*briefs[:MOST_CHOICES]]
    choices += (brief for brief in briefs[MOST_CHOICES:] if brief.run_id in ids.values())
    actions = [Link(f"Run {name.upper()}", f"/runs/{id}") for name, id in ids.items()]
    report = pair_report(visit.pages.store, first, second)
    return visit.report(
        report, "pair.html", actions=actions, faults=faults, choices=choices, chosen=ids
    )


def flakiest(visit: Visit) -> Response:
    listed = visit.pages.briefs.read()
    report = flaky_report(listed.briefs, visit.pages.suite.argument)
    return visit.report(report, faults=listed.faults)


def drift(visit: Visit) -> Response:
    suite, name = visit.pages.suite, visit.field("week")
    week = report_as_of_now(suite.store, name or None)
    if week is None and name:
        raise HTTPException(404, f"The store has no drift report on {name[:20]}.")
    if week is None:
        command = f"cleargate drift {suite.argument} --executions PATH"
        return visit.page(
            "message.html", heading="Drift", message="No week has been checked.", command=command
        )
    names = reported_weeks(suite.store)
    report = drift_report(week, suite, production(Ledger(suite.store)))
    if week.week != names[0]:  # what to do is for the newest week to say
        report = replace(report, steps=[])
    tabs = [Link(name, f"/drift?week={name}", name == week.week) for name in names]
    return visit.report(report, tabs=tabs)


def status_json(visit: Visit) -> Response:
    return Response(status(visit.pages.suite).model_dump_json(), media_type="application/json")


def ping(visit: Visit) -> Response:
    """Answers a form that asks, before it is sent, whether the server is there."""
    return Response("")


def _run(visit: Visit, id: str) -> Run:
    store = visit.pages.store
    run = find_run(store, id) if id == "last" else store.get(KIND, id, Run)
    if run is None:
        raise HTTPException(404, f"The store has no run {id[:80]}.")
    return run


def flaky_report(briefs: Sequence[Brief], suite: str) -> Report:
    """Returns the fixtures that both pass and fail within one run, as `wobble` counts them.

    `briefs` are newest first, and `suite` is its name on the command line.
    """
    # Replayed answers would count twice, and a drill breaks the target on purpose.
    fresh = (run for run in briefs if run.fresh and run.kind != "drill")
    runs = [run for run in fresh if run.flips is not None][:_FLAKY_RUNS]
    flipped = defaultdict(list)
    for run in runs:
        for id, count in (run.flips or {}).items():
            flipped[id].append((run, count))
    ranked = []
    for id, flips in flipped.items():
        odd = sum(min(count.passes, count.draws - count.passes) for _, count in flips)
        draws = sum(count.draws for _, count in flips)
        newest, _ = flips[0]
        link = f"/runs/{newest.run_id}/answers#{urlencode({'find': id})}"
        row = Row((id, f"{len(flips)} of {len(runs)}", f"{odd:,} of {draws:,}"), link=link)
        ranked.append((-len(flips), -odd / draws, id, row))
    rows = [row for *_, row in sorted(ranked)]
    subject = f"in the last {plural(len(runs), 'run')} with several fresh tries"
    if not rows:
        step = Step("It takes several tries in one run to tell:", f"cleargate wobble {suite}")
        return Report("NONE FLAKY", subject, "plain", steps=[step])
    reasons = [
        "These both passed and failed within one run. An odd try went against the usual outcome "
        "in such a run."
    ]
    sections = [Section("Flakiest fixtures", [Table(("Fixture", "Runs", "Odd tries"), rows)])]
    return Report(f"{len(rows):,} FLAKY", subject, "warn", reasons=reasons, sections=sections)


def _marks(result: FixtureResult, stored: StoredCases) -> set[tuple[str, float | None]]:
    draws = stored.drawn.get(result.id, ())
    return {
        (name, outcome.mark)
        for draw in draws
        for name, outcome in draw.outcomes.items()
        if outcome.mark is not None
    }


_WAYS: dict[str, Callable[[FixtureResult, StoredCases], object]] = {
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
    """Returns two runs side by side. It shows both runs' figures, and tests nothing."""
    before = {result.id: result for result in first.fixtures}
    shared = [(before[result.id], result) for result in second.fixtures if result.id in before]
    stored = [StoredCases(store, run.run_id) for run in (first, second)]
    faults = [answers.fault for answers in stored if answers.fault]
    warnings = [f"The answers of a run cannot be read: {fault}" for fault in faults]
    ways = list(_WAYS)
    if faults:
        ways = [way for way in ways if way not in ("mark", "answer")]
    ranked = []
    for old, new in shared:
        for rank, way in enumerate(ways):
            if _WAYS[way](old, stored[0]) != _WAYS[way](new, stored[1]):
                move = abs((old.confidence or 0) - (new.confidence or 0))
                case = _case(way, (old, new), (first, second), stored)
                ranked.append(((rank, -move), case))
                break
    cases = [case for _, case in sorted(ranked, key=lambda pair: pair[0])]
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
    way: str, results: Sequence[FixtureResult], runs: Sequence[Run], stored: Sequence[StoredCases]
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
    paths = " → ".join(map(_path_taken, results)).strip(" →")
    passes = " → ".join(f"{result.passes}/{result.draws}" for result in results)
    input = inputs[-1] if inputs else []
    name = gist(" | ".join(part.text for part in input), 80) if results[0].dataset else ""
    return Case(id, way, "plain", paths, passes, name=name, input=input, facts=facts, sides=sides)


def _path_taken(result: FixtureResult) -> str:
    """Returns the path with its confidence, such as "fast 0.90"."""
    words = [result.path]
    if result.confidence is not None:
        words.append(decimal(result.confidence))
    return " ".join(word for word in words if word)


def _figures(first: Run, second: Run) -> Table:
    columns = []
    for run in (first, second):
        figures = [
            *tracked_figures(run),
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
