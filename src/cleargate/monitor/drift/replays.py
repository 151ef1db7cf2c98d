"""The stored results of the replays between the weekly checks."""

from datetime import datetime

from cleargate.model.record import Record
from cleargate.monitor.drift.moves import Level
from cleargate.store import Store

REPLAYS = "replays"


class DailyReplay(Record):
    suite: str
    at: datetime
    level: Level
    """NO_DATA if it found no fall, and could not ask everything."""
    message: str
    evidence: tuple[str, ...] = ()
    size: float = 0.0
    """The share that fell, when that last was news."""
    since: datetime
    """When the result last changed."""
    follows: Level | None = None
    """The level before that."""
    held_at: datetime | None = None
    """When a replay last held."""
    hold: bool = False

    @property
    def exit_code(self) -> int:
        return {Level.CRITICAL: 1, Level.NO_DATA: 3}.get(self.level, 0)


def last_replay(store: Store) -> DailyReplay | None:
    names = store.names(REPLAYS)
    return store.get(REPLAYS, names[-1], DailyReplay) if names else None


def last_held_at(store: Store) -> datetime | None:
    last = last_replay(store)
    return last.held_at if last else None
