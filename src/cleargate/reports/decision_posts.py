"""Posts what people decide: deploys, overrides, rollbacks, approvals, and the end of a hold.

The command that records a decision also posts it, so none of this needs Prefect.
"""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from cleargate.errors import CleargateError, some
from cleargate.gate.result import Verdict
from cleargate.model.fingerprint import fingerprint
from cleargate.model.record import Record
from cleargate.model.release import Block, Deployment
from cleargate.monitor.production import production
from cleargate.monitor.review.holds import Hold, holds
from cleargate.release.approvals import Approval, approvals, awaiting_approval
from cleargate.release.deploy import Override
from cleargate.release.steps import Release, release
from cleargate.reports.briefing import REVIEW_QUEUE, briefed, end_hold, report_page, way_back
from cleargate.reports.run_slack import next_steps, post_run
from cleargate.reports.slack import Delivery, Message, Step, is_set_up, post
from cleargate.runs.options import Options
from cleargate.runs.run import Run
from cleargate.store.deployments import BLOCKS
from cleargate.suite.load import Suite

POSTED = "posted"
UNSENT = "unsent"
"""The posts that failed. One is owed until its name is in POSTED too."""


def post_deployment(suite: Suite, deployment: Deployment, cautions: Sequence[str] = ()) -> Delivery:
    """A deploy, with or without an override, or a rollback."""
    name = f"deployment-{_key(deployment)}"
    return _once(suite, name, lambda: deployment_message(suite, deployment, cautions))


def _key(deployment: Deployment) -> str:
    return fingerprint([deployment.version, deployment.deployed_at.isoformat()])


def release_and_post(
    path: str | Path, options: Options, override: Override | None, accept: str | None, slack: bool
) -> tuple[Release, list[Delivery]]:
    """It posts the deploy, or the run that stopped it; and a fall that is found afterwards."""
    posts = []

    def announce(state: Release) -> None:
        if slack and state.deployment:
            posts.append(post_deployment(state.candidate.suite, state.deployment, state.cautions))

    state = release(path, options, override, accept, announce)
    suite, run, deployment = state.candidate.suite, state.run, state.deployment
    if slack and run and state.run_is_new and not deployment:
        posts.append(post_run(run, suite, steps=_after_a_stop(state, run)))
    if slack and deployment and state.fell_after_deploy:
        posts.append(_once(suite, f"fall-{_key(deployment)}", lambda: fall_message(state)))
    return state, posts


def _after_a_stop(state: Release, run: Run) -> list[Step]:
    """Empty where the run's own next step is right."""
    candidate, error = state.candidate, state.error
    if run.verdict is Verdict.INCOMPLETE:
        return [Step("Fix the cause below, then go on:", candidate.command("release"))]
    if run.verdict is Verdict.BLOCKED or awaiting_approval(candidate.suite.store, run):
        return []
    assert error
    return [Step(f"The release stopped all the same: {error.cause}"), Step(error.fix)]


def post_approval(suite: Suite, run: Run, approval: Approval) -> Delivery:
    return _once(suite, _approval_name(approval), lambda: approval_message(suite, run, approval))


def post_owed_approvals(suite: Suite, run: Run) -> list[Delivery]:
    """The run's approvals whose posts failed."""
    owed = _owed(suite)
    again = (one for one in approvals(suite.store, run) if _approval_name(one) in owed)
    return [post_approval(suite, run, one) for one in again]


def _approval_name(approval: Approval) -> str:
    return f"approval-{fingerprint(approval.model_dump(mode='json'))}"


def post_ended_holds(suite: Suite, were_active: Collection[str]) -> list[Delivery]:
    """One post for each week whose holds with these names have now ended, or whose post failed."""
    names = {*were_active, *owed_holds(suite)}
    found = holds(suite.store) if names else ()
    ended = {one.week: one for one in found if one.name in names and not one.active}
    return [_post_hold(suite, hold) for hold in ended.values()]


def owed_holds(suite: Suite) -> list[str]:
    """The names of the ended holds whose posts failed."""
    return [name.removeprefix("hold-") for name in _owed(suite) if name.startswith("hold-")]


def _post_hold(suite: Suite, hold: Hold) -> Delivery:
    return _once(suite, f"hold-{hold.name}", lambda: hold_message(suite, hold))


def _owed(suite: Suite) -> set[str]:
    unsent = set(suite.store.names(UNSENT))
    return unsent and unsent - set(suite.store.names(POSTED))


def _once(suite: Suite, name: str, message: Callable[[], Message]) -> Delivery:
    """The mark follows the post, so repeating the command makes up for a post that failed."""
    if not is_set_up(suite.environment):
        return post(Message(""), suite.environment)  # which says what is missing
    delivery = Delivery(False, "Warning: nothing was posted to Slack.")
    try:
        if suite.store.get(POSTED, name, Record):
            return Delivery(False, "It was already posted to Slack.")
        delivery = post(message(), suite.environment)
        suite.store.put(POSTED if delivery.posted else UNSENT, name, Record())
    except CleargateError as error:  # the decision is recorded, and stands
        return Delivery(delivery.posted, f"{delivery.line} {error.where}: {error.cause}")
    return delivery


def deployment_message(suite: Suite, deployment: Deployment, cautions: Sequence[str]) -> Message:
    now, version = production(suite.store), deployment.version
    steps = [Step(f"Make sure that production serves {version}; cleargate does not switch it.")]
    if rollback := deployment.rollback:
        header = f"ROLLED BACK: {suite.name} to {version}"
        lead = [f"{rollback.by} rolled back {rollback.replaced}: {rollback.reason}"]
        steps += [end_hold(suite, now)] * bool(now.held)
        pages = [("Dashboard", "/")]
    else:
        header, lead = f"DEPLOYED: {suite.name} {version}", ["It passed the gate."]
        if by := deployment.override_authorized_by:
            header = f"DEPLOYED BY OVERRIDE: {suite.name} {version}"
            lead = [f"It is BLOCKED. {by} overrode the gate: {deployment.override_reason}"]
            blocks = (suite.store.get(BLOCKS, id, Block) for id in deployment.overridden_runs[:3])
            lead += dict.fromkeys(block.failures[0].text for block in blocks if block)
        if deployment.approved_by:
            lead.append(f"Approved by {some(deployment.approved_by)}.")
        if now.back_to and not now.failing:
            steps.append(
                way_back(suite.argument, now.back_to, f"{version} went wrong", "If it goes wrong, ")
            )
        pages = [report_page(deployment.run_id)] if deployment.run_id else []
    return briefed(Message(header, [*lead, *cautions]), suite, now, steps=steps, pages=pages)


def fall_message(state: Release) -> Message:
    suite, version = state.candidate.suite, state.candidate.version
    assert state.error
    now = production(suite.store)
    accept = f"{state.candidate.command('release')} --accept 'it is intended'"
    steps = [
        *[way_back(suite.argument, now.back_to, f"{version} fell")] * (not now.failing),
        Step("If the fall is intended, accept it:", accept),
    ]
    lead = [f"It passed the gate. With more tries, {state.error.cause}"]
    message = Message(f"FELL AFTER ITS DEPLOY: {suite.name} {version}", lead)
    return briefed(message, suite, now, steps=steps, urgent=True)


def approval_message(suite: Suite, run: Run, approval: Approval) -> Message:
    note = f": {approval.note}" if approval.note else "."
    lead = [f"{approval.approved_by} approved {some(approval.fixtures)}{note}"]
    now = production(suite.store)
    message = Message(f"APPROVED: {run.subject}", lead)
    steps = next_steps(run, suite, now)
    return briefed(message, suite, now, steps=steps, pages=[report_page(run.run_id)])


def hold_message(suite: Suite, hold: Hold) -> Message:
    now = production(suite.store)
    word, how = "ENDED", "All of its flagged executions were reviewed."
    if freed := hold.release:
        word, how = "RELEASED", f"{freed.by} released it: {freed.reason}"
    message = Message(f"HOLD {word}: {suite.name}, {hold.week}", [how, f"Its alarm: {hold.reason}"])
    step = (
        end_hold(suite, now)
        if now.held
        else Step("No hold is left, so jobs that waited may go on.")
    )
    return briefed(message, suite, now, steps=[step], pages=[REVIEW_QUEUE])
