"""The check between two Mondays: the replay alone, which needs no log."""

from datetime import UTC, datetime

from cleargate.ledger import Ledger
from cleargate.monitor.drift import weeks
from cleargate.monitor.drift.history import REPLAYS, DailyReplay, last_replay
from cleargate.monitor.drift.replay import replay_findings
from cleargate.monitor.drift.report import AlarmLevel
from cleargate.monitor.review.holds import holds_of_this_fall, place_daily_hold
from cleargate.suite.load import Suite

_GROWN = 1.5  # a known fall is news again once it grows past this many times its size


def check_today(suite: Suite) -> DailyReplay:
    """Replays the baseline, stores the result, and sets one hold for a CRITICAL fall."""
    store = suite.store
    finding, *notes = replay_findings(suite)
    level = AlarmLevel.NO_DATA if finding.kind == "no_replay" else finding.level
    last, now = last_replay(store), datetime.now(UTC)
    last_ok_at = last.held_at if last else None
    if level is AlarmLevel.OK:
        last_ok_at = now
    result = DailyReplay(
        suite=suite.name,
        at=now,
        level=level,
        message=finding.message,
        evidence=(*finding.evidence, *(note.message for note in notes)),
        size=finding.size,
        since=now,
        follows=last.level if last else None,
        held_at=last_ok_at,
    )
    if last and last.level is level and finding.size <= _GROWN * last.size:
        unchanged = {"since": last.since, "follows": last.follows, "size": last.size}
        result = result.model_copy(update=unchanged)
    if level is AlarmLevel.CRITICAL and not holds_of_this_fall(store):
        week = weeks.week_of(now.astimezone(suite.zone).date())
        # Two replays at once choose the same name, so they place only one hold.
        name = f"{last_ok_at:%Y%m%dT%H%M%S%f}" if last_ok_at else "first"
        place_daily_hold(store, week, name, finding.message)
    result = result.model_copy(update={"hold": bool(Ledger(store).active_holds)})
    store.put(REPLAYS, store.next_id(REPLAYS), result)
    return result
