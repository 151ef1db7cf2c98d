"""Makes the baseline's version ready to answer again."""

from dataclasses import dataclass, replace
from typing import Any

from cleargate.errors import CleargateError
from cleargate.gate.rules import DEEP_BASELINE_DRAWS, SHALLOW_BASELINE_DRAWS
from cleargate.model.baseline import Baseline
from cleargate.runs.identity import identify
from cleargate.suite.fixture import Fixture
from cleargate.suite.load import Suite
from cleargate.targets.kinds import make_target
from cleargate.targets.protocol import Target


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
