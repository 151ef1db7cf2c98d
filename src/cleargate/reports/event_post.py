"""An event gives one run's calls and one post, however often it comes."""

from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta

from cleargate.gate.result import Verdict
from cleargate.release.arrival import Arrival
from cleargate.release.candidate import Candidate
from cleargate.reports.run_slack import run_message, with_page
from cleargate.reports.slack import Delivery, Message
from cleargate.runs.options import Options
from cleargate.runs.run import Run, find_run
from cleargate.store.claims import claimed
from cleargate.store.deployments import deployments

REMEMBERED = timedelta(hours=24)
"""After this, the same event is news again, such as a rollback."""


def answer_once(
    arrival: Arrival, evaluate: Callable[[str, Options], Run], post: Callable[[Message], Delivery]
) -> tuple[Run | Message, Delivery] | None:
    """The run, or why there is none, and what became of its post. None for a duplicate.

    A duplicate makes up for what is still owed: a post that failed, or a run with no verdict.
    """
    with claimed(arrival.store, f"event-{arrival.key}", remembered=REMEMBERED) as claim:
        if claim is None:
            return None
        if (candidate := arrival.candidate) is None:
            header, *lead = arrival.fault
            fault = Message(f"INCOMPLETE: {header}", [*lead, "Nothing was evaluated."])
            delivery = post(fault)
            claim.done = delivery.posted
            return fault, delivery
        if claim.run_id:
            run = find_run(arrival.store, claim.run_id)
        else:
            run = evaluate(str(candidate.suite.path), Options(prompt=candidate.plan.version))
            claim.run_id = None if run.verdict is Verdict.INCOMPLETE else run.run_id
        delivery = post(with_page(arrival_message(candidate, run), run, candidate.suite))
        claim.done = delivery.posted and claim.run_id is not None
        return run, delivery


def arrival_message(candidate: Candidate, run: Run) -> Message:
    """The run's usual message, which also says whether the version went through the gate."""
    message = run_message(run)
    shipped = [d for d in deployments(candidate.suite.store) if d.version == candidate.version]
    line = f"An event says that {candidate.version} is deployed."
    if not shipped:
        line += " It did not go through `cleargate deploy`."
    elif by := shipped[-1].override_authorized_by:
        line += f" {by} overrode the gate: {shipped[-1].override_reason}"
    return replace(message, lead=[*message.lead, line])
