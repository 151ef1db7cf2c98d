"""Goes back to a version that was live. It calls no model, and no block or hold stops it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path

from cleargate.errors import CleargateError, InputError, Refusal, place, some, suggest
from cleargate.model.baseline import Baseline
from cleargate.model.fingerprint import sha256
from cleargate.model.identity import in_words
from cleargate.model.release import Block, Deployment, Rollback
from cleargate.model.signature import person, remark
from cleargate.release.candidate import UNVERSIONED
from cleargate.release.deploy import switch_production
from cleargate.release.prompt_file import restore_text
from cleargate.release.rebuilding import rebuilt_baseline
from cleargate.release.suite_file import set_by_hand, set_version
from cleargate.runs.baseline_file import entries_by_content, read_baseline, write_baseline
from cleargate.runs.identity import identify
from cleargate.store import deployments as stored
from cleargate.suite.load import Suite, load_suite
from cleargate.targets.kinds import make_target
from cleargate.targets.protocol import TargetSetup


@dataclass(frozen=True)
class RolledBack:
    """A recorded rollback, and what became of the suite's files."""

    suite: Suite = field(repr=False)
    deployment: Deployment = field(repr=False)
    was_live: bool
    """The version was live already, so nothing new was recorded."""
    done: tuple[str, ...]
    cautions: tuple[str, ...]
    """What the whole team should know, so the post has it too."""
    left: tuple[str, ...]
    """What a person still has to do."""


def roll_back(path: str | Path, version: str | None, by: str, reason: str) -> RolledBack:
    """Repeating it finishes an attempt that was cut short, and goes no further back."""
    if not by.strip() or not any(map(str.isalnum, reason)):
        fix = 'Add --by "Your Name" --reason "what went wrong".'
        raise InputError("a rollback needs a name and a reason.", fix)
    by, reason = person(by), remark(reason)
    suite = load_suite(path)
    shipped = stored.deployments(suite.store)
    earlier = _chosen(suite, shipped, version, (by, reason))
    named = not earlier.version.startswith(UNVERSIONED)
    done: list[str] = []
    # First, because an application that reads the file itself cannot load with another text.
    if named and suite.prompt_path and (held := restore_text(suite, earlier)):
        done.append(
            f"{place(suite.prompt_path)} has the text of {earlier.version} again. The store keeps "
            f"what it held, as version {held}."
        )
    suite = load_suite(path, prompt=earlier.version if named else None)
    setup = make_target(suite).setup
    changes = _changes_since(suite, setup, earlier)
    in_file = _readable_baseline(suite)
    baseline = _baseline_of(suite, earlier, in_file)
    deployment = shipped[-1]
    replaced = _other_is_live(suite) or deployment.version
    was_live = replaced == earlier.version and earlier is deployment
    if in_file:
        stored.keep_baseline(suite.store, in_file)
    if not was_live:
        deployment = _record(suite, earlier, Rollback(by, reason, replaced), baseline)
    left = [switch_production(setup, earlier.version)]
    # The rollback is recorded, so a file that cannot be written must not hold back its event.
    try:
        _restore_files(suite, earlier, baseline, in_file, done, left)
    except CleargateError as error:
        left.append(f"Repeat this command once this is fixed: {error.where}: {error.cause}")
    cautions = [*_old_failures(suite, earlier, shipped), *_fixtures_since(suite, baseline)]
    if changes:
        cautions.insert(0, f"Restore what else changed since it was live: {in_words(changes)}.")
    return RolledBack(suite, deployment, was_live, tuple(done), tuple(cautions), tuple(left))


def _chosen(
    suite: Suite, shipped: Sequence[Deployment], version: str | None, signed: tuple[str, str]
) -> Deployment:
    """The last deployment of the version to go back to."""
    if not shipped:
        fix = "If the team shares a store, set CLEARGATE_STORE to it."
        raise Refusal("no version is recorded as live here.", fix, str(suite.store.blobs))
    names, now = [one.version for one in shipped], shipped[-1]
    if version is not None:
        if version not in names:
            fix = f"{suggest(str(version), names)} A new version ships with `cleargate release`."
            raise Refusal(f"{version} was never live, so nothing shows that it is safe.", fix)
        return next(one for one in reversed(shipped) if one.version == version)
    if _other_is_live(suite) or (now.rollback and (now.rollback.by, now.rollback.reason) == signed):
        return now
    if earlier := stored.version_before(shipped):
        return earlier
    others = [name for name in dict.fromkeys(names) if name != now.version]
    fix = f"A rollback has left these, so they need --prompt: {some(others)}." if others else ""
    cause = f"{now.version} is live, and there is no earlier version to go back to."
    raise Refusal(cause, fix or "Ship another version with `cleargate release`.")


def _other_is_live(suite: Suite) -> str | None:
    """The version that an event announced since the last deployment, with no deploy of its own."""
    event = stored.last_announced(suite.store)
    now = stored.live(suite.store)
    return event.version if event and now and event.version != now.version else None


def _changes_since(suite: Suite, setup: TargetSetup, earlier: Deployment) -> list[str]:
    """Refuses if the version itself is no longer here. Returns what else differs from then."""
    fix = "Restore it from git, as it was when that version was live. Then repeat this command."
    if earlier.prompt_sha256 not in (None, setup.text and sha256(setup.text)):
        where = setup.prompts[0].path if len(setup.prompts) == 1 else suite.path
        raise Refusal(f"the text of {earlier.version} has changed since it was live.", fix, where)
    # With no text, and no name that the target is told, the code is all that the version is.
    is_code = setup.text is None and not setup.sends_version
    try:
        then = earlier.fingerprints
        changes = identify(suite, setup).behaviour_changes(then, earlier.version) if then else []
    except CleargateError:  # such as a file of fixtures that someone is editing
        if is_code:
            raise
        return []
    if changes and is_code:
        cause = f"this is not {earlier.version}: {in_words(changes)} changed since it was live."
        raise Refusal(cause, fix, suite.path)
    return changes


def _readable_baseline(suite: Suite) -> Baseline | None:
    """A file that is damaged, as by a merge, is about to be replaced, and stops nothing."""
    try:
        return read_baseline(suite)
    except InputError:
        return None


def _baseline_of(suite: Suite, earlier: Deployment, in_file: Baseline | None) -> Baseline | None:
    """Its last baseline. If the store kept none, one is made from its stored answers."""
    for one in chain(filter(None, [in_file]), stored.kept_baselines(suite.store)):
        if earlier.is_named(one.prompt_version, one.fingerprints):
            return one
    try:
        return rebuilt_baseline(suite, earlier, in_file)
    except CleargateError:  # such as fixtures that cannot be read today
        return None


def _record(
    suite: Suite, earlier: Deployment, rollback: Rollback, baseline: Baseline | None
) -> Deployment:
    """It names the behaviour that was live then, and ends no block."""
    deployment = Deployment(
        version=earlier.version,
        prompt_sha256=earlier.prompt_sha256,
        deployed_at=datetime.now(UTC),
        run_id=earlier.run_id,
        fingerprints=earlier.fingerprints,
        baseline_version=baseline.prompt_version if baseline else earlier.baseline_version,
        baseline_origin=baseline.origin if baseline else earlier.baseline_origin,
        rollback=rollback,
    )
    suite.store.put(stored.DEPLOYMENTS, suite.store.next_id(stored.DEPLOYMENTS), deployment)
    return deployment


def _restore_files(
    suite: Suite,
    earlier: Deployment,
    baseline: Baseline | None,
    in_file: Baseline | None,
    done: list[str],
    left: list[str],
) -> None:
    """Writes the baseline and `target.prompt`, and adds what happened to `done` and `left`."""
    if baseline:
        if baseline != in_file:
            write_baseline(suite, baseline)
        done.append(f"{place(suite.baseline_path)} is the baseline of {earlier.version}.")
    if not baseline or (
        in_file and in_file.fingerprints.contracts != baseline.fingerprints.contracts
    ):
        why = "the contracts have changed" if baseline else "the store has none"
        command = f"cleargate baseline {suite.argument}"
        left.append(f"Record its baseline when the model answers, as {why}: {command}")
    if version := suite.changed.get("prompt"):
        if not set_version(suite, version):
            left.append(set_by_hand(suite, version))
        elif not suite.prompt_path:
            done.append(f"target.prompt is {version} in {place(suite.path)}.")
    if done:
        left.append("Commit the changed files, and push them to where the workers read.")


def _fixtures_since(suite: Suite, baseline: Baseline | None) -> Iterator[str]:
    """The fixtures that came with a later version may well be ones that this version fails."""
    with suppress(CleargateError):  # such as fixtures that cannot be read today
        known = entries_by_content(baseline, suite.fixtures)
        new = [one.id for one in suite.fixtures if one.id not in known and not one.dataset]
        if baseline and new:
            yield (
                f"Its baseline lacks {some(new)}, so its next run may be BLOCKED. When the model "
                f"answers, run: cleargate baseline {suite.argument} --new"
            )


def _old_failures(
    suite: Suite, earlier: Deployment, shipped: Sequence[Deployment]
) -> Iterator[str]:
    """The override that this version shipped on, and its newest failure that is still open."""
    own = (one for one in reversed(shipped) if one.version == earlier.version and not one.rollback)
    if (deployed := next(own, None)) and (by := deployed.override_authorized_by):
        yield f"{earlier.version} was BLOCKED, and {by} overrode that: {deployed.override_reason}"
    closed = {id for one in shipped for id in one.overridden_runs}
    closed |= {block.run_id for one in shipped for block in one.ended_blocks}
    for name in reversed(suite.store.names(stored.BLOCKS)):
        if name < (earlier.run_id or ""):
            return
        block = None if name in closed else suite.store.get(stored.BLOCKS, name, Block)
        if block and earlier.is_named(block.version, block.identity):
            yield f"{earlier.version} failed too, in run {name}: {block.failures[0].text}"
            return
