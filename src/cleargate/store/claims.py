"""Lets one attempt do a job, however often it is asked for and whoever dies on the way.

A job has a numbered log in the store. A record is written once, so of all who try to write the
next number only one can, and that one has the job until it ends, or its heartbeat stops.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Literal

from cleargate.errors import Outage
from cleargate.model.record import Record
from cleargate.store.records import Store

CLAIMS = "claims"
SILENCE = timedelta(minutes=3)
BEAT_SECONDS = 45.0
POLL_SECONDS = 1.0

Stage = Literal["working", "open", "done"]


class ClaimMark(Record):
    stage: Stage
    at: datetime
    about: str = ""
    run_id: str | None = None
    """A run that is paid for. While the job is open, only its post is owed."""


@dataclass
class Claim:
    store: Store
    kind: str
    about: str
    number: int
    run_id: str | None
    done: bool = False
    """Set it once nothing is owed. Otherwise the next duplicate tries again."""
    ended: threading.Event = field(default_factory=threading.Event)

    def mark(self, stage: Stage) -> bool:
        """Writes the log's next record. Returns False if another did, and so has the job."""
        mark = ClaimMark(stage=stage, at=datetime.now(UTC), about=self.about, run_id=self.run_id)
        written = self.store.put(self.kind, f"{self.number + 1:08}", mark)
        if written:
            self.number += 1
        return written

    def beat(self) -> None:
        while not self.ended.wait(BEAT_SECONDS):
            with suppress(Outage):  # the next beat may get through
                self.mark("working")


@contextmanager
def claimed(
    store: Store, job: str, *, about: str = "", remembered: timedelta = timedelta.max
) -> Iterator[Claim | None]:
    """Yields the claim to a job, or None for a duplicate of one that is done.

    It waits for an attempt in progress, to take over if that dies. A job that is done is due again
    when it is `about` something else, or no longer `remembered`.
    """
    claim = _take(store, f"{CLAIMS}/{job}", about, remembered)
    if claim is None:
        yield None
        return
    heartbeat = threading.Thread(target=claim.beat, daemon=True)
    heartbeat.start()
    try:
        yield claim
    finally:
        claim.ended.set()
        heartbeat.join()
        claim.mark("done" if claim.done else "open")


def _take(store: Store, kind: str, about: str, remembered: timedelta) -> Claim | None:
    while True:
        names = store.names(kind)
        last = store.get(kind, names[-1], ClaimMark) if names else None
        if last and abs(datetime.now(UTC) - last.at) > remembered:
            last = None
        if last and last.stage == "done" and last.about == about:
            return None
        if last and last.stage == "working" and datetime.now(UTC) - last.at < SILENCE:
            time.sleep(POLL_SECONDS)
            continue
        number = int(names[-1]) if names else 0
        run_id = last.run_id if last else None
        claim = Claim(store, kind, about, number, run_id)
        if claim.mark("working"):
            return claim
