"""The version that asks to ship, and the run that its deploy rests on."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path

from cleargate.errors import Refusal
from cleargate.gate.result import Verdict
from cleargate.model.baseline import Baseline
from cleargate.model.identity import in_words
from cleargate.model.release import Deployment
from cleargate.runs.notes import baseline_not_live
from cleargate.runs.options import Options
from cleargate.runs.plan import Plan, plan_run
from cleargate.runs.run import CLOCK_SKEW, Run, runs
from cleargate.store import open_store
from cleargate.store.deployments import BLOCKS, DEPLOYMENTS
from cleargate.suite.load import Suite

UNVERSIONED = "unversioned-"
DAYS = 7
"""How long a run can authorise a deploy."""
_MAY_BE_KEYS = ("headers", "query", "settings", "mcp", "http", "url")


@dataclass(frozen=True)
class Candidate:
    """A version as its files are today."""

    plan: Plan

    @property
    def suite(self) -> Suite:
        return self.plan.suite

    @cached_property
    def version(self) -> str:
        """Its name in deployments and events. Code with no name gets one from its behaviour."""
        plan = self.plan
        if plan.version:
            return plan.version
        for earlier in reversed(plan.deployments):
            if earlier.version.startswith(UNVERSIONED) and plan.is_deployed_as(earlier):
                return earlier.version
        run = next(self.own_runs(), None)
        return UNVERSIONED + (run.fingerprints if run else plan.current.identity).key[:8]

    @property
    def subject(self) -> str:
        return f"{self.suite.name} {self.version}"

    def command(self, verb: str) -> str:
        named = self.plan.version and (not self.suite.prompt_path or "prompt" in self.suite.changed)
        prompt = f" --prompt {shlex.quote(str(self.plan.version))}" if named else ""
        return f"cleargate {verb} {self.suite.argument}{prompt}"

    def own_runs(self) -> Iterator[Run]:
        """The stored runs of this behaviour, under any name, newest first."""
        current = self.plan.current
        return (
            run
            for run in runs(self.suite.store)
            if not current.behaviour_changes(run.fingerprints, run.prompt_version)
        )

    @property
    def last_rollback(self) -> Deployment | None:
        """The rollback that took this version out of production, unless it has been live since."""
        for one in reversed(self.plan.deployments):
            if one.version == self.version:
                return None
            if one.rollback and one.rollback.replaced == self.version:
                return one
        return None

    def _named_runs(self) -> Iterator[Run]:
        stored = runs(self.suite.store)
        return (r for r in stored if r.kind == "run" and r.prompt_version == self.plan.version)

    @cached_property
    def usable_run(self) -> Run | None:
        """The newest run that a deploy can rest on. Refuses a baseline that no run could use."""
        baseline = self._sound_baseline()
        return next((run for run in self._named_runs() if not self._objection(run, baseline)), None)

    @cached_property
    def run(self) -> Run:
        """The usable run. Refuses what no override can waive."""
        if self.usable_run:
            return self.usable_run
        baseline = self._sound_baseline()
        nearest = min(self._named_runs(), key=lambda run: bool(run.cannot_ship), default=None)
        found, fix = "The store has no run of it.", f"Make one: {self.command('run')}"
        if nearest:
            found = f"Run {nearest.run_id} does not count: {self._objection(nearest, baseline)}."
            changes = self.plan.current.behaviour_changes(nearest.fingerprints)
            if self.suite.variables and any(one.startswith(_MAY_BE_KEYS) for one in changes):
                fix += (
                    "\nIf only a key was rotated, list its variable under `secrets` in the suite."
                )
        cause = f"{self.subject} needs a full CLEAR run from the last {DAYS} days. {found}"
        raise Refusal(cause, fix)

    def _objection(self, run: Run, baseline: Baseline) -> str | None:
        plan, now = self.plan, datetime.now(UTC)
        if run.cannot_ship:
            return "; ".join(run.cannot_ship)
        if changes := plan.current.changes(run.fingerprints):
            return f"{in_words(changes)} changed since that run"
        if now - run.started_at > timedelta(days=DAYS):
            return f"it was made on {run.started_at:%Y-%m-%d}, over {DAYS} days ago"
        if run.started_at - now > CLOCK_SKEW:
            return f"it is dated {run.started_at:%Y-%m-%d %H:%M} UTC, so a clock is wrong"
        if run.verdict is Verdict.INCOMPLETE:
            return "it is INCOMPLETE"
        then, live = run.baseline, plan.live
        if then is None:
            return "it was made with no baseline"
        if then.digest == baseline.digest():
            return None
        # The candidate may be baselined between its run and its deploy.
        recorded_since = baseline.run_id > run.run_id and plan.is_baselined
        held_to_live = live is None or live.is_of(then.prompt_version, then.fingerprints)
        if recorded_since and (held_to_live or (live and live.run_id == run.run_id)):
            return None
        return "the baseline changed since"

    def _sound_baseline(self) -> Baseline:
        plan, suite, live = self.plan, self.suite, self.plan.live
        if plan.baseline is None:
            fix = f"Record what production runs: cleargate baseline {suite.argument}"
            if live:
                fix += "\nIf the suite had a baseline, restore that file instead."
            raise Refusal("there is no baseline to compare this version with.", fix)
        if live is None:
            self._require_own_records(plan.baseline)
            return plan.baseline
        if not plan.baseline_protects_live:
            fix = f"{self.record_live}\nThen run again."
            if not plan.version or plan.version == live.version:
                fix = f"Record this version's baseline, then run again: {self.command('baseline')}"
            raise Refusal(baseline_not_live(plan), fix, suite.baseline_path)
        if not plan.baseline_is_live and self._started_afresh(plan.baseline):
            cause = (
                f"this baseline of {self.version} was recorded from nothing, so it was never "
                f"compared with {live.version}, which is live."
            )
            fix = f"Restore the file from git, or go back to {live.version}. {self.record_live}"
            raise Refusal(cause, fix, suite.baseline_path)
        return plan.baseline

    @property
    def record_live(self) -> str:
        """Advice on how to get a baseline of the live version."""
        live = self.plan.live
        assert live
        command = f"cleargate baseline {self.suite.argument}"
        if not live.version.startswith(UNVERSIONED):
            command += f" --prompt {shlex.quote(live.version)}"
        return f"Record its baseline, with the code and settings that it shipped with: {command}"

    def _started_afresh(self, baseline: Baseline) -> bool:
        """Whether the file was deleted and recorded again since the live version shipped."""
        live, shipped = self.plan.live, self.plan.deployments
        assert live
        if any(self.plan.is_deployed_as(one) for one in shipped):  # a rollback
            return False
        if live.fingerprints and live.fingerprints.behaviour:
            return baseline.origin != live.baseline_origin and not self._follows_live(baseline)
        if live.baseline_version is None or live.prompt_sha256 is None:
            return False
        return not {live.version, live.baseline_version} & set(baseline.versions)

    def _follows_live(self, baseline: Baseline) -> bool:
        """Whether the file's first recording was of the live version."""
        live, first = self.plan.live, (baseline.origin or "").rpartition("/")[2]
        run = self.suite.store.get("runs", first, Run)
        return bool(live and run and live.is_of(run.prompt_version, run.fingerprints))

    def _require_own_records(self, baseline: Baseline) -> None:
        """The store is kept by the suite's name, so a renamed suite would lose its blocks."""
        suite, old_name = self.suite, (baseline.origin or "").rpartition("/")[0]
        if old_name in ("", suite.name):
            return
        old = open_store(suite.folder, old_name, suite.environment)
        if old.names(DEPLOYMENTS) or old.names(BLOCKS):
            raise Refusal(
                f"this suite was named {old_name!r}, and its records are under that name.",
                f"Move the files of that folder into {suite.name!r}. If this is a new suite, "
                "delete its baseline and record a new one.",
                str(old.blobs),
            )


def load_candidate(suite: str | Path, prompt: str | None) -> Candidate:
    """Refuses what a run would refuse: a reused name, or a stale baseline. Calls nothing."""
    return Candidate(plan_run(suite, Options(prompt=prompt)))
