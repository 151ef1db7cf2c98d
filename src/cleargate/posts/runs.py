"""Posts a run: a plain one, a shadow run, or one that an event started."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from cleargate.errors import CleargateError
from cleargate.gate.result import Verdict
from cleargate.ledger import Ledger
from cleargate.ledger.writing import arrival_record, record_event
from cleargate.model.note import Step
from cleargate.posts.briefing import REVIEW_QUEUE, message_of, report_page, with_file
from cleargate.posts.delivery import Delivery, is_set_up, post, undelivered
from cleargate.release.advice import advised, step_to_roll_back
from cleargate.release.approvals import is_waiting
from cleargate.release.candidate import Candidate
from cleargate.release.event import Arrival
from cleargate.release.production import production, unreleased_announcement
from cleargate.reports.report import Link, Report
from cleargate.reports.slack import Message
from cleargate.reports.views.run import run_report
from cleargate.runs.options import Options
from cleargate.runs.run import Run, find_run
from cleargate.store.claims import claimed
from cleargate.suite.load import Suite

if TYPE_CHECKING:
    from cleargate.monitor.shadow.report import ShadowReport


REMEMBERED = timedelta(hours=24)
"""After this, the same event is news again."""


def post_run(
    run: Run, suite: Suite, flow_run: str | None = None, report: Report | None = None
) -> Delivery:
    """Posts a run. `report` takes the place of the run's own, where the caller knows more."""
    if not is_set_up(suite.environment):
        return undelivered(suite.environment)
    report = report or run_report(run, suite.store)
    try:
        message = run_post(run, report, suite, flow_run)
    except CleargateError as error:  # the verdict stands, and is still worth a post
        message = replace(Message.of(report), state=f"Production's state is unknown: {error.cause}")
    return post(message, suite.environment)


def run_post(
    run: Run, report: Report, suite: Suite, flow_run: str | None, announced: str | None = None
) -> Message:
    """Returns the whole post. `announced` is the version that an event named, if one started it."""
    now = production(Ledger(suite.store, run.outline))
    is_failing = bool(now.failing and now.failing.run_id == run.run_id)
    is_unchecked = bool(
        announced and announced == now.version and run.verdict is Verdict.INCOMPLETE
    )
    shown = report
    if is_failing:
        reasons = [f"The run is {run.headline}.", *report.reasons]
        shown = replace(report, verdict="LIVE AND FAILING", qualifier="", reasons=reasons, steps=[])
    elif is_unchecked:
        step = Step("Fix the cause, then press Retry in Prefect, or send the event again.")
        reasons = ["The live version could not be checked.", *report.reasons]
        shown = replace(report, reasons=reasons, steps=[step])
    elif announced and announced != now.version:
        reasons = [*report.reasons, f"{announced} has been replaced since."]
        shown = replace(report, reasons=reasons, steps=[])
    pages = [report_page(run.run_id)]
    if run.obstacles and not run.cannot_ship and is_waiting(suite, now.ledger, run):
        pages.append(Link("Approvals", "/review/approvals"))
    # Whoever has just rolled back knows that something is wrong.
    is_rolled_back = now.deployment and now.deployment.rollback
    is_urgent = is_failing or (is_unchecked and not is_rolled_back)
    message = message_of(shown, suite, now, pages=pages, flow_run=flow_run, urgent=is_urgent)
    return with_file(message, report, f"{run.subject} {run.verdict}", suite)


def post_shadow(shadow: "ShadowReport", suite: Suite, flow_run: str | None = None) -> Delivery:
    from cleargate.reports.views.shadow import impersonal, shadow_report

    report = shadow_report(impersonal(shadow), suite.argument)
    message = Message.of(report)
    with suppress(CleargateError):  # with the store down, the verdict is still worth a post
        pages = []
        if shadow.result_id:
            pages.append(Link("Report", f"/results/{shadow.result_id}"))
        if shadow.queued:
            pages.append(REVIEW_QUEUE)
        now = production(Ledger(suite.store))
        message = message_of(report, suite, now, pages=pages, flow_run=flow_run)
    return post(message, suite.environment)


def answer_once(
    arrival: Arrival,
    evaluate: Callable[[str, Options], Run],
    send: Callable[[Message], Delivery],
    flow_run: str | None = None,
) -> tuple[Run | Message, Delivery] | None:
    """Returns an event's run, or why there is none, with its delivery; None for a duplicate.

    An event gives one run's calls and one post, however often it comes. A duplicate makes up for
    what is still owed: a post that failed, or a run with no verdict.
    """
    store, candidate = arrival.store, arrival.candidate
    event = None
    if arrival.version:
        event = arrival_record(Ledger(store), arrival.version, arrival.key)
        record_event(store, event)
    with claimed(store, f"event-{arrival.key}", remembered=REMEMBERED) as claim:
        if claim is None:
            return None
        if candidate is None:
            fault = fault_message(arrival, flow_run)
            delivery = send(fault)
            claim.done = delivery.posted
            return fault, delivery
        if claim.run_id:
            run = advised(find_run(store, claim.run_id), candidate.plan)
        else:
            options = Options(prompt=candidate.plan.version, as_deployed=True)
            run = evaluate(str(candidate.suite.path), options)
            claim.run_id = None if run.verdict is Verdict.INCOMPLETE else run.run_id
        assert event
        record_event(store, event.model_copy(update={"stage": "ran", "run_id": run.run_id}))
        delivery = send(arrival_message(candidate, run, flow_run))
        claim.done = delivery.posted and claim.run_id is not None
        return run, delivery


def fault_message(arrival: Arrival, flow_run: str | None) -> Message:
    subject, *reasons = arrival.fault
    suite, now = arrival.suite, production(Ledger(arrival.store))
    steps = [Step("Fix the cause, then send the event again.")]
    if now.announced and now.back_to and now.announced == arrival.version:
        reason = "what is live cannot be checked"
        steps.append(step_to_roll_back(suite, now.ledger, now.back_to, reason, "Or "))
    report = Report(
        "INCOMPLETE", subject, "warn", reasons=[*reasons, "Nothing was evaluated."], steps=steps
    )
    return message_of(report, suite, now, flow_run=flow_run, urgent=True)


def arrival_message(candidate: Candidate, run: Run, flow_run: str | None = None) -> Message:
    """Returns the run's usual post, which also says if the version did not pass the gate."""
    suite, version, ledger = candidate.suite, candidate.version, Ledger(candidate.suite.store)
    message = run_post(run, run_report(run, suite.store), suite, flow_run, announced=version)
    switch = suite.spec.release.switch_time
    is_unreleased = unreleased_announcement(ledger, switch, datetime.now(UTC)) == version
    if ledger.live and is_unreleased and not production(ledger).failing:
        back = step_to_roll_back(suite, ledger, ledger.live, f"{version} was not released", "Or ")
        released = f"{ledger.live.version} was released. This run is {run.headline}."
        message = replace(
            message,
            header=f"NOT THE LIVE VERSION: {run.subject}",
            lead=[released, *message.lead],
            steps=[*message.steps[:1], back],
            mentions=suite.spec.slack.mention,
        )
    shipped = [past for past in ledger.deployments if past.version == version]
    lead = list(message.lead)
    if not shipped:
        lead.append(
            f"An event said that {version} was deployed. It did not go through `cleargate deploy`."
        )
    elif by := shipped[-1].override_authorized_by:
        lead.append(f"{by} overrode the gate: {shipped[-1].override_reason}")
    return replace(message, lead=lead)
