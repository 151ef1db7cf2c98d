"""`--base-ref`: holds a branch to the baseline of the revision that it goes into.

A branch cannot judge itself. It may add only the falls that it accepted, and missing counts.
"""

import json
import os
from collections import defaultdict
from collections.abc import Mapping, Set
from dataclasses import dataclass, replace

from cleargate.errors import InputError
from cleargate.files.git import commit_of, git
from cleargate.gate.best import lowered_levels
from cleargate.gate.entries import extended_entry
from cleargate.gate.rules import Gate, cases_of
from cleargate.ledger import Ledger
from cleargate.model.baseline import Acceptance, Baseline, BaselineEntry, Level
from cleargate.model.identity import Identity
from cleargate.runs.baseline_file import (
    earlier_entries,
    parse_baseline,
    read_baseline,
    usable_entries,
    without_checks,
)
from cleargate.suite.load import Suite


@dataclass(frozen=True, repr=False)
class BaseRevision:
    """A git revision, and the baselines that it and the working tree have."""

    ref: str
    commit: str
    baseline: Baseline | None
    of_branch: Baseline | None
    is_ahead: bool
    """The revision has commits that the branch lacks."""

    @property
    def accepted(self) -> list[Acceptance]:
        """The falls that the branch has accepted."""
        if self.of_branch is None:
            return []
        known = self.baseline.accepted if self.baseline else ()
        return [acceptance for acceptance in self.of_branch.accepted if acceptance not in known]

    @property
    def extension(self) -> Baseline | None:
        """The branch's baseline, if it is of the base's version and so only adds to its counts."""
        base, branch = self.baseline, self.of_branch
        if not (base and branch) or branch.prompt_version != base.prompt_version:
            return None
        if branch.fingerprints.behaviour_changes(base.fingerprints):
            return None
        return branch


def read_base(suite: Suite, ref: str) -> BaseRevision:
    folder = suite.folder
    if git(folder, "rev-parse", "--git-dir") is None:
        fix = "Run it in a checkout, with git installed; or leave out --base-ref."
        raise InputError("--base-ref needs git, and the suite is in no repository.", fix, folder)
    commit = commit_of(folder, ref)
    if commit is None:
        fix = "Name a branch or a commit that has been fetched, such as origin/main."
        if git(folder, "rev-parse", "--is-shallow-repository") == "true":
            fix += " This clone is shallow: fetch it with `git fetch --depth=1 origin BRANCH`."
        raise InputError(f"git has no revision {ref!r}.", fix)
    is_ahead = git(folder, "merge-base", commit, "HEAD") not in (None, commit)
    baseline = _baseline_in(suite, commit, ref)
    return BaseRevision(ref, commit, baseline, read_baseline(suite), is_ahead)


def _baseline_in(suite: Suite, commit: str, ref: str) -> Baseline | None:
    """Returns the file at today's path; or else, as the branch may have moved it, any baseline of a
    suite of this name."""
    path = os.path.relpath(suite.baseline_path, suite.folder)
    text = git(suite.folder, "show", f"{commit}:./{path}")
    if text is not None:
        return parse_baseline(text, f"{ref}:{path}")
    name = f'"suite": {json.dumps(suite.name, ensure_ascii=False)}'
    search = ("grep", "-lzF", "--all-match", "--full-name", "-e", name, "-e", '"recorded_at"')
    listed = git(suite.folder, *search, commit, "--", ":/*.json") or ""
    baselines = []
    for file in filter(None, listed.split("\0")):
        text = git(suite.folder, "show", file) or ""
        if '"verdict"' not in text:  # a run's result names its suite and its baseline too
            baselines.append(parse_baseline(text, file.replace(commit, ref)))
    return max(baselines, key=lambda baseline: baseline.run_id, default=None)


def with_branch(
    gate: Gate, base: BaseRevision, now: Identity, ledger: Ledger, *, is_endpoint: bool
) -> Gate:
    """Returns the gate of the base's baseline, with what the branch's own can be trusted for.

    An endpoint can change unseen, so its counts for an edited check may be the branch's version's.
    """
    if not (base.baseline and base.of_branch):
        return gate
    of_branch = usable_entries(base.of_branch, gate.fixtures, now, ledger.deployments)
    replaced = _accepted_checks(gate, base)
    accepted = set(replaced)
    extension = base.extension
    if extension and extension.fingerprints.check_files != base.baseline.fingerprints.check_files:
        for case in gate.fixtures:
            replaced[case.id] |= {check.name for check in case.checks if check.kind == "python"}
    if is_endpoint:
        earlier = earlier_entries(base.baseline, gate.fixtures, now)
        of_branch = _not_lowered(gate, of_branch, earlier, accepted)
    entries = dict(gate.entries)
    for id, entry in of_branch.items():
        if id in replaced or extension:
            of_base = entries.get(id)
            entries[id] = _merged(of_base, entry, replaced.get(id)) if of_base else entry
    kept_rows = {entry.fingerprint for entry in base.of_branch.fixtures.values()}
    return replace(
        gate,
        entries=entries,
        later={id: counts for id, counts in gate.later.items() if id not in replaced},
        removed=[entry for entry in gate.removed if entry.fingerprint in kept_rows],
        claimed_failures=frozenset(id for id, entry in of_branch.items() if not entry.flawless),
    )


def _not_lowered(
    gate: Gate,
    of_branch: Mapping[str, BaselineEntry],
    earlier: Mapping[str, BaselineEntry],
    accepted: Set[str],
) -> dict[str, BaselineEntry]:
    """Returns the branch's entries, with the base's where it lowered them with no reason."""
    lowered = lowered_levels(gate, earlier, of_branch)
    ids = {case.id for subject in lowered for case in cases_of(subject, gate.fixtures)}
    return {**of_branch, **{id: earlier[id] for id in (ids & earlier.keys()) - accepted}}


def _accepted_checks(gate: Gate, base: BaseRevision) -> dict[str, set[str]]:
    """Returns, by case, the checks whose fall the branch has accepted."""
    ids = {case.fingerprint: case.id for case in gate.fixtures}
    checks: dict[str, set[str]] = defaultdict(set)
    for acceptance in base.accepted:
        for content, check in acceptance.failures:
            if content in ids:
                checks[ids[content]].add(check)
        for subject in acceptance.subjects:
            for case in cases_of(subject, gate.fixtures):
                accepted = checks[case.id]  # the case counts as accepted even with no check
                if subject.check:
                    accepted.add(subject.check)
    return checks


def _merged(
    of_base: BaselineEntry, of_branch: BaselineEntry, replaced: Set[str] | None
) -> BaselineEntry:
    """Returns the base's entry, with the branch's results of the checks that it lacks.

    If a fall was accepted, the `replaced` checks, the paths and the fields are the branch's too.
    """
    if replaced is None:
        return extended_entry(of_base, of_branch)
    merged = extended_entry(without_checks(of_base, replaced), of_branch)
    branch_best = without_checks(of_branch, of_branch.checks.keys() - replaced).best
    best = Level(merged.best.checks | branch_best.checks, merged.best.marks | branch_best.marks)
    return replace(
        of_branch,
        checks=merged.checks,
        marks=merged.marks,
        broken_rules=merged.broken_rules,
        best=best,
    )
