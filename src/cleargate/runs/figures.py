"""A run's numbers, for its report, JUnit, frames, the history and the dashboard's trends."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from cleargate.gate.result import Status
from cleargate.model.figure import Figure, Tone
from cleargate.runs.run import Run
from cleargate.runs.sentences import marked_lower
from cleargate.suite.fixture import PIN

_MOST_IN_HEADLINE = 6
FEWEST_FOR_INTERVAL = 5
"""With fewer cases, an interval spans nearly everything."""


def check_name(name: str) -> str:
    """Returns what a report calls a check."""
    return "kept the baseline's choice" if name == PIN else name


def _passed(run: Run, telling: Sequence[Figure]) -> list[Figure]:
    """Returns the count that the run's summary starts with; none if it would mislead, as where the
    cases only get marks, or got no answer."""
    is_only_marked = telling and all(figure.unit in ("mark", "count") for figure in telling)
    if is_only_marked or run.counts.get(Status.ERROR) == len(run.fixtures):
        return []
    count = run.counts.get(Status.PASS, 0) - len(marked_lower(run))
    return [Figure("Passed", count, total=len(run.fixtures))]


def scores_and_marks(run: Run) -> Iterator[Figure]:
    """Yields each one over the whole suite, or over a whole dataset."""
    for score in run.scores:
        if score.tag is None:
            yield Figure(
                check_name(score.name),
                score.value,
                "share",
                score.baseline,
                interval=score.interval if score.fixtures >= FEWEST_FOR_INTERVAL else None,
                tone=_tone(score.blocks),
                key=f"score.{score.name}",
            )
    for grade in run.grades:
        figure = Figure(f"{grade.title}, mean mark", grade.mean, "mark", grade.baseline)
        yield replace(figure, tone=_tone(grade.blocks), key=f"mark.{grade.title}")
    for found in run.preferences:
        total = found.wins + found.losses + found.ties
        figure = Figure(f"{found.title}, old is better", found.losses, total=total)
        note = f"the new on {found.wins:,}"
        yield replace(figure, tone=_tone(found.blocks), note=note, key=f"losses.{found.title}")
    for dataset in run.datasets:
        for of_rows in dataset.scores:
            yield Figure(
                f"{dataset.name}.{of_rows.name}",
                of_rows.value,
                "fine share",
                of_rows.baseline,
                interval=of_rows.interval,
                tone=_tone(of_rows.blocks),
                key=f"score.{dataset.name}.{of_rows.name}",
            )
    for dataset in run.datasets:
        if labels := dataset.classification:
            label, key = f"{dataset.name}, macro F1", f"macro_f1.{dataset.name}"
            yield Figure(label, labels.macro_f1, "ratio", labels.baseline_macro_f1, key=key)


def is_telling(run: Run, title: str, before: float | str | None, now: float | str | None) -> bool:
    """Whether a check's share of passes says anything. Where its marks count, 100% does not."""
    is_marked = any(grade.title == title for grade in run.grades)
    return not (is_marked and now == 1 and before in (None, 1))


def telling_figures(run: Run) -> list[Figure]:
    """Returns the scores and marks that say something, and first those that block."""
    telling = [
        figure
        for figure in scores_and_marks(run)
        if is_telling(run, figure.key.removeprefix("score."), figure.before, figure.value)
    ]
    return sorted(telling, key=lambda figure: figure.tone != "bad")


def headline_figures(run: Run) -> list[Figure]:
    """Returns the few that every format shows. A fixtures' score is one only if it has moved."""
    telling = [figure for figure in telling_figures(run) if figure.value is not None]
    chosen = [
        figure
        for figure in telling
        if figure.unit != "share"
        or figure.tone == "bad"
        or figure.before not in (None, figure.value)
    ]
    cost = [Figure("Cost", run.usage.cost, "dollars")] if run.usage.cost else []
    return [*_passed(run, telling), *chosen[:_MOST_IN_HEADLINE], *cost]


def measured(run: Run) -> list[Figure]:
    """Returns all that is followed from run to run. What is unknown is left out."""
    telling = telling_figures(run)
    figures = [*_passed(run, telling), *telling]
    if error := run.calibration.ece if run.calibration else None:
        figures.append(Figure("Calibration error", error.value, "ratio", interval=error.interval))
    figures.append(Figure("Median latency", run.usage.latency_median, "seconds"))
    figures.append(Figure("Cost", run.usage.cost, "dollars"))
    return [figure for figure in figures if figure.value is not None]


def _tone(blocks: bool) -> Tone:
    return "bad" if blocks else "plain"
