"""One task for each step of an evaluation. Each only calls the engine."""

from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType

from prefect.artifacts import create_markdown_artifact, create_table_artifact

from cleargate.gate import verdict
from cleargate.gate.draws import SIDES, Draws, Key, Round
from cleargate.gate.rules import Gate
from cleargate.gate.verdict import Decision
from cleargate.model.answer import Answer
from cleargate.posts.delivery import Delivery
from cleargate.posts.runs import post_run
from cleargate.release.advice import advised
from cleargate.reports.markdown import report_markdown
from cleargate.reports.views.cases import run_cases
from cleargate.reports.views.run import run_report
from cleargate.runs import driver, plan
from cleargate.runs.caller import Caller
from cleargate.runs.options import Options
from cleargate.runs.run import Run
from cleargate.tasks.step import artifact_key, flow_run_page, step

_ARTIFACT_ROWS = 500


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
def validate_contract(plan: plan.Plan, answers: Mapping[Key, Answer], draws: Draws) -> Draws:
    grown = driver.validate_contract(plan, answers, draws)
    candidate, control, baseline = (MappingProxyType(grown.of(side)) for side in SIDES)
    return Draws(candidate, control, baseline)


@step
def compare(gate: Gate, draws: Draws) -> Round | Decision:
    return verdict.compare(gate, draws)


@step
def build_report(caller: Caller, draws: Draws, decision: Decision) -> Run:
    run = advised(driver.build_report(caller, draws, decision), caller.plan)
    markdown = report_markdown(run_report(run))  # with no store, as Prefect must get no answers
    create_markdown_artifact(markdown, artifact_key(run.suite, "report"), run.verdict)
    rows = [
        {"id": case.id, "status": case.status, "passes": case.score, "why": case.reasons}
        for case in run_cases(run, None).listed[:_ARTIFACT_ROWS]
    ]
    create_table_artifact(rows, artifact_key(run.suite, "fixtures"), run.summary)
    return run


@step
def find_culprits(evaluation: driver.Evaluation) -> Run:
    from cleargate.analysis.blame.find import with_culprits

    return with_culprits(evaluation, evaluation.run)


@step
def post_to_slack(run: Run, selection: plan.Selection) -> Delivery:
    return post_run(run, selection.suite, flow_run_page())
