"""Queues the answers that a shadow run changed, in place of those from before an edit."""

from collections.abc import Sequence
from dataclasses import replace

from cleargate.model.fingerprint import sha256
from cleargate.monitor.review import queue
from cleargate.monitor.review.decisions import decisions
from cleargate.monitor.review.queue import QueueBatch, QueuedExecution, ref_of
from cleargate.store import Store


def enqueue_shadowed(
    store: Store, week: str, answers: Sequence[QueuedExecution], version: str, behaviour: str
) -> int:
    """Returns how many of the answers were not in the queue yet.

    `behaviour` is the key of the candidate's identity. What the same version answered before an
    edit is replaced, unless it has been reviewed.
    """
    shadowed = [batch for batch in queue.batches(store) if batch.shadow]
    behaviours = {ref: batch.behaviour for batch in shadowed for ref in batch.refs}
    listed = queue.load(store, behaviours.keys() & queue.queued(store))
    of_version = {ref for ref, answer in listed.items() if answer.version == version}
    current = {ref for ref in of_version if behaviours[ref] == behaviour}
    outdated = of_version - current - decisions(store).keys()
    taken = behaviours.keys() - current
    new = []
    for answer in answers:
        id, number = answer.id, 1
        while ref_of(week, id) in taken:
            number += 1
            id = f"{answer.id}-{number}"
        if ref_of(week, id) not in current:
            new.append(replace(answer, id=id, ref=ref_of(week, id)))
    if not (new or outdated):
        return 0
    data = queue.as_stored(tuple(new))
    name = f"{week}.shadow-{sha256(data + str(sorted(outdated)))[:16]}"
    store.put_bytes(queue.COPIES, f"{name}.json", data.encode())
    batch = QueueBatch(
        week=week,
        synthetic=False,
        refs=tuple(answer.ref for answer in new),
        copies=name,
        rows=0,
        random=(),
        shadow=True,
        behaviour=behaviour,
        replaces=tuple(sorted(outdated)),
    )
    store.put(queue.BATCHES, name, batch)
    return len(new)
