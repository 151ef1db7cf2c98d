"""What went to production, as the store has it: deployments, their baselines and their events."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import groupby

from cleargate.model.baseline import Baseline
from cleargate.model.release import Deployment, EventRecord
from cleargate.store.records import Store

DEPLOYMENTS = "deployments"
BLOCKS = "blocks"
BASELINES = "baselines"
EVENTS = "events"
_ON_ITS_WAY = timedelta(hours=24)


def deployments(store: Store) -> list[Deployment]:
    """Oldest first: the last one is live."""
    return store.all(DEPLOYMENTS, Deployment)


def live(store: Store) -> Deployment | None:
    names = store.names(DEPLOYMENTS)
    return store.get(DEPLOYMENTS, names[-1], Deployment) if names else None


def version_before(shipped: Sequence[Deployment]) -> Deployment | None:
    """Where a rollback goes by default: never to a version that one has left or passed over."""
    skipped = {one.version for one in shipped[-1:]}
    gone_back_to = None
    for one in reversed(shipped):
        if gone_back_to and one.version != gone_back_to:
            continue
        if one.version not in skipped:
            return one
        gone_back_to = one.version if one.rollback else None
        if one.rollback:
            skipped.add(one.rollback.replaced)
    return None


def keep_baseline(store: Store, baseline: Baseline) -> None:
    """Copy it to the store, where a rollback can find it after the file was replaced."""
    digest = baseline.digest()[:16]
    if not any(name.endswith(digest) for name in store.names(BASELINES)[-1:]):
        store.put(BASELINES, f"{store.next_id(BASELINES)}.{digest}", baseline)


def kept_baselines(store: Store) -> Iterator[Baseline]:
    """Newest first, each read only when it is reached."""
    for name in reversed(store.names(BASELINES)):
        if baseline := store.get(BASELINES, name, Baseline):
            yield baseline


def events(store: Store) -> list[EventRecord]:
    """Oldest first."""
    return store.all(EVENTS, EventRecord)


def last_announced(store: Store) -> EventRecord | None:
    """The newest event that a flow has received since the last deployment."""
    number = len(store.names(DEPLOYMENTS))
    since = (one for one in reversed(events(store)) if one.deployment == number)
    return next((one for one in since if one.stage == "arrived"), None)


def record_event(store: Store, event: EventRecord) -> None:
    store.put(EVENTS, store.next_id(EVENTS), event)


def record_sent(store: Store, version: str) -> None:
    """Note that the live deployment's event is being sent, so a run should follow."""
    number, now = len(store.names(DEPLOYMENTS)), datetime.now(UTC)
    record_event(store, EventRecord(stage="sent", version=version, at=now, deployment=number))


def arriving(store: Store, version: str, key: str) -> EventRecord:
    """The record of an event that a flow has just received.

    It may be the late event of a deployment that has been replaced, and then it is not news.
    """
    known, now, number = events(store), datetime.now(UTC), len(store.names(DEPLOYMENTS))
    own = [one for one in known if one.version == version and now - one.at < _ON_ITS_WAY]
    sent = Counter(one.deployment for one in own if one.stage == "sent")
    waiting = sent - Counter(one.deployment for one in own if one.stage == "arrived")
    number = min(waiting) if waiting and number not in sent else number
    return EventRecord(stage="arrived", version=version, at=now, deployment=number, key=key)


def times_back(store: Store, version: str) -> tuple[int, int]:
    """How often a version has come back after another: by deployments, and by events.

    The event that is arriving now counts, whether or not it has been recorded.
    """
    deployed = [one.version for one in deployments(store)]
    announced = [*(one.version for one in events(store) if one.stage == "arrived"), version]

    def returns(versions: list[str]) -> int:
        return max(0, [name for name, _ in groupby(versions)].count(version) - 1)

    return returns(deployed), returns(announced)
