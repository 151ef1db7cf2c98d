"""Reads the baseline of the branch that a pull request goes into. A branch cannot judge itself."""

import json
import os
from dataclasses import dataclass

from cleargate.errors import InputError
from cleargate.files.git import commit_of, git
from cleargate.model.baseline import Acceptance, Baseline
from cleargate.runs.baseline_file import parse_baseline, read_baseline
from cleargate.suite.load import Suite


@dataclass(frozen=True, repr=False)
class Base:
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
        known = self.baseline.accepted if self.baseline else ()
        own = self.of_branch.accepted if self.of_branch else ()
        return [acceptance for acceptance in own if acceptance not in known]

    @property
    def extension(self) -> Baseline | None:
        """The branch's baseline, if it is of the base's version and so only adds to its counts."""
        base, own = self.baseline, self.of_branch
        if not (base and own) or own.prompt_version != base.prompt_version:
            return None
        return None if own.fingerprints.behaviour_changes(base.fingerprints) else own


def read_base(suite: Suite, ref: str) -> Base:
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
    shared = git(folder, "merge-base", commit, "HEAD")
    baseline = _baseline_in(suite, commit, ref)
    return Base(ref, commit, baseline, read_baseline(suite), shared not in (None, commit))


def _baseline_in(suite: Suite, commit: str, ref: str) -> Baseline | None:
    """Returns the file at today's path; or else, as the branch may have moved it, any baseline of a
    suite of this name."""
    path = os.path.relpath(suite.baseline_path, suite.folder)
    if (text := git(suite.folder, "show", f"{commit}:./{path}")) is not None:
        return parse_baseline(text, f"{ref}:{path}")
    name = f'"suite": {json.dumps(suite.name, ensure_ascii=False)}'
    search = ("grep", "-lzF", "--all-match", "--full-name", "-e", name, "-e", '"recorded_at"')
    listed = git(suite.folder, *search, commit, "--", ":/*.json") or ""
    found = []
    for file in filter(None, listed.split("\0")):
        text = git(suite.folder, "show", file) or ""
        if '"verdict"' not in text:  # a run's result names its suite and its baseline too
            found.append(parse_baseline(text, file.replace(commit, ref)))
    return max(found, key=lambda baseline: baseline.run_id, default=None)
