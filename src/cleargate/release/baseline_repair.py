"""Mends the baseline file with no calls: after a merge in git, or from the store's copy."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from cleargate.errors import CleargateError, InputError, Refusal
from cleargate.files.git import CONFLICT, git
from cleargate.files.text import read_text
from cleargate.ledger import Ledger
from cleargate.model.baseline import MOST_FOLLOWED, Acceptance, Baseline
from cleargate.model.signature import remark
from cleargate.release.actor import actor
from cleargate.runs.baseline_file import parse_baseline, readable_baseline, write_baseline
from cleargate.runs.checkout import unseen_entries
from cleargate.runs.identity import identify
from cleargate.suite.load import Suite
from cleargate.targets.kinds import make_target

_HUNK = re.compile(
    r"^<{7}[^\n]*\n(.*?)(?:^\|{7}[^\n]*\n.*?)?^={7}\n(.*?)^>{7}[^\n]*\n?", re.MULTILINE | re.DOTALL
)
_LAST_COMMA = re.compile(r",(\n *[}\]])")


def restore_baseline(suite: Suite, accept: str | None) -> Baseline:
    """Writes the store's copy of the live version's baseline, and returns it.

    Tests that this checkout never had would then look as if someone had removed them on purpose.
    """
    baseline = Ledger(suite.store).live_baseline
    if baseline is None:
        fix = "Restore the file from git; or set CLEARGATE_STORE to the team's store."
        raise Refusal("the store has no baseline of a live version.", fix, str(suite.store.blobs))
    in_file = _sides(suite) or list(filter(None, [readable_baseline(suite)]))
    if unseen := unseen_entries(baseline, suite, in_file):
        cause = f"the live version's baseline has what this checkout lacks: {unseen}."
        if accept is None:
            fix = 'Pull. If that was never pushed, and is lost, add --accept "the reason".'
            raise Refusal(cause, fix, suite.baseline_path)
        lost = (f"This is given up: {unseen}.",)
        acceptance = Acceptance(None, remark(accept), lost, datetime.now(UTC), by=actor(suite))
        baseline = baseline.model_copy(update={"accepted": (*baseline.accepted, acceptance)})
    write_baseline(suite, baseline)
    return baseline


def merge_baseline(suite: Suite) -> Baseline:
    """Resolves git's conflict in the file, and returns the result.

    One side is kept whole, as counts mean nothing beside another version's. The other side only
    adds the cases that it drew on the same version.
    """
    sides = _sides(suite)
    if not sides:
        raise InputError("there is no conflict to resolve.", "", suite.baseline_path)
    ledger = Ledger(suite.store)
    kept, other = sorted(sides, key=lambda side: _preference(side, suite, ledger), reverse=True)
    entries = dict(kept.fixtures)
    added_runs = kept.added_runs
    if _is_same_test(kept, other):
        for id, entry in other.fixtures.items():
            if id not in entries and other.owns(entry):
                entries[id] = replace(entry, drawn_on=entry.drawn_on and kept.stamp(entry))
        added_runs = tuple(sorted({*kept.added_runs, *other.added_runs}))
    # It has seen whatever either side had.
    follows = {*kept.follows, *other.follows, *other.drawn_in} - {kept.run_id, *added_runs}
    update = {
        "fixtures": entries,
        "added_runs": added_runs,
        "follows": tuple(sorted(follows))[-MOST_FOLLOWED:],
        "versions": other.versions | kept.versions,
    }
    merged = kept.model_copy(update=update)
    write_baseline(suite, merged)
    return merged


def _preference(side: Baseline, suite: Suite, ledger: Ledger) -> tuple[bool, bool, str]:
    """Returns a key by which the live version's side is best. Next is one that is not of the
    version in the working tree, so that this is compared with it. Then the newer one."""
    live = ledger.live
    is_live = bool(live and live.is_named(side.prompt_version, side.fingerprints))
    is_other = True
    with suppress(CleargateError):  # the suite's other files may be in conflict too
        current = identify(suite, make_target(suite).setup)
        is_other = bool(current.behaviour_changes(side.fingerprints, side.prompt_version))
    return is_live, is_other, side.run_id


def _is_same_test(kept: Baseline, other: Baseline) -> bool:
    first, second = kept.fingerprints, other.fingerprints
    judged_alike = (first.contracts, first.checks) == (second.contracts, second.checks)
    return judged_alike and not first.behaviour_changes(second)


def _sides(suite: Suite) -> list[Baseline]:
    """Returns both branches' baselines; none if the file has no conflict.

    During a merge git has each whole. Once the markers are committed, the lines that git merged
    cleanly are on both sides, and each entry's stamp tells whose it is.
    """
    path = suite.baseline_path
    text = read_text(path) if path.exists() else ""
    if not CONFLICT.search(text):
        return []
    sides = []
    for stage, group in (("2", r"\1"), ("3", r"\2")):
        whole = git(path.parent, "show", f":{stage}:./{path.name}")
        side = whole or _LAST_COMMA.sub(r"\1", _HUNK.sub(group, text))
        sides.append(parse_baseline(side, path))
    return sides
