"""Takes a plan to its verdict: call model → validate contract → compare → build report.

Every kind of run goes through `drive`. A flow passes steps that are Prefect tasks, and a sharded
run passes a caller that spreads the calls over workers.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cleargate.errors import Outage
from cleargate.gate.control import fixture_of, split
from cleargate.gate.result import Verdict
from cleargate.gate.rules import Drawn, Gate
from cleargate.gate.verdict import Decision, Round, compare, run_rounds
from cleargate.model.answer import Answer
from cleargate.runs.blocks import block_of
from cleargate.runs.caller import Caller
from cleargate.runs.control import keep_evidence
from cleargate.runs.journal import Key
from cleargate.runs.listening import warner
from cleargate.runs.notes import before_calls
from cleargate.runs.options import Options
from cleargate.runs.plan import Plan, plan_run
from cleargate.runs.run import KIND, Run
from cleargate.runs.stored_draws import control_name, save_draws
from cleargate.runs.summary import summarise
from cleargate.store.deployments import BLOCKS
from cleargate.suite import prompt_versions
from cleargate.suite.load import Suite


def call_model(caller: Caller, wanted: Round) -> Mapping[Key, Answer]:
    return caller.call(wanted)


def validate_contract(plan: Plan, answers: Mapping[Key, Answer], drawn: Drawn) -> Drawn:
    """Judge a round's answers, and add them to the draws so far."""
    grown = {id: list(draws) for id, draws in drawn.items()}
    with plan.current.project.running(checks=True):
        for key, number in sorted(answers, key=lambda key: key[1]):
            id = fixture_of(key)
            entry = plan.gate.entries.get(id)
            pin = entry.pin if entry else None
            draw = plan.grader.judge(plan.fixtures[id], number, answers[key, number], pin)
            grown.setdefault(key, []).append(draw)
    return grown


def build_report(caller: Caller, drawn: Drawn, decision: Decision) -> Run:
    """Make the run, and store it last, so that a listed run has its draws and its block."""
    plan, store = caller.plan, caller.plan.suite.store
    drawn, control = split(drawn)
    run = summarise(caller, drawn, control, decision)
    block = block_of(run, plan)
    if block or run.kind != "drill":
        save_draws(store, run.run_id, plan.fixtures, drawn)
        if control:
            save_draws(store, control_name(run.run_id), plan.fixtures, control)
        if plan.baseline and _shows_the_baseline_again(run, plan, decision):
            keep_evidence(plan.suite, plan.baseline, run.run_id, run.fingerprints, plan.gate, drawn)
        if block:
            store.put(BLOCKS, run.run_id, block)
        if text := plan.suite.prompt_text:
            store.put(prompt_versions.KIND, text.version, text)
        store.put(KIND, run.run_id, run)
    if not run.has_errors and (caller.control_stop or not run.control_errors):
        caller.finish()
    return run


def _shows_the_baseline_again(run: Run, plan: Plan, decision: Decision) -> bool:
    """Whether these are fresh, independent draws of the baseline's version on a good day."""
    fresh = run.calls and not (run.cached or plan.gate.seeded or decision.repeated)
    whole = run.kind in ("run", "replay") and not (run.selected_ids or run.selected_tags)
    return bool(plan.gate.unchanged and fresh and whole and run.verdict is Verdict.CLEAR)


@dataclass(frozen=True)
class Steps:
    call_model: Callable[[Caller, Round], Mapping[Key, Answer]] = call_model
    validate_contract: Callable[[Plan, Mapping[Key, Answer], Drawn], Drawn] = validate_contract
    compare: Callable[[Gate, Drawn], Round | Decision] = compare
    build_report: Callable[[Caller, Drawn, Decision], Run] = build_report

    def draw(self, caller: Caller, wanted: Round, drawn: Drawn) -> Drawn:
        """The draws so far, with one more round asked for and judged."""
        return self.validate_contract(caller.plan, self.call_model(caller, wanted), drawn)


@dataclass(frozen=True, repr=False)
class Evaluation:
    run: Run
    drawn: Drawn
    stop: Outage | None
    """Why the calls ended early, if they did."""


def drive(caller: Caller, steps: Steps | None = None) -> Evaluation:
    plan, steps = caller.plan, steps or Steps()
    for line in before_calls(plan):
        warner.get()(line)
    with caller:
        drawn, decision = run_rounds(plan.gate, partial(steps.draw, caller), steps.compare)
        run = steps.build_report(caller, drawn, decision)
        return Evaluation(run, split(drawn)[0], caller.stop)


def run_suite(suite: str | Path | Suite, options: Options) -> Run:
    return drive(Caller(plan_run(suite, options))).run
