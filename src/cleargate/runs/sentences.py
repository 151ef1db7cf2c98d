"""Sums up a verdict in words. A stored run carries them, so every report says the same."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from cleargate.errors import some
from cleargate.gate.result import Status
from cleargate.gate.status import worth_saying
from cleargate.gate.verdict import Decision
from cleargate.model.fall import Uncompared
from cleargate.runs.run import Run

_NAMED = 5  # fixtures whose reasons are among the verdict's


def counted(status: Status, count: int) -> str:
    """Such as "2 regressions"."""
    if status in ("SKIPPED", "FIXED", "FALLEN", "UNSTABLE", "PASS", "LOST", "GAINED", "MISSED"):
        return f"{count:,} {'passed' if status == 'PASS' else status.lower()}"
    return f"{count:,} {status.lower().replace('_', ' ')}{'' if count == 1 else 's'}"


def marked_lower(judged: Run | Decision) -> set[str]:
    """Returns the ids of the cases that pass, but have lost on a mark which blocks."""
    lower = {
        id
        for grade in judged.grades
        if grade.blocks
        for id, own in grade.fixtures.items()
        if own.baseline is not None and own.mean < own.baseline
    }
    lower.update(id for found in judged.preferences if found.blocks for id in found.lost)
    return lower & {result.id for result in judged.fixtures if result.status is Status.PASS}


def summary_of(judged: Run | Decision) -> str:
    """Returns such as "8 passed, 2 regressions of 10"."""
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
    if (more := len(by_case) - _NAMED) > 0:
        yield f"{more:,} more {'fixture blocks' if more == 1 else 'fixtures block'}."
    yield from (fall.sentence for fall in decision.falls if not fall.tries)
    yield from (gap.sentence for gap in gaps)
    if fallen := [result.id for result in decision.fixtures if result.status is Status.FALLEN]:
        yield f"These fixtures fell, but only their score can block: {some(fallen, 10)}."
    summary = summary_of(decision)
    if Status.ERROR in decision.counts:
        yield f"Not every fixture was judged: {summary}."
    elif not (decision.falls or gaps):
        yield f"Nothing blocks: {summary}."
