"""The run that a baseline was drawn in, as its page shows it: a recording, with no verdict."""

from collections import Counter
from dataclasses import replace

from cleargate.gate.result import FixtureResult, Status
from cleargate.model.reason import OF_FIXTURE
from cleargate.runs.run import Run
from cleargate.runs.sentences import counted, sentence


def as_baseline(run: Run) -> Run:
    """A copy to show. A failure with nothing to fall from is a known failure, not a regression."""
    fixtures = tuple(map(_recorded, run.fixtures))
    counts = Counter(one.status for one in fixtures)
    each = ", ".join(counted(status, counts[status]) for status in Status if counts[status])
    summary = f"{each} of {len(fixtures):,}"
    reasons = [f"These answers were made for a baseline: {summary}."]
    if counts[Status.ERROR]:
        reasons.append("Some tries got no answer, so the baseline was not written.")
    if counts[Status.KNOWN_FAILURE]:
        reasons.append("A known failure does not block later runs.")
    if counts[Status.REGRESSION]:
        reasons.append("A regression enters the baseline only if a person accepts it.")
    if counts[Status.CONTRACT_VIOLATION] or counts[Status.CRITICAL_FAILURE]:
        reasons.append("A contract violation or a critical failure blocks every run that has it.")
    reasons += [sentence(one) for one in run.structured_reasons if one.kind not in OF_FIXTURE]
    headline = "BASELINE" + run.headline.removeprefix(run.verdict)
    shown = {"fixtures": fixtures, "counts": dict(counts), "summary": summary}
    if run.baseline is None:  # its first note asks for the baseline that it is
        shown["notes"] = run.notes[1:]
    return run.model_copy(update=shown | {"headline": headline, "reasons": tuple(reasons)})


def _recorded(result: FixtureResult) -> FixtureResult:
    if result.status is Status.REGRESSION and result.baseline is None:
        return replace(result, status=Status.KNOWN_FAILURE)
    return result
