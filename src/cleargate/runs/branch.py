"""What a branch may add to its base's baseline: the falls that it accepted, and missing counts."""

from collections import defaultdict
from collections.abc import Mapping, Set
from dataclasses import replace

from cleargate.gate.best import lowered_levels
from cleargate.gate.entries import extended
from cleargate.gate.rules import Gate, cases_of
from cleargate.ledger import Ledger
from cleargate.model.baseline import BaselineEntry, Level
from cleargate.model.identity import Identity
from cleargate.runs.base_ref import Base
from cleargate.runs.baseline_file import earlier_entries, usable_entries, without_checks


def with_branch(
    gate: Gate, base: Base, now: Identity, ledger: Ledger, *, is_endpoint: bool
) -> Gate:
    """Returns the gate of the base's baseline, with what the branch's own can be trusted for.

    An endpoint can change unseen, so its counts for an edited check may be the branch's version's.
    """
    if not (base.baseline and base.of_branch):
        return gate
    own = usable_entries(base.of_branch, gate.fixtures, now, ledger.deployments)
    replaced = _accepted_checks(gate, base)
    accepted = set(replaced)
    if (
        base.extension
        and base.extension.fingerprints.check_files != base.baseline.fingerprints.check_files
    ):
        for case in gate.fixtures:
            replaced[case.id] |= {check.name for check in case.checks if check.kind == "python"}
    if is_endpoint:
        own = _not_lowered(gate, own, earlier_entries(base.baseline, gate.fixtures, now), accepted)
    entries = dict(gate.entries)
    for id, entry in own.items():
        held = entries.get(id)
        if held and (id in replaced or base.extension):
            entries[id] = _merged(held, entry, replaced.get(id))
        elif id in replaced or base.extension:
            entries[id] = entry
    kept_rows = {entry.fingerprint for entry in base.of_branch.fixtures.values()}
    return replace(
        gate,
        entries=entries,
        later={id: counts for id, counts in gate.later.items() if id not in replaced},
        removed=[entry for entry in gate.removed if entry.fingerprint in kept_rows],
        claimed_failures=frozenset(id for id, entry in own.items() if not entry.flawless),
    )


def _not_lowered(
    gate: Gate,
    own: Mapping[str, BaselineEntry],
    earlier: Mapping[str, BaselineEntry],
    accepted: Set[str],
) -> dict[str, BaselineEntry]:
    """Returns the branch's entries, with the base's where it lowered them with no reason."""
    lowered = lowered_levels(gate, earlier, own)
    ids = {case.id for subject in lowered for case in cases_of(subject, gate.fixtures)}
    return {**own, **{id: earlier[id] for id in (ids & earlier.keys()) - accepted}}


def _accepted_checks(gate: Gate, base: Base) -> dict[str, set[str]]:
    """Returns, by case, the checks whose fall the branch has accepted."""
    ids = {case.fingerprint: case.id for case in gate.fixtures}
    checks: dict[str, set[str]] = defaultdict(set)
    for acceptance in base.accepted:
        for content, check in acceptance.failures:
            if content in ids:
                checks[ids[content]].add(check)
        for subject in acceptance.subjects:
            for case in cases_of(subject, gate.fixtures):
                checks[case.id] |= {subject.check} if subject.check else set()
    return checks


def _merged(held: BaselineEntry, own: BaselineEntry, replaced: Set[str] | None) -> BaselineEntry:
    """Returns the base's entry, with the branch's results of the checks that it lacks.

    If a fall was accepted, the `replaced` checks, the paths and the fields are the branch's too.
    """
    if replaced is None:
        return extended(held, own)
    merged = extended(without_checks(held, replaced), own)
    own_best = without_checks(own, own.checks.keys() - replaced).best
    best = Level(merged.best.checks | own_best.checks, merged.best.marks | own_best.marks)
    return replace(
        own, checks=merged.checks, marks=merged.marks, broken_rules=merged.broken_rules, best=best
    )
