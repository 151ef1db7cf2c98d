"""The check between two Mondays: the replay alone, which needs no log."""

from datetime import UTC, datetime

from cleargate.ledger import Ledger
from cleargate.monitor.drift.moves import Level
from cleargate.monitor.drift.replay import replay_findings
from cleargate.monitor.drift.replays import REPLAYS, DailyReplay, last_replay
from cleargate.monitor.review.holds import holds_of_this_fall, place_daily_hold
from cleargate.suite.load import Suite

_GROWN = 1.5  # times the size of a fall, from which it is news again


def check_today(suite: Suite) -> DailyReplay:
    """Replays the baseline, stores the result, and sets one hold for a CRITICAL fall."""
    store = suite.store
    finding, *notes = replay_findings(suite)
    level = Level.NO_DATA if finding.kind == "no_replay" else finding.level
    last, now = last_replay(store), datetime.now(UTC)
    result = DailyReplay(
        suite=suite.name,
        at=now,
        level=level,
        message=finding.message,
        evidence=(*finding.evidence, *(note.message for note in notes)),
        size=finding.size,
        since=now,
        follows=last.level if last else None,
        held_at=now if level is Level.OK else last and last.held_at,
    )
    if last and last.level is level and finding.size <= _GROWN * last.size:
        unchanged = {"since": last.since, "follows": last.follows, "size": last.size}
        result = result.model_copy(update=unchanged)
    if level is Level.CRITICAL and not holds_of_this_fall(store):
        year, week, _ = now.astimezone(suite.zone).isocalendar()
        # Of two replays at once, both take this name.
        name = f"{result.held_at:%Y%m%dT%H%M%S%f}" if result.held_at else "first"
        place_daily_hold(store, f"{year}-W{week:02}", name, finding.message)
    result = result.model_copy(update={"hold": bool(Ledger(store).active_holds)})
    store.put(REPLAYS, store.next_id(REPLAYS), result)
    return result
