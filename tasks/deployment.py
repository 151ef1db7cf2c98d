"""The steps around a deploy: its approval, and its event."""

from collections.abc import Sequence

from cleargate.credentials import Environment
from cleargate.release import approvals, arrival
from cleargate.reports.slack import Delivery, Message, post
from cleargate.runs.run import Run
from cleargate.store import Store
from cleargate.tasks.step import step


@step
def resolve_event(
    suites: Sequence[str], suite: object, version: object, prompt_sha256: object
) -> arrival.Arrival:
    return arrival.resolve(suites, suite, version, prompt_sha256)


@step
def post_to_slack(message: Message, environment: Environment) -> Delivery:
    return post(message, environment)


@step
def record_approval(store: Store, run: Run, by: str, note: str) -> approvals.Approval:
    return approvals.approve(store, run, by, note)
