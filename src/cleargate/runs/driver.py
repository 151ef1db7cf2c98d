"""Takes a plan to its verdict: call model → validate contract → compare → build report.

Every kind of run goes through `drive`. A flow passes steps that are Prefect tasks.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from pathlib import Path

from cleargate.errors import Outage
from cleargate.gate.draws import SIDES, Drawn, Draws, Key, Round
from cleargate.gate.result import Verdict
from cleargate.gate.rules import Gate
from cleargate.gate.verdict import Decision, compare, run_rounds
from cleargate.ledger.kinds import BLOCKS
from cleargate.model.answer import Answer
from cleargate.model.release import Block
from cleargate.model.value import value_class
from cleargate.runs.answers import warner
from cleargate.runs.blocks import block_of
from cleargate.runs.caller import Caller
from cleargate.runs.copies import keep_copies
from cleargate.runs.filling import filled
from cleargate.runs.later_runs import keep_evidence
from cleargate.runs.notes import before_calls
from cleargate.runs.options import Options
from cleargate.runs.plan import Plan, plan_run
from cleargate.runs.run import KIND, Run
from cleargate.runs.stored_draws import draws_name, save_draws
from cleargate.runs.summary import summarise
from cleargate.suite import prompt_versions
from cleargate.suite.load import Suite


def call_model(caller: Caller, wanted: Round) -> Mapping[Key, Answer]:
    return caller.call(wanted)


def validate_contract(plan: Plan, answers: Mapping[Key, Answer], draws: Draws) -> Draws:
    """Returns the draws so far, with a round's answers graded and added."""
    graded = []
    with plan.current.project.running(checks=True):
        for key in sorted(answers, key=attrgetter("number")):
            entry = plan.gate.entries.get(key.fixture)
            pin = entry.pin if entry else None
            fixture = plan.fixtures[key.fixture]
            graded.append((key, plan.grader.judge(fixture, key.number, answers[key], pin)))
    return draws.adding(graded)


def build_report(caller: Caller, draws: Draws, decision: Decision) -> Run:
    """Makes the run and stores it. A drill is stored only if it establishes a failure."""
    plan = caller.plan
    run, as_json = summarise(caller, draws, decision)
    block = block_of(run, plan, draws.candidate)
    if block or run.kind != "drill":
        _store_evidence(run, plan, draws, decision, block)
        # Last, so that a listed run has its draws and its block.
        plan.suite.store.put_json(KIND, run.run_id, as_json)
    if not run.has_errors and (caller.answers.control_stop or not run.control_errors):
        caller.finish()
    return run


def _store_evidence(
    run: Run, plan: Plan, draws: Draws, decision: Decision, block: Block | None
) -> None:
    """Stores all that belongs to a run, except its own record."""
    store = plan.suite.store
    for side in SIDES:
        if drawn := draws.of(side):
            save_draws(store, draws_name(run.run_id, side), plan.fixtures, drawn)
    if plan.baseline and _shows_the_baseline_again(run, plan, decision):
        now = run.fingerprints
        keep_evidence(plan.gate, store, plan.baseline, run.run_id, now, draws.candidate)
    if block:
        store.put(BLOCKS, run.run_id, block)
    if text := plan.suite.prompt_text:
        store.put(prompt_versions.KIND, text.version, text)
    may_be_kept = run.kind == "baseline" or (run.verdict is Verdict.CLEAR and not run.partial)
    if run.application and run.application.other_files and may_be_kept:
        keep_copies(plan.suite, run.application.other_files | run.fingerprints.files)


def _shows_the_baseline_again(run: Run, plan: Plan, decision: Decision) -> bool:
    """Whether these are fresh draws of the baseline's version on a good day."""
    is_replayed = decision.repeated and not plan.gate.seeded
    is_fresh = run.calls and not (run.cached or is_replayed)
    is_picked = run.selected_ids or run.selected_tags or run.draws != plan.suite.spec.gate.draws
    is_usual = run.kind in ("run", "replay") and not is_picked
    return bool(is_fresh and is_usual and run.verdict is Verdict.CLEAR and plan.repeats_baseline)


@value_class
class Steps:
    call_model: Callable[[Caller, Round], Mapping[Key, Answer]] = call_model
    validate_contract: Callable[[Plan, Mapping[Key, Answer], Draws], Draws] = validate_contract
    compare: Callable[[Gate, Draws], Round | Decision] = compare
    build_report: Callable[[Caller, Draws, Decision], Run] = build_report

    def draw(self, caller: Caller, wanted: Round, draws: Draws) -> Draws:
        """Returns the draws so far, with one more round asked for and graded."""
        return self.validate_contract(caller.plan, self.call_model(caller, wanted), draws)


@dataclass(frozen=True, repr=False)
class Evaluation:
    run: Run
    drawn: Drawn
    """The candidate's draws."""
    decision: Decision
    plan: Plan
    """The plan as it ended, with the entries that the run was compared with."""
    stop: Outage | None
    """Why the calls ended early, if they did."""


def drive(caller: Caller, steps: Steps | None = None) -> Evaluation:
    steps = steps or Steps()
    for note in before_calls(caller.plan):
        warner.get()(note.text)
    with caller:
        draw = partial(steps.draw, caller)
        draws = Draws()
        if caller.filling.is_needed:
            draws = draw(caller.filling.wanted, draws)
            caller.go_on_with(filled(caller.plan, caller.filling, draws.baseline))
        draws, decision = run_rounds(caller.plan.gate, draw, steps.compare, draws)
        run = steps.build_report(caller, draws, decision)
        return Evaluation(run, draws.candidate, decision, caller.plan, caller.answers.stop)


def run_suite(suite: str | Path | Suite, options: Options) -> Run:
    return drive(Caller(plan_run(suite, options))).run
