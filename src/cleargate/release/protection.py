"""The baseline must be the live version's or the candidate's, so that a shipped fix is kept."""

import shlex
from collections.abc import Sequence

from cleargate.errors import Refusal
from cleargate.model.baseline import Baseline
from cleargate.model.identity import Identity
from cleargate.release.candidate import Candidate, behaviour
from cleargate.runs.run import Run
from cleargate.store.deployments import Deployment


def require_protection(candidate: Candidate, shipped: Sequence[Deployment]) -> None:
    baseline, suite = candidate.plan.selection.baseline, candidate.suite
    if baseline is None:
        fix = f"Record what production runs: cleargate baseline {suite.argument}"
        lost = "\nIf the suite had a baseline, restore that file instead." * bool(shipped)
        raise Refusal("there is no baseline to hold this version to.", fix + lost)
    if not shipped:
        return
    live = shipped[-1]
    if is_of_live(baseline.prompt_version, baseline.fingerprints, live):
        return
    again = is_of_live(candidate.named, candidate.fingerprints, live)
    if again and baseline.prompt_version == live.baseline_version:
        return  # it is live already, and this is the baseline that it shipped against
    of_live = f"cleargate baseline {suite.argument} --prompt {shlex.quote(live.version)}"
    fix = f"Record the live version's, with the settings that it shipped with: {of_live}"
    if candidate.named is None:
        fix = f"Record one of the live code, or of this code: {candidate.command('baseline')}"
    if not is_of_candidate(baseline, candidate):
        of = baseline.prompt_version or "other code"
        if baseline.prompt_version in (live.version, candidate.version):
            of += " with another model, other parameters or other code"
        cause = (
            f"the baseline is of {of}, but {live.version} is live, so what {live.version} "
            "fixed is not protected."
        )
        raise Refusal(cause, f"{fix}\nThen run again.", suite.baseline_path)
    if _started_afresh(baseline, candidate, shipped):
        cause = (
            f"this baseline of {candidate.version} was recorded from nothing, so it was never "
            f"compared with {live.version}, which is live."
        )
        raise Refusal(
            cause, f"Restore the earlier file from git. Or: {of_live}", suite.baseline_path
        )


def held_to_another(run: Run, candidate: Candidate, live: Deployment | None) -> str | None:
    """Why the baseline that a run was compared with is not good enough, if it is not."""
    today, then = candidate.plan.selection.baseline, run.baseline
    assert today
    if then and then.digest == today.digest():
        return None
    # Run, then baseline the candidate, then deploy: recording refuses a fall, so nothing is lost.
    moved_on = today.run_id > run.run_id and is_of_candidate(today, candidate)
    sound = live is None or (then and is_of_live(then.prompt_version, then.fingerprints, live))
    if moved_on and (sound or (live and live.run_id == run.run_id)):
        return None
    return "the baseline changed since" if then else "it was made with no baseline"


def is_of_live(version: str | None, fingerprints: Identity, live: Deployment) -> bool:
    if live.fingerprints is None:
        return version == live.version
    return version in (None, live.version) and (
        behaviour(fingerprints) == behaviour(live.fingerprints)
    )


def is_of_candidate(baseline: Baseline, candidate: Candidate) -> bool:
    same = behaviour(baseline.fingerprints) == behaviour(candidate.fingerprints)
    return same and baseline.prompt_version == candidate.named


def _started_afresh(
    baseline: Baseline, candidate: Candidate, shipped: Sequence[Deployment]
) -> bool:
    """A baseline lists every version before it, unless the file was deleted in between."""
    live = shipped[-1]
    if live.baseline_version is None or live.prompt_sha256 is None:
        return False
    rollback = any(one.version == candidate.version for one in shipped)
    return not rollback and not {live.version, live.baseline_version} & set(baseline.versions)
