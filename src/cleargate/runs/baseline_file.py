"""Reads `baseline.json`, and works out what of it still applies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from cleargate.errors import Refusal, place
from cleargate.files.text import read_text
from cleargate.model.baseline import Baseline, BaselineEntry
from cleargate.model.identity import Identity
from cleargate.suite.fixture import Fixture
from cleargate.suite.load import Suite


@dataclass(frozen=True)
class Changes:
    """The suite's fixtures against the baseline's."""

    new: tuple[str, ...] = ()
    edited: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()


def read_baseline(suite: Suite) -> Baseline | None:
    path = suite.baseline_path
    if not path.exists():
        return None
    baseline = Baseline.parse(read_text(path), path)
    if baseline.suite != suite.name:
        raise Refusal(
            f"this is the baseline of the suite {baseline.suite!r}, not of {suite.name!r}.",
            "Give this suite a file of its own (baseline: NAME.json). If you renamed the suite, "
            "change the name in this file too.",
            path,
        )
    return baseline


def require_fresh(suite: Suite, baseline: Baseline | None, now: Identity) -> None:
    if baseline and baseline.fingerprints.contracts != now.contracts:
        version = f" --prompt {baseline.prompt_version}" if baseline.prompt_version else ""
        raise Refusal(
            "the baseline is stale: the contracts, routing or parsing have changed since.",
            f"Record it again: cleargate baseline {suite.argument}{version}",
            place(suite.baseline_path),
        )


def usable_entries(
    baseline: Baseline | None, fixtures: Sequence[Fixture], now: Identity
) -> dict[str, BaselineEntry]:
    """An edited fixture has no entry, and an edited check of the suite has no counts."""
    if baseline is None:
        return {}
    before = baseline.fingerprints.checks
    edited = {name for name in {*before, *now.checks} if before.get(name) != now.checks.get(name)}
    entries = {}
    for fixture in fixtures:
        entry = baseline.fixtures.get(fixture.id)
        if entry and entry.fingerprint == fixture.fingerprint:
            if edited:
                kept = {name: count for name, count in entry.checks.items() if name not in edited}
                entry = replace(entry, checks=kept)
            entries[fixture.id] = entry
    return entries


def lost_checks(baseline: Baseline | None, fixtures: Sequence[Fixture]) -> dict[str, list[str]]:
    """By check, the unedited fixtures that no longer have it: it was removed, or their tag was."""
    lost: dict[str, list[str]] = {}
    for fixture in fixtures:
        entry = baseline.fixtures.get(fixture.id) if baseline else None
        if entry and entry.fingerprint == fixture.fingerprint:
            kept = {*fixture.gating, *(check.name for check in fixture.checks)}
            for name in sorted(entry.checks.keys() - kept):
                lost.setdefault(name, []).append(fixture.id)
    return lost


def changes(baseline: Baseline | None, fixtures: Sequence[Fixture]) -> Changes:
    if baseline is None:
        return Changes()
    before, now = baseline.fixtures, {fixture.id: fixture.fingerprint for fixture in fixtures}
    return Changes(
        tuple(id for id in now if id not in before),
        tuple(id for id in now if id in before and before[id].fingerprint != now[id]),
        tuple(id for id in before if id not in now),
    )
