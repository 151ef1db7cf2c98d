"""Queues the answers that a shadow run changed, in place of those from before an edit."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from cleargate.model.fingerprint import sha256
from cleargate.monitor.review import queue
from cleargate.monitor.review.decisions import decisions
from cleargate.monitor.review.queue import QueueBatch, QueuedExecution, ref_of
from cleargate.store import Store


class Shadowed(NamedTuple):
    """A candidate."""

    name: str
    behaviour: str
    """The key of its identity."""


def enqueue_shadowed(
    store: Store, week: str, candidate: Shadowed, items: Sequence[QueuedExecution]
) -> int:
    """Returns how many of the items were not in the queue yet."""
    batches = [batch for batch in queue.batches(store) if batch.shadow]
    behaviours = {ref: batch.behaviour for batch in batches for ref in batch.refs}
    listed = queue.load(store, behaviours.keys() & queue.queued(store))
    own = {ref for ref, item in listed.items() if item.version == candidate.name}
    current = {ref for ref in own if behaviours[ref] == candidate.behaviour}
    outdated = own - current - decisions(store).keys()
    new = []
    for item in items:
        ids = (item.id if number == 1 else f"{item.id}-{number}" for number in count(1))
        id = next(
            id for id in ids if ref_of(week, id) in current or ref_of(week, id) not in behaviours
        )
        if ref_of(week, id) not in current:
            new.append(replace(item, id=id, ref=ref_of(week, id)))
    if not (new or outdated):
        return 0
    data = queue.as_stored(tuple(new))
    name = f"{week}.shadow-{sha256(data + str(sorted(outdated)))[:16]}"
    store.put_bytes(queue.COPIES, f"{name}.json", data.encode())
    batch = QueueBatch(
        week=week,
        synthetic=False,
        refs=tuple(item.ref for item in new),
        copies=name,
        rows=0,
        random=(),
        shadow=True,
        behaviour=candidate.behaviour,
        replaces=tuple(sorted(outdated)),
    )
    store.put(queue.BATCHES, name, batch)
    return len(new)
