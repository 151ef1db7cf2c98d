"""Any two runs side by side. It sets their figures next to each other, and tests nothing."""

from dataclasses import dataclass
from typing import Any

from cleargate.dashboard.history import Brief, tally
from cleargate.gate.result import FixtureResult, Score
from cleargate.reports import words
from cleargate.reports.html.answers import Answers, written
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

    @property
    def flipped(self) -> bool:
        return tally(self.a).passing != tally(self.b).passing


def pair_values(store: Store, a: Run, b: Run) -> dict[str, Any]:
    before = {result.id: result for result in a.fixtures}
    shared = [Differing(before[one.id], one) for one in b.fixtures if one.id in before]
    differing = [
        one
        for one in shared
        if one.flipped or one.a.path != one.b.path or bool(one.a.errors) != bool(one.b.errors)
    ]
    differing.sort(key=lambda one: not one.flipped)
    return {
        "a": a,
        "b": b,
        "figures": _figures(a, b),
        "shared": len(shared),
        "differing": differing,
        "most": MOST,
        "answers": [Answers(store, run.run_id if differing else None) for run in (a, b)],
        "diff": prompt_diff(a.prompt_text, b.prompt_text),
        "written": written,
    }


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
