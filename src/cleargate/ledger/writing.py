"""Adds deployments, their baselines and their events to the store."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import groupby

from cleargate.ledger import kinds
from cleargate.ledger.snapshot import Ledger
from cleargate.model.baseline import Baseline
from cleargate.model.record import Record
from cleargate.model.release import Deployment, EventRecord
from cleargate.store import Store

_ON_ITS_WAY = timedelta(hours=24)


def append(ledger: Ledger, deployment: Deployment, baseline: Baseline | None) -> Deployment | None:
    """Returns the deployment as it was stored, or None if another came since the ledger was read.

    Its name follows from that of the one before it, and a name is written once. So of all who
    decided on the same ledger, only one can write. `baseline` is the one that is in force.
    """
    store, live = ledger.store, ledger.live
    follows = ledger.name_of(live) if live else None
    name = _name_after(follows)
    deployment = deployment.model_copy(update={"follows": follows})
    copy = keep_baseline(store, baseline) if baseline else None
    # An older cleargate names its deployments by the time, and so would not take this name.
    names = store.names(kinds.DEPLOYMENTS)
    latest = names[-1] if names else None
    if latest != follows:
        return None
    if not store.put(kinds.DEPLOYMENTS, name, deployment):
        return None
    if baseline and deployment.is_named(baseline.prompt_version, baseline.fingerprints):
        store.put(kinds.LIVE_BASELINES, f"{name}.{copy}", Record())
    return deployment


def _name_after(name: str | None) -> str:
    """Returns a name that sorts next: a number, after the last name that was made from the time."""
    if name is None or name.isdecimal():
        return f"{int(name or 0) + 1:06}"
    time, _, number = name.partition("_")
    return f"{time}_{int(number or 0) + 1:06}"


def keep_baseline(store: Store, baseline: Baseline) -> str:
    """Copies it to the store, where a rollback can find it. Returns the copy's name."""
    digest = baseline.digest()[:16]
    last = max(store.names(kinds.BASELINES), default="")
    if last.endswith(digest):
        return last
    name = f"{store.next_id(kinds.BASELINES)}.{digest}"
    store.put(kinds.BASELINES, name, baseline)
    return name


def set_live_baseline(ledger: Ledger, baseline: Baseline) -> None:
    """Records the live deployment's own baseline, which every checkout must then have seen."""
    assert ledger.live
    name = f"{ledger.name_of(ledger.live)}.{keep_baseline(ledger.store, baseline)}"
    ledger.store.put(kinds.LIVE_BASELINES, name, Record())


def record_event(store: Store, event: EventRecord) -> None:
    store.put(kinds.EVENTS, store.next_id(kinds.EVENTS), event)


def record_sent(store: Store, version: str) -> None:
    """Notes that the live deployment's event is being sent, so a run should follow."""
    number, now = len(store.names(kinds.DEPLOYMENTS)), datetime.now(UTC)
    record_event(store, EventRecord(stage="sent", version=version, at=now, deployment=number))


def arrival_record(ledger: Ledger, version: str, key: str) -> EventRecord:
    """Returns the record of an event that a flow has just received.

    It may be the late event of a deployment that has been replaced, and then it is not news.
    """
    now, number = datetime.now(UTC), len(ledger.deployments)
    recent = [event for event in ledger.events if now - event.at < _ON_ITS_WAY]
    of_version = [event for event in recent if event.version == version]
    sent = Counter(event.deployment for event in of_version if event.stage == "sent")
    waiting = sent - Counter(event.deployment for event in of_version if event.stage == "arrived")
    if waiting and number not in sent:
        number = min(waiting)
    return EventRecord(stage="arrived", version=version, at=now, deployment=number, key=key)


def comeback_counts(ledger: Ledger, version: str) -> tuple[int, int]:
    """Returns how often a version has come back after another: by deployments, and by events.

    The event that is arriving now counts, whether or not it has been recorded. A rollback to the
    same name counts too.
    """
    deployed = [deployment.version for deployment in ledger.deployments]
    announced = [event.version for event in ledger.events if event.stage == "arrived"]
    rollbacks = (past.rollback for past in ledger.deployments if past.version == version)
    in_place = sum(rollback.replaced == version for rollback in rollbacks if rollback)

    def comebacks(versions: list[str]) -> int:
        stints = [name for name, _ in groupby(versions)]
        return max(0, stints.count(version) - 1)

    return comebacks(deployed) + in_place, comebacks([*announced, version])
