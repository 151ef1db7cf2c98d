"""Reviewers' decisions on executions. A change is a new record, and the latest counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from cleargate.errors import InputError, suggest
from cleargate.files.cells import key
from cleargate.model.record import Record
from cleargate.model.signature import person, remark
from cleargate.monitor.review import queue
from cleargate.monitor.review.queue import QueuedExecution
from cleargate.store import Store
from cleargate.suite.load import Suite

KIND = "review-decisions"
LONGEST_NOTE = 10_000


@dataclass(frozen=True, slots=True)
class ReviewDecision:
    ref: str
    agree: bool
    right_path: str
    """With `agree`, the path that production took."""
    note: str
    by: str
    at: datetime


class DecisionRecord(Record):
    """The decisions of one command or sheet, stored together so that all count or none."""

    decisions: tuple[ReviewDecision, ...]


def decisions(store: Store) -> dict[str, ReviewDecision]:
    """The latest decision on each execution, by ref."""
    return {one.ref: one for record in store.all(KIND, DecisionRecord) for one in record.decisions}


def path_field(suite: Suite) -> str | None:
    """The field of an answer that holds its path."""
    spec = suite.spec
    return spec.routing.path if spec.routing else spec.drift.path if spec.drift else None


def known_paths(suite: Suite) -> tuple[str, ...]:
    """The contract's paths and the fallback; none, if the contract does not list them."""
    contract, name, routing = suite.output_contract, path_field(suite), suite.spec.routing
    listed = contract.field(name).get("enum", ()) if contract and name else ()
    paths = [str(path) for path in listed if path is not None]
    return tuple(dict.fromkeys([*paths, routing.fallback] if paths and routing else paths))


def decision_on(
    item: QueuedExecution, paths: Sequence[str], *, agree: bool, right_path: str, note: str, by: str
) -> ReviewDecision:
    """Build a decision. Refuses one with no name, or that contradicts itself or the contract."""
    if not by.strip():
        raise InputError("a review needs a person's name.", 'Add --by "Your Name".')
    if len(note) > LONGEST_NOTE:
        raise InputError(f"the note has over {LONGEST_NOTE:,} characters.", "Shorten it.")
    right = right_path.strip()
    same = bool(right) and key(right) == key(item.path)
    if right and paths and not (agree and same):
        spelled = next((one for one in paths if key(one) == key(right)), None)
        if spelled is None:
            raise InputError(f"{right[:80]!r} is no path of this suite.", suggest(right, paths))
        right = spelled
    if agree and right and not same:
        cause = f"it agrees with {item.path or 'no path'}, yet gives {right} as the right path."
        raise InputError(cause, "Disagree, or leave out the right path.")
    if not agree and not right:
        others = [one for one in paths if one != item.path]
        fix = f"Give one of: {', '.join(others)}." if others else "Give the path it should take."
        raise InputError("a disagreement needs the right path (--path, or right_path).", fix)
    if not agree and same:
        cause = f"it disagrees, yet {right} is the path that production took."
        raise InputError(cause, "Agree, or give another path.")
    right = item.path if agree else right
    return ReviewDecision(item.ref, agree, right, remark(note), person(by), datetime.now(UTC))


def save_decisions(store: Store, made: Sequence[ReviewDecision]) -> None:
    if made:
        record = DecisionRecord(decisions=tuple(made))
        while not store.put(KIND, store.next_id(KIND), record):
            continue


def record_review(
    suite: Suite, *names: str, agree: bool, right_path: str = "", note: str = "", by: str
) -> list[ReviewDecision]:
    """Record one decision on each named execution, or on none. A name is a ref or an id."""
    refs = list(dict.fromkeys(queue.find(suite.store, names)))
    items, paths = queue.load(suite.store, refs), known_paths(suite)
    made = [
        decision_on(items[ref], paths, agree=agree, right_path=right_path, note=note, by=by)
        for ref in refs
    ]
    save_decisions(suite.store, made)
    return made
