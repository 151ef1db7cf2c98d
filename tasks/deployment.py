"""The steps around a deploy: its approval, and its event."""

from collections.abc import Sequence

from cleargate.credentials import Environment
from cleargate.model.release import Approval
from cleargate.posts.decisions import post_approval
from cleargate.posts.delivery import Delivery, post
from cleargate.release import approvals, event
from cleargate.reports.slack import Message
from cleargate.runs.run import Run
from cleargate.suite.load import Suite
from cleargate.tasks.step import step


@step
def resolve_event(
    suites: Sequence[str], suite: object, version: object, prompt_sha256: object
) -> event.Arrival:
    return event.resolve(suites, suite, version, prompt_sha256)


@step
def post_to_slack(message: Message, environment: Environment) -> Delivery:
    return post(message, environment)


@step
def record_approval(suite: Suite, run: Run, by: str, note: str) -> Approval:
    approval = approvals.approve(suite, run, by, note)
    post_approval(suite, run, approval)
    return approval
