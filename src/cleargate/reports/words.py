"""How numbers and results are put into words, the same in every report."""

from typing import TYPE_CHECKING

from cleargate.gate.grades import FixtureGrade, Grade
from cleargate.gate.result import (
    Classification,
    Confusion,
    DatasetResult,
    DatasetScore,
    FixtureResult,
    LabelResult,
    Score,
    Status,
)
from cleargate.model.text import UNKNOWN as UNKNOWN
from cleargate.model.text import percent as percent
from cleargate.model.text import plural as plural
from cleargate.model.text import shorten as shorten
from cleargate.suite.fixture import PIN

if TYPE_CHECKING:
    from cleargate.runs.run import Run

_CALM = (Status.UNSTABLE, Status.SKIPPED, Status.PASS)
_URGENCY = {
    status: rank for rank, status in enumerate([*(s for s in Status if s not in _CALM), *_CALM])
}


def score_name(score: Score) -> str:
    name = "kept the baseline's choice" if score.name == PIN else score.name
    return f"{name}, tag {score.tag}" if score.tag else name


def interval(bounds: tuple[float, float] | None) -> str:
    return f"{bounds[0] * 100:.0f}–{bounds[1] * 100:.0f}%" if bounds else UNKNOWN


def moved(before: str | None, now: str) -> str:
    return now if before in (None, UNKNOWN) else f"{before} → {now}"


def marks(grade: Grade | FixtureGrade) -> str:
    """Such as "4.7 → 3.3"."""
    return moved(None if grade.baseline is None else f"{grade.baseline:.4g}", f"{grade.mean:.4g}")


def telling_scores(run: "Run") -> list[Score]:
    """Those that block first. A check with marks and no pass mark has 100%, which tells nothing."""
    marked = {grade.name for grade in run.grades if grade.pass_mark is None}
    shown = (
        one
        for one in run.scores
        if not (one.name in marked and one.value == 1 and one.baseline in (None, 1))
    )
    return sorted(shown, key=lambda score: not score.blocks)


def seconds(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    return f"{value * 1000:.0f} ms" if value < 1 else f"{value:.1f} s"


def dollars(cost: float | None) -> str:
    return "unknown" if cost is None else f"${cost:.4f}" if 0 < cost < 1 else f"${cost:,.2f}"


def by_urgency(run: "Run") -> list[FixtureResult]:
    """What blocks comes first; the suite's own order holds within a status."""
    return sorted(run.fixtures, key=lambda result: _URGENCY[result.status])


def stands_alone(result: FixtureResult) -> bool:
    """Whether it is reported by itself: a fixture, or a row that blocks or has no answer."""
    return result.dataset is None or result.status.blocks or result.status is Status.ERROR


def share(value: float | None) -> str:
    """With one decimal, since a dataset can tell 81.5% from 82%."""
    return UNKNOWN if value is None else f"{value:.1%}"


def shares(before: float | None, now: float | None) -> str:
    return moved(share(before), share(now))


def paired_change(score: DatasetScore) -> str:
    """Such as "-8.0 points (-11.2 to -4.8)"."""
    if score.change is None:
        return UNKNOWN
    ends = " to ".join(f"{end * 100:+z.1f}" for end in score.change_interval or ())
    return f"{score.change * 100:+z.1f} points" + (f" ({ends})" if ends else "")


def dataset_score(score: DatasetScore) -> str:
    """Such as "83.0% → 75.0% (95% interval 70–80%), -8.0 points (-11.2 to -4.8)"."""
    value = f"{shares(score.baseline, score.value)} (95% interval {interval(score.interval)})"
    return value if score.change is None else f"{value}, {paired_change(score)}"


def dataset_totals(dataset: DatasetResult) -> str:
    """Such as "300 rows, 12 lost, 8 gained"."""
    parts = [plural(dataset.rows, "row")]
    if any(score.compared for score in dataset.scores):
        parts += [f"{len(dataset.lost):,} lost", f"{len(dataset.gained):,} gained"]
    return ", ".join(parts + [f"{dataset.errors:,} with errors"] * bool(dataset.errors))


def macro_f1(found: Classification) -> str:
    before = None if found.baseline_macro_f1 is None else f"{found.baseline_macro_f1:.3f}"
    return moved(before, f"{found.macro_f1:.3f}")


def worst_labels(found: Classification) -> list[LabelResult]:
    """Those that collapsed, then those whose F1 fell most, then those whose F1 is lowest."""
    return sorted(
        found.labels,
        key=lambda one: (not one.collapsed, one.now.f1 - (one.baseline or one.now).f1, one.now.f1),
    )


def confusions_title(found: Classification) -> str:
    return "Commonest confusions" if found.baseline_macro_f1 is None else "Confusions that grew"


def confused_rows(one: Confusion) -> str:
    before = None if one.baseline_rows is None else f"{round(one.baseline_rows, 1):,g}"
    return moved(before, f"{round(one.rows, 1):,g}")


def dataset_lines(dataset: DatasetResult) -> list[str]:
    """Its figures in a few lines, where there is no room for tables."""
    lines = [f"Dataset {dataset.name}: {dataset_totals(dataset)}."]
    lines += [f"{score.name}: {dataset_score(score)}." for score in dataset.scores]
    if found := dataset.classification:
        lines.append(f"Macro F1: {macro_f1(found)}.")
    return lines


def passes(result: FixtureResult) -> str:
    before = f"{result.baseline.passes}/{result.baseline.draws}" if result.baseline else None
    return moved(before, f"{result.passes}/{result.draws}") if result.draws else UNKNOWN


def rationale(result: FixtureResult) -> list[str]:
    """Why the fixture exists, as a line that is worth its room only beside a failed draw."""
    failed = result.passes + result.errors < result.draws
    return [f"Rationale: {result.rationale}"] if result.rationale and failed else []


def path_taken(result: FixtureResult) -> str:
    if result.path is not None and result.path == result.baseline_path:
        return f"{result.path} (same)"
    return moved(result.baseline_path, result.path or UNKNOWN)


def context(run: "Run") -> str:
    """Such as "baseline v1.0 · openai/some-model · 9 calls in 4.1 s"."""
    against = "no baseline"
    if run.baseline:
        against = f"baseline {run.baseline.prompt_version or f'of {run.baseline.recorded_at:%F}'}"
    calls = f"{plural(run.calls, 'call')} in {seconds(run.seconds)}"
    return " · ".join(part for part in (against, run.fingerprints.model, calls) if part)


def usage(run: "Run") -> str | None:
    used, parts = run.usage, []
    if used.latency_median is not None:
        parts.append(f"latency {seconds(used.latency_median)} (p95 {seconds(used.latency_p95)})")
    if used.input_tokens is not None:
        parts.append(f"{used.input_tokens:,} tokens in, {used.output_tokens or 0:,} out")
    if used.input_tokens is not None or used.cost is not None:
        parts.append(f"cost {dollars(used.cost)}")
    return " · ".join(parts) or None
