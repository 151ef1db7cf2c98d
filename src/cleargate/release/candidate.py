"""The version that asks to ship, and the run that its deploy rests on."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path

from cleargate.gate.result import Verdict
from cleargate.ledger import Ledger, kinds
from cleargate.ledger.snapshot import CLOCK_SKEW, RunOutline
from cleargate.model.fall import are_all_from_best
from cleargate.model.identity import in_words
from cleargate.model.release import UNVERSIONED, Deployment
from cleargate.model.value import value_class
from cleargate.runs.options import Options
from cleargate.runs.plan import Plan, plan_run
from cleargate.runs.run import Run
from cleargate.suite.load import Suite

DAYS = 7
"""How long a run can authorise a deploy."""


@value_class
class Candidate:
    """A version as its files are today, beside the ledger at one moment."""

    plan: Plan
    new_run: Run | None = None
    """A stored run that is at hand, and need not be read again."""

    @classmethod
    def after(cls, run: Run, plan: Plan) -> "Candidate":
        """Returns the version that has just been run, with the ledger as it now is."""
        return cls(replace(plan, ledger=Ledger(plan.suite.store, run.outline)), run)

    @property
    def suite(self) -> Suite:
        return self.plan.suite

    @property
    def ledger(self) -> Ledger:
        return self.plan.ledger

    @cached_property
    def version(self) -> str:
        """Its name in deployments and events. Code with no name gets one from its behaviour."""
        plan = self.plan
        if plan.version:
            return plan.version
        for earlier in reversed(self.ledger.deployments):
            if earlier.version.startswith(UNVERSIONED) and plan.is_deployed_as(earlier):
                return earlier.version
        for run in self.ledger.runs:
            if not plan.current.behaviour_changes(run.fingerprints, run.prompt_version):
                return UNVERSIONED + run.fingerprints.key[:8]
        return UNVERSIONED + plan.current.identity.key[:8]

    @property
    def subject(self) -> str:
        return f"{self.suite.name} {self.version}"

    def command(self, verb: str) -> str:
        suite, version = self.suite, self.plan.version
        command = f"cleargate {verb} {suite.argument}"
        if version and (not suite.prompt_path or "prompt" in suite.changed):
            command += f" --prompt {shlex.quote(str(version))}"
        return command

    @property
    def has_own_baseline(self) -> bool:
        """Whether the baseline file is of this behaviour, under this name."""
        plan, baseline = self.plan, self.plan.baseline
        return bool(baseline and plan.is_baselined and baseline.prompt_version == plan.version)

    @property
    def last_rollback(self) -> Deployment | None:
        """The rollback that took this version out of production, unless it has been live since."""
        later = None
        for deployment in reversed(self.ledger.deployments):
            if deployment.version == self.version:
                if self.plan.is_deployed_as(deployment):
                    return later if later and later.rollback else None
            elif deployment.rollback and deployment.rollback.replaced == self.version:
                return deployment
            later = deployment
        return None

    def stored_run(self, run_id: str) -> Run | None:
        if self.new_run and self.new_run.run_id == run_id:
            return self.new_run
        return self.suite.store.get(kinds.RUNS, run_id, Run)

    def named_runs(self) -> Iterator[RunOutline]:
        """Yields the runs of this version's name, newest first."""
        for run in self.ledger.runs:
            if run.kind == "run" and run.prompt_version == self.plan.version:
                yield run

    @cached_property
    def usable_run(self) -> Run | None:
        """The newest run that a deploy can rest on."""
        usable = (run for run in self.named_runs() if not self.objection(run))
        newest = next(usable, None)
        return self.stored_run(newest.run_id) if newest else None

    @property
    def run(self) -> Run:
        """The usable run, once `may_ship` has found that there is one."""
        assert self.usable_run
        return self.usable_run

    @cached_property
    def uncompared_run(self) -> Run | None:
        """The newest run, if it had gaps, and nothing has changed since that could close them."""
        newest = next(self.named_runs(), None)
        if not (newest and newest.cannot_ship and newest.baseline):
            return None
        if newest.baseline.digest != self.plan.selection.baseline_digest:
            return None
        if self.plan.current.changes(newest.fingerprints):
            return None
        run = self.stored_run(newest.run_id)
        return run if run and run.uncompared else None

    def objection(self, run: RunOutline) -> str | None:
        """Returns why a deploy cannot rest on the run."""
        age = datetime.now(UTC) - run.started_at
        if run.cannot_ship:
            return "; ".join(run.cannot_ship)
        if age > timedelta(days=DAYS):
            return f"it was made on {run.started_at:%Y-%m-%d}, over {DAYS} days ago"
        if changes := self.plan.current.changes(run.fingerprints):
            return f"{in_words(changes)} changed since that run"
        if -age > CLOCK_SKEW:
            return f"it is dated {run.started_at:%Y-%m-%d %H:%M} UTC, so a clock is wrong"
        if run.verdict is Verdict.INCOMPLETE:
            return "it is INCOMPLETE"
        if run.baseline is None:
            return "it was made with no baseline"
        is_todays = run.baseline.digest == self.plan.selection.baseline_digest
        if is_todays or self._was_baselined_after(run):
            return None
        return "the baseline changed since"

    def _was_baselined_after(self, run: RunOutline) -> bool:
        """Whether the candidate got its own baseline after a run against the live version. It may
        do so before its deploy, and that run still counts."""
        plan, live, then = self.plan, self.plan.live, run.baseline
        if not (then and plan.baseline and plan.baseline.run_id > run.run_id and plan.is_baselined):
            return False
        held_to_live = live is None or live.is_of(then.prompt_version, then.fingerprints)
        if not (held_to_live or (live and live.run_id == run.run_id)):
            return False
        # That baseline may have lowered the best level, which is all that blocked.
        blocked = self.stored_run(run.run_id) if run.verdict is Verdict.BLOCKED else None
        return not (blocked and are_all_from_best(blocked.falls))


def load_candidate(suite: str | Path, prompt: str | None) -> Candidate:
    """Calls no model, but refuses what a run would: a reused name, or a stale baseline."""
    return Candidate(plan_run(suite, Options(prompt=prompt)))
