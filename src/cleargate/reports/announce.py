"""One Slack post for a week, however often and on however many machines it is run."""

from dataclasses import replace

from cleargate.monitor.drift.privacy import impersonal
from cleargate.monitor.drift.report import DriftReport
from cleargate.monitor.drift.settings import DriftSettings
from cleargate.monitor.review.holds import holds_of
from cleargate.reports.drift_posts import drift_message
from cleargate.reports.slack import Delivery, File, Message, carries_files, is_set_up, post
from cleargate.store.claims import claimed
from cleargate.store.deployments import deployments


def announce(watch: DriftSettings, report: DriftReport) -> Delivery:
    """Post, unless the week's last post said the same. A failed post is tried anew.

    Another level or cause, as after late rows, is news, and so is a further hold.
    """
    if report.synthetic or not report.complete:
        why = "the executions are synthetic" if report.synthetic else "the week is not over"
        return Delivery(False, f"Not posted to Slack, as {why}.")
    if not is_set_up(watch.environment):
        return post(drift_message(report), watch.environment)  # which says what is missing
    news = f"{report.level}, cause {report.cause}, holds {len(holds_of(watch.store, report))}"
    with claimed(watch.store, f"drift-{report.name}", about=news) as claim:
        if claim is None:
            return Delivery(False, f"{report.week} was already posted to Slack.")
        delivery = post(_message(watch, report), watch.environment)
        claim.done = delivery.posted
        return delivery


def _message(watch: DriftSettings, report: DriftReport) -> Message:
    if not carries_files(watch.environment):
        return drift_message(report)
    from cleargate.reports.html.drift import drift_html

    page = drift_html(impersonal(report), deployments(watch.store))
    file = File.html(f"{report.suite} drift {report.week}", page)
    return replace(drift_message(report), file=file)
