"""An event gives one run's calls and one post, however often it comes."""

from collections.abc import Callable
from datetime import timedelta

from cleargate.gate.result import Verdict
from cleargate.release.arrival import Arrival, arrival_message
from cleargate.reports.run_slack import with_page
from cleargate.reports.slack import Delivery, Message
from cleargate.runs.options import Options
from cleargate.runs.run import Run, find_run
from cleargate.store.claims import claimed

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
            assert arrival.fault
            delivery = post(arrival.fault)
            claim.done = delivery.posted
            return arrival.fault, delivery
        if claim.run_id:
            run = find_run(arrival.store, claim.run_id)
        else:
            run = evaluate(str(candidate.suite.path), Options(prompt=candidate.named))
            claim.run_id = None if run.verdict is Verdict.INCOMPLETE else run.run_id
        delivery = post(with_page(arrival_message(candidate, run), run, candidate.suite))
        claim.done = delivery.posted and claim.run_id is not None
        return run, delivery
