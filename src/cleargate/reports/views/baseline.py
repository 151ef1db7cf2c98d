"""What was written to a baseline."""

from collections.abc import Iterator
from dataclasses import replace

from cleargate.errors import place, some
from cleargate.gate.result import Status
from cleargate.model.step import Step
from cleargate.model.text import plural
from cleargate.release.recording import Recorded
from cleargate.reports import words
from cleargate.reports.report import Report
from cleargate.reports.views.run import run_report
from cleargate.runs.run import Run
from cleargate.runs.sentences import counted
from cleargate.store import Store


def baseline_report(recorded: Recorded, store: Store) -> Report:
    reasons = list(baseline_lines(recorded))
    if recorded.run is None:
        return Report("BASELINE", recorded.baseline.suite, "plain", reasons=reasons)
    report = run_report(recorded.run, store)
    return replace(
        report,
        reasons=reasons,
        steps=[Step("Review the file, and commit it.")],
        sections=[replace(section, is_routine=True) for section in report.sections],
        notes=[note for note in report.notes if note.kind == "warning"],
    )


def baseline_lines(recorded: Recorded) -> Iterator[str]:
    if recorded.run:
        yield from _about_run(recorded, recorded.run)
    else:
        yield f"{place(recorded.path)} already has every fixture and check. Nothing was called."
    if recorded.dropped_rows:
        yield f"It dropped {plural(recorded.dropped_rows, 'row')} that the suite no longer has."


def _about_run(recorded: Recorded, run: Run) -> Iterator[str]:
    baseline = recorded.baseline
    drawn = {result.id: baseline.fixtures[result.id] for result in run.fixtures if result.draws}
    counts = {id: entry.count for id, entry in drawn.items() if not entry.dataset}
    failing = [id for id, count in counts.items() if not count.passing]
    parts = [run.subject]
    if counts:
        parts.append(plural(len(counts), "fixture"))
    parts += [f"{plural(dataset.rows, 'row')} of {dataset.name}" for dataset in run.datasets]
    yield f"Wrote {place(recorded.path)}: {', '.join(parts)}, from {words.calls(run)}."
    if recorded.reused:
        yield f"It also took the answers of run {recorded.reused}, which were already paid for."
    if kept := len(baseline.fixtures) - len(drawn):
        noun = "other row" if run.datasets and not counts else "other fixture"
        yield f"It keeps {plural(kept, noun)} as recorded before."
    if failing:
        yield f"Recorded as known failures, which will not block: {some(failing, 10)}."
    mixed = {id: count for id, count in counts.items() if count.passing and count.rate < 1}
    if wobbly := [f"{id} ({count})" for id, count in mixed.items()]:
        yield f"These failed some tries: {some(wobbly, 10)}."
    limits = (Status.CONTRACT_VIOLATION, Status.CRITICAL_FAILURE)
    if broken := next((result for result in run.fixtures if result.status in limits), None):
        count = counted(broken.status, run.counts[broken.status])
        example = f"{broken.id}: {broken.reasons[0]}."
        yield f"Runs will block on this, whatever the baseline says ({count}). {example}"
    if skipped := [result.id for result in run.fixtures if result.status is Status.SKIPPED]:
        yield f"Skipped, as they need another model: {some(skipped)}."
    if baseline.accepted and baseline.accepted[-1].at == run.started_at:
        last = baseline.accepted[-1]
        yield f"Accepted {plural(len(last.fell), 'fall')}: {last.reason}"
