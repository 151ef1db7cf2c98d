"""What reviews say of production: how often it is right, and whether its confidence shows that.

The queue leans toward doubtful executions on purpose, so the plain share of agreements would
mislead. Each review is weighed by the number of executions that it stands for.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass

from cleargate.gate.calibration import Calibration, calibrate
from cleargate.gate.stats import wilson
from cleargate.gate.threshold import Observation, effective_size
from cleargate.ledger import Ledger
from cleargate.model.record import Record
from cleargate.monitor.review import queue
from cleargate.monitor.review.decisions import decisions
from cleargate.monitor.review.paths import Paths
from cleargate.monitor.review.queue import QueueBatch, QueuedExecution
from cleargate.suite.load import Suite

Weights = dict[str, float]
"""How many executions each review stands for, by ref."""


@dataclass(frozen=True)
class Share:
    """The estimated share of executions that took the right path, or gave a good answer."""

    label: str
    reviews: int
    value: float
    interval: tuple[float, float]


class Accuracy(Record):
    suite: str
    synthetic: bool
    overall: Share | None
    """From the random share alone. None until a week has enough of it reviewed."""
    by_version: tuple[Share, ...]
    by_week: tuple[Share, ...]
    unreviewed: int
    """How much of the random share still waits for review."""
    calibration: Calibration | None
    """Of executions that kept the model's path: a fallback hides what the model said."""
    free_text: bool = False
    """The answers take no path, so the shares are of good answers."""


def accuracy(
    suite: Suite, version: str | None = None, since: str | None = None, until: str | None = None
) -> Accuracy:
    """Estimate production's accuracy. Synthetic executions count only if there are no others."""
    store, routing = suite.store, suite.spec.routing
    decided, batches = decisions(store), [one for one in queue.batches(store) if not one.shadow]
    flagged = {ref for hold in Ledger(store).holds for ref in hold.flagged}
    synthetic = bool(batches) and all(batch.synthetic for batch in batches)
    weeks: dict[str, list[QueueBatch]] = defaultdict(list)
    for batch in batches:
        if batch.synthetic == synthetic and (since or "") <= batch.week <= (until or batch.week):
            weeks[batch.week].append(batch)
    refs = [ref for each in weeks.values() for batch in each for ref in batch.refs]
    items = queue.load(store, refs)
    by_chance: Weights = {}
    by_confidence: Weights = {}
    for *earlier, last in weeks.values():
        random = [items[ref] for ref in last.random]
        queued = (items[ref] for batch in (*earlier, last) for ref in batch.refs)
        near = [one for one in queued if one.why == "near_threshold"]
        by_chance |= _random_weights(random, last.rows, flagged, decided)
        by_confidence |= _confidence_weights(random, near, last.rows, flagged, decided)

    def seen(weights: Weights) -> list[Observation]:
        return [
            Observation(ref, items[ref].confidence or 0.0, decided[ref].agree, weight)
            for ref, weight in weights.items()
            if version in (None, items[ref].version)
        ]

    def shares(by: Callable[[QueuedExecution], str]) -> tuple[Share, ...]:
        groups = defaultdict(list)
        for one in seen(by_chance):
            groups[by(items[one.case])].append(one)
        return tuple(_share(label, groups[label]) for label in sorted(groups))

    calibration = None
    if routing:
        kept = [one for one in seen(by_confidence) if items[one.case].path != routing.fallback]
        target = suite.spec.gate.target_accuracy
        calibration = calibrate(kept, routing.threshold, target) if kept else None
    return Accuracy(
        suite=suite.name,
        synthetic=synthetic,
        overall=next(iter(shares(lambda item: "all")), None),
        by_version=shares(lambda item: item.version),
        by_week=shares(lambda item: item.week),
        unreviewed=sum(ref not in decided for each in weeks.values() for ref in each[-1].random),
        calibration=calibration,
        free_text=Paths(suite).name is None,
    )


def _random_weights(
    random: Sequence[QueuedExecution], rows: int, flagged: Collection[str], decided: Collection[str]
) -> Weights:
    """How many of the week's executions each review of the random share stands for.

    Flagged executions are reviewed first and are wrong more often, so they stand only for each
    other. A week counts once both kinds have a review.
    """
    kinds = {one.ref: one.ref in flagged for one in random}
    if {kinds[ref] for ref in kinds if ref in decided} != set(kinds.values()):
        return {}
    return _spread({ref: rows / len(random) for ref in kinds}, kinds, decided)


def _confidence_weights(
    random: Sequence[QueuedExecution],
    near: Sequence[QueuedExecution],
    rows: int,
    flagged: Collection[str],
    decided: Collection[str],
) -> Weights:
    """How many executions of like confidence each review stands for.

    Between the lowest and highest confidence that was taken as near the threshold, every execution
    was queued. At those two values some were, and beyond them only the random share.
    """
    rated = {one.ref: one.confidence for one in (*random, *near) if one.confidence is not None}
    taken = [rated[one.ref] for one in near if one.ref in rated]
    low, high = min(taken, default=-1.0), max(taken, default=-1.0)
    zones: dict[str, Hashable] = {
        ref: "within" if low < value < high else value if value in (low, high) else "beyond"
        for ref, value in rated.items()
    }
    queued = Counter(zones.values())
    drawn = Counter(zones[one.ref] for one in random if one.ref in zones)
    each = rows / len(random) if random else 1.0
    weights = {
        ref: 1.0 if zone == "within" else max(1.0, drawn[zone] * each / queued[zone])
        for ref, zone in zones.items()
    }
    return _spread(weights, {ref: (zone, ref in flagged) for ref, zone in zones.items()}, decided)


def _spread(weights: Weights, kinds: Mapping[str, Hashable], decided: Collection[str]) -> Weights:
    """The weights of the reviewed, raised to cover those of their kind that still wait."""
    queued = Counter(kinds.values())
    reviewed = Counter(kind for ref, kind in kinds.items() if ref in decided)
    return {
        ref: weights[ref] * queued[kind] / reviewed[kind]
        for ref, kind in kinds.items()
        if ref in decided
    }


def _share(label: str, seen: Sequence[Observation]) -> Share:
    value = sum(one.weight for one in seen if one.right) / sum(one.weight for one in seen)
    return Share(label, len(seen), value, wilson(value, effective_size(seen)))
