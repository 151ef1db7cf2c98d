"""More evidence on the baseline's version: running it again, and what its later runs showed."""

from dataclasses import dataclass, replace
from typing import Any

from cleargate.errors import CleargateError
from cleargate.gate.rules import (
    DEEP_BASELINE_DRAWS,
    SHALLOW_BASELINE_DRAWS,
    TESTABLE_DRAWS,
    Drawn,
    Gate,
)
from cleargate.gate.sequential import LOOKS
from cleargate.model.baseline import Baseline, Count
from cleargate.model.identity import Identity
from cleargate.model.record import Record
from cleargate.runs.identity import identify
from cleargate.suite.fixture import Fixture
from cleargate.suite.load import Suite
from cleargate.targets.kinds import make_target
from cleargate.targets.protocol import Target

KIND = "evidence"
_LATER_RUNS = 4
"""Only the first few runs deepen a baseline, so that a slow decline never becomes the norm."""


@dataclass(frozen=True, repr=False)
class Control:
    """The baseline's version, ready to answer."""

    target: Target[Any]
    fixtures: dict[str, Fixture]

    def request(self, id: str) -> Any:
        return self.target.prepare(self.fixtures[id])


def baseline_draws(suite: Suite) -> int:
    """A prompt can be run again beside its successor. Code cannot, once it has been edited."""
    target = suite.spec.target
    is_prompt = target.model and not (target.tools or target.mcp or target.chain)
    return SHALLOW_BASELINE_DRAWS if is_prompt else DEEP_BASELINE_DRAWS


def control_of(suite: Suite, baseline: Baseline, fixtures: dict[str, Fixture]) -> Control | None:
    """None unless the old prompt, model and parameters give exactly what was baselined."""
    then, target = baseline.fingerprints, suite.spec.target
    if not (target.model and then.model):
        return None
    params = {name: one for name, one in then.params.items() if not name.startswith("settings.")}
    old = {"prompt": baseline.prompt_version, "model": then.model, "params": params}
    if then.model != target.model:
        old["price"] = None
    spec = suite.spec.model_copy(update={"target": target.model_copy(update=old)})
    suite = replace(suite, spec=spec)
    try:
        control = make_target(suite)
        today = identify(suite, control.setup).beside(then)
    except CleargateError:  # such as a prompt file that was deleted
        return None
    if today.behaviour_changes(then) or today.location_changes(then):
        return None
    return Control(control, fixtures)


class Evidence(Record):
    """The first draws of a CLEAR run of the baseline's version. Every fixture got those."""

    checks: dict[str, str]
    """The suite's own checks at the time, as in an identity."""
    counts: dict[str, dict[str, Count]]
    """By the fingerprint of the fixture, then by check."""


def later_counts(
    suite: Suite, baseline: Baseline, fixtures: list[Fixture], now: Identity
) -> dict[str, dict[str, Count]]:
    """By fixture and check, what the runs since a shallow baseline add to it."""
    found: dict[str, dict[str, Count]] = {}
    for name in _names(suite, baseline)[:_LATER_RUNS]:
        if (evidence := suite.store.get(KIND, name, Evidence)) is None:
            continue
        for fixture in fixtures:
            for check, count in evidence.counts.get(fixture.fingerprint, {}).items():
                if evidence.checks.get(check) == now.checks.get(check):
                    counts = found.setdefault(fixture.id, {})
                    counts[check] = counts.get(check, Count(0, 0)) + count
    return found


def keep_evidence(
    suite: Suite, baseline: Baseline, run_id: str, now: Identity, gate: Gate, drawn: Drawn
) -> None:
    if not _is_shallow(baseline) or len(_names(suite, baseline)) >= _LATER_RUNS:
        return
    counts = {
        fixture.fingerprint: {
            check: Count.of(draw.holds(check) for draw in drawn[fixture.id][: LOOKS[0]])
            for check in gate.tested[fixture.id]
        }
        for fixture in gate.fixtures
        if gate.tested[fixture.id]
    }
    if counts:
        evidence = Evidence(checks=now.checks, counts=counts)
        suite.store.put(KIND, f"{baseline.run_id}_{run_id}", evidence)


def _is_shallow(baseline: Baseline) -> bool:
    draws = (entry.draws for entry in baseline.fixtures.values())
    return any(TESTABLE_DRAWS <= count < DEEP_BASELINE_DRAWS for count in draws)


def _names(suite: Suite, baseline: Baseline) -> list[str]:
    names = suite.store.names(KIND) if _is_shallow(baseline) else []
    return [name for name in names if name.startswith(f"{baseline.run_id}_")]
