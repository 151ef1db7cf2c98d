"""Where a suite stands: what is wrong first."""

from collections.abc import Iterator

from cleargate.errors import short_list
from cleargate.ledger import Ledger
from cleargate.model.note import BY_ME, Note, Step
from cleargate.model.text import Figure, Tone, plural, shorten
from cleargate.monitor.status import SuiteStatus
from cleargate.release.advice import step_to_end_hold
from cleargate.reports.report import Report, tone_of
from cleargate.reports.views.review import hold_line, queue_line
from cleargate.suite.load import Suite

_MOST_ALARMS = 3
_TONES: dict[int, Tone] = {0: "good", 1: "bad"}


def states_of(status: SuiteStatus) -> list[str]:
    """Returns a few words for each thing that is wrong, or else OK."""
    event = status.unchecked_event
    states = {
        "LIVE AND FAILING": status.failing,
        "NOT THE LIVE VERSION": status.not_live,
        "HOLD": status.hold,
        "NO RECORDS": not status.has_records,
        "OVERDUE": status.overdue_week or (event and event.overdue),
    }
    return [word for word, applies in states.items() if applies] or ["OK"]


def status_tone(status: SuiteStatus) -> Tone:
    return _TONES.get(status.strict_exit_code, "warn")


def status_report(status: SuiteStatus, suite: Suite) -> Report:
    if not status.has_records:
        reasons = [
            f"{status.store} has no run, deployment or drift check of this suite.",
            "So it cannot tell whether there is a hold.",
        ]
        steps = [Step("If the team shares a store, set CLEARGATE_STORE to it.")]
        return Report("NO RECORDS", status.suite, "warn", reasons=reasons, steps=steps)
    first, *others = states_of(status)
    notes = []
    if not status.hold:
        others.append("NO HOLD")
        if status.last_hold:
            notes.append(Note("method", hold_line(status.last_hold)))
    return Report(
        first,
        status.suite,
        status_tone(status),
        qualifier="".join(f", {state}" for state in others),
        reasons=list(_reasons(status)),
        steps=list(_steps(status, suite)),
        figures=list(_figures(status)),
        notes=notes,
        context=f"Store: {status.store}",
    )


def _reasons(status: SuiteStatus) -> Iterator[str]:
    if failing := status.failing:
        yield f"{failing.version} failed run {failing.run_id}: {shorten(failing.reason, 300)}"
    if status.not_live and status.live:
        served = short_list(status.not_live)
        yield f"Production was seen to serve {served}, but {status.live.version} is live."
    if status.announced:
        yield f"An event has since called {status.announced} live, with no deploy."
    for hold in status.holds:
        yield f"{hold.reason} {hold_line(hold)}"
    if status.overdue_week:
        yield f"The weekly check of {status.overdue_week} is overdue."
    if event := status.unchecked_event:
        about = f"The event for {event.version}, of {event.at:%F %R %Z}"
        yet = "" if event.overdue else " yet"
        yield f"{about}, has had no run with a verdict{yet}."
    if status.drift:
        held_for = " ".join(hold.reason for hold in status.holds)
        alarms = status.drift.alarms[:_MOST_ALARMS]
        yield from (f"Drift: {alarm}" for alarm in alarms if alarm not in held_for)


def _steps(status: SuiteStatus, suite: Suite) -> Iterator[Step]:
    if status.failing:
        yield status.failing.next_step
    if status.not_live and status.live:
        yield Step(f"Switch production to {status.live.version}, or release what it serves.")
    if status.hold:
        yield step_to_end_hold(suite, Ledger(suite.store))
    if status.holds and all(hold.waiting for hold in status.holds):
        flags = f"--week {status.holds[0].week} --by {BY_ME} --reason resolved"
        yield Step(
            "Or end it without reviews:", f"cleargate review release {suite.argument} {flags}"
        )
    if week := status.overdue_week:
        yield Step("Check that week:", f"cleargate drift {suite.argument} --week {week}")
    if status.unchecked_event and status.unchecked_event.overdue:
        yield Step("Check Prefect's worker and the provider, then send the event again.")


def _figures(status: SuiteStatus) -> Iterator[Figure]:
    if live := status.live:
        note = f"since {live.deployed_at:%F %R %Z}"
        if rollback := live.rollback:
            note += f", when {rollback.by} rolled back {rollback.replaced}: {rollback.reason}"
        elif live.override_authorized_by:
            note += f", on an override by {live.override_authorized_by}"
        elif live.by:
            note += f", by {live.by}"
        yield Figure("Live", live.version, note=note, link="/history")
    else:
        yield Figure("Live", "none", note="no deployment is recorded")
    if run := status.last_run:
        version = f"for {run.prompt_version}, " if run.prompt_version else ""
        note = f"{version}{run.started_at:%F %R %Z}: {run.summary}"
        link = f"/runs/{run.run_id}"
        yield Figure("Last run", run.headline, tone=tone_of(run.verdict), note=note, link=link)
    if drift := status.drift:
        noun = "SYNTHETIC execution" if drift.synthetic else "execution"
        note = f"{drift.week}{drift.headline.removeprefix(drift.level)}, {plural(drift.rows, noun)}"
        if drift.acknowledged_by:
            note += f", acknowledged by {drift.acknowledged_by}"
        yield Figure("Drift", drift.level, tone=tone_of(drift.level), note=note, link="/drift")
    else:
        yield Figure("Drift", "none", note="no week has been checked")
    if replay := status.replay:
        note = f"{replay.at:%F %R %Z}: {replay.message}"
        yield Figure("Replay", replay.level, tone=tone_of(replay.level), note=note)
    queue = status.queue
    yield Figure("Awaiting review", queue.waiting, note=queue_line(queue), link="/review")
