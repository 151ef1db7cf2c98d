"""One task for each step of an evaluation. Each only calls the engine."""

from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType

from prefect.artifacts import create_markdown_artifact, create_table_artifact

from cleargate.gate import verdict
from cleargate.gate.rules import Drawn, Gate
from cleargate.gate.verdict import Decision, Round
from cleargate.model.answer import Answer
from cleargate.reports.markdown import fixture_rows, run_markdown
from cleargate.reports.run_slack import post_run
from cleargate.reports.slack import Delivery
from cleargate.runs import driver, plan
from cleargate.runs.caller import Caller
from cleargate.runs.journal import Key
from cleargate.runs.options import Options
from cleargate.runs.run import Run
from cleargate.tasks.step import artifact_key, flow_run_page, step


@step
def load_fixtures(suite: str | Path, options: Options) -> plan.Selection:
    return plan.load_fixtures(suite, options)


@step
def build_prompt(selection: plan.Selection) -> plan.Plan:
    return plan.build_prompts(selection)


@step
def call_model(caller: Caller, wanted: Round) -> Mapping[Key, Answer]:
    # Not a dict, as Prefect would track each of its items.
    return MappingProxyType(driver.call_model(caller, wanted))


@step
def validate_contract(plan: plan.Plan, answers: Mapping[Key, Answer], drawn: Drawn) -> Drawn:
    return MappingProxyType(driver.validate_contract(plan, answers, drawn))


@step
def compare(gate: Gate, drawn: Drawn) -> Round | Decision:
    return verdict.compare(gate, drawn)


@step
def build_report(caller: Caller, drawn: Drawn, decision: Decision) -> Run:
    run = driver.build_report(caller, drawn, decision)
    create_markdown_artifact(run_markdown(run), artifact_key(run.suite, "report"), run.verdict)
    create_table_artifact(fixture_rows(run), artifact_key(run.suite, "fixtures"), run.summary)
    return run


@step
def post_to_slack(run: Run, selection: plan.Selection) -> Delivery:
    return post_run(run, selection.suite, flow_run_page())
