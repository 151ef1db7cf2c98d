"""A chart for each figure of a run, across runs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import quote

from cleargate.dashboard.history import Brief
from cleargate.reports import words
from cleargate.reports.html import plot
from cleargate.reports.html.plot import Key, Line, Mark, Plot
from cleargate.reports.html.site import decimal, when

RUNS = 100
KEYS = (
    Key("full run", "circle"),
    Key("blocked", "cross", "bad"),
    Key("partial or incomplete", "circle", "s4 hollow"),
    Key("another kind, such as a baseline", "square", "s4"),
)

Figure = tuple[float | None, tuple[float, float] | None]
"""A value and its interval."""


@dataclass(frozen=True)
class Trend:
    title: str
    latest: str
    """Of the newest full run."""
    plot: Plot


def trends(briefs: Sequence[Brief]) -> list[Trend]:
    """Of the newest runs. A line joins only full runs, whose figures can be compared."""
    runs = briefs[:RUNS][::-1]
    scores: dict[str, dict[int, Figure]] = {}
    marks: dict[str, dict[int, Figure]] = {}
    for x, run in enumerate(runs):
        for name, mean in run.marks.items():
            if mean >= 0:  # the axis starts at 0
                marks.setdefault(name, {})[x] = (mean, None)
        for score in run.scores:
            scores.setdefault(score.name, {})[x] = (score.value, score.interval)

    def each(figure: Callable[[Brief], float | None]) -> dict[int, Figure]:
        return {x: (figure(run), None) for x, run in enumerate(runs)}

    ece: dict[int, Figure] = {x: (r.ece.value, r.ece.interval) for x, r in enumerate(runs) if r.ece}
    found = [
        _trend("Fixtures passing", runs, each(lambda r: r.pass_rate), words.percent),
        *(
            _trend(f"Score: {name}", runs, figures, words.percent)
            for name, figures in scores.items()
        ),
        *(_trend(f"Mean mark: {name}", runs, of, "{:.4g}".format) for name, of in marks.items()),
        _trend("Calibration error", runs, ece, decimal),
        _trend("Median latency", runs, each(lambda run: run.usage.latency_median), words.seconds),
        _trend("Cost", runs, each(lambda run: run.usage.cost), words.dollars),
    ]
    return [trend for trend in found if trend]


def _trend(
    title: str,
    runs: Sequence[Brief],
    figures: Mapping[int, Figure],
    show: Callable[[float], str],
) -> Trend | None:
    marks, line = [], []
    for x, (value, interval) in figures.items():
        if value is None:
            continue
        run = runs[x]
        about = (run.kind, run.prompt_version, run.outcome, when(run.started_at))
        told = f"{show(value)}: {', '.join(filter(None, about))}"
        link = f"/runs/{quote(run.run_id)}"
        marks.append(Mark(x, value, told, *_look(run), interval, link))
        if run.kind == "run" and run.whole:
            line.append((x, value))
    if not marks:
        return None
    ends = [end for mark in marks for end in (mark.y, *(mark.interval or ()))]
    y = plot.high_shares(min(ends)) if show is words.percent else plot.from_zero(max(ends), show)
    style = "%H:%M" if runs[0].started_at.date() == runs[-1].started_at.date() else "%d %b"
    days = plot.in_turn([f"{run.started_at:{style}}" for run in runs], 4)
    said = f"{title} over {words.plural(len(marks), 'run')}, which the history lists."
    return Trend(title, show(line[-1][1]) if line else "", Plot(said, days, y, marks, [Line(line)]))


def _look(run: Brief) -> tuple[str, str]:
    if run.kind != "run":
        return "square", "s4" if run.whole else "s4 hollow"
    if not run.whole:
        return "circle", "s4 hollow"
    return ("cross", "bad") if run.verdict == "BLOCKED" else ("circle", "s0")
