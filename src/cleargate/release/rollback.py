"""Goes back to an earlier deployment. It calls no model, and no block or hold stops it."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import field
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path

from cleargate.errors import CleargateError, InputError, Refusal, place, short_list, suggest
from cleargate.ledger import Ledger
from cleargate.ledger.writing import append, keep_baseline
from cleargate.model.baseline import Baseline
from cleargate.model.fingerprint import sha256
from cleargate.model.identity import Identity, in_words
from cleargate.model.release import UNVERSIONED, Deployment, Rollback, person, remark
from cleargate.model.value import value_class
from cleargate.release.approvals import needs_sign_off
from cleargate.release.baseline_repair import rebuilt_baseline
from cleargate.release.deploy import Replaced, changing_files, switch_production
from cleargate.release.suite_file import commit_hint, restore_text, set_by_hand, set_version
from cleargate.runs.baseline_file import entries_by_content, readable_baseline, write_baseline
from cleargate.runs.checkout import needing_files_of, unseen_entries
from cleargate.runs.identity import identify
from cleargate.suite.load import Suite, load_suite
from cleargate.targets.kinds import make_target
from cleargate.targets.protocol import TargetSetup


@value_class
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


def roll_back(
    path: str | Path, version: str | None, by: str, reason: str, number: int | None = None
) -> RolledBack:
    """Goes back to the last deployment of `version`, to the one of that `number`, or by one.

    Repeating it finishes an attempt that was cut short, and goes no further back.
    """
    if not by.strip() or not any(map(str.isalnum, reason)):
        fix = 'Add --by "Your Name" --reason "what went wrong".'
        raise InputError("a rollback needs a name and a reason.", fix)
    by, reason = person(by), remark(reason)
    suite = load_suite(path)
    with changing_files(suite):
        ledger = Ledger(suite.store)
        earlier = _chosen(ledger, version, number, (by, reason))
        return _go_back(suite, ledger, earlier, by, reason)


def _go_back(suite: Suite, ledger: Ledger, earlier: Deployment, by: str, reason: str) -> RolledBack:
    is_named = not earlier.version.startswith(UNVERSIONED)
    done: list[str] = []
    # First, because an application that reads the file itself cannot load with another text.
    if is_named and suite.prompt_path:
        replaced_version = restore_text(suite, earlier)
        if replaced_version:
            done.append(
                f"{place(suite.prompt_path)} has the text of {earlier.version} again. The store "
                f"keeps what it held, as version {replaced_version}."
            )
    prompt = earlier.version if is_named else None
    with needing_files_of(earlier.version):
        suite = load_suite(suite.path, prompt=prompt)
        setup = make_target(suite).setup
    changes = _changes_since(suite, setup, earlier)
    in_file = readable_baseline(suite)
    baseline = _baseline_of(suite, ledger, earlier, in_file)
    deployment = ledger.live
    assert deployment
    was_live = ledger.announced is None and deployment.is_same_as(earlier)
    if in_file:
        keep_baseline(suite.store, in_file)
    if not was_live:
        rollback = Rollback(by, reason, ledger.announced or deployment.version)
        deployment = _record(suite, ledger, earlier, rollback, baseline)
    left = [switch_production(setup, earlier.version)]
    # The rollback is recorded, so a file that cannot be written must not hold back its event.
    try:
        _restore_files(suite, earlier, baseline, in_file, done, left)
    except CleargateError as error:
        left.append(f"Repeat this command once this is fixed: {error.where}: {error.cause}")
    cautions = [*_old_failures(ledger, earlier), *_fixtures_since(suite, baseline)]
    if changes:
        restore = f"Restore what else changed since it was live: {_old_values(earlier, changes)}."
        cautions.insert(0, restore)
        left.insert(0, "Restore what is named above, in the suite and in production.")
    return RolledBack(suite, deployment, was_live, tuple(done), tuple(cautions), tuple(left))


def _chosen(
    ledger: Ledger, version: str | None, number: int | None, signed: tuple[str, str]
) -> Deployment:
    """Returns the deployment to go back to."""
    shipped, live = ledger.deployments, ledger.live
    if live is None:
        fix = "If the team shares a store, set CLEARGATE_STORE to it."
        raise Refusal("no version is recorded as live here.", fix, str(ledger.store.blobs))
    names = [deployment.version for deployment in shipped]
    if number is not None:
        if not 1 <= number <= len(shipped) or version not in (None, names[number - 1]):
            of_version = f" of {version}" if version else ""
            cause = f"there is no deployment {number}{of_version}."
            raise InputError(cause, "`cleargate history` lists them, with their numbers.")
        return shipped[number - 1]
    if version is not None:
        if version not in names:
            fix = "A new version ships with `cleargate release`."
            if earlier := [name for name in names if name != live.version]:
                fix = f"{suggest(str(version), earlier)} {fix}"
            raise Refusal(f"{version} was never live, so nothing shows that it is safe.", fix)
        return next(past for past in reversed(shipped) if past.version == version)
    is_repeat = live.rollback and (live.rollback.by, live.rollback.reason) == signed
    if ledger.announced or is_repeat:
        return live
    if ledger.ways_back:
        return ledger.ways_back[0]
    others = [name for name in dict.fromkeys(names) if name != live.version]
    fix = "Ship another version with `cleargate release`."
    if others:
        fix = f"A rollback has left these, so they need --prompt: {short_list(others)}."
    cause = f"{live.version} is live, and there is no earlier version to go back to."
    raise Refusal(cause, fix)


def _old_values(earlier: Deployment, changes: Sequence[str]) -> str:
    """Returns a list of what changed, with the value that each had where that was recorded."""
    then = earlier.fingerprints
    assert then
    named, in_git = [], []
    for change in changes:
        group, _, member = change.partition(".")
        key = member if group == "params" else change
        if change == "model":
            named.append(f"the model was {then.model}")
        elif group in ("params", "settings") and member:
            value = json.dumps(then.params[key]) if key in then.params else "not set"
            named.append(f"{in_words([change])} was {value}")
        else:
            in_git.append(change)
    if in_git:
        when = f"on {earlier.deployed_at:%F %R} UTC"
        if earlier.commit:
            when = f"in commit {earlier.commit[:12]}"
        named.append(f"{in_words(in_git, 10)} as {when}")
    return "; ".join(named)


def _changes_since(suite: Suite, setup: TargetSetup, earlier: Deployment) -> list[str]:
    """Refuses if the version itself is no longer here. Returns what else differs from then."""
    commit = commit_hint(earlier)
    fix = f"Restore it from git, as it was when it was live{commit}. Then repeat this command."
    text_hash = setup.text and sha256(setup.text)
    if earlier.prompt_sha256 not in (None, text_hash):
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


def _baseline_of(
    suite: Suite, ledger: Ledger, earlier: Deployment, in_file: Baseline | None
) -> Baseline | None:
    """Returns its last baseline. If the store kept none, one is made from its stored answers."""
    released = ledger.baseline_of(earlier)
    for baseline in chain([in_file], ledger.kept_baselines()):
        if baseline is None:
            continue
        is_own = earlier.is_named(baseline.prompt_version, baseline.fingerprints)
        if is_own and (released is None or baseline.descends_from(released)):
            return baseline
    try:
        return rebuilt_baseline(suite, earlier, in_file)
    except CleargateError:  # such as fixtures that cannot be read today
        return None


def _record(
    suite: Suite, ledger: Ledger, earlier: Deployment, rollback: Rollback, baseline: Baseline | None
) -> Deployment:
    """Returns the stored rollback. It names the behaviour that was live then, and ends no block."""
    baseline_version, baseline_origin = earlier.baseline_version, earlier.baseline_origin
    if baseline:
        baseline_version, baseline_origin = baseline.prompt_version, baseline.origin
    deployment = Deployment(
        version=earlier.version,
        prompt_sha256=earlier.prompt_sha256,
        deployed_at=datetime.now(UTC),
        run_id=earlier.run_id,
        fingerprints=earlier.fingerprints,
        baseline_version=baseline_version,
        baseline_origin=baseline_origin,
        rollback=rollback,
        by=rollback.by,
        reason=rollback.reason,
        commit=earlier.commit,
        was_committed=earlier.was_committed,
        needed_sign_off=needs_sign_off(suite, ledger),
    )
    if stored := append(ledger, deployment, baseline):
        return stored
    cause = "another deployment was recorded just now, so this rollback was not."
    raise Replaced(cause, f"See what is live, then decide again: cleargate status {suite.argument}")


def _restore_files(
    suite: Suite,
    earlier: Deployment,
    baseline: Baseline | None,
    in_file: Baseline | None,
    done: list[str],
    left: list[str],
) -> None:
    """Writes the baseline and `target.prompt`, and adds what happened to `done` and `left`."""
    if unseen := _unseen(suite, baseline, in_file):
        left.append(f"This checkout never had {unseen}. Pull, then repeat this command: git pull")
        return
    record_it = "Record its baseline when the model answers"
    command = f"cleargate baseline {suite.argument}"
    if baseline is None:
        left.append(f"{record_it}, as the store has none: {command}")
    else:
        if baseline != in_file:
            write_baseline(suite, baseline)
        done.append(f"{place(suite.baseline_path)} is the baseline of {earlier.version}.")
        if in_file and in_file.fingerprints.contracts != baseline.fingerprints.contracts:
            left.append(f"{record_it}, as the contracts have changed: {command}")
    names_a_version = suite.spec.target.prompt and not suite.prompt_path
    if version := suite.changed.get("prompt"):
        if not set_version(suite, version):
            left.append(set_by_hand(suite, version))
        elif not suite.prompt_path:
            done.append(f"target.prompt is {version} in {place(suite.path)}.")
    elif earlier.version.startswith(UNVERSIONED) and names_a_version:
        left.append(f"Remove target.prompt from {place(suite.path)}, as that version had none.")
    if done:
        left.append("Commit the changed files, and push them to where the workers read.")


def _unseen(suite: Suite, baseline: Baseline | None, in_file: Baseline | None) -> str:
    """Returns the baseline's tests that this checkout lacks. With the baseline written here, they
    would look as if someone had removed them on purpose."""
    with suppress(CleargateError):  # such as fixtures that cannot be read today
        if baseline and in_file:
            return unseen_entries(baseline, suite, [in_file])
    return ""


def _fixtures_since(suite: Suite, baseline: Baseline | None) -> Iterator[str]:
    """Yields a caution about fixtures that came with a later version: this one may fail them."""
    with suppress(CleargateError):  # such as fixtures that cannot be read today
        known = entries_by_content(baseline, suite.fixtures)
        new = [case.id for case in suite.fixtures if case.id not in known and not case.dataset]
        if baseline and new:
            yield (
                f"Its baseline lacks {short_list(new)}, so its next run may be BLOCKED. When the "
                f"model answers, run: cleargate baseline {suite.argument} --new"
            )


def _old_failures(ledger: Ledger, earlier: Deployment) -> Iterator[str]:
    """Yields the override that it shipped on, and its newest failure that is still open."""
    deploys = [
        past for past in ledger.deployments if past.is_same_as(earlier) and not past.rollback
    ]
    if deploys and deploys[-1].override_authorized_by:
        by, reason = deploys[-1].override_authorized_by, deploys[-1].override_reason
        yield f"{earlier.version} was BLOCKED, and {by} overrode that: {reason}"

    def is_open(run_id: str, version: str | None, identity: Identity) -> bool:
        is_recent = run_id >= (earlier.run_id or "") and run_id not in ledger.closed_blocks
        return is_recent and earlier.is_named(version, identity)

    blocks = ledger.blocks(lambda run: is_open(run.run_id, run.prompt_version, run.fingerprints))
    for block in blocks:
        if is_open(block.run_id, block.version, block.identity):
            yield f"{earlier.version} has failed, in run {block.run_id}: {block.failures[0].text}"
            return
