"""The fixtures that both pass and fail within one run, as `wobble` counts them."""

from collections import defaultdict
from collections.abc import Sequence
from urllib.parse import urlencode

from cleargate.dashboard.briefs import Brief
from cleargate.model.step import Step
from cleargate.model.text import plural
from cleargate.reports.report import Report, Row, Section, Table

_RUNS = 30


def flaky_report(briefs: Sequence[Brief], suite: str) -> Report:
    """`briefs` are newest first, and `suite` is its name on the command line."""
    # Replayed answers would count twice, and a drill breaks the target on purpose.
    fresh = (run for run in briefs if run.fresh and run.kind != "drill")
    runs = [run for run in fresh if run.flips is not None][:_RUNS]
    flipped = defaultdict(list)
    for run in runs:
        for id, count in (run.flips or {}).items():
            flipped[id].append((run, count))
    ranked = []
    for id, own in flipped.items():
        odd = sum(min(count.passes, count.draws - count.passes) for _, count in own)
        draws = sum(count.draws for _, count in own)
        link = f"/runs/{own[0][0].run_id}/answers#{urlencode({'find': id})}"
        row = Row((id, f"{len(own)} of {len(runs)}", f"{odd:,} of {draws:,}"), link=link)
        ranked.append((-len(own), -odd / draws, id, row))
    rows = [row for *_, row in sorted(ranked)]
    subject = f"in the last {plural(len(runs), 'run')} with several fresh tries"
    if not rows:
        step = Step("It takes several tries in one run to tell:", f"cleargate wobble {suite}")
        return Report("NONE FLAKY", subject, "plain", steps=[step])
    reasons = [
        "These both passed and failed within one run. An odd try went against the usual outcome "
        "in such a run."
    ]
    sections = [Section("Flakiest fixtures", [Table(("Fixture", "Runs", "Odd tries"), rows)])]
    return Report(f"{len(rows):,} FLAKY", subject, "warn", reasons=reasons, sections=sections)
