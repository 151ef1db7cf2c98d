"""What was written to a baseline, in a few lines."""

from collections.abc import Iterator

from cleargate.errors import place, some
from cleargate.gate.result import Status
from cleargate.model.text import plural
from cleargate.release.recording import Recorded
from cleargate.reports.words import dataset_lines
from cleargate.runs.sentences import counted


def baseline_lines(recorded: Recorded) -> Iterator[str]:
    baseline, run, path = recorded.baseline, recorded.run, place(recorded.path)
    rows = plural(recorded.dropped_rows, "row")
    dropped = [f"It dropped {rows} that the suite no longer has."] * bool(recorded.dropped_rows)
    if run is None:
        yield f"{path} already has every fixture and check. Nothing was called."
        yield from dropped
        return
    drawn = {one.id: baseline.fixtures[one.id] for one in run.fixtures if one.draws}
    kept = len(baseline.fixtures) - len(drawn)
    drawn = {id: entry for id, entry in drawn.items() if not entry.dataset}
    failing = [id for id, entry in drawn.items() if not entry.count.passing]
    passing = f"{len(drawn) - len(failing):,} of {plural(len(drawn), 'fixture')} passing, "
    yield f"Wrote {path}: {run.subject}, {passing * bool(drawn)}from {plural(run.calls, 'call')}."
    if recorded.reused:
        yield f"It also took the answers of run {recorded.reused}, which were already paid for."
    for dataset in run.datasets:
        yield " ".join(dataset_lines(dataset))
    yield from dropped
    if kept:
        noun = "other row" if run.datasets and not drawn else "other fixture"
        yield f"It keeps {plural(kept, noun)} as recorded before."
    if failing:
        yield f"Recorded as known failures, which will not block: {some(failing, 10)}."
    wobbly = [f"{id} ({e.count})" for id, e in drawn.items() if e.draws / 2 < e.passes < e.draws]
    if wobbly:
        yield f"These failed some tries: {some(wobbly, 10)}."
    for result in run.fixtures:
        if result.status in (Status.CONTRACT_VIOLATION, Status.CRITICAL_FAILURE):
            count = run.counts[result.status]
            yield (
                f"Runs will block on this, whatever the baseline says "
                f"({counted(result.status, count)}). {result.id}: {result.reasons[0]}."
            )
            break
    if skipped := [one.id for one in run.fixtures if one.status is Status.SKIPPED]:
        yield f"Skipped, as they need another model: {some(skipped)}."
    if baseline.accepted and baseline.accepted[-1].at == run.started_at:
        last = baseline.accepted[-1]
        yield f"Accepted {plural(len(last.fell), 'fall')}: {last.reason}"
    yield "Review the file, and commit it."
