"""Gets the draws of an unchanged version, and measures how much they move."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any

from cleargate.analysis.wobble_rates import (
    Wobble,
    contract_allowance,
    false_blocks,
    flips,
    movements,
    pinned,
)
from cleargate.errors import InputError, Outage, Refusal, short_list
from cleargate.gate.draws import Drawn
from cleargate.gate.entries import entry_of
from cleargate.gate.rules import TESTABLE_DRAWS
from cleargate.model.answer import Answer, Draw, Outcome
from cleargate.model.identity import in_words
from cleargate.runs.caller import Caller
from cleargate.runs.driver import drive
from cleargate.runs.options import Options
from cleargate.runs.plan import Plan, plan_run, rejudging_options
from cleargate.runs.run import Run, find_run, runs
from cleargate.runs.stored_draws import stored_answers
from cleargate.suite.checks.similar import compares_with_baseline
from cleargate.suite.fixture import Fixture
from cleargate.suite.load import Suite, load_suite

LEAST_DRAWS = 2


def plan_wobble(path: str | Path, options: Options, values: dict[str, Any]) -> Plan:
    """Returns the plan. `values` replace parameters of the model, or settings of a function."""
    changes = options.target_changes
    target = load_suite(path, **changes).spec.target
    for name, value in values.items():
        key = "params" if target.model and name not in target.settings else "settings"
        changes[key] = changes.get(key, {}) | {name: value}
    options = replace(options, kind="wobble")
    plan = plan_run(load_suite(path, **changes), options)
    if plan.gate.draws == "auto" or plan.gate.draws < LEAST_DRAWS:
        cause = f"`wobble` needs a fixed number of tries, and at least {LEAST_DRAWS}."
        raise InputError(cause, "Leave out --draws, or give a number such as 20.")
    if not plan.requests:
        raise InputError("no selected fixture reaches the target.", "Select others.")
    return plan


def plan_stored(path: str | Path, options: Options, run_id: str) -> tuple[Plan, Run]:
    """Returns the plan of what a stored run ran, with dates counted from its day, and that run."""
    run = _stored_run(load_suite(path), run_id)
    return plan_wobble(path, rejudging_options(run, options), {}), run


def draw(plan: Plan) -> Run:
    run = drive(Caller(plan)).run
    if run.has_errors:
        raise Outage("some tries got no answer, so nothing was measured.", run.reasons[-1])
    return run


def _stored_run(suite: Suite, run_id: str) -> Run:
    """Returns the run of that id; or for "last", the newest wobble or baseline."""
    if run_id == "last":
        with_many_draws = (run for run in runs(suite.store) if run.kind in ("wobble", "baseline"))
        run = next(with_many_draws, None)
    else:
        run = find_run(suite.store, run_id)
    if run is None:
        cause = f"the store has no answers from `wobble` or `baseline` for {suite.name}."
        raise InputError(cause, "Leave out --from, or name a run by its id.")
    if run.cached:
        cause = f"run {run.run_id} replayed cached answers, which may be older than the rest."
        raise Refusal(cause, "Name another run, or leave out --from.")
    return run


def pool_of(plan: Plan, run: Run) -> Drawn:
    """Returns the run's answers, judged by today's checks and with no pin."""
    answers = stored_answers(plan.suite.store, run.run_id, plan.fixtures)
    pool: dict[str, list[Draw]] = {id: [] for id in plan.fixtures}
    for id, fixture in plan.fixtures.items():
        if fixture.rejected:
            pool[id].append(plan.grader.judge(fixture, 0, Answer(asked=False)))
    for (id, number), answer in answers.items():
        if id in plan.requests:
            pool[id].append(plan.grader.judge(plan.fixtures[id], number, answer))
    fix = "Leave out --from, to get new answers."
    if errors := [draw for draws in pool.values() for draw in draws if draw.error]:
        cause = f"run {run.run_id} has tries with errors, such as {errors[0].fixture}: "
        raise Outage(f"{cause}{errors[0].error}.", fix)
    if short := [id for id in plan.requests if len(pool[id]) < LEAST_DRAWS]:
        cause = f"run {run.run_id} has under {LEAST_DRAWS} tries of {short_list(short)}, "
        cause += "as they are now."
        raise InputError(cause, fix)
    return pool


def _marked_among_themselves(fixture: Fixture, draws: Sequence[Draw]) -> Sequence[Draw]:
    """Where `similar` compares with the baseline's answers, these answers take their place."""
    names = {check.name for check in fixture.checks if compares_with_baseline(check)}
    if not names:
        return draws
    marks = {name: cycle(given) for name, given in entry_of(fixture, draws).marks.items()}

    def marked(draw: Draw) -> Draw:
        again = {name: Outcome(True, mark=next(marks[name])) for name in names if draw.holds(name)}
        answer = replace(draw.answer, judge_replies={})
        return replace(draw, answer=answer, outcomes=draw.outcomes | again)

    return list(map(marked, draws))


def measure(plan: Plan, run: Run, *, stored: bool = False) -> Wobble:
    pool = pool_of(plan, run)
    pool = {id: _marked_among_themselves(case, pool[id]) for id, case in plan.fixtures.items()}
    gate = replace(plan.gate, draws=plan.suite.spec.gate.draws)
    typical = {
        id: pinned(pool[id], entry_of(fixture, pool[id]).pin)
        for id, fixture in plan.fixtures.items()
    }
    flipping = flips(gate, typical)
    draws = min(len(pool[id]) for id in plan.requests)
    as_written = false_blocks(gate, pool)
    under_auto = None
    if flipping and gate.draws != "auto":
        under_auto = false_blocks(replace(gate, draws="auto"), pool)
    return Wobble(
        suite=run.suite,
        prompt_version=run.prompt_version,
        model=run.fingerprints.model,
        params=run.fingerprints.params,
        run_id=run.run_id,
        calls=0 if stored else run.calls,
        fixtures=len(gate.fixtures),
        draws=draws,
        budget=gate.spec.false_block_rate,
        false_blocks=as_written,
        under_auto=under_auto,
        flips=tuple(flipping),
        scores=tuple(movements(gate, typical)),
        run_draws=gate.looks[0],
        contract_allowance=contract_allowance(gate, typical),
        notes=tuple(_notes(plan, run, draws)),
    )


def _notes(plan: Plan, run: Run, draws: int) -> Iterator[str]:
    if plan.target.setup.scripted:
        yield "A scripted model answered: this says nothing about a real model."
    if len(plan.gate.fixtures) < len(plan.suite.fixtures):
        part = f"{len(plan.gate.fixtures):,} of {len(plan.suite.fixtures):,} fixtures"
        yield f"These are {part}; the whole suite can block more often."
    if draws < TESTABLE_DRAWS:
        yield f"{draws} tries of each fixture hide some noise, so the allowances are too tight."
    if changed := plan.current.behaviour_changes(run.fingerprints):
        yield f"These answers are not of the suite as written. What differs: {in_words(changed)}."
