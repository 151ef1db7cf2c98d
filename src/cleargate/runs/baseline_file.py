"""Reads `baseline.json`, and works out what of it still applies."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from cleargate.errors import InputError, Refusal, place
from cleargate.files.git import CONFLICT
from cleargate.files.text import read_text, write_output
from cleargate.model.baseline import Baseline, BaselineEntry, Level
from cleargate.model.identity import Identity
from cleargate.model.release import Deployment
from cleargate.model.value import value_class
from cleargate.redaction import seal_json, unseal_json
from cleargate.suite.fixture import Fixture
from cleargate.suite.load import Suite

T = TypeVar("T")


@value_class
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
    text = read_text(path)
    if CONFLICT.search(text):
        raise InputError(
            "two branches changed the baseline, and git could not merge them.",
            "Do not delete it, or edit it by hand: that could record a regression as known. "
            f"Resolve it with: cleargate baseline {suite.argument} --merge",
            path,
        )
    baseline = parse_baseline(text, path)
    if baseline.suite != suite.name:
        raise Refusal(
            f"this is the baseline of the suite {baseline.suite!r}, not of {suite.name!r}.",
            "Give this suite a file of its own (baseline: NAME.json). If you renamed the suite, "
            "change the name in this file too.",
            path,
        )
    return baseline


def parse_baseline(text: str, where: str | Path) -> Baseline:
    fix = "Restore it from git. A new baseline would record any regression as known."
    return Baseline.parse(unseal_json(text), where, fix)


def readable_baseline(suite: Suite) -> Baseline | None:
    """Returns the file's baseline; None if it is damaged, for callers that have another."""
    try:
        return read_baseline(suite)
    except InputError:
        return None


def require_fresh(suite: Suite, baseline: Baseline | None, now: Identity) -> None:
    if baseline and baseline.fingerprints.contracts != now.contracts:
        version = f" --prompt {baseline.prompt_version}" if baseline.prompt_version else ""
        raise Refusal(
            "the baseline is stale: the contracts, routing or parsing have changed since.",
            f"Record it again: cleargate baseline {suite.argument}{version}",
            place(suite.baseline_path),
        )


def _owned_entries(baseline: Baseline) -> dict[str, BaselineEntry]:
    return {id: entry for id, entry in baseline.fixtures.items() if baseline.owns(entry)}


def entries_by_content(
    baseline: Baseline | None, fixtures: Sequence[Fixture]
) -> dict[str, BaselineEntry]:
    """Returns the entries by today's ids. They follow content, so an edited fixture has none."""
    if baseline is None:
        return {}
    owned = _owned_entries(baseline)
    by_content = {entry.fingerprint: entry for entry in owned.values()}
    entries = {}
    for fixture in fixtures:
        entry = owned.get(fixture.id)
        if not entry or entry.fingerprint != fixture.fingerprint:
            entry = by_content.get(fixture.fingerprint)
        if entry:
            entries[fixture.id] = entry
    return entries


def usable_entries(
    baseline: Baseline | None,
    fixtures: Sequence[Fixture],
    now: Identity,
    shipped: Sequence[Deployment],
) -> dict[str, BaselineEntry]:
    """Returns the entries as the gate applies them, without the counts of edited checks."""
    if baseline is None:
        return {}
    edited = edited_checks(baseline, now)
    is_live = bool(shipped) and shipped[-1].is_of(baseline.prompt_version, baseline.fingerprints)
    entries = entries_by_content(baseline, fixtures)
    for id, entry in entries.items():
        entry = without_checks(entry, edited)
        if is_live and entry.live_confidence is not None:
            entry = replace(entry, live_confidence=None)
        entries[id] = entry
    return entries


def edited_checks(baseline: Baseline, now: Identity) -> set[str]:
    """Returns the suite's checks that were added, edited or removed since the baseline."""
    before = baseline.fingerprints.checks
    return {name for name in {*before, *now.checks} if before.get(name) != now.checks.get(name)}


def without_checks(entry: BaselineEntry, names: Set[str], *, marks: bool = True) -> BaselineEntry:
    """Returns the entry without the counts of these checks, and by default without their marks."""
    if not names:
        return entry

    def kept(by_check: dict[str, T]) -> dict[str, T]:
        return {name: value for name, value in by_check.items() if name not in names}

    entry = replace(entry, checks=kept(entry.checks), broken_rules=kept(entry.broken_rules))
    if not marks:
        return entry
    best = Level(kept(entry.best.checks), kept(entry.best.marks))
    return replace(entry, marks=kept(entry.marks), best=best)


def earlier_entries(
    baseline: Baseline | None, fixtures: Sequence[Fixture], now: Identity
) -> dict[str, BaselineEntry]:
    """Returns each case's entry as it was recorded, even if its expectations were edited since.
    The results of a renamed check are under today's name."""
    if baseline is None:
        return {}
    owned = _owned_entries(baseline).values()
    by_input = {(entry.dataset, entry.input): entry for entry in owned if entry.input}
    edited = {case.id: by_input.get((case.dataset_name, case.input_hash)) for case in fixtures}
    entries = {id: entry for id, entry in edited.items() if entry}
    entries |= entries_by_content(baseline, fixtures)
    before = baseline.fingerprints.checks
    added = {question: name for name, question in now.checks.items() if name not in before}
    gone = before.keys() - now.checks.keys()
    new_names = {name: added[before[name]] for name in gone if before[name] in added}
    if not new_names:
        return entries
    return {id: _with_names(entry, new_names) for id, entry in entries.items()}


def _with_names(entry: BaselineEntry, new_names: Mapping[str, str]) -> BaselineEntry:
    def renamed(by_check: dict[str, T]) -> dict[str, T]:
        return {new_names.get(name, name): value for name, value in by_check.items()}

    best = Level(renamed(entry.best.checks), renamed(entry.best.marks))
    return replace(entry, checks=renamed(entry.checks), marks=renamed(entry.marks), best=best)


def removed_rows(baseline: Baseline, fixtures: Sequence[Fixture]) -> list[BaselineEntry]:
    """Returns the baseline's rows whose input has left the suite."""
    contents = {case.fingerprint for case in fixtures}
    inputs = {(case.dataset_name, case.input_hash) for case in fixtures if case.input_hash}
    return [
        entry
        for entry in baseline.fixtures.values()
        if entry.dataset
        and entry.fingerprint not in contents
        and (entry.dataset, entry.input) not in inputs
    ]


def lost_checks(baseline: Baseline | None, fixtures: Sequence[Fixture]) -> dict[str, list[str]]:
    """Returns, by check, the unedited fixtures that no longer have it, as it or their tag went."""
    lost: dict[str, list[str]] = {}
    entries = entries_by_content(baseline, fixtures)
    for fixture in fixtures:
        if fixture.id not in entries:
            continue
        for name in sorted(entries[fixture.id].checks):
            if name not in fixture.check_names:
                lost.setdefault(name, []).append(fixture.id)
    return lost


def changes(baseline: Baseline | None, fixtures: Sequence[Fixture]) -> Changes:
    if baseline is None:
        return Changes()
    before = {id: entry.fingerprint for id, entry in _owned_entries(baseline).items()}
    now = {fixture.id: fixture.fingerprint for fixture in fixtures}
    known, kept = set(before.values()), set(now.values())
    return Changes(
        new=tuple(id for id in now if now[id] not in known and id not in before),
        edited=tuple(id for id in now if now[id] not in known and id in before),
        removed=tuple(id for id in before if id not in now and before[id] not in kept),
    )
