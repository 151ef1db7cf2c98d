"""One Slack post for a week, however often and on however many machines it is run."""

from collections.abc import Iterator
from dataclasses import replace

from cleargate.model.text import plural
from cleargate.monitor.drift.moves import Level
from cleargate.monitor.drift.privacy import impersonal
from cleargate.monitor.drift.report import DriftCause, DriftReport
from cleargate.monitor.drift.settings import DriftSettings
from cleargate.monitor.production import Production, production
from cleargate.monitor.review.holds import holds_of
from cleargate.reports.briefing import BY_ME, REVIEW_QUEUE, briefed, end_hold, way_back
from cleargate.reports.drift_posts import drift_message
from cleargate.reports.slack import Delivery, File, Message, Step, carries_files, is_set_up, post
from cleargate.store.claims import claimed
from cleargate.store.deployments import deployments
from cleargate.suite.load import Suite


def announce(watch: DriftSettings, report: DriftReport, flow_run: str | None = None) -> Delivery:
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
        assert watch.suite
        delivery = post(drift_post(watch.suite, report, flow_run), watch.environment)
        claim.done = delivery.posted
        return delivery


def drift_post(suite: Suite, report: DriftReport, flow_run: str | None = None) -> Message:
    """The week's whole post. A quiet week, with nothing to do, is a headline and one line."""
    now, message = production(suite.store), drift_message(report)
    pages = [("Report", f"/drift?week={report.week}")]
    waiting = report.reviews.waiting if report.reviews else 0
    pages += [REVIEW_QUEUE] * bool(waiting)
    grave = any(alarm.level is Level.CRITICAL for alarm in report.new_alarms)
    steps = [*_steps(suite, report, now), *[end_hold(suite, now)] * bool(now.held)]
    notes = impersonal(report).notes
    doubts = [note for note in notes if note.kind in ("unreadable", "missing")]
    if report.is_quiet and not (report.caveats or doubts or steps or now.failing):
        state = f"Nothing moved in {plural(report.rows, 'execution')}."
        state += f" Awaiting review: {waiting:,}." if waiting else ""
        state += "".join(f" {note.message}" for note in notes if note.kind == "not_deployed")
        message = Message(message.header, state=state)
    elif not steps and not now.failing:
        steps = [Step("Nothing needs doing now. Read the note below.")]
    if carries_files(suite.environment):
        from cleargate.reports.html.drift import drift_html

        page = drift_html(impersonal(report), deployments(suite.store))
        message = replace(message, file=File.html(f"{report.suite} drift {report.week}", page))
    urgent = grave or report.level is Level.NO_DATA
    return briefed(message, suite, now, steps=steps, pages=pages, flow_run=flow_run, urgent=urgent)


def _steps(suite: Suite, report: DriftReport, now: Production) -> Iterator[Step]:
    week = f"cleargate drift {suite.argument} --week {report.week}"
    kinds = {note.kind for note in report.caveats}
    if report.level is Level.NO_DATA or "cut_short" in kinds:
        yield Step("Check that production runs and that the export is whole. Then run:", week)
    if not report.new_alarms:
        if report.ongoing and not now.held:
            yield Step("Nothing is new. If the shift is intended, accept it:", _accept(week))
        return
    # After a rollback, the version that moved is gone, and a further step back would be wrong.
    replaced = bool(now.deployment and now.deployment.rollback)
    if report.cause is DriftCause.PROMPT and now.back_to and not (now.failing or replaced):
        reason = f"drift in {report.week}"
        yield way_back(suite.argument, now.back_to, reason, f"If {now.version} is at fault, ")
    elif report.cause is DriftCause.MODEL:
        yield Step("See whether the live version still passes:", f"cleargate run {suite.argument}")
    elif not now.held:
        yield Step("Look at the sampled executions:", f"cleargate review {suite.argument}")
    if report.cause is not DriftCause.MODEL:
        yield Step("If the shift is intended, accept it:", _accept(week))


def _accept(week: str) -> str:
    return f"{week} --acknowledge {BY_ME} --reason 'it is intended'"
