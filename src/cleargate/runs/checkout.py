"""Is this checkout up to date with what is live? If not, a run of it protects too little."""

import os
import shlex
import socket
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from cleargate.errors import InputError, short_list
from cleargate.files.git import git
from cleargate.ledger.kinds import RUNS
from cleargate.model.baseline import Baseline
from cleargate.model.fingerprint import fingerprint
from cleargate.model.identity import Identity, in_words
from cleargate.model.note import Step
from cleargate.model.record import time_of
from cleargate.model.release import UNVERSIONED
from cleargate.model.value import value_class
from cleargate.runs.identity import CurrentIdentity, identify
from cleargate.runs.plan import Plan
from cleargate.runs.run import Run
from cleargate.suite.load import Suite
from cleargate.targets.kinds import make_target

PULL = Step("Pull, then run again:", "git pull")


@value_class
class Outdated:
    """Why the baseline cannot protect what is live, and the ways to one that can."""

    cause: str
    steps: tuple[Step, ...]


def checkout_of(suite: Suite) -> str | None:
    """Returns a name for this copy of the suite, on this branch. None if git is on no branch, as a
    CI runner is, whose folder holds another commit each time."""
    branch = git(suite.folder, "rev-parse", "--abbrev-ref", "HEAD")
    if branch == "HEAD":
        return None
    return fingerprint([socket.gethostname(), str(suite.path.resolve()), branch])


@contextmanager
def needing_files_of(version: str | None) -> Iterator[None]:
    """Adds advice to an InputError: a deployed version that cannot be loaded is likely unpulled."""
    try:
        yield
    except InputError as error:
        fix = f"If this checkout lacks {version}, pull, and repeat the command. {error.fix}"
        raise InputError(error.cause, fix, error.where) from None


def is_committed(suite: Suite) -> bool:
    """Whether git's last commit has the suite's tests as they are."""
    others = (".", f":!{os.path.relpath(suite.baseline_path, suite.folder)}", ":!.cleargate")
    in_folder = git(suite.folder, "status", "--porcelain", "--", *others)
    tracked = git(suite.folder, "status", "--porcelain", "-uno", "--", ":/", *others[1:])
    return in_folder == tracked == ""


def outdated(plan: Plan) -> Outdated | None:
    """Returns what is wrong with the baseline as the one to release on, if anything is."""
    baseline, live, ledger = plan.baseline, plan.live, plan.ledger
    if baseline is None or live is None or ledger.is_live_baseline(baseline):
        return None
    live_baseline = ledger.live_baseline
    if plan.baseline_is_live:
        if (
            live_baseline is None
            or baseline.descends_from(live_baseline)
            or baseline.run_id > live_baseline.run_id
        ):
            return None
        cause = f"this checkout is behind: {live.version} is live with a newer baseline."
        return Outdated(cause, _ways_to_live_baseline(plan))
    if plan.is_baselined or _is_ahead(plan, baseline):
        return None
    # The live version may ship again against the baseline that it shipped against.
    if plan.is_deployed_as(live) and baseline.prompt_version == live.baseline_version:
        return None
    if live_baseline:
        return Outdated(f"this checkout is behind: {_not_live(plan)}", _ways_to_live_baseline(plan))
    if not plan.version or plan.version == live.version:
        command = f"cleargate baseline {plan.suite.argument}"
        if "prompt" in plan.suite.changed and plan.version:
            command += f" --prompt {shlex.quote(plan.version)}"
        step = Step("Record this version's baseline, then run again:", command)
        return Outdated(_not_live(plan), (step,))
    return Outdated(_not_live(plan), (step_to_live_baseline(plan),))


def _is_ahead(plan: Plan, baseline: Baseline) -> bool:
    """Whether the baseline is of a later version that was merged, but has not been released."""
    live = plan.live
    assert live
    if plan.ledger.was_deployed(baseline.prompt_version, baseline.fingerprints):
        return False
    return baseline.origin == live.baseline_origin and time_of(baseline.run_id) > live.deployed_at


def _not_live(plan: Plan) -> str:
    baseline, live = plan.baseline, plan.live
    assert baseline
    assert live
    of = baseline.prompt_version or "other code"
    deployed = live.fingerprints or baseline.fingerprints
    differences = baseline.fingerprints.behaviour_changes(deployed)
    if differences and baseline.prompt_version == live.version:
        return f"the baseline is of {of}, but differs in {in_words(differences)} from what is live."
    return (
        f"the baseline is of {of}, but {live.version} is live, so what {live.version} fixed is not "
        "protected."
    )


def _lacks_live_tests(plan: Plan) -> bool:
    """Whether the live version's baseline has tests that this checkout never had."""
    live_baseline = plan.ledger.live_baseline
    in_file = [plan.baseline] if plan.baseline else []
    return bool(live_baseline and unseen_entries(live_baseline, plan.suite, in_file))


def _ways_to_live_baseline(plan: Plan) -> tuple[Step, ...]:
    if _lacks_live_tests(plan):
        return (PULL,)
    command = f"cleargate baseline {plan.suite.argument} --restore"
    return PULL, Step("If that baseline was never pushed, take it from the store:", command)


def step_to_live_baseline(plan: Plan) -> Step:
    """Returns the step that puts a baseline of the live version in the file."""
    live = plan.live
    assert live
    command = f"cleargate baseline {plan.suite.argument}"
    if _lacks_live_tests(plan):
        return PULL
    if plan.ledger.live_baseline:
        return Step("Take its baseline from the store, then run again:", f"{command} --restore")
    if not live.version.startswith(UNVERSIONED):
        command += f" --prompt {shlex.quote(live.version)}"
    text = (
        "Pull its baseline if someone has recorded it. If not, record it, with the code and "
        "settings that it shipped with:"
    )
    return Step(text, command)


def unseen_entries(deployed: Baseline, suite: Suite, in_file: Iterable[Baseline]) -> str:
    """Returns a list of the tests in a deployment's baseline that this checkout never had."""
    in_file = list(in_file)
    if any(baseline.descends_from(deployed) for baseline in in_file):
        return ""
    entries, then = deployed.fixtures.items(), deployed.fingerprints
    cases = {entry.fingerprint: _name_of(id, entry.dataset) for id, entry in entries}
    current = identify(suite, make_target(suite).setup)
    unseen = _unseen(cases, then, suite, current, in_file)
    had = [current.base, *(baseline.fingerprints for baseline in in_file)]
    settings = [(identity.model, identity.params) for identity in had]
    if not unseen and then.model and (then.model, then.params) not in settings:
        unseen = f"the model {then.model}, with its parameters"
    if unseen and _was_in_git(suite, deployed):
        return ""
    return unseen


def unseen_tests(plan: Plan) -> str:
    """Returns a list of the tests of the last release that this checkout never had.

    A test that is missing here may have been removed on purpose. So this looks for anything which
    shows that the checkout once had it: in its baseline, or in git.
    """
    ledger, suite, baseline = plan.ledger, plan.suite, plan.baseline
    # A rollback leaves the tests as they are.
    last = next((past for past in reversed(ledger.deployments) if not past.rollback), None)
    if not (last and last.run_id and last.fingerprints and baseline):
        return ""
    then = last.fingerprints
    recordings = (ledger.outlines.get(id) for id in (*baseline.drawn_in, *baseline.follows))
    had = [plan.current.beside(then), *(run.fingerprints for run in recordings if run)]
    if any(not identity.judging_changes(then) for identity in had):
        return ""
    if last.checkout and last.checkout == checkout_of(suite):
        return ""
    ancestry = ("merge-base", "--is-ancestor", last.commit or "", "HEAD")
    if last.was_committed and git(suite.folder, *ancestry) is not None:
        return ""
    known = [baseline]
    deployed = ledger.baseline_of(last)
    if deployed and (baseline.descends_from(deployed) or _was_in_git(suite, deployed)):
        known.append(deployed)
    run = suite.store.get(RUNS, last.run_id, Run)
    results = run.fixtures if run else ()
    cases = {str(result.fingerprint): _name_of(result.id, result.dataset) for result in results}
    return _unseen(cases, then, suite, plan.current, known)


def _name_of(id: str, dataset: str | None) -> str:
    return f"rows of the dataset {dataset}" if dataset else id


def _was_in_git(suite: Suite, baseline: Baseline) -> bool:
    """Whether the file held that baseline in this branch's history."""
    search = ("log", "-1", "--format=%H", f"-S{baseline.drawn_in[0]}")
    return bool(git(suite.folder, *search, "--", str(suite.baseline_path.resolve())))


def _unseen(
    cases: Mapping[str, str],
    then: Identity,
    suite: Suite,
    current: CurrentIdentity,
    known: Sequence[Baseline],
) -> str:
    """Returns a list of the cases and rules that neither the suite nor the baselines have as they
    were then. `cases` gives a name for each fingerprint."""
    contents = {entry.fingerprint for baseline in known for entry in baseline.fixtures.values()}
    contents |= {case.fingerprint for case in suite.fixtures}
    unseen = [name for content, name in cases.items() if content not in contents]
    had = [current.beside(then), *(baseline.fingerprints for baseline in known)]
    for name, question in then.checks.items():
        if all(identity.checks.get(name) != question for identity in had):
            unseen.append(f"the check {name}")
    differences = [set(identity.judging_changes(then)) for identity in had]
    if rules := sorted(set.intersection(*differences) - {"fixtures", "checks"}):
        unseen.append(in_words(rules))
    return short_list(dict.fromkeys(unseen))
