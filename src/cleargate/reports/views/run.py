"""A run's report."""

from dataclasses import replace

from cleargate.gate.result import FixtureResult, Status
from cleargate.model.fall import Fall
from cleargate.model.note import Note
from cleargate.model.text import dollars, seconds
from cleargate.reports import words
from cleargate.reports.report import Report, Section, tone_of
from cleargate.reports.views.cases import run_cases
from cleargate.reports.views.run_sections import SECTIONS, culprit_sections
from cleargate.runs.figures import headline_figures, summary_of
from cleargate.runs.run import Run
from cleargate.store import Store

WITH_VERDICT = ("run", "replay")


def run_report(run: Run, store: Store | None = None) -> Report:
    """Returns the report. With no store it quotes no input or answer, so it may go anywhere."""
    if run.kind not in WITH_VERDICT:
        return _recording_report(_as_recording(run), store)
    notes = list(run.typed_notes)
    if run.obstacles:  # the reasons tell them
        notes = [note for note in notes if note.kind != "obstacle"]
    if run.blame_step:
        notes.append(Note("advice", str(run.blame_step)))
    if not run.has_errors:
        notes.append(Note("method", run.sensitivity.text))
    return Report(
        run.verdict,
        run.subject,
        tone_of(run.verdict),
        qualifier=run.headline.removeprefix(run.verdict),
        topic="Replay" if run.kind == "replay" else "",
        reasons=[*run.reasons, *words.obstacles(run)],
        steps=[run.next_step] if run.next_step else [],
        figures=headline_figures(run),
        sections=[*culprit_sections(run.culprits), *_sections(run, store)],
        notes=notes,
        context=_context(run),
    )


def _sections(run: Run, store: Store | None) -> list[Section]:
    """The cases come first, unless they are rows that all held: their scores then say more."""
    cases = run_cases(run, store)
    listed = Section("Cases", [cases], summary_of(run))
    others = [section for sections_of in SECTIONS for section in sections_of(run)]
    if run.datasets and not cases.evidence:
        *scores, about = others
        return [*scores, listed, about]
    return [listed, *others]


def _as_recording(run: Run) -> Run:
    """Returns a run that was not made for a verdict, such as a baseline's, as it is shown. A
    failure with nothing to fall from is a known failure there, and no regression."""

    def recorded(result: FixtureResult) -> FixtureResult:
        if result.status is Status.REGRESSION and result.baseline is None:
            return replace(result, status=Status.KNOWN_FAILURE)
        return result

    def is_news(fall: Fall) -> bool:
        return fall.is_worse or not fall.is_regression

    falls = tuple(reason for reason in run.structured_reasons if is_news(Fall.of(reason)))
    update = {"fixtures": tuple(map(recorded, run.fixtures)), "structured_reasons": falls}
    if not falls:
        update["tags"] = tuple(replace(tag, blocking=0) for tag in run.tags)
    return run.model_copy(update=update)


def _recording_report(run: Run, store: Store | None) -> Report:
    statuses = {result.status for result in run.fixtures}
    reasons = [f"These answers were made by `cleargate {run.kind}`: {summary_of(run)}."]
    if run.kind == "baseline":
        meanings = {
            Status.ERROR: "Some tries got no answer, so the baseline was not written.",
            Status.KNOWN_FAILURE: "A known failure does not block later runs.",
            Status.REGRESSION: "A regression enters the baseline only if a person accepts it.",
            Status.CONTRACT_VIOLATION: "A contract violation blocks every run that has it.",
            Status.CRITICAL_FAILURE: "A critical failure blocks every run that has it.",
        }
        reasons += [meaning for status, meaning in meanings.items() if status in statuses]
        reasons += [fall.sentence for fall in run.falls if not fall.tries]
    return Report(
        run.kind.upper(),
        run.subject,
        "plain",
        reasons=reasons,
        figures=[figure for figure in headline_figures(run) if figure.total is None],
        sections=_sections(run, store),
        notes=[note for note in run.typed_notes if note.kind not in ("advice", "obstacle")],
        context=_context(run),
    )


def _context(run: Run) -> str:
    """Returns such as "Run 2026… · baseline v1.0 · openai/some-model · 9 calls in 4.1 s"."""
    usage, parts = run.usage, [f"Run {run.run_id}"]
    if run.baseline:
        name = run.baseline.prompt_version or f"of {run.baseline.recorded_at:%F}"
        parts.append(f"baseline {name}")
    parts += [run.fingerprints.model or "", f"{words.calls(run)} in {seconds(run.seconds)}"]
    if usage.latency_median is not None:
        parts.append(f"latency {seconds(usage.latency_median)} (p95 {seconds(usage.latency_p95)})")
    if usage.input_tokens is not None:
        parts.append(f"{usage.input_tokens:,} tokens in, {usage.output_tokens or 0:,} out")
    if usage.input_tokens is not None or usage.cost is not None:
        parts.append(f"cost {dollars(usage.cost)}")
    return " · ".join(filter(None, parts))
