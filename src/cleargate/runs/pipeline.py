"""The steps in order, without Prefect."""

from pathlib import Path

from cleargate.gate.rules import Drawn
from cleargate.gate.verdict import Decision
from cleargate.runs.caller import Caller
from cleargate.runs.options import Options
from cleargate.runs.plan import Selection, build_prompts, load_fixtures
from cleargate.runs.run import Run
from cleargate.runs.steps import Round, build_report, compare, first_round, validate_contract
from cleargate.suite.load import Suite


def run_suite(suite: str | Path | Suite, options: Options) -> Run:
    return run_selection(load_fixtures(suite, options))


def run_selection(selection: Selection) -> Run:
    with Caller(build_prompts(selection)) as caller:
        return build_report(caller, *draw_rounds(caller))


def draw_rounds(caller: Caller) -> tuple[Drawn, Decision]:
    drawn: Drawn = {}
    outcome: Round | Decision = first_round(caller.plan)
    while not isinstance(outcome, Decision):
        drawn = validate_contract(caller.plan, caller.call(outcome), drawn)
        outcome = compare(caller.plan, drawn)
    return drawn, outcome
