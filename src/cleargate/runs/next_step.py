"""The command that a person should run after a verdict."""

import shlex

from cleargate.gate.result import Status, Verdict
from cleargate.gate.verdict import Decision
from cleargate.runs.plan import Plan

_MOST_IDS = 3


def next_step(plan: Plan, decision: Decision, can_ship: bool) -> str:
    """A sentence that ends in the command. Empty if the verdict's reasons already say it."""
    if plan.selection.kind != "run" or plan.given or decision.verdict is Verdict.INCOMPLETE:
        return ""
    suite = plan.suite.argument
    if plan.baseline is None:
        return f"Record how this version behaves today: {_command(plan, 'baseline')}"
    if decision.verdict is Verdict.CLEAR:
        if not can_ship or plan.is_deployed_as(plan.live) or "model" in plan.suite.changed:
            return ""
        if any(one.needs_approval for one in decision.fixtures):
            return f"See what needs approval: {_command(plan, 'approve', ('prompt',))}"
        return f"Ship it: {_command(plan, 'deploy', ('prompt',))}"
    blocking = [one for one in decision.fixtures if one.status.blocks]
    if blocking and all(one.cause == "MODEL" for one in blocking):
        return f"Check the model's provider, then run it again: {_command(plan, 'run')}"
    if blocking and all(one.status is Status.REGRESSION and not one.baseline for one in blocking):
        return f"If production fails this too, record that: cleargate baseline {suite} --new"
    ids = "".join(f" --id {shlex.quote(one.id)}" for one in blocking[:_MOST_IDS])
    return f"Fix the version, then try it again: {_command(plan, 'run')}{ids}"


def _command(plan: Plan, name: str, options: tuple[str, ...] = ("prompt", "model")) -> str:
    """With those of the options that this run was given."""
    given = {key: plan.suite.changed[key] for key in options if key in plan.suite.changed}
    flags = "".join(f" --{key} {shlex.quote(str(value))}" for key, value in given.items())
    return f"cleargate {name} {plan.suite.argument}{flags}"
