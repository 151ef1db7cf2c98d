"""Which blocks still stand against a candidate, and why the others have ended.

No setting is asked here. A failure ends only on evidence: see `EndCause`.
"""

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

from cleargate.errors import InputError
from cleargate.gate.entries import rule_count
from cleargate.gate.result import Verdict
from cleargate.gate.stats import chance_of_fall
from cleargate.model.baseline import Count
from cleargate.model.reason import OF_FIXTURE, SUITE_FALLS, Reason
from cleargate.model.release import Block, EndCause, EndedBlock, Failure
from cleargate.release.candidate import Candidate
from cleargate.release.known_failures import unshared_failures
from cleargate.runs.blocks import block_in_old_run
from cleargate.runs.run import Run, runs
from cleargate.runs.stored_draws import StoredAnswers, load_answers
from cleargate.store.deployments import BLOCKS
from cleargate.suite.fixture import PIN, Fixture

_SAME_INCIDENT = timedelta(hours=12)
_NOISE = 0.01
"""A fall that chance gives more often than this is not established."""
_OF_RATES = (*SUITE_FALLS, "score_under_floor", "dataset_under_floor")

CAUSES: dict[EndCause, str] = {
    "known": "the baseline fails it too",
    "noise": "the baseline has since shown that it was within chance",
    "corrected": "the suite was corrected, and the same answers pass now",
    "removed": "its new fixture was changed or removed",
    "accepted": "the baseline accepted the fall",
    "recovered": "a sound version failed then too, and this one passes: the cause lay outside it",
}


@dataclass(frozen=True)
class Obstacle:
    """What only an override gets past."""

    run_id: str
    text: str
    version: str | None
    advice: str = ""


def review_blocks(candidate: Candidate) -> tuple[list[Obstacle], list[EndedBlock]]:
    """What stands, newest first, and the blocks that a deploy would record as ended."""
    run = candidate.run
    standing, ended = [], []
    if run.verdict is Verdict.BLOCKED:
        advice = "".join(_advice(candidate, reason) for reason in run.structured_reasons[:1])
        standing.append(Obstacle(run.run_id, run.reasons[0], run.prompt_version, advice))
    for block in _open_blocks(candidate):
        if block.run_id == run.run_id:
            continue
        review = _Review(block, candidate)
        causes = [(failure, review.end_of(failure)) for failure in block.failures]
        if left := [failure for failure, cause in causes if cause is None]:
            standing.append(
                Obstacle(
                    block.run_id, left[0].text, block.version, _advice(candidate, left[0].reason)
                )
            )
        else:
            ended.append(EndedBlock(block.run_id, tuple(dict.fromkeys(c for _, c in causes if c))))
    unshared = (
        Obstacle(run.run_id, text, run.prompt_version, candidate.record_live)
        for text in unshared_failures(candidate)
    )
    return standing or list(unshared), ended


def _advice(candidate: Candidate, reason: Reason) -> str:
    """How to show that production fails in the same way, if the baseline could not tell."""
    plan = candidate.plan
    if reason.kind != "regression":
        return ""
    if plan.live and not plan.baseline_is_live:
        return f"The live version may fail it too. {candidate.record_live}"
    entry = plan.gate.entries.get(reason.subject)
    if reason.evidence["baseline"] or (entry and reason.evidence["check"] in entry.checks):
        return ""
    command = f"cleargate baseline {candidate.suite.argument} --new"
    return f"If production fails it too, record that: {command}"


def _open_blocks(candidate: Candidate) -> list[Block]:
    """Those on the candidate's behaviour that no deployment has overridden or ended."""
    plan, store = candidate.plan, candidate.suite.store
    blocks = store.all(BLOCKS, Block)
    for run in runs(store):
        if not run.fingerprints.behaviour:
            mine = [
                one for one in plan.deployments if one.is_of(run.prompt_version, run.fingerprints)
            ]
            before = [one for one in plan.deployments if one.deployed_at < run.started_at]
            # Deployments of that age do not list what had ended.
            settled = any(one.deployed_at > run.started_at for one in mine)
            if not settled and (
                block := block_in_old_run(run, bool(before) and before[-1] in mine)
            ):
                blocks.append(block)
    closed = {id for one in plan.deployments for id in one.overridden_runs}
    closed |= {block.run_id for one in plan.deployments for block in one.ended_blocks}
    return sorted(
        (one for one in blocks if one.run_id not in closed and _is_against(one, candidate)),
        key=lambda block: block.run_id,
        reverse=True,
    )


def _is_against(block: Block, candidate: Candidate) -> bool:
    """Listing more or fewer `version_files` changes nothing that answers; swapping them may."""
    current = candidate.plan.current
    changes = current.behaviour_changes(block.identity, block.version)
    listed = {name for name in changes if name.startswith("version_files.")}
    added, dropped = (
        listed - block.identity.behaviour.keys(),
        listed - current.base.behaviour.keys(),
    )
    return set(changes) in (added, dropped)


def _model_caused(failure: Failure) -> bool:
    """Control draws showed it; or the baseline's own version fell, by more than chance gives."""
    evidence = failure.reason.evidence
    if evidence.get("cause") != "MODEL":
        return False
    chance = chance_of_fall(Count(*evidence["baseline"]), Count(*evidence["now"]))
    return Count(*evidence["control"]).draws > 0 or chance <= _NOISE


@dataclass(frozen=True)
class _Review:
    """One block, beside today's suite and the candidate's newest run."""

    block: Block
    candidate: Candidate

    def end_of(self, failure: Failure) -> EndCause | None:
        if self._recovered(failure):
            return "recovered"
        if self._accepted(failure):
            return "accepted"
        if failure.reason.kind not in OF_FIXTURE:
            return None
        if failure.reason.kind == "contract_violation" and self._violations_as_in_baseline:
            return "known"
        fixture = self._by_fingerprint.get(failure.fingerprint)
        if fixture and (cause := self._shared_with_baseline(failure, fixture)):
            return cause
        judged_as_then = fixture and self._judging_changes <= {"fixtures", "gate"}
        return None if judged_as_then else self._corrected(failure)

    @cached_property
    def _by_fingerprint(self) -> dict[str | None, Fixture]:
        return {fixture.fingerprint: fixture for fixture in self.candidate.suite.fixtures}

    def _recovered(self, failure: Failure) -> bool:
        """An incident fails most draws. A critical check that fails now and then is no incident."""
        run, evidence = self.candidate.run, failure.reason.evidence
        if run.verdict is not Verdict.CLEAR or run.run_id < self.block.run_id:
            return False
        if self.block.was_live:
            return failure.reason.kind != "critical_failure" or not Count(*evidence["now"]).passing
        if self._baseline_fell_too(failure):
            return self._same_test_again
        if failure.reason.kind in _OF_RATES:
            return self._met_an_incident and self._same_test_again
        return _model_caused(failure) and self._holds_again(failure)

    def _baseline_fell_too(self, failure: Failure) -> bool:
        """Whether a run of the baseline's own version showed the same fall at about that time."""
        then, reason = self._run and self._run.baseline, failure.reason
        if not then or reason.kind not in ("regression", *SUITE_FALLS):
            return False
        return reason.evidence.get("cause") != "CHANGE" and any(
            (one.reason.kind, one.reason.subject) == (reason.kind, reason.subject)
            for other in self.candidate.suite.store.all(BLOCKS, Block)
            if abs(other.seen_at - self.block.seen_at) <= _SAME_INCIDENT
            if not other.identity.behaviour_changes(then.fingerprints)
            if other.identity.behaviour_changes(self.block.identity)
            for one in other.failures
        )

    @property
    def _met_an_incident(self) -> bool:
        """Scores have no control draws. They take their cause from the fixtures that fell."""
        failures = self.block.failures
        changed = any(one.reason.evidence.get("cause") == "CHANGE" for one in failures)
        return not changed and any(map(_model_caused, failures))

    @property
    def _same_test_again(self) -> bool:
        """Whether the newest run had the blocked run's baseline, fixtures, checks and settings."""
        then, now = self._run and self._run.baseline, self.candidate.run.baseline
        same_baseline = bool(then and now and then.run_id == now.run_id)
        return same_baseline and not self._judging_changes

    def _holds_again(self, failure: Failure) -> bool:
        """A run is also CLEAR once the check is removed, or its failure is accepted."""
        run, name = self.candidate.run, failure.reason.evidence["check"]
        if self._same_test_again:
            return True
        return self.block.identity.checks.get(name) == run.fingerprints.checks.get(name) and any(
            one.fingerprint == failure.fingerprint and one.checks[name].now.passing
            for one in run.fixtures
            if name in one.checks
        )

    def _accepted(self, failure: Failure) -> bool:
        """`--accept` bears no name, so it ends only what recording a baseline found."""
        baseline, block = self.candidate.plan.baseline, self.block
        if block.kind != "baseline" or failure.reason.kind in (
            "critical_failure",
            "contract_violation",
        ):
            return False
        return bool(baseline) and any(
            one.version == block.version and one.at >= block.seen_at
            for one in (baseline.accepted if baseline else ())
        )

    def _shared_with_baseline(self, failure: Failure, fixture: Fixture) -> EndCause | None:
        """The live version's baseline may show that it fails too. With nothing deployed any
        baseline may, but only for a check that had no counts then."""
        plan, run, evidence = self.candidate.plan, self.candidate.run, failure.reason.evidence
        if failure.reason.kind != "regression" or run.baseline is None:
            return None
        was_new = evidence["baseline"] is None
        if not (
            plan.live.is_of(run.baseline.prompt_version, run.baseline.fingerprints)
            if plan.live
            else was_new
        ):
            return None
        check = next(one for one in run.fixtures if one.id == fixture.id).checks.get(
            evidence["check"]
        )
        if check is None or check.baseline is None or check.fell:
            return None
        base, entry = check.baseline, plan.gate.entries.get(fixture.id)
        if evidence["rule"] and entry:
            base = rule_count(
                entry.broken_rules.get(evidence["check"], {}), evidence["rule"], base.draws
            )
        if not base.passing:
            return "known"
        by_chance = chance_of_fall(base, Count(*evidence["now"])) > _NOISE
        return "noise" if was_new and by_chance and plan.gate.draws == "auto" else None

    @cached_property
    def _violations_as_in_baseline(self) -> bool:
        """The live version (with none, the baseline's) breaks the contract about as often, and the
        suite now allows for that."""
        plan, then = self.candidate.plan, self._run
        if not (then and plan.gate.spec.contract_allowance):
            return False
        if plan.live and not plan.baseline_is_live:
            return False
        draws = sum(entry.draws for entry in plan.gate.entries.values())
        before = Count(draws - sum(one.violations for one in plan.gate.entries.values()), draws)
        draws = sum(one.draws for one in then.fixtures)
        broke = [
            one.reason for one in self.block.failures if one.reason.kind == "contract_violation"
        ]
        now = Count(draws - sum(one.evidence["count"] for one in broke), draws)
        return before.passes < before.draws and chance_of_fall(before, now) > _NOISE

    @cached_property
    def _run(self) -> Run | None:
        return self.candidate.suite.store.get("runs", self.block.run_id, Run)

    @cached_property
    def _judging_changes(self) -> set[str]:
        then = self.block.identity
        return set(self.candidate.plan.current.beside(then).judging_changes(then))

    def _corrected(self, failure: Failure) -> EndCause | None:
        """The failed answers are judged again: an edit that leaves them wrong ends nothing."""
        plan, evidence = self.candidate.plan, failure.reason.evidence
        stored, name = self._answers.get(failure.reason.subject), evidence.get("check")
        if stored is None:
            return None
        # A check that the baseline passed cannot be ended by taking it out.
        was_new = not self._had_entry(failure)
        fixtures = [one for one in plan.suite.fixtures if stored.is_for(one)]
        fixtures = [one for one in fixtures if name is None or name in one.gating]
        if not fixtures:
            return "removed" if was_new else None
        if plan.suite.spec.target.is_application and any(one.rejected for one in fixtures):
            return None  # no longer sending an input does not change what the application answers
        if name == PIN:
            others = [f for f in self.block.failures if f.fingerprint == failure.fingerprint]
            return "corrected" if len(others) > 1 else None  # a wrong path also leaves the pin
        with plan.current.project.running(checks=True):
            draws = [
                plan.grader.judge(fixture, number, answer)
                for fixture in fixtures
                for number, answer in stored.answers.items()
            ]
        held = [
            bool(draw.holds(name)) if name else not (draw.violation or draw.error) for draw in draws
        ]
        if failure.reason.kind != "regression":
            return "corrected" if all(held) else None
        now, then = Count.of(held), Count(*evidence["now"])
        return "corrected" if now.rate > then.rate and 4 * now.passes >= 3 * now.draws else None

    def _had_entry(self, failure: Failure) -> bool:
        evidence = failure.reason.evidence
        if "baseline" in evidence:
            return evidence["baseline"] is not None
        run = self._run
        return run is None or any(
            one.baseline for one in run.fixtures if one.id == failure.reason.subject
        )

    @cached_property
    def _answers(self) -> dict[str, StoredAnswers]:
        try:
            return load_answers(self.candidate.suite.store, self.block.run_id)
        except InputError:  # with its draws lost, nothing can show that the block was wrong
            return {}
