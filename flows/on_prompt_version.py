"""Event → known suite and version → hash → evaluate against the baseline → Slack, once."""

from typing import Any

from prefect import flow, get_run_logger
from prefect.client.schemas.objects import State
from prefect.states import Completed

from cleargate.deploy.arrival import arrival_message
from cleargate.deploy.claims import claimed
from cleargate.flows.evaluate import Evaluated, ended, run_steps
from cleargate.flows.trouble import report_trouble
from cleargate.gate.result import Verdict
from cleargate.runs.options import Options
from cleargate.runs.run import find_run
from cleargate.tasks import deployment as tasks
from cleargate.tasks.secrets import load_secret_blocks
from cleargate.tasks.step import whole


# The payload's values may be of any type: a run that Prefect refuses could tell nobody why.
@flow(
    name="on_prompt_version",
    persist_result=False,
    on_failure=[report_trouble],
    on_crashed=[report_trouble],
)
def on_prompt_version(
    suites: list[str], suite: Any = None, version: Any = None, prompt_sha256: Any = None
) -> State[Any]:
    """Evaluate the version that an event names. Ends as Clear, Blocked, Incomplete or Duplicate."""
    load_secret_blocks()
    arrival = tasks.resolve_event(suites, suite, version, prompt_sha256)
    with claimed(arrival.store, arrival.key) as claim:
        if claim is None:
            return Completed(name="Duplicate", message="This event was already dealt with.")
        if fault := arrival.fault:
            delivery = tasks.post_to_slack(whole(fault), whole(arrival.environment))
            claim.done = delivery.posted
            get_run_logger().info("%s", delivery.line)
            return Completed(name="Incomplete", message=f"{fault.header}. {' '.join(fault.lead)}")
        candidate = arrival.candidate
        assert candidate
        if claim.run_id:
            run = find_run(arrival.store, claim.run_id)
        else:
            options = Options(prompt=candidate.named)
            run = run_steps(str(candidate.suite.path), options, slack=False).run
            claim.run_id = None if run.verdict is Verdict.INCOMPLETE else run.run_id
        message = arrival_message(candidate, run)
        delivery = tasks.post_to_slack(whole(message), whole(arrival.environment))
        claim.done = delivery.posted and claim.run_id is not None
    return ended(Evaluated(run, delivery.line))
