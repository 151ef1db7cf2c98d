"""Finds the blocks that no deployment has overridden or ended."""

from cleargate.gate.result import Verdict
from cleargate.ledger.snapshot import RunOutline
from cleargate.model.fall import Fall
from cleargate.model.identity import Identity
from cleargate.model.release import Block
from cleargate.model.subject import Subject
from cleargate.release.candidate import Candidate
from cleargate.runs.blocks import block_in_old_run
from cleargate.runs.run import ComparedWith, Run


def open_blocks(candidate: Candidate) -> list[Block]:
    """Returns the open blocks on the candidate's behaviour, newest first."""
    ledger = candidate.ledger
    is_against: dict[str, bool] = {}

    def may_matter(run: RunOutline) -> bool:
        if run.run_id in ledger.closed_blocks:
            return False
        key = repr((run.prompt_version, run.fingerprints))  # most runs share a few
        if key not in is_against:
            is_against[key] = _is_against(run.prompt_version, run.fingerprints, candidate)
        return is_against[key]

    blocks = list(ledger.blocks(may_matter))
    for run in ledger.runs:
        is_old = not run.fingerprints.behaviour and run.verdict is Verdict.BLOCKED
        if not (is_old and may_matter(run)):
            continue
        if block := _block_in(run, candidate):
            blocks.append(block)
    against = (
        block
        for block in blocks
        if block.run_id not in ledger.closed_blocks
        and _is_against(block.version, block.identity, candidate)
    )
    return sorted(against, key=lambda block: block.run_id, reverse=True)


def _block_in(outline: RunOutline, candidate: Candidate) -> Block | None:
    """Returns the block of a run from before blocks were stored. Deployments of that age do not
    list what had ended, so any later one of the same behaviour settles it."""
    ledger = candidate.ledger
    version, identity = outline.prompt_version, outline.fingerprints
    deployed = [past for past in ledger.deployments if past.is_of(version, identity)]
    if any(past.deployed_at > outline.started_at for past in deployed):
        return None
    run = candidate.stored_run(outline.run_id)
    if run is None:
        return None
    was_live = ledger.live_at(outline.started_at) in deployed
    return block_in_old_run(run, was_live)


def _is_against(version: str | None, identity: Identity, candidate: Candidate) -> bool:
    """Whether a block on that behaviour applies to the candidate.

    Listing more or fewer `version_files` changes nothing that answers; swapping them may.
    """
    current = candidate.plan.current
    changes = current.behaviour_changes(identity, version)
    listed = {name for name in changes if name.startswith("version_files.")}
    added = listed - identity.behaviour.keys()
    dropped = listed - current.base.behaviour.keys()
    return set(changes) in (added, dropped)


def other_versions_baseline(block: Block, run: Run | None) -> ComparedWith | None:
    """Returns the baseline of the block's run, unless it is of the blocked behaviour itself."""
    baseline = run.baseline if run else None
    if baseline and baseline.fingerprints.behaviour_changes(block.identity):
        return baseline
    return None


def faults_of_version(baseline: ComparedWith | None, candidate: Candidate) -> set[Subject]:
    """Returns what its version was blocked on before it was recorded, by that version's own fault.

    The model takes the blame only if the version that showed it had no such fault itself.
    """
    if baseline is None:
        return set()
    ledger = candidate.ledger

    def is_earlier_and_open(run_id: str, identity: Identity) -> bool:
        if run_id >= baseline.run_id or run_id in ledger.closed_blocks:
            return False
        return not baseline.fingerprints.behaviour_changes(identity)

    faults = set()
    for block in ledger.blocks(lambda run: is_earlier_and_open(run.run_id, run.fingerprints)):
        if block.was_live or not is_earlier_and_open(block.run_id, block.identity):
            continue
        if _went_live_since(block, candidate):
            continue
        control = other_versions_baseline(block, candidate.stored_run(block.run_id))
        faults_of_control = set()
        if control and control.run_id < baseline.run_id:
            faults_of_control = faults_of_version(control, candidate)
        for failure in block.failures:
            fall = Fall.of(failure.reason)
            if fall.cause != "MODEL" or fall.subject in faults_of_control:
                faults.add(fall.subject)
    return faults


def _went_live_since(block: Block, candidate: Candidate) -> bool:
    """Returns whether production took the version with its faults, as a rollback can."""
    later = (past for past in candidate.ledger.deployments if past.deployed_at > block.seen_at)
    return any(past.is_of(block.version, block.identity) for past in later)
