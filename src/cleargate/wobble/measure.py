"""From a run's draws to the account of its wobble."""

from collections.abc import Iterator
from dataclasses import replace

from cleargate.errors import some
from cleargate.gate.baseline import entry_of
from cleargate.gate.rules import TESTABLE_DRAWS
from cleargate.runs.plan import Plan
from cleargate.runs.run import Run
from cleargate.wobble.drawing import pool_of
from cleargate.wobble.false_blocks import false_blocks, pinned
from cleargate.wobble.movement import contract_allowance, flips, movements
from cleargate.wobble.result import Wobble


def measure(plan: Plan, run: Run, *, stored: bool = False) -> Wobble:
    pool = pool_of(plan, run)
    gate = replace(plan.gate, draws=plan.suite.spec.gate.draws)
    typical = {
        id: pinned(fixture, pool[id], entry_of(fixture, pool[id]).pin)
        for id, fixture in plan.fixtures.items()
    }
    flipping = flips(gate, typical)
    draws = min(len(pool[id]) for id in plan.requests)
    try_auto = flipping and gate.draws != "auto"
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
        false_blocks=false_blocks(gate, pool),
        under_auto=false_blocks(replace(gate, draws="auto"), pool) if try_auto else None,
        flips=tuple(flipping),
        scores=tuple(movements(gate, typical)),
        run_draws=gate.looks[0],
        contract_allowance=contract_allowance(gate, typical),
        notes=tuple(_notes(plan, run, draws)),
    )


def _notes(plan: Plan, run: Run, draws: int) -> Iterator[str]:
    if plan.target.identity.scripted:
        yield "A scripted model answered: this says nothing about a real model."
    if len(plan.gate.fixtures) < len(plan.suite.fixtures):
        part = f"{len(plan.gate.fixtures):,} of {len(plan.suite.fixtures):,} fixtures"
        yield f"These are {part}; the whole suite can block more often."
    if draws < TESTABLE_DRAWS:
        yield f"{draws} draws a fixture understate the wobble, so the allowances are too tight."
    if changed := run.fingerprints.target_differences(plan.fingerprints):
        yield f"These draws are not of the suite as it is written. What differs: {some(changed)}."
