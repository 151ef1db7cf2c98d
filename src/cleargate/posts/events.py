"""An event gives one run's calls and one post, however often it comes."""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from cleargate.gate.result import Verdict
from cleargate.ledger import Ledger
from cleargate.ledger.writing import arriving, record_event
from cleargate.model.step import Step
from cleargate.posts.briefing import briefed
from cleargate.posts.delivery import Delivery
from cleargate.posts.runs import run_post
from cleargate.release.advice import advised, way_back
from cleargate.release.arrival import Arrival
from cleargate.release.candidate import Candidate
from cleargate.release.production import production, unreleased_announcement
from cleargate.reports.report import Report
from cleargate.reports.slack import Message
from cleargate.reports.views.run import run_report
from cleargate.runs.options import Options
from cleargate.runs.run import Run, find_run
from cleargate.store.claims import claimed

REMEMBERED = timedelta(hours=24)
"""After this, the same event is news again."""


def answer_once(
    arrival: Arrival,
    evaluate: Callable[[str, Options], Run],
    post: Callable[[Message], Delivery],
    flow_run: str | None = None,
) -> tuple[Run | Message, Delivery] | None:
    """The run, or why there is none, and what became of its post. None for a duplicate.

    A duplicate makes up for what is still owed: a post that failed, or a run with no verdict.
    """
    store = arrival.store
    if event := arriving(Ledger(store), arrival.version, arrival.key) if arrival.version else None:
        record_event(store, event)
    with claimed(store, f"event-{arrival.key}", remembered=REMEMBERED) as claim:
        if claim is None:
            return None
        if (candidate := arrival.candidate) is None:
            fault = fault_message(arrival, flow_run)
            delivery = post(fault)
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
        delivery = post(arrival_message(candidate, run, flow_run))
        claim.done = delivery.posted and claim.run_id is not None
        return run, delivery


def fault_message(arrival: Arrival, flow_run: str | None) -> Message:
    subject, *reasons = arrival.fault
    suite, now = arrival.suite, production(Ledger(arrival.store))
    steps = [Step("Fix the cause, then send the event again.")]
    if now.announced and now.back_to and now.announced == arrival.version:
        reason = "what is live cannot be checked"
        steps.append(way_back(suite, now.ledger, now.back_to, reason, "Or "))
    report = Report(
        "INCOMPLETE", subject, "warn", reasons=[*reasons, "Nothing was evaluated."], steps=steps
    )
    return briefed(report, suite, now, flow_run=flow_run, urgent=True)


def arrival_message(candidate: Candidate, run: Run, flow_run: str | None = None) -> Message:
    """Returns the run's usual post, which also says if the version did not pass the gate."""
    suite, version, ledger = candidate.suite, candidate.version, Ledger(candidate.suite.store)
    message = run_post(run, run_report(run, suite.store), suite, flow_run, announced=version)
    switch = suite.spec.release.switch_time
    is_unreleased = unreleased_announcement(ledger, switch, datetime.now(UTC)) == version
    if ledger.live and is_unreleased and not production(ledger).failing:
        back = way_back(suite, ledger, ledger.live, f"{version} was not released", "Or ")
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
