"""What a reviewer must read before a verdict: accepted falls, and tests that were taken out."""

from collections.abc import Iterator, Sequence

from cleargate.errors import some
from cleargate.files.git import git
from cleargate.model.baseline import Acceptance
from cleargate.model.text import plural, shorten
from cleargate.runs.base_ref import Base
from cleargate.runs.baseline_file import changes, lost_checks
from cleargate.runs.datasets import fixtures_and_rows
from cleargate.runs.plan import Plan
from cleargate.runs.run import BranchChanges

_LISTED = 3


def branch_changes(plan: Plan) -> BranchChanges | None:
    base = plan.selection.base
    if base is None:
        return None
    tests = tuple(_changed_tests(plan, base))
    return BranchChanges(base.ref, base.commit, tuple(base.accepted), tests)


def unreleased_acceptances(plan: Plan) -> Sequence[Acceptance]:
    """Returns the falls that this branch accepted; with no base, those that are not live yet."""
    baseline, live = plan.baseline, plan.live
    if base := plan.selection.base:
        return base.accepted
    if baseline is None or plan.selection.kind != "run" or plan.baseline_is_live:
        return ()
    since = live.deployed_at if live else baseline.recorded_at
    return [acceptance for acceptance in baseline.accepted if acceptance.at >= since]


def untested_versions(plan: Plan) -> Iterator[str]:
    """Yields a sentence if the branch adds versions of the prompt, and this run is of none."""
    base, prompts = plan.selection.base, plan.target.setup.prompts
    if not (base and prompts) or plan.suite.prompt_path:
        return
    folder = prompts[0].path.parent
    in_base = (git(folder, "ls-tree", "-z", "--name-only", base.commit) or "").split("\0")
    alike = folder.glob(f"*{prompts[0].path.suffix}")
    added = sorted(path.stem for path in alike if path.name not in in_base)
    if added and plan.version not in added:
        yield (
            f"This run is of {plan.version}. The branch adds {some(added)}, which it did not test: "
            "set target.prompt, or add --prompt."
        )


def acceptance_sentence(acceptance: Acceptance) -> str:
    falls = [shorten(line, 200).removesuffix(".") for line in acceptance.fell[:_LISTED]]
    if len(acceptance.fell) > _LISTED:
        falls.append(f"and {len(acceptance.fell) - _LISTED:,} more")
    who = f"{acceptance.by} accepted" if acceptance.by else "The baseline accepts"
    count = plural(len(acceptance.fell), "fall")
    return f'{who} {count}, with the reason "{acceptance.reason}": {"; ".join(falls)}.'


def _changed_tests(plan: Plan, base: Base) -> Iterator[str]:
    cases, baseline = plan.suite.fixtures, base.baseline
    if baseline is None:
        entries = plan.gate.entries
        yield f"{base.ref} has no baseline of this suite, so the branch's own decides."
        failing = [id for id, entry in entries.items() if not entry.count.passing]
        for noun, listed in fixtures_and_rows(plan, failing):
            yield f"It records these {noun} as failing: {listed}."
        return
    changed = changes(baseline, cases)
    for verb, ids in (("removed", changed.removed), ("rewrote", changed.edited)):
        for noun, listed in fixtures_and_rows(plan, ids):
            yield f"This branch {verb} {noun}: {listed}."
    then, now = baseline.fingerprints, plan.current.beside(baseline.fingerprints)
    for name, ids_without in lost_checks(baseline, cases).items():
        where = " and ".join(listed for _, listed in fixtures_and_rows(plan, ids_without))
        yield f"This branch no longer checks {name} on {where}."
    if checks := [name for name, old in then.checks.items() if now.checks.get(name, old) != old]:
        yield f"This branch rewrote checks: {some(checks)}."
    differences = now.judging_changes(then)
    if files := [name.removeprefix("file.") for name in differences if name.startswith("file.")]:
        yield f"This branch edited files that the checks load: {some(files)}."
    if "contracts" in differences:
        yield "This branch changed the contracts, routing or parsing."
    if "gate" in differences and then.checks.keys() >= now.checks.keys():
        yield "This branch changed the gate's rules, or which checks can block."
    elif "gate" in differences:
        yield "This branch added checks, and may have changed the gate's rules."
    if base.is_ahead:
        yield f"{base.ref} has commits that this branch lacks. Merge it, to test what would ship."
