"""Posts what people decide: deploys, overrides, rollbacks, approvals, and the end of a hold.

The command that records a decision also posts it, so none of this needs Prefect.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path

from cleargate.errors import CleargateError, short_list
from cleargate.ledger import Ledger
from cleargate.ledger.holds import Hold
from cleargate.model.fingerprint import fingerprint
from cleargate.model.note import Step
from cleargate.model.record import Record
from cleargate.model.release import Approval, Deployment
from cleargate.posts.briefing import REVIEW_QUEUE, message_of, report_page
from cleargate.posts.delivery import Delivery, is_set_up, post, undelivered
from cleargate.posts.runs import post_run
from cleargate.release.advice import (
    advised,
    advised_today,
    step_for_failing_version,
    step_to_end_hold,
)
from cleargate.release.deploy import Signature
from cleargate.release.production import production
from cleargate.release.steps import Release, release
from cleargate.reports.report import Link, Report
from cleargate.reports.slack import Message
from cleargate.reports.views.release import deployment_report, stopped_run_report
from cleargate.runs.options import Options
from cleargate.runs.run import Run
from cleargate.suite.load import Suite

POSTED = "posted"
UNSENT = "unsent"
"""The posts that failed. One is owed until its name is in POSTED too."""


def post_deployment(suite: Suite, deployment: Deployment, cautions: Sequence[str] = ()) -> Delivery:
    """Posts a deploy, with or without an override, or a rollback."""
    name = f"deployment-{_key(deployment)}"
    return _post_once(suite, name, lambda: deployment_message(suite, deployment, cautions))


def _key(deployment: Deployment) -> str:
    return fingerprint([deployment.version, deployment.deployed_at.isoformat()])


def release_and_post(
    path: str | Path, options: Options, signature: Signature, accept: str | None, slack: bool
) -> tuple[Release, list[Delivery]]:
    """Makes a release. Posts its deploy or the run that stopped it, and any fall found later."""
    posts = []

    def announce(state: Release) -> None:
        if slack and state.deployment:
            posts.append(post_deployment(state.candidate.suite, state.deployment, state.cautions))

    state = release(path, options, signature, accept, announce)
    suite, run, deployment = state.candidate.suite, state.run, state.deployment
    if run and not deployment:
        run = state.run = advised(run, state.candidate.plan, signature.releaser(suite))
    if slack and run and state.run_is_new and not deployment:
        posts.append(post_run(run, suite, report=stopped_run_report(state, run)))
    if slack and deployment and state.fell_after_deploy:
        posts.append(_post_once(suite, f"fall-{_key(deployment)}", lambda: fall_message(state)))
    return state, posts


def post_approval(suite: Suite, run: Run, approval: Approval) -> Delivery:
    name = _approval_name(approval)
    return _post_once(suite, name, lambda: approval_message(suite, run, approval))


def post_owed_approvals(suite: Suite, run: Run) -> list[Delivery]:
    """Posts the run's approvals whose posts failed."""
    owed = _owed(suite)
    approvals = Ledger(suite.store).approvals(run.run_id)
    return [
        post_approval(suite, run, approval)
        for approval in approvals
        if _approval_name(approval) in owed
    ]


def post_withdrawal(suite: Suite, run: Run, by: str, reason: str) -> Delivery:
    if not is_set_up(suite.environment):
        return undelivered(suite.environment)
    what = _with_remark(f"{by} withdrew the approval of run {run.run_id}", reason)
    return post(_about_approval("APPROVAL WITHDRAWN", what, suite, run), suite.environment)


def _approval_name(approval: Approval) -> str:
    return f"approval-{fingerprint(approval.model_dump(mode='json'))}"


def post_ended_holds(suite: Suite, were_active: Collection[str]) -> list[Delivery]:
    """Posts once for each week whose holds of these names have now ended, or whose post failed."""
    names = {*were_active, *owed_holds(suite)}
    if not names:
        return []
    holds = Ledger(suite.store).holds
    ended = {hold.week: hold for hold in holds if hold.name in names and not hold.active}
    return [_post_hold(suite, hold) for hold in ended.values()]


def owed_holds(suite: Suite) -> list[str]:
    """Returns the names of the ended holds whose posts failed."""
    return [name.removeprefix("hold-") for name in _owed(suite) if name.startswith("hold-")]


def _post_hold(suite: Suite, hold: Hold) -> Delivery:
    return _post_once(suite, f"hold-{hold.name}", lambda: hold_message(suite, hold))


def _owed(suite: Suite) -> set[str]:
    unsent = set(suite.store.names(UNSENT))
    if not unsent:
        return set()
    return unsent - set(suite.store.names(POSTED))


def _post_once(suite: Suite, name: str, message: Callable[[], Message]) -> Delivery:
    """Posts the message unless one of this name was posted. That is recorded after the post, so
    repeating the command makes up for a post that failed."""
    if not is_set_up(suite.environment):
        return undelivered(suite.environment)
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
    now = production(Ledger(suite.store))
    report = deployment_report(suite, now.ledger, deployment, cautions)
    serve = Step(
        f"Make sure that production serves {deployment.version}; cleargate does not switch it."
    )
    page = Link("Report", f"/releases/{now.ledger.number_of(deployment)}")
    return message_of(replace(report, steps=[serve, *report.steps]), suite, now, pages=[page])


def fall_message(state: Release) -> Message:
    suite = state.candidate.suite
    assert state.error
    now = production(Ledger(suite.store))
    accept = f"{state.candidate.command('release')} --accept 'it is intended'"
    steps = [Step("If the fall is intended, accept it:", accept)]
    if state.fallen_run and not now.failing:
        steps.insert(0, step_for_failing_version(suite, now, state.fallen_run))
    reasons = [f"It passed the gate. With more tries, {state.error.cause}"]
    subject = f"{suite.name} {state.candidate.version}"
    report = Report("FELL AFTER ITS DEPLOY", subject, "bad", reasons=reasons, steps=steps)
    return message_of(report, suite, now, urgent=True)


def approval_message(suite: Suite, run: Run, approval: Approval) -> Message:
    what = "its release" if approval.signs_off else short_list(approval.fixtures)
    reason = _with_remark(f"{approval.approved_by} approved {what}", approval.note)
    return _about_approval("APPROVED", reason, suite, run)


def _with_remark(sentence: str, remark: str) -> str:
    return f"{sentence}: {remark}" if remark else f"{sentence}."


def _about_approval(verdict: str, reason: str, suite: Suite, run: Run) -> Message:
    step = advised_today(run, suite).next_step
    steps = [step] if step else []
    report = Report(verdict, run.subject, "plain", reasons=[reason], steps=steps)
    return message_of(
        report, suite, production(Ledger(suite.store)), pages=[report_page(run.run_id)]
    )


def hold_message(suite: Suite, hold: Hold) -> Message:
    now = production(Ledger(suite.store))
    verdict, how = "HOLD ENDED", "All of its flagged executions were reviewed."
    if hold.confirmed:
        how = "Its reviews found the answers wrong, and that version has been replaced."
    if hold.release:
        verdict, how = "HOLD RELEASED", f"{hold.release.by} released it: {hold.release.reason}"
    step = Step("No hold is left, so jobs that waited may go on.")
    if now.held:
        step = step_to_end_hold(suite, now.ledger)
    reasons = [how, f"Its alarm: {hold.reason}"]
    report = Report(verdict, f"{suite.name}, {hold.week}", "good", reasons=reasons, steps=[step])
    return message_of(report, suite, now, pages=[REVIEW_QUEUE])
