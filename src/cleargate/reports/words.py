"""How numbers and results are put into words, the same in every report."""

from typing import TYPE_CHECKING

from cleargate.gate.grades import FixtureGrade, Grade
from cleargate.gate.result import FixtureResult, Status
from cleargate.model.text import UNKNOWN as UNKNOWN
from cleargate.model.text import percent as percent
from cleargate.model.text import plural as plural
from cleargate.model.text import shorten as shorten

if TYPE_CHECKING:
    from cleargate.runs.run import Run

_URGENCY = {status: rank for rank, status in enumerate([*list(Status)[1:-1], *list(Status)[:1]])}


def interval(bounds: tuple[float, float] | None) -> str:
    return f"{bounds[0] * 100:.0f}–{bounds[1] * 100:.0f}%" if bounds else UNKNOWN


def moved(before: str | None, now: str) -> str:
    return now if before in (None, UNKNOWN) else f"{before} → {now}"


def marks(grade: Grade | FixtureGrade) -> str:
    """Such as "4.7 → 3.3"."""
    return moved(None if grade.baseline is None else f"{grade.baseline:.4g}", f"{grade.mean:.4g}")


def seconds(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    return f"{value * 1000:.0f} ms" if value < 1 else f"{value:.1f} s"


def dollars(cost: float | None) -> str:
    return "unknown" if cost is None else f"${cost:.4f}" if 0 < cost < 1 else f"${cost:,.2f}"


def by_urgency(run: "Run") -> list[FixtureResult]:
    """What blocks comes first; the suite's own order holds within a status."""
    return sorted(run.fixtures, key=lambda result: _URGENCY.get(result.status, len(_URGENCY)))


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
