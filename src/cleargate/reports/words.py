"""Words that several views share."""

from cleargate.gate.result import DatasetResult, DatasetScore, FixtureResult, Status
from cleargate.model.baseline import Count
from cleargate.model.text import UNKNOWN, interval, moved, plural
from cleargate.runs.figures import is_telling
from cleargate.runs.run import Run


def stands_alone(result: FixtureResult) -> bool:
    """Whether it is reported by itself: a fixture, or a row that blocks or has no answer."""
    return result.dataset is None or result.status.blocks or result.status is Status.ERROR


def with_reason(statement: str, reason: str | None) -> str:
    """Returns the statement as a sentence, which ends in a person's reason if they gave one."""
    return f"{statement}: {reason}" if reason else f"{statement}."


def fraction(count: Count | None) -> str:
    return f"{count.passes}/{count.draws}" if count else UNKNOWN


def passes(result: FixtureResult) -> str:
    """Returns such as "5/5 → 1/5"."""
    if result.errors == result.draws:
        return UNKNOWN
    return moved(fraction(result.baseline), f"{result.passes}/{result.draws}")


def path_taken(result: FixtureResult) -> str:
    if result.path is not None and result.path == result.baseline_path:
        return f"{result.path} (same)"
    return moved(result.baseline_path, result.path)


def paired_change(score: DatasetScore) -> str:
    """Returns such as "-8.0 points (-11.2 to -4.8)"."""
    if score.change is None:
        return UNKNOWN
    points = f"{score.change * 100:+z.1f} points"
    if not score.change_interval:
        return points
    low, high = score.change_interval
    return f"{points} ({low * 100:+z.1f} to {high * 100:+z.1f})"


def dataset_totals(dataset: DatasetResult) -> str:
    """Returns such as "300 rows, 12 lost, 8 gained"."""
    parts = [plural(dataset.rows, "row")]
    if dataset.lost or dataset.gained:
        parts += [f"{len(dataset.lost):,} lost", f"{len(dataset.gained):,} gained"]
    if dataset.errors:
        parts.append(f"{dataset.errors:,} with errors")
    return ", ".join(parts)


def telling_scores(run: Run, dataset: DatasetResult) -> list[DatasetScore]:
    return [
        score
        for score in dataset.scores
        if is_telling(run, f"{dataset.name}.{score.name}", score.baseline, score.value)
    ]


def dataset_lines(run: Run, dataset: DatasetResult) -> list[str]:
    """Returns its figures in a few lines, for where there is no room for tables."""
    lines = [f"Dataset {dataset.name}: {dataset_totals(dataset)}."]
    for score in telling_scores(run, dataset):
        value = moved(score.comparable_baseline, score.value, "fine share")
        change = "" if score.change is None else f", {paired_change(score)}"
        lines.append(f"{score.name}: {value} (95% interval {interval(score.interval)}){change}.")
    for grade in run.grades:
        if grade.dataset == dataset.name:
            lines.append(f"{grade.name}, mean mark: {moved(grade.baseline, grade.mean, 'mark')}.")
    if labels := dataset.classification:
        lines.append(f"Macro F1: {moved(labels.baseline_macro_f1, labels.macro_f1, 'ratio')}.")
    return lines


def obstacles(run: Run) -> list[str]:
    """Returns a sentence for each thing that would stop a release on a CLEAR run."""
    return [f"A release would stop: {obstacle}" for obstacle in run.obstacles]


def calls(run: Run) -> str:
    """Returns such as "9 calls"; or, where one try is not one call, "9 tries (31 model calls)"."""
    if run.model_calls in (None, run.calls) or not run.calls:
        return plural(run.calls, "call")
    tries = "1 try" if run.calls == 1 else f"{run.calls:,} tries"
    return f"{tries} ({plural(run.model_calls or 0, 'model call')})"
