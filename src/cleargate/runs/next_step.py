"""The command that a person should run after a verdict."""

import shlex
from collections.abc import Collection, Sequence

from cleargate.gate.preferences import NOUN as PREFERENCE
from cleargate.gate.result import Status, Verdict
from cleargate.gate.verdict import Decision
from cleargate.model.fall import Fall, Uncompared, are_all_from_best, is_the_models
from cleargate.model.identity import in_words
from cleargate.model.note import Step
from cleargate.runs.plan import Plan

_MOST_IDS = 8


def next_step(plan: Plan, decision: Decision) -> Step | None:
    """Returns the step that the run alone calls for. The ledger says if a CLEAR one ships."""
    if plan.selection.kind != "run":
        return None
    if decision.verdict is Verdict.INCOMPLETE:
        if Status.ERROR in decision.counts:
            return _to_resume(plan)
        return to_compare(plan, decision.uncompared) if decision.uncompared else None
    if plan.given:
        return None
    if plan.baseline is None:
        return _to_first_baseline(plan)
    is_live = plan.is_deployed_as(plan.live)
    if decision.verdict is Verdict.BLOCKED:
        return _after_a_block(plan, decision.falls, is_live)
    return None


def _to_first_baseline(plan: Plan) -> Step:
    """A baseline of the candidate would record whatever its edit broke as known."""
    suite = plan.suite
    written = suite.document.value["target"]
    if any(key in written and key in suite.changed for key in ("prompt", "model")):
        text = "Record what production runs, then run this again:"
        return Step(text, f"cleargate baseline {suite.argument}")
    return Step("Record how this version behaves today:", command_of(plan, "baseline"))


def to_blame(plan: Plan, falls: Sequence[Fall]) -> Step | None:
    """Returns the step that finds the culprit, if the edit may have caused a fall."""
    suspects = (fall for fall in falls if fall.is_worse and not fall.from_best)
    may_be_the_edit = any(fall.cause != "MODEL" for fall in suspects)
    if plan.selection.kind == "run" and plan.control and may_be_the_edit:
        return Step("To find the line that broke it:", command_of(plan, "blame"))
    return None


def _to_resume(plan: Plan) -> Step | None:
    """Returns the step after errors. It spells out the command only if it knows all its flags."""
    selection, calling = plan.selection, plan.selection.calling
    if plan.given or calling.rejudge:
        return None
    has_own_draws = plan.gate.draws != plan.suite.spec.gate.draws
    is_narrowed = selection.tags or selection.ids or has_own_draws or calling.cache
    if is_narrowed or "base_url" in plan.suite.changed:
        return Step("Fix the cause, then repeat the command with --resume.")
    text = "Fix the cause, then go on:"
    if plan.suite.spec.target.has_python:
        text = "Fix the cause, then go on; if you edit the application, leave out --resume:"
    return Step(text, f"{command_of(plan, 'run')} --resume")


def to_compare(plan: Plan, gaps: Sequence[Uncompared]) -> Step:
    """Returns the step after which a run with these gaps can be compared with its baseline."""
    if all(gap.subject.noun == PREFERENCE for gap in gaps):
        text = "Run it with the store that has the baseline's answers; or, to go on without them:"
        return Step(text, f'{command_of(plan, "baseline")} --accept "the reason"')
    if not any(gap.lacks_counts for gap in gaps):
        text = "Have the check return one kind of value; or, if this is meant, record it:"
        return Step(text, f'{command_of(plan, "baseline")} --accept "the reason"')
    return to_update_baseline(plan)


def to_update_baseline(plan: Plan) -> Step:
    """Returns the step that has the baseline's version answer what its baseline lacks."""
    assert plan.baseline
    command = f"cleargate baseline {plan.suite.argument} --new"
    changes = plan.current.behaviour_changes(plan.baseline.fingerprints)
    # The command finds the old version by its name, and takes none of this run's flags.
    by_name = {"prompt", "version", *plan.suite.changed}
    undone = [change for change in changes if change not in by_name]
    if undone and plan.control is None:
        text = (
            f"Undo the change to {in_words(undone)} for now, and bring the baseline up to date. "
            "Then redo it, and run again:"
        )
        return Step(text, command)
    if changes and plan.control is None and plan.target.setup.prompts:
        old = plan.baseline.prompt_version
        text = f"Restore the text of {old} from git, bring the baseline up to date, and run again:"
        return Step(text, command)
    return Step("Bring the baseline up to date, then run again:", command)


def to_lower_best_level(baseline_command: str) -> Step:
    """Returns the step after falls that show only against the best level."""
    text = "Earlier releases lost part of this. Win it back; or, to lower the best level:"
    return Step(text, f'{baseline_command} --accept "the reason"')


def _after_a_block(plan: Plan, falls: Sequence[Fall], is_live: bool) -> Step:
    suite = plan.suite.argument
    of_cases = [fall for fall in falls if fall.tries]
    entries = plan.gate.entries.values()
    if of_cases and all(_is_of_new_fixture(plan, fall) for fall in of_cases):
        command = f"cleargate baseline {suite} --new"
        if is_live:
            return Step("If it never passed these, record that, then run it again:", command)
        return Step("If production fails this too, record that:", command)
    only_contract = of_cases and all(fall.basis == "contract" for fall in of_cases)
    as_before = any(entry.violations for entry in entries)
    if only_contract and as_before and not plan.gate.spec.contract_allowance:
        text = "The baseline has this fault too. Fix it, or set the allowance. Then run:"
        return Step(text, command_of(plan, "run"))
    if is_the_models(falls):
        return Step("Check the model's provider, then run it again:", command_of(plan, "run"))
    if are_all_from_best(falls):
        return to_lower_best_level(command_of(plan, "baseline"))
    ids = list(dict.fromkeys(fall.subject.name for fall in of_cases))
    flags = "".join(f" --id {shlex.quote(id)}" for id in ids)
    fallen = {id for fall in falls for id in fall.cases}
    if len(ids) > _MOST_IDS or fallen - set(ids):  # a pass of only some would look like a fix
        flags = ""
    return Step("Fix the version, then try it again:", command_of(plan, "run") + flags)


def _is_of_new_fixture(plan: Plan, fall: Fall) -> bool:
    return fall.is_regression and plan.gate.recorded(plan.fixtures[fall.subject.name]) is None


def command_of(plan: Plan, name: str, without: Collection[str] = ()) -> str:
    """Returns the command, with the version and the model that this run was given."""
    changed = plan.suite.changed
    given = (key for key in ("prompt", "model") if key in changed and key not in without)
    flags = "".join(f" --{key} {shlex.quote(str(changed[key]))}" for key in given)
    if name in ("run", "blame") and plan.selection.base:
        flags += f" --base-ref {shlex.quote(plan.selection.base.ref)}"
    return f"cleargate {name} {plan.suite.argument}{flags}"
