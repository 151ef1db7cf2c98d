"""Which blocks still stand against a candidate, and why the others have ended.

No setting is asked here. A failure ends only on evidence: see `EndCause`.
"""

from collections import Counter, defaultdict
from datetime import timedelta
from functools import cached_property

from cleargate.errors import InputError
from cleargate.gate.entries import rule_count
from cleargate.gate.result import FixtureResult, Verdict
from cleargate.gate.stats import p_value_of_fall
from cleargate.model.baseline import Acceptance, Count
from cleargate.model.fall import Fall, Tries, are_all_from_best, cause_of_all, is_the_models
from cleargate.model.note import Step
from cleargate.model.release import Block, EndCause, EndedBlock, Failure
from cleargate.model.subject import Subject
from cleargate.model.value import value_class
from cleargate.release.against_live import unshared_failures
from cleargate.release.candidate import Candidate
from cleargate.release.ended_falls import has_vanished
from cleargate.release.open_blocks import faults_of_version, open_blocks, other_versions_baseline
from cleargate.runs.checkout import step_to_live_baseline
from cleargate.runs.next_step import to_lower_best_level
from cleargate.runs.run import Run
from cleargate.runs.stored_draws import StoredAnswers, input_key, load_answers
from cleargate.suite.fixture import PIN, Fixture

_SAME_INCIDENT = timedelta(hours=12)
_NOISE = 0.01
"""A fall that chance gives more often than this is not established."""

CAUSES: dict[EndCause, str] = {
    "known": "the baseline fails it too",
    "noise": "the baseline has since shown that it was within chance",
    "corrected": "the suite was corrected, and the same answers pass now",
    "removed": "its new fixture was changed or removed",
    "accepted": "the baseline accepted the fall",
    "recovered": "a sound version failed then too, and this one passes: the cause lay outside it",
}


@value_class
class StandingBlock:
    """What only an override gets past."""

    run_id: str
    text: str
    version: str | None
    step: Step | None = None
    """A way to end it with no override."""


def review_blocks(candidate: Candidate) -> tuple[list[StandingBlock], list[EndedBlock]]:
    """Returns what stands, newest first, and the blocks that a deploy would record as ended."""
    run = candidate.run
    standing, ended = [], []
    if run.verdict is Verdict.BLOCKED:
        step = _advice(candidate, run.falls[0]) if run.falls else None
        if _is_live_with_newer_baseline(candidate):
            step = Step("Its baseline is newer than that run. Run again:", candidate.command("run"))
        elif is_the_models(run.falls):
            step = Step("Check the model's provider, then run it again:", candidate.command("run"))
        elif are_all_from_best(run.falls):
            step = to_lower_best_level(candidate.command("baseline"))
        standing.append(StandingBlock(run.run_id, run.reasons[0], run.prompt_version, step))
    for block in open_blocks(candidate):
        if block.run_id == run.run_id:
            continue
        outcome = _outcome(block, candidate)
        if isinstance(outcome, StandingBlock):
            standing.append(outcome)
        else:
            ended.append(outcome)
    if not standing:
        for text in unshared_failures(candidate):
            step = step_to_live_baseline(candidate.plan)
            standing.append(StandingBlock(run.run_id, text, run.prompt_version, step))
    return standing, ended


def _outcome(block: Block, candidate: Candidate) -> StandingBlock | EndedBlock:
    """Returns the block as standing on its first failure that has not ended, or else as ended."""
    review = _Review(block, candidate)
    causes: dict[EndCause, None] = {}
    # What the change caused is the likeliest to stand, and the most worth naming.
    failures = zip(block.failures, review.falls, strict=True)
    for failure, fall in sorted(failures, key=lambda pair: pair[1].cause != "CHANGE"):
        cause = review.end_of(failure, fall)
        if cause is None:
            step = _advice(candidate, fall)
            if candidate.run.run_id < block.run_id and (block.was_live or fall.cause == "MODEL"):
                step = Step("A later CLEAR run can end that:", candidate.command("run"))
            return StandingBlock(block.run_id, failure.text, block.version, step)
        causes[cause] = None
    return EndedBlock(block.run_id, tuple(causes))


def _is_live_with_newer_baseline(candidate: Candidate) -> bool:
    """Whether the live version was baselined after its run. Its next CLEAR run ends its block."""
    plan = candidate.plan
    is_newer = plan.baseline is not None and plan.baseline.run_id > candidate.run.run_id
    return is_newer and plan.is_deployed_as(plan.live)


def _advice(candidate: Candidate, fall: Fall) -> Step | None:
    """Returns how to show that production fails in the same way, if the baseline could not tell."""
    plan = candidate.plan
    if not fall.compares:
        return None
    if plan.live and not plan.baseline_is_live:  # so control draws were not the live version's
        step = step_to_live_baseline(plan)
        return Step(f"The live version may fail it too. {step.text}", step.command)
    if fall.cause == "CHANGE":
        return None
    entry = plan.gate.entries.get(fall.subject.name)
    if not fall.is_regression or fall.is_worse or (entry and fall.subject.check in entry.checks):
        return None
    command = f"cleargate baseline {candidate.suite.argument} --new"
    return Step("If production fails it too, record that:", command)


def _model_caused(fall: Fall) -> bool:
    """Whether the model is shown to be the cause: by control draws, or because the baseline's own
    version fell by more than chance gives."""
    if fall.cause != "MODEL":
        return False
    p_value = fall.p_value
    if fall.tries and fall.tries.baseline:
        p_value = p_value_of_fall(fall.tries.baseline, fall.tries.now)
    return fall.control_draws > 0 or (p_value is not None and p_value <= _NOISE)


@value_class
class _Review:
    """One block, beside today's suite and the candidate's newest run.

    A block may list thousands of failures, so whatever they share is worked out once.
    """

    block: Block
    candidate: Candidate

    @cached_property
    def falls(self) -> list[Fall]:
        return [Fall.of(failure.reason) for failure in self.block.failures]

    def end_of(self, failure: Failure, fall: Fall) -> EndCause | None:
        """Returns why one of the block's failures has ended, or None if it stands."""
        if self._recovered(failure, fall):
            return "recovered"
        if self._is_accepted(fall):
            return "accepted"
        if fall.tries is None:
            return self._end_of_group(fall)
        if fall.basis == "contract" and self._violations_as_in_baseline:
            return "known"
        result = self._results.get(failure.fingerprint)
        if result:
            if cause := self._shared_with_baseline(fall, fall.tries, result):
                return cause
            if self._judging_changes <= {"fixtures", "gate"}:  # it is judged as it was then
                return None
        return self._corrected(failure, fall, fall.tries)

    @cached_property
    def _results(self) -> dict[str | None, FixtureResult]:
        """The newest run's results, by the fingerprint of their fixture."""
        return {result.fingerprint: result for result in self.candidate.run.fixtures}

    def _recovered(self, failure: Failure, fall: Fall) -> bool:
        """Whether the failure was part of an incident that a later CLEAR run shows to be over.

        An incident fails most draws. A critical check that fails now and then is no incident.
        """
        run = self.candidate.run
        if run.verdict is not Verdict.CLEAR or run.run_id < self.block.run_id:
            return False
        if self.block.was_live:
            return not (fall.basis == "critical" and fall.tries and fall.tries.now.passing)
        if fall.cause == "CHANGE" or fall.subject in self._faults_of_baseline_version:
            return False
        if fall.compares and self._baseline_version_fell_too(fall):
            return self._same_test_again
        if fall.tries:
            return _model_caused(fall) and self._holds_again(failure, fall)
        is_rate = fall.compares or fall.basis == "floor"
        return is_rate and self._met_an_incident and self._group_tested_again(fall.subject)

    @cached_property
    def _faults_of_baseline_version(self) -> set[Subject]:
        """What the baseline's version fails by its own fault, and so shows no incident."""
        then = other_versions_baseline(self.block, self._blocked_run)
        return faults_of_version(then, self.candidate)

    def _baseline_version_fell_too(self, fall: Fall) -> bool:
        """Whether the baseline's version had the same fall, on most of the same cases."""
        cases = self._falls_of_baseline_version.get((fall.kind, fall.subject))
        return cases is not None and 2 * len(cases.intersection(fall.cases)) >= len(fall.cases)

    @cached_property
    def _falls_of_baseline_version(self) -> dict[tuple[str, Subject], set[str]]:
        """What fell in runs of the baseline's own version just after the block, with the cases.

        An earlier fall shows nothing, because its incident may have been over by the blocked run.
        A full CLEAR run of any version is where an incident ends.
        """
        then, ledger = other_versions_baseline(self.block, self._blocked_run), self.candidate.ledger
        if then is None:
            return {}
        latest = self.block.seen_at + _SAME_INCIDENT
        later = [
            run
            for run in ledger.runs
            if run.run_id > self.block.run_id and run.started_at <= latest
        ]
        clear = [run.run_id for run in later if run.is_full and run.verdict is Verdict.CLEAR]
        end = min(clear, default="~")  # which sorts after every id
        during = {
            run.run_id
            for run in later
            if run.run_id < end and not run.fingerprints.behaviour_changes(then.fingerprints)
        }
        cases: dict[tuple[str, Subject], set[str]] = defaultdict(set)
        for other in ledger.blocks(lambda run: run.run_id in during):
            if other.run_id not in during:  # its run is lost
                continue
            for failure in other.failures:
                fall = Fall.of(failure.reason)
                cases[fall.kind, fall.subject].update(fall.cases)
        return cases

    @cached_property
    def _met_an_incident(self) -> bool:
        """Whether the model caused a fall here, and the change is not the block's cause. A group
        whose own cause is unknown takes it from whatever else fell."""
        return cause_of_all(self.falls) != "CHANGE" and any(map(_model_caused, self.falls))

    @cached_property
    def _same_baseline(self) -> bool:
        then = self._blocked_run.baseline if self._blocked_run else None
        now = self.candidate.run.baseline
        return bool(then and now and then.run_id == now.run_id)

    @property
    def _same_test_again(self) -> bool:
        """Whether the newest run had the blocked run's baseline, fixtures, checks and settings."""
        return self._same_baseline and not self._judging_changes

    def _is_unedited(self, check: str | None) -> bool:
        now = self.candidate.run.fingerprints
        return check is None or self.block.identity.checks.get(check) == now.checks.get(check)

    def _holds_again(self, failure: Failure, fall: Fall) -> bool:
        """Whether the check that failed now passes, unedited. A CLEAR run does not show that: it is
        also CLEAR once the check is removed, or its failure is accepted."""
        if self._same_test_again:
            return True
        name, result = fall.subject.check, self._results.get(failure.fingerprint)
        if not (result and name):
            return False
        check = result.checks.get(name)
        return bool(check and check.now.passing and self._is_unedited(name))

    def _group_tested_again(self, subject: Subject) -> bool:
        """Whether the newest run made the same test of a group. Cases may have joined it."""
        if not (self._blocked_run and self._same_baseline and self._is_unedited(subject.check)):
            return False
        if not self._judging_changes.isdisjoint({"gate", "contracts"}):
            return False
        for then in self._blocked_run.fixtures:
            if then.dataset == subject.dataset:
                now = self._results.get(then.fingerprint)
                if now is None or now.tags != then.tags:
                    return False
        return True

    def _is_accepted(self, fall: Fall) -> bool:
        """Whether `--accept` has ended the fall. It bears no name, so it ends only what recording a
        baseline found, and a fall from the best level, which is no fall from the live version."""
        if fall.from_best and fall.subject in self._accepted_subjects:
            return True
        is_limit = fall.basis in ("critical", "contract")
        return self.block.kind == "baseline" and bool(self._acceptances) and not is_limit

    @cached_property
    def _acceptances(self) -> list[Acceptance]:
        """The baseline's acceptances of the blocked version, since the block."""
        baseline, block = self.candidate.plan.baseline, self.block
        if baseline is None:
            return []
        return [
            acceptance
            for acceptance in baseline.accepted
            if acceptance.version == block.version and acceptance.at >= block.seen_at
        ]

    @cached_property
    def _accepted_subjects(self) -> set[Subject]:
        return {subject for acceptance in self._acceptances for subject in acceptance.subjects}

    @cached_property
    def _is_held_to_live(self) -> bool:
        live, against = self.candidate.plan.live, self.candidate.run.baseline
        return bool(live and against and live.is_of(against.prompt_version, against.fingerprints))

    def _end_of_group(self, fall: Fall) -> EndCause | None:
        """Returns why the fall of a group of cases has ended, if it has.

        The blocked answers are graded again, and compared with a baseline that can excuse them: the
        one of that run under a corrected suite, or a newer one of the live version.
        """
        plan, run = self.candidate.plan, self.candidate.run
        is_edited = bool(self._judging_changes - {"gate"})
        can_excuse = is_edited if self._same_baseline else self._is_held_to_live
        if not can_excuse:
            return None
        if fall.from_best and self._same_baseline:  # the edit may have dropped the best level
            return None
        if not has_vanished(fall, self._answers, plan, run):
            return None
        return "corrected" if is_edited else "known"

    def _shared_with_baseline(
        self, fall: Fall, tries: Tries, result: FixtureResult
    ) -> EndCause | None:
        """Returns "known" if the baseline fails the check too, or "noise" if the fall is chance.

        Only the live version's baseline may show that. With nothing deployed any baseline may, but
        only for a check that had no counts then.
        """
        plan, name = self.candidate.plan, fall.subject.check
        was_new = tries.baseline is None
        if not (fall.compares and name):
            return None
        can_excuse = self._is_held_to_live if plan.live else was_new
        if not can_excuse:
            return None
        check = result.checks.get(name)
        if check is None or check.baseline is None or check.fell:
            return None
        base, entry = check.baseline, plan.gate.entries.get(result.id)
        if entry and name in entry.best.checks and fall.from_best:
            base = entry.best.checks[name]
        elif entry and tries.rule:
            base = rule_count(entry.broken_rules.get(name, {}), tries.rule, base.draws)
        if not base.passing:
            return "known"
        by_chance = p_value_of_fall(base, tries.now) > _NOISE
        return "noise" if was_new and by_chance and plan.gate.draws == "auto" else None

    @cached_property
    def _violations_as_in_baseline(self) -> bool:
        """Whether the live version (with none, the baseline's) breaks the contract about as often,
        and the suite now allows for that."""
        plan, then = self.candidate.plan, self._blocked_run
        if not (then and plan.gate.spec.contract_allowance):
            return False
        if plan.live and not plan.baseline_is_live:
            return False
        entries = plan.gate.entries.values()
        baseline_draws = sum(entry.draws for entry in entries)
        before = Count(baseline_draws - sum(entry.violations for entry in entries), baseline_draws)
        counts = [fall.tries.now for fall in self.falls if fall.tries and fall.basis == "contract"]
        violations = sum(count.draws - count.passes for count in counts)
        draws = sum(result.draws for result in then.fixtures)
        now = Count(draws - violations, draws)
        return before.passes < before.draws and p_value_of_fall(before, now) > _NOISE

    @cached_property
    def _blocked_run(self) -> Run | None:
        return self.candidate.stored_run(self.block.run_id)

    @cached_property
    def _judging_changes(self) -> set[str]:
        then = self.block.identity
        return set(self.candidate.plan.current.beside(then).judging_changes(then))

    def _corrected(self, failure: Failure, fall: Fall, tries: Tries) -> EndCause | None:
        """Returns "corrected" or "removed" if an edit of the suite has ended the failure.

        The failed answers are judged again: an edit that leaves them wrong ends nothing.
        """
        plan, name = self.candidate.plan, fall.subject.check
        stored = self._answers.get(fall.subject.name)
        if stored is None or stored.is_erased:
            return None
        with_input = self._by_input.get(stored.input_key, [])
        fixtures = [fixture for fixture in with_input if name is None or name in fixture.gating]
        if not fixtures:  # a check that the baseline passed cannot be ended by taking it out
            return None if self._had_entry(fall, tries) else "removed"
        if plan.suite.spec.target.is_application and any(case.rejected for case in fixtures):
            return None  # no longer sending an input does not change what the application answers
        if name == PIN:  # a wrong path also leaves the pin
            return "corrected" if self._failures_by_case[failure.fingerprint] > 1 else None
        with plan.current.project.running(checks=True):
            draws = [
                plan.grader.judge(fixture, number, answer)
                for fixture in fixtures
                for number, answer in stored.answers.items()
            ]
        if name:
            held = Count.of(bool(draw.holds(name)) for draw in draws)
        else:
            held = Count.of(not (draw.violation or draw.error) for draw in draws)
        if not fall.compares:
            return "corrected" if held.passes == held.draws else None
        is_better = held.rate > tries.now.rate and 4 * held.passes >= 3 * held.draws
        return "corrected" if is_better else None

    @cached_property
    def _by_input(self) -> dict[str, list[Fixture]]:
        fixtures = defaultdict(list)
        for fixture in self.candidate.suite.fixtures:
            fixtures[input_key(fixture)].append(fixture)
        return fixtures

    @cached_property
    def _failures_by_case(self) -> Counter[str | None]:
        return Counter(failure.fingerprint for failure in self.block.failures)

    def _had_entry(self, fall: Fall, tries: Tries) -> bool:
        """Whether the blocked run's baseline had counts for what failed, or may have had."""
        if tries.baseline or fall.subject.check:
            return tries.baseline is not None
        return self._blocked_run is None or fall.subject.name in self._had_baseline

    @cached_property
    def _had_baseline(self) -> set[str]:
        """The ids of the blocked run's cases that were in its baseline."""
        if self._blocked_run is None:
            return set()
        return {result.id for result in self._blocked_run.fixtures if result.baseline}

    @cached_property
    def _answers(self) -> dict[str, StoredAnswers]:
        try:
            return load_answers(self.candidate.suite.store, self.block.run_id)
        except InputError:  # with its draws lost, nothing can show that the block was wrong
            return {}
