"""The queue as a reviewer sees it."""

from collections.abc import Iterable

from cleargate.ledger import Ledger
from cleargate.ledger.holds import Hold
from cleargate.model.record import Record
from cleargate.model.value import slotted_value_class, value_class
from cleargate.monitor.review import queue
from cleargate.monitor.review.decisions import ReviewDecision, decisions
from cleargate.monitor.review.queue import QueuedExecution
from cleargate.store import Store

PROMOTIONS = "review-promotions"


class Promoted(Record):
    refs: tuple[str, ...]


@slotted_value_class
class QueueEntry:
    item: QueuedExecution
    decision: ReviewDecision | None
    flagged: bool
    """Behind a CRITICAL alarm."""
    promoted: bool

    @property
    def why(self) -> str:
        return "flagged" if self.flagged else self.item.why.replace("_", " ")


@value_class
class Counts:
    queued: int
    waiting: int
    flagged: int
    """How many of those waiting are behind a CRITICAL alarm."""
    agreed: int
    disagreed: int
    to_promote: int


def promoted(store: Store) -> set[str]:
    return {ref for record in store.all(PROMOTIONS, Promoted) for ref in record.refs}


def flagged_refs(holds: Iterable[Hold]) -> set[str]:
    return {ref for hold in holds for ref in hold.flagged}


def counts(store: Store) -> Counts:
    refs, decided = queue.queued(store), decisions(store)
    flagged = flagged_refs(Ledger(store).holds)
    disagreed = {ref for ref, decision in decided.items() if not decision.agree}
    return Counts(
        queued=len(refs),
        waiting=len(refs - decided.keys() - queue.pruned(store)),
        flagged=len(flagged - decided.keys()),
        agreed=len(decided) - len(disagreed),
        disagreed=len(disagreed),
        to_promote=len(disagreed - promoted(store) - queue.pruned(store)),
    )


@value_class
class Filter:
    """Narrows the queue. A blank field matches every execution."""

    why: str = ""
    path: str = ""
    find: str = ""
    """Words, which must all be in its id, version, segments, inputs or answer."""

    def matches(self, entry: QueueEntry) -> bool:
        item = entry.item
        texts = (item.name, item.week, item.version, item.output)
        text = " ".join([*texts, *item.segments.values(), *item.inputs.values()]).casefold()
        has_words = all(word in text for word in self.find.casefold().split())
        return has_words and self.why in ("", entry.why) and self.path in ("", item.path)


def entries(
    store: Store, *, waiting: bool | None = True, week: str | None = None, limit: int | None = None
) -> list[QueueEntry]:
    """Returns the executions that wait; with `waiting=False` the reviewed, and with None all.

    Those that a hold waits for come first, then the newest week. Within a week the order is that of
    a hash, so a reviewer who stops halfway has still seen a fair part of the random share.
    """
    decided, done = decisions(store), promoted(store)
    holds = Ledger(store).holds
    flagged = flagged_refs(holds)
    urgent = flagged_refs(hold for hold in holds if hold.active)
    queued = queue.queued(store)
    unreviewable = queue.pruned(store) - decided.keys()
    refs = list(queued - unreviewable)
    if waiting is not None:
        refs = [ref for ref in refs if (ref not in decided) == waiting]
    if week is not None:
        refs = [ref for ref in refs if queue.week_of_ref(ref) == week]
    refs = sorted(refs, key=lambda ref: (ref in urgent, ref), reverse=True)[:limit]
    items = queue.load(store, refs)
    return [QueueEntry(items[ref], decided.get(ref), ref in flagged, ref in done) for ref in refs]


def decided_entries(store: Store, start: int, most: int) -> list[QueueEntry]:
    """Returns a page of the reviewed executions, the latest decision first."""
    decided, done = decisions(store), promoted(store)
    flagged = flagged_refs(Ledger(store).holds)
    refs = sorted(decided, key=lambda ref: decided[ref].at, reverse=True)[start : start + most]
    items = queue.load(store, refs)
    return [QueueEntry(items[ref], decided[ref], ref in flagged, ref in done) for ref in refs]


def entry(store: Store, name: str) -> QueueEntry:
    """Returns the queue's entry with this ref or execution id."""
    [ref] = queue.find(store, [name])
    decided = decisions(store)
    is_flagged = ref in flagged_refs(Ledger(store).holds)
    execution = queue.load(store, [ref])[ref]
    return QueueEntry(execution, decided.get(ref), is_flagged, ref in promoted(store))
