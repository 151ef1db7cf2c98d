"""The command that a person should run after a verdict."""

import shlex

from cleargate.gate.result import Status, Verdict
from cleargate.gate.verdict import Decision
from cleargate.runs.plan import Plan
from cleargate.runs.run import NextStep

_MOST_IDS = 3


def next_step(plan: Plan, decision: Decision, can_ship: bool) -> NextStep | None:
    """None if there is nothing to do, or if the verdict's reasons already say it."""
    if plan.selection.kind != "run" or plan.given or decision.verdict is Verdict.INCOMPLETE:
        return None
    if plan.baseline is None:
        return NextStep("Record how this version behaves today:", _command(plan, "baseline"))
    is_live = plan.is_deployed_as(plan.live)
    if decision.verdict is Verdict.BLOCKED:
        return _after_a_block(plan, decision, is_live)
    if not can_ship or is_live or "model" in plan.suite.changed:
        return None
    if any(one.needs_approval for one in decision.fixtures):
        return NextStep("See what needs approval:", _command(plan, "approve"))
    return NextStep("To ship it:", _command(plan, "release"))


def _after_a_block(plan: Plan, decision: Decision, is_live: bool) -> NextStep:
    suite, blocking = plan.suite.argument, [one for one in decision.fixtures if one.status.blocks]
    if blocking and all(one.status is Status.REGRESSION and not one.baseline for one in blocking):
        command = f"cleargate baseline {suite} --new"
        if is_live:
            return NextStep("If it never passed these, record that, then run it again:", command)
        return NextStep("If production fails this too, record that:", command)
    only_contract = blocking and all(one.status is Status.CONTRACT_VIOLATION for one in blocking)
    as_before = any(entry.violations for entry in plan.gate.entries.values())
    if only_contract and as_before and not plan.gate.spec.contract_allowance:
        text = "The baseline has this fault too. Fix it, or set the allowance below. Then run:"
        return NextStep(text, _command(plan, "run"))
    if is_live:
        return NextStep("This version is live. See what to do:", f"cleargate status {suite}")
    if blocking and all(one.cause == "MODEL" for one in blocking):
        return NextStep("Check the model's provider, then run it again:", _command(plan, "run"))
    ids = "".join(f" --id {shlex.quote(one.id)}" for one in blocking[:_MOST_IDS])
    return NextStep("Fix the version, then try it again:", _command(plan, "run") + ids)


def _command(plan: Plan, name: str) -> str:
    """With the version and the model that this run was given."""
    changed = plan.suite.changed
    given = (key for key in ("prompt", "model") if key in changed)
    flags = "".join(f" --{key} {shlex.quote(str(changed[key]))}" for key in given)
    return f"cleargate {name} {plan.suite.argument}{flags}"
