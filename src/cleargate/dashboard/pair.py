"""Any two runs side by side. It sets their figures next to each other, and tests nothing."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cleargate.dashboard.history import Brief, tally
from cleargate.gate.result import FixtureResult, Score
from cleargate.reports import words
from cleargate.reports.html.answers import Answers, written
from cleargate.reports.html.baseline import as_baseline
from cleargate.reports.html.run import prompt_diff
from cleargate.reports.html.site import decimal
from cleargate.reports.tables import Row, Table
from cleargate.runs.run import Run
from cleargate.store import Store

MOST = 200


@dataclass(frozen=True)
class Differing:
    a: FixtureResult
    b: FixtureResult
    how: str
    """The gravest of the `WAYS` in which the two differ."""


WAYS: dict[str, Callable[[FixtureResult, Answers], object]] = {
    "outcome": lambda result, _: tally(result).passing,
    "path": lambda result, _: result.path,
    "errors": lambda result, _: bool(result.errors),
    "checks": lambda result, _: {n for n, one in result.checks.items() if not one.now.passing},
    "pass rate": lambda result, _: result.passes / (tally(result).draws or 1),
    "confidence": lambda result, _: decimal(result.confidence),
    "answer": lambda result, stored: {one.answer.text for one in stored.drawn.get(result.id, ())},
}
"""What is compared of a fixture in two runs, the gravest first."""


def pair_values(store: Store, a: Run, b: Run) -> dict[str, Any]:
    a, b = (as_baseline(run) if run.kind == "baseline" else run for run in (a, b))
    before = {result.id: result for result in a.fixtures}
    shared = [(before[one.id], one) for one in b.fixtures if one.id in before]
    first, second = Answers(store, a.run_id), Answers(store, b.run_id)
    lost = [f"The answers of a run cannot be read: {x.fault}" for x in (first, second) if x.fault]
    ways = [how for how in WAYS if how != "answer" or not lost]
    differing = []
    for old, new in shared:
        how = next((how for how in ways if WAYS[how](old, first) != WAYS[how](new, second)), None)
        if how:
            differing.append(Differing(old, new, how))
    differing.sort(key=lambda one: (ways.index(one.how), -_confidence_move(one)))
    return {
        "a": a,
        "b": b,
        "figures": _figures(a, b),
        "shared": len(shared),
        "differing": differing,
        "most": MOST,
        "answers": [first, second],
        "lost": lost,
        "diff": prompt_diff(a.prompt_text, b.prompt_text),
        "written": written,
    }


def _confidence_move(one: Differing) -> float:
    return abs((one.a.confidence or 0) - (one.b.confidence or 0))


def _figures(a: Run, b: Run) -> Table:
    first, second = _of(a), _of(b)
    names = sorted(first | second, key=lambda name: not name.startswith(("Fixtures", "Score")))
    rows = [
        Row([name, *(one.get(name, words.UNKNOWN) for one in (first, second))]) for name in names
    ]
    return Table("Figures", ["", "A", "B"], rows)


def _of(run: Run) -> dict[str, str]:
    brief, used = Brief.of(run), run.usage
    figures = {"Fixtures passing": f"{brief.passing:,} of {brief.answered:,}"}
    figures |= {f"Score: {score.name}": _score(score) for score in brief.scores}
    figures |= {f"Mean mark: {name}": f"{mean:.4g}" for name, mean in brief.marks.items()}
    figures |= {f"Path: {one.path}": words.percent(one.share) for one in run.paths}
    if brief.ece:
        figures["Calibration error"] = decimal(brief.ece.value)
    for name, tokens in (("Tokens in", used.input_tokens), ("Tokens out", used.output_tokens)):
        if tokens is not None:
            figures[name] = f"{tokens:,}"
    return figures | {
        "Median latency": words.seconds(used.latency_median),
        "p95 latency": words.seconds(used.latency_p95),
        "Calls": f"{run.calls:,}",
        "Cost": words.dollars(used.cost),
    }


def _score(score: Score) -> str:
    interval = f" ({words.interval(score.interval)})" if score.interval else ""
    return words.percent(score.value) + interval
