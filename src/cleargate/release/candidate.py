"""The version that asks to ship, as its files are today."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from cleargate.model.fingerprint import fingerprint
from cleargate.model.identity import Identity
from cleargate.runs.options import Options
from cleargate.runs.plan import Plan, build_prompts, load_fixtures
from cleargate.suite.load import Suite

UNVERSIONED = "unversioned-"


@dataclass(frozen=True)
class Candidate:
    plan: Plan

    @property
    def suite(self) -> Suite:
        return self.plan.suite

    @property
    def fingerprints(self) -> Identity:
        return self.plan.fingerprints

    @property
    def named(self) -> str | None:
        """The version as runs and baselines know it."""
        return self.plan.target.identity.version

    @property
    def version(self) -> str:
        """The version as deployments and events know it."""
        return self.named or UNVERSIONED + behaviour(self.fingerprints)[:8]

    @property
    def subject(self) -> str:
        return f"{self.suite.name} {self.version}"

    def command(self, verb: str) -> str:
        prompt = f" --prompt {shlex.quote(self.named)}" if self.named else ""
        return f"cleargate {verb} {self.suite.argument}{prompt}"


def load_candidate(suite: str | Path, prompt: str | None) -> Candidate:
    """Refuses what a run would refuse: a reused name, or a stale baseline. Calls nothing."""
    return Candidate(build_prompts(load_fixtures(suite, Options(prompt=prompt))))


def behaviour(of: Identity) -> str:
    """What answers. A model's address is left out, as it differs from machine to machine."""
    return fingerprint([of.prompt, of.model, of.params, None if of.model else of.target])
