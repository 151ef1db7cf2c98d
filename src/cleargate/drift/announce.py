"""One Slack post for a week, however often and on however many machines it is run."""

from datetime import UTC, datetime, timedelta
from itertools import count

from cleargate.drift.report import DriftReport
from cleargate.drift.watch import Watch
from cleargate.slack import Delivery, Message, post
from cleargate.store import Record

POSTS = "drift-posts"
ABANDONED = timedelta(minutes=10)


class Claim(Record):
    at: datetime


class Outcome(Record):
    posted: bool


def post_once(
    watch: Watch, report: DriftReport, message: Message, now: datetime | None = None
) -> Delivery:
    """Post, unless this week was posted with this level and cause. A failed post is tried anew.

    A week whose level changes on a later run, as after late rows, is news and is posted again.
    """
    if report.synthetic or not report.complete:
        why = "the executions are synthetic" if report.synthetic else "the week is not over"
        return Delivery(False, f"Not posted to Slack, as {why}.")
    if not any(map(watch.environment.get, ("SLACK_WEBHOOK_URL", "SLACK_BOT_TOKEN"))):
        return post(message, watch.environment)  # which only says how to set Slack up
    store, now = watch.store, now or datetime.now(UTC)
    week = report.week + ".synthetic" * report.made_up  # a trial must not silence the real post
    for attempt in count(1):
        name = f"{week}.{report.level}.{report.cause or 'none'}.{attempt}"
        if store.put(POSTS, name, Claim(at=now)):
            break
        outcome, claim = store.get(POSTS, f"{name}.done", Outcome), store.get(POSTS, name, Claim)
        if outcome and outcome.posted:
            return Delivery(False, f"{report.week} was already posted to Slack.")
        if not outcome and claim and now - claim.at < ABANDONED:
            return Delivery(False, f"Another run is posting {report.week} to Slack.")
    delivery = post(message, watch.environment)
    store.put(POSTS, f"{name}.done", Outcome(posted=delivery.posted))
    return delivery
