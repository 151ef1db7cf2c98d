"""Reads `baseline.json`, and works out what of it still applies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from cleargate.errors import Refusal, place
from cleargate.files.text import read_text, write_output
from cleargate.model.baseline import Baseline, BaselineEntry
from cleargate.model.identity import Identity
from cleargate.model.release import Deployment
from cleargate.redaction import seal_json, unseal_json
from cleargate.suite.fixture import Fixture
from cleargate.suite.load import Suite


@dataclass(frozen=True)
class Changes:
    """The suite's fixtures against the baseline's. A fixture that was only renamed is in none."""

    new: tuple[str, ...] = ()
    edited: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()


def write_baseline(suite: Suite, baseline: Baseline) -> None:
    sealed = seal_json(baseline.model_dump_json())
    write_output(suite.baseline_path, Baseline.model_validate_json(sealed).text())


def read_baseline(suite: Suite) -> Baseline | None:
    path = suite.baseline_path
    if not path.exists():
        return None
    baseline = Baseline.parse(unseal_json(read_text(path)), path)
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


def entries_by_content(
    baseline: Baseline | None, fixtures: Sequence[Fixture]
) -> dict[str, BaselineEntry]:
    """By today's ids. An entry follows its fixture's content, so an edited fixture has none."""
    if baseline is None:
        return {}
    own = {id: entry for id, entry in baseline.fixtures.items() if baseline.owns(entry)}
    renamed = {entry.fingerprint: entry for entry in own.values()}
    entries = {}
    for fixture in fixtures:
        entry = own.get(fixture.id)
        if not entry or entry.fingerprint != fixture.fingerprint:
            entry = renamed.get(fixture.fingerprint)
        if entry:
            entries[fixture.id] = entry
    return entries


def usable_entries(
    baseline: Baseline | None,
    fixtures: Sequence[Fixture],
    now: Identity,
    shipped: Sequence[Deployment],
) -> dict[str, BaselineEntry]:
    """The entries as the gate applies them: without the counts of checks that were edited."""
    if baseline is None:
        return {}
    before = baseline.fingerprints.checks
    edited = {name for name in {*before, *now.checks} if before.get(name) != now.checks.get(name)}
    is_live = bool(shipped) and shipped[-1].is_of(baseline.prompt_version, baseline.fingerprints)
    entries = entries_by_content(baseline, fixtures)
    for id, entry in entries.items():
        if edited:
            checks = {name: one for name, one in entry.checks.items() if name not in edited}
            rules = {name: one for name, one in entry.broken_rules.items() if name not in edited}
            marks = {name: one for name, one in entry.marks.items() if name not in edited}
            entry = replace(entry, checks=checks, broken_rules=rules, marks=marks)
        entries[id] = (
            replace(entry, live_confidence=None) if is_live and entry.live_confidence else entry
        )
    return entries


def lost_checks(baseline: Baseline | None, fixtures: Sequence[Fixture]) -> dict[str, list[str]]:
    """By check, the unedited fixtures that no longer have it: it was removed, or their tag was."""
    lost: dict[str, list[str]] = {}
    entries = entries_by_content(baseline, fixtures)
    for fixture in fixtures:
        if entry := entries.get(fixture.id):
            kept = {*fixture.gating, *(check.name for check in fixture.checks)}
            for name in sorted(entry.checks.keys() - kept):
                lost.setdefault(name, []).append(fixture.id)
    return lost


def changes(baseline: Baseline | None, fixtures: Sequence[Fixture]) -> Changes:
    if baseline is None:
        return Changes()
    before = {id: one.fingerprint for id, one in baseline.fixtures.items() if baseline.owns(one)}
    now = {fixture.id: fixture.fingerprint for fixture in fixtures}
    known, kept = set(before.values()), set(now.values())
    return Changes(
        tuple(id for id in now if now[id] not in known and id not in before),
        tuple(id for id in now if now[id] not in known and id in before),
        tuple(id for id in before if id not in now and before[id] not in kept),
    )
