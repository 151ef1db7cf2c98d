"""One Slack post for a week, or for a change in the daily replay, however often it is run."""

from cleargate.ledger import Ledger
from cleargate.monitor.drift.history import DailyReplay
from cleargate.monitor.drift.privacy import impersonal
from cleargate.monitor.drift.report import AlarmLevel, DriftReport
from cleargate.monitor.drift.settings import DriftSettings
from cleargate.monitor.review.holds import holds_of
from cleargate.posts.briefing import REVIEW_QUEUE, message_of, with_file
from cleargate.posts.delivery import Delivery, is_set_up, post, undelivered
from cleargate.release.production import production
from cleargate.reports.report import Link
from cleargate.reports.slack import Message
from cleargate.reports.views.drift import drift_report, replay_report
from cleargate.store.claims import claimed
from cleargate.suite.load import Suite


def announce(watch: DriftSettings, report: DriftReport, flow_run: str | None = None) -> Delivery:
    """Posts, unless the week's last post said the same. A failed post is tried anew.

    Another level or cause, as after late rows, is news, and so is a further hold.
    """
    if report.synthetic:
        return Delivery(False, "Not posted to Slack, as the executions are synthetic.")
    if not report.complete:
        return Delivery(False, "Not posted to Slack, as the week is not over.")
    if not is_set_up(watch.environment):
        return undelivered(watch.environment)
    news = f"{report.level}, cause {report.cause}, holds {len(holds_of(watch.store, report))}"
    with claimed(watch.store, f"drift-{report.name}", about=news) as claim:
        if claim is None:
            return Delivery(False, f"{report.week} was already posted to Slack.")
        assert watch.suite
        delivery = post(drift_post(watch.suite, report, flow_run), watch.environment)
        claim.done = delivery.posted
        return delivery


def drift_post(suite: Suite, week: DriftReport, flow_run: str | None = None) -> Message:
    """Returns the week's post. It names no execution, and quotes no cell other than a path, a
    version or a segment's value."""
    now = production(Ledger(suite.store))
    report = drift_report(impersonal(week), suite, now)
    pages = [Link("Report", f"/drift?week={week.week}")]
    if week.reviews and week.reviews.waiting:
        pages.append(REVIEW_QUEUE)
    is_critical = any(alarm.level is AlarmLevel.CRITICAL for alarm in week.new_alarms)
    is_urgent = is_critical or week.level is AlarmLevel.NO_DATA
    message = message_of(report, suite, now, pages=pages, flow_run=flow_run, urgent=is_urgent)
    return with_file(message, report, f"{week.suite} drift {week.week}", suite)


def announce_replay(suite: Suite, result: DailyReplay, flow_run: str | None = None) -> Delivery:
    """Posts the first result since a change. A failed post is tried again after the next replay."""
    if result.level is AlarmLevel.OK and result.follows is None:
        return Delivery(False, "Nothing changed, so nothing was posted to Slack.")
    if not is_set_up(suite.environment):
        return undelivered(suite.environment)
    with claimed(suite.store, "daily-replay", about=result.since.isoformat()) as claim:
        if claim is None:
            return Delivery(False, "Nothing changed, so nothing was posted to Slack.")
        now = production(Ledger(suite.store))
        report = replay_report(result, suite, now.ledger)
        is_urgent = result.level is AlarmLevel.CRITICAL
        message = message_of(report, suite, now, flow_run=flow_run, urgent=is_urgent)
        delivery = post(message, suite.environment)
        claim.done = delivery.posted
        return delivery
