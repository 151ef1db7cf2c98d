"""A run's results in figures and sentences, worked out once so that every report agrees."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from cleargate.errors import short_list
from cleargate.gate.result import Status
from cleargate.gate.status import worth_saying
from cleargate.gate.verdict import Decision
from cleargate.model.fall import Uncompared
from cleargate.model.text import Figure, Tone, plural
from cleargate.runs.run import Run
from cleargate.suite.fixture import PIN

_NAMED = 5  # fixtures whose reasons are among the verdict's
_MOST_IN_HEADLINE = 6
FEWEST_FOR_INTERVAL = 5
"""With fewer cases, an interval spans nearly everything."""


def counted(status: Status, count: int) -> str:
    """Returns a count in words, such as "2 regressions"."""
    if status == "PASS":
        return f"{count:,} passed"
    if status in ("SKIPPED", "FIXED", "FALLEN", "UNSTABLE", "LOST", "GAINED", "MISSED"):
        return f"{count:,} {status.lower()}"
    return plural(count, status.lower().replace("_", " "))


def marked_lower(judged: Run | Decision) -> set[str]:
    """Returns the ids of the cases that pass, but have lost on a mark which blocks."""
    lower = set()
    for grade in judged.grades:
        if grade.blocks:
            for id, mark in grade.fixtures.items():
                if mark.baseline is not None and mark.mean < mark.baseline:
                    lower.add(id)
    for preference in judged.preferences:
        if preference.blocks:
            lower.update(preference.lost)
    return lower & {result.id for result in judged.fixtures if result.status is Status.PASS}


def summary_of(judged: Run | Decision) -> str:
    """Returns the counts in words, such as "8 passed, 2 regressions of 10"."""
    results, lower = judged.fixtures, marked_lower(judged)
    counts = Counter(result.status for result in results if result.id not in lower)
    passes_first = sorted(Status, key=lambda status: status is not Status.PASS)
    parts = [counted(status, counts[status]) for status in passes_first if counts[status]]
    if lower:
        parts.append(f"{len(lower):,} marked lower")
    return f"{', '.join(parts)} of {len(results):,}"


def verdict_sentences(decision: Decision, gaps: Sequence[Uncompared]) -> Iterator[str]:
    """`gaps` are those that leave the run without a verdict, unless something blocks."""
    by_case = defaultdict(list)
    for fall in decision.falls:
        if fall.tries:
            by_case[fall.subject.name].append(fall)
    for falls in list(by_case.values())[:_NAMED]:
        yield worth_saying(falls)[0].sentence
    more = len(by_case) - _NAMED
    if more == 1:
        yield "1 more fixture blocks."
    elif more > 1:
        yield f"{more:,} more fixtures block."
    yield from (fall.sentence for fall in decision.falls if not fall.tries)
    yield from (gap.sentence for gap in gaps)
    if fallen := [result.id for result in decision.fixtures if result.status is Status.FALLEN]:
        yield f"These fixtures fell, but only their score can block: {short_list(fallen, 10)}."
    summary = summary_of(decision)
    if Status.ERROR in decision.counts:
        yield f"Not every fixture was judged: {summary}."
    elif not (decision.falls or gaps):
        yield f"Nothing blocks: {summary}."


def check_name(name: str) -> str:
    """Returns what a report calls a check."""
    return "kept the baseline's choice" if name == PIN else name


def _passed(run: Run, telling: Sequence[Figure]) -> list[Figure]:
    """Returns the count of the cases that passed, also for the first time; none if it would
    mislead, as where the cases only get marks, or got no answer."""
    is_only_marked = telling and all(figure.unit in ("mark", "count") for figure in telling)
    if is_only_marked or run.counts.get(Status.ERROR) == len(run.fixtures):
        return []
    passed = sum(run.counts.get(status, 0) for status in (Status.PASS, Status.FIXED, Status.GAINED))
    count = passed - len(marked_lower(run))
    return [Figure("Passed", count, total=len(run.fixtures))]


def scores_and_marks(run: Run) -> Iterator[Figure]:
    """Yields the scores and mean marks of the whole suite, and of each whole dataset."""
    for score in run.scores:
        if score.tag is None:
            interval = score.interval if score.fixtures >= FEWEST_FOR_INTERVAL else None
            yield Figure(
                check_name(score.name),
                score.value,
                "share",
                score.baseline,
                interval=interval,
                tone=_tone(score.blocks),
                key=f"score.{score.name}",
            )
    for grade in run.grades:
        figure = Figure(f"{grade.title}, mean mark", grade.mean, "mark", grade.baseline)
        yield replace(figure, tone=_tone(grade.blocks), key=f"mark.{grade.title}")
    for preference in run.preferences:
        yield Figure(
            f"{preference.title}, old is better",
            preference.losses,
            total=preference.wins + preference.losses + preference.ties,
            tone=_tone(preference.blocks),
            note=f"the new on {preference.wins:,}",
            key=f"losses.{preference.title}",
        )
    for dataset in run.datasets:
        for of_rows in dataset.scores:
            yield Figure(
                f"{dataset.name}.{of_rows.name}",
                of_rows.value,
                "fine share",
                of_rows.comparable_baseline,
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
    """Returns the few figures that every format shows. A score of fixtures must block or move."""
    telling = [figure for figure in telling_figures(run) if figure.value is not None]
    chosen = [
        figure
        for figure in telling
        if figure.unit != "share"
        or figure.tone == "bad"
        or figure.before not in (None, figure.value)
    ]
    figures = [*_passed(run, telling), *chosen[:_MOST_IN_HEADLINE]]
    if run.usage.cost:
        figures.append(Figure("Cost", run.usage.cost, "dollars"))
    return figures


def tracked_figures(run: Run) -> list[Figure]:
    """Returns all that is followed from run to run. What is unknown is left out."""
    telling = telling_figures(run)
    figures = [*_passed(run, telling), *telling]
    if run.calibration and run.calibration.ece:
        error = run.calibration.ece
        figures.append(Figure("Calibration error", error.value, "ratio", interval=error.interval))
    figures.append(Figure("Median latency", run.usage.latency_median, "seconds"))
    figures.append(Figure("Cost", run.usage.cost, "dollars"))
    return [figure for figure in figures if figure.value is not None]


def _tone(blocks: bool) -> Tone:
    return "bad" if blocks else "plain"
