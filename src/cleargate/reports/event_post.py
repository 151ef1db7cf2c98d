"""An event gives one run's calls and one post, however often it comes."""

from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta

from cleargate.gate.result import Verdict
from cleargate.monitor.production import production
from cleargate.release.arrival import Arrival
from cleargate.release.candidate import Candidate
from cleargate.reports.briefing import briefed, way_back
from cleargate.reports.run_slack import run_post
from cleargate.reports.slack import Delivery, Message, Step
from cleargate.runs.options import Options
from cleargate.runs.run import Run, find_run
from cleargate.store.claims import claimed
from cleargate.store.deployments import arriving, deployments, record_event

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
    if event := arriving(store, arrival.version, arrival.key) if arrival.version else None:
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
            run = find_run(store, claim.run_id)
        else:
            run = evaluate(str(candidate.suite.path), Options(prompt=candidate.plan.version))
            claim.run_id = None if run.verdict is Verdict.INCOMPLETE else run.run_id
        assert event
        record_event(store, event.model_copy(update={"stage": "ran", "run_id": run.run_id}))
        delivery = post(arrival_message(candidate, run, flow_run))
        claim.done = delivery.posted and claim.run_id is not None
        return run, delivery


def fault_message(arrival: Arrival, flow_run: str | None) -> Message:
    header, *lead = arrival.fault
    message = Message(f"INCOMPLETE: {header}", lead, state="Nothing was evaluated.")
    suite, now = arrival.suite, production(arrival.store)
    steps = [Step("Fix the cause below, then send the event again.")]
    if now.announced and now.back_to and now.announced == arrival.version:
        steps.append(way_back(suite.argument, now.back_to, "what is live cannot be checked", "Or "))
    return briefed(message, suite, now, steps=steps, flow_run=flow_run, urgent=True)


def arrival_message(candidate: Candidate, run: Run, flow_run: str | None = None) -> Message:
    """The run's usual post, which also says whether the version went through the gate."""
    message = run_post(run, candidate.suite, flow_run, announced=candidate.version)
    shipped = [d for d in deployments(candidate.suite.store) if d.version == candidate.version]
    line = f"An event said that {candidate.version} was deployed, and started this run."
    if not shipped:
        line += " It did not go through `cleargate deploy`."
    elif by := shipped[-1].override_authorized_by:
        line += f" {by} overrode the gate: {shipped[-1].override_reason}"
    return replace(message, lead=[*message.lead, line])
