"""What the baseline's version showed in its runs since the baseline was recorded.

The first few runs deepen a shallow baseline. The last few can show that it does better than its
baseline says, as it does once an incident is over.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import FiniteFloat

from cleargate.gate.best import raised_by_later_runs
from cleargate.gate.draws import Drawn
from cleargate.gate.entries import level_of
from cleargate.gate.rules import DEEP_BASELINE_DRAWS, TESTABLE_DRAWS, Gate
from cleargate.model.baseline import Baseline, Count, Level
from cleargate.model.identity import Identity
from cleargate.model.record import IF_SET, Record
from cleargate.store import Store

KIND = "evidence"
_RUNS = 4
"""Only the first few runs deepen a baseline, so that a slow decline never becomes the norm."""


class LaterCounts(Record):
    """The first draws of a CLEAR run of the baseline's version. Every case got those."""

    checks: dict[str, str]
    """The suite's own checks at the time, as in an identity."""
    counts: dict[str, dict[str, Count]]
    """By the fingerprint of the case, then by check."""
    marks: Annotated[dict[str, dict[str, tuple[FiniteFloat, ...]]], IF_SET] = {}  # noqa: RUF012 - pydantic copies it


def with_later_runs(gate: Gate, store: Store, baseline: Baseline, now: Identity) -> Gate:
    """Returns the gate with the later counts, and with the entries that they have overtaken."""
    names = _names(store, baseline)
    raised = {}
    if len(names) > 1 and _can_rise(baseline):
        raised = raised_by_later_runs(gate, list(_levels(gate, store, names[-_RUNS:], now)))
    later: dict[str, dict[str, Count]] = {}
    is_independent = baseline.fingerprints.params.get("seed") is None
    if gate.standalone_fixtures and _is_shallow(baseline) and is_independent:
        for levels in _levels(gate, store, names[:_RUNS], now):
            for fixture in gate.standalone_fixtures:
                if fixture.id in levels and fixture.id not in raised:
                    _add(later.setdefault(fixture.id, {}), levels[fixture.id])
    return replace(gate, entries={**gate.entries, **raised}, later=later, raised=frozenset(raised))


def _add(counts: dict[str, Count], level: Level) -> None:
    for check, count in level.checks.items():
        counts[check] = counts.get(check, Count(0, 0)) + count


def _levels(
    gate: Gate, store: Store, names: Sequence[str], now: Identity
) -> Iterator[dict[str, Level]]:
    """Yields each run's results by case, without those of checks that were edited since."""
    for name in names:
        if (evidence := store.get(KIND, name, LaterCounts)) is None:
            continue
        every = evidence.checks.keys() | now.checks.keys()
        edited = {check for check in every if evidence.checks.get(check) != now.checks.get(check)}
        levels = {}
        for case in gate.fixtures:
            counts = evidence.counts.get(case.fingerprint, {}).items()
            marks = evidence.marks.get(case.fingerprint, {}).items()
            level = Level(
                {check: count for check, count in counts if check not in edited and count.draws},
                {check: values for check, values in marks if check not in edited},
            )
            if level:
                levels[case.id] = level
        yield levels


def keep_evidence(
    gate: Gate, store: Store, baseline: Baseline, run_id: str, now: Identity, drawn: Drawn
) -> None:
    """Stores a run's first draws, if they can add anything. Under a seed, one stands for all."""
    deepens = _is_shallow(baseline) and len(_names(store, baseline)) < _RUNS
    if not (deepens or _can_rise(baseline)):
        return
    levels = {}
    for case in gate.fixtures:
        if gate.recorded(case):
            count = 1 if gate.seeded else gate.first_look(case)
            levels[case.fingerprint] = level_of(case, drawn[case.id][:count])
    evidence = LaterCounts(
        checks=now.checks,
        counts={fingerprint: level.checks for fingerprint, level in levels.items()},
        marks={fingerprint: level.marks for fingerprint, level in levels.items() if level.marks},
    )
    store.put(KIND, f"{baseline.run_id}_{run_id}", evidence)


def first_later_run(store: Store, baseline_run_id: str) -> str | None:
    """Returns the id of the first run that was kept as evidence on this baseline, if any was."""
    names = _kept_on(store, baseline_run_id)
    return names[0].removeprefix(f"{baseline_run_id}_") if names else None


def _is_shallow(baseline: Baseline) -> bool:
    draws = (entry.draws for entry in baseline.fixtures.values())
    return any(TESTABLE_DRAWS <= count < DEEP_BASELINE_DRAWS for count in draws)


def _can_rise(baseline: Baseline) -> bool:
    return not all(entry.flawless for entry in baseline.fixtures.values())


def _names(store: Store, baseline: Baseline) -> list[str]:
    """Returns the names of the evidence on this baseline, if evidence can add anything to it."""
    names = _kept_on(store, baseline.run_id)
    if names and (_is_shallow(baseline) or _can_rise(baseline)):
        return names
    return []


def _kept_on(store: Store, baseline_run_id: str) -> list[str]:
    """Returns the names of all the evidence on this baseline, oldest first."""
    return [name for name in store.names(KIND) if name.startswith(f"{baseline_run_id}_")]
