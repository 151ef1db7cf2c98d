"""What reviews say of production: how often it is right, and whether its confidence shows that.

The queue leans toward doubtful executions on purpose, so the plain share of agreements would
mislead. Each review is weighed by the number of executions that it stands for.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence

from cleargate.gate.calibration import Calibration, Observation, calibrate, effective_size
from cleargate.gate.stats import wilson
from cleargate.ledger import Ledger
from cleargate.model.record import Record
from cleargate.model.value import value_class
from cleargate.monitor.review import queue
from cleargate.monitor.review.decisions import decisions
from cleargate.monitor.review.listing import flagged_refs
from cleargate.monitor.review.paths import Paths
from cleargate.monitor.review.queue import QueueBatch, QueuedExecution
from cleargate.suite.load import Suite

Weights = dict[str, float]
"""How many executions each review stands for, by ref."""


@value_class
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
    """Estimates production's accuracy. Synthetic executions count only if there are no others."""
    store, routing = suite.store, suite.spec.routing
    decided = decisions(store)
    batches = [batch for batch in queue.batches(store) if not batch.shadow]
    flagged = flagged_refs(Ledger(store).holds)
    synthetic = bool(batches) and all(batch.synthetic for batch in batches)
    weeks: dict[str, list[QueueBatch]] = defaultdict(list)
    refs: list[str] = []
    for batch in batches:
        if batch.synthetic == synthetic and (since or "") <= batch.week <= (until or batch.week):
            weeks[batch.week].append(batch)
            refs += batch.refs
    executions = queue.load(store, refs)
    for_shares: Weights = {}
    for_calibration: Weights = {}
    unreviewed = 0
    for of_week in weeks.values():
        last = of_week[-1]
        random = [executions[ref] for ref in last.random]
        queued = (executions[ref] for batch in of_week for ref in batch.refs)
        near = [execution for execution in queued if execution.why == "near_threshold"]
        for_shares |= _random_weights(random, last.rows, flagged, decided)
        for_calibration |= _confidence_weights(random, near, last.rows, flagged, decided)
        unreviewed += sum(ref not in decided for ref in last.random)

    def reviews(weights: Weights) -> list[Observation]:
        return [
            Observation(ref, executions[ref].confidence or 0.0, decided[ref].agree, weight)
            for ref, weight in weights.items()
            if version in (None, executions[ref].version)
        ]

    def shares(label_of: Callable[[QueuedExecution], str]) -> tuple[Share, ...]:
        groups = defaultdict(list)
        for review in reviews(for_shares):
            groups[label_of(executions[review.case])].append(review)
        return tuple(_share(label, groups[label]) for label in sorted(groups))

    calibration = None
    if routing:
        kept = [
            review
            for review in reviews(for_calibration)
            if executions[review.case].path != routing.fallback
        ]
        if kept:
            calibration = calibrate(kept, routing.threshold, suite.spec.gate.target_accuracy)
    return Accuracy(
        suite=suite.name,
        synthetic=synthetic,
        overall=next(iter(shares(lambda _: "all")), None),
        by_version=shares(lambda execution: execution.version),
        by_week=shares(lambda execution: execution.week),
        unreviewed=unreviewed,
        calibration=calibration,
        free_text=Paths(suite).name is None,
    )


def _random_weights(
    random: Sequence[QueuedExecution], rows: int, flagged: Collection[str], decided: Collection[str]
) -> Weights:
    """Returns how many of the week's executions each review of the random share stands for.

    Flagged executions are reviewed first and are wrong more often, so they stand only for each
    other. A week counts once both kinds have a review.
    """
    is_flagged = {execution.ref: execution.ref in flagged for execution in random}
    if {is_flagged[ref] for ref in is_flagged if ref in decided} != set(is_flagged.values()):
        return {}
    return _spread({ref: rows / len(random) for ref in is_flagged}, is_flagged, decided)


def _confidence_weights(
    random: Sequence[QueuedExecution],
    near: Sequence[QueuedExecution],
    rows: int,
    flagged: Collection[str],
    decided: Collection[str],
) -> Weights:
    """Returns how many executions of like confidence each review stands for.

    Between the lowest and highest confidence that was taken as near the threshold, every execution
    was queued. At those two values some were, and beyond them only the random share.
    """
    confidences = {
        execution.ref: execution.confidence
        for execution in (*random, *near)
        if execution.confidence is not None
    }
    taken = [confidences[execution.ref] for execution in near if execution.ref in confidences]
    low, high = min(taken, default=-1.0), max(taken, default=-1.0)
    zones = {ref: _zone(confidence, low, high) for ref, confidence in confidences.items()}
    queued = Counter(zones.values())
    drawn = Counter(zones[execution.ref] for execution in random if execution.ref in zones)
    rows_per_draw = rows / len(random) if random else 1.0
    weights = {}
    for ref, zone in zones.items():
        if zone == "within":
            weights[ref] = 1.0
        else:
            weights[ref] = max(1.0, drawn[zone] * rows_per_draw / queued[zone])
    return _spread(weights, {ref: (zone, ref in flagged) for ref, zone in zones.items()}, decided)


def _zone(confidence: float, low: float, high: float) -> Hashable:
    if low < confidence < high:
        return "within"
    if confidence in (low, high):
        return confidence  # each edge is a zone of its own
    return "beyond"


def _spread(weights: Weights, kinds: Mapping[str, Hashable], decided: Collection[str]) -> Weights:
    """Returns the weights of the reviewed, raised to cover those of their kind that still wait."""
    queued = Counter(kinds.values())
    reviewed = Counter(kind for ref, kind in kinds.items() if ref in decided)
    return {
        ref: weights[ref] * queued[kind] / reviewed[kind]
        for ref, kind in kinds.items()
        if ref in decided
    }


def _share(label: str, reviews: Sequence[Observation]) -> Share:
    right = sum(review.weight for review in reviews if review.right)
    value = right / sum(review.weight for review in reviews)
    return Share(label, len(reviews), value, wilson(value, effective_size(reviews)))
