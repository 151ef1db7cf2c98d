"""Reviewers' decisions on executions. A change is a new record, and the latest counts."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Annotated, Any

from cleargate.errors import InputError, Refusal
from cleargate.files.cells import key
from cleargate.ledger import kinds
from cleargate.model.record import IF_SET, Record
from cleargate.model.signature import person, remark
from cleargate.monitor.review import queue
from cleargate.monitor.review.paths import Paths
from cleargate.monitor.review.queue import QueuedExecution
from cleargate.store import Store
from cleargate.suite.checks.parse import as_value
from cleargate.suite.checks.phrases import may_say, says
from cleargate.suite.checks.question import values_in
from cleargate.suite.load import Suite

KIND = kinds.REVIEWS
LONGEST_NOTE = 10_000


@dataclass(frozen=True, slots=True)
class ReviewDecision:
    ref: str
    agree: bool
    right_path: str
    """With `agree`, the path that was taken. Blank if the answer itself was judged."""
    note: str
    by: str
    at: datetime
    must_say: Annotated[str, IF_SET] = ""
    """For a bad answer: words that a good one has."""
    must_not_say: Annotated[str, IF_SET] = ""
    """For a bad answer: words of it that no good one has."""

    @property
    def stamp(self) -> str:
        """Tells it from every other decision on its execution."""
        return self.at.isoformat()

    def is_by(self, name: str) -> bool:
        return key(self.by) == key(name)


class DecisionRecord(Record):
    """The decisions of one command or sheet, stored together so that all count or none."""

    decisions: tuple[ReviewDecision, ...]


@dataclass(frozen=True)
class Review:
    """What a person gave, before it is checked."""

    agree: bool
    by: str
    right_path: str = ""
    note: str = ""
    must_say: str = ""
    must_not_say: str = ""
    new_path: bool = False
    """The right path is meant as typed, though it looks like a slip."""


def _history(store: Store) -> list[ReviewDecision]:
    return [one for record in store.all(KIND, DecisionRecord) for one in record.decisions]


def decisions(store: Store) -> dict[str, ReviewDecision]:
    """The latest decision on each execution, by ref."""
    return {one.ref: one for one in _history(store)}


def overruled(store: Store) -> dict[str, ReviewDecision]:
    """By ref: the decision that the latest one replaced, if another person had made it."""
    latest: dict[str, ReviewDecision] = {}
    before = {}
    for one in _history(store):
        before[one.ref], latest[one.ref] = latest.get(one.ref), one
    return {ref: one for ref, one in before.items() if one and not one.is_by(latest[ref].by)}


def prose(item: QueuedExecution) -> str:
    """What the logged answer says, as a text check reads it."""
    return "\n".join(map(str, values_in(as_value(item.output))))


class Reviewing:
    """Checks reviews against the suite and the decisions that were made so far."""

    def __init__(self, suite: Suite) -> None:
        self.paths, self.decided = Paths(suite), decisions(suite.store)

    @cached_property
    def _given_paths(self) -> list[str]:
        return list({one.right_path: None for one in self.decided.values() if one.right_path})

    def decision_on(self, item: QueuedExecution, review: Review) -> ReviewDecision:
        """Refuses a review with no name, or one that contradicts itself or the suite."""
        if not review.by.strip():
            raise InputError("a review needs a person's name.", 'Add --by "Your Name".')
        texts = [remark(one) for one in (review.note, review.must_say, review.must_not_say)]
        if max(map(len, texts)) > LONGEST_NOTE:
            raise InputError(f"the note has over {LONGEST_NOTE:,} characters.", "Shorten it.")
        note, *phrases = texts
        right = self._right_path(item, review)
        if any(phrases):
            if review.agree or right:
                cause = "what an answer must or must not say goes only with a bad answer."
                raise InputError(cause, "Clear those words, or mark the answer as bad.")
            _require_telling(prose(item), *phrases)
        by, now = person(review.by), datetime.now(UTC)
        return ReviewDecision(item.ref, review.agree, right, note, by, now, *phrases)

    def _right_path(self, item: QueuedExecution, review: Review) -> str:
        right = review.right_path.strip()
        same = bool(right) and key(right) == key(item.path)
        if right and not same:
            known = [*filter(None, [item.path]), *self._given_paths]
            right = self.paths.spelt(right, known, new=review.new_path)
        if review.agree:
            if right and not same:
                cause = (
                    f"it agrees with {item.path or 'no path'}, yet gives {right} as the right path."
                )
                raise InputError(cause, "Disagree, or leave out the right path.")
            return item.path
        if not right and not self.paths.judges_answer(item):
            others = [one for one in self.paths.listed if one != item.path]
            fix = (
                f"Give one of: {', '.join(others)}." if others else "Give the path it should take."
            )
            raise InputError("a disagreement needs the right path (--path, or right_path).", fix)
        if same:
            cause = f"it disagrees, yet {item.path} is the path that the execution took."
            raise InputError(cause, "Agree, or give another path.")
        return right


def _require_telling(answer: str, must_say: str, must_not_say: str) -> None:
    """The words must tell a good answer from this bad one."""
    if must_say and must_not_say and may_say(must_say, must_not_say):
        cause = f"no answer can say {must_say[:80]!r} and not say {must_not_say[:80]!r}."
        raise InputError(cause, "Change one of them.")
    lacks_good = must_say and not says(answer, must_say)
    has_bad = must_not_say and may_say(answer, must_not_say)
    if answer and not (lacks_good or has_bad):
        cause = "the bad answer would pass with these words, so a fixture could not catch it."
        fix = "For must say, give words that it lacks. For must not say, copy words from it."
        raise InputError(cause, fix)


@contextmanager
def reviewing(suite: Suite) -> Iterator[Reviewing]:
    """One at a time, so that no decision is made between reading the others and saving."""
    from filelock import FileLock

    with ExitStack() as stack:
        with suppress(OSError):  # a machine that may write only to a bucket can still review
            suite.store.local.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(suite.store.local / "review.lock"))
        yield Reviewing(suite)


def save_decisions(store: Store, made: Sequence[ReviewDecision]) -> None:
    if made:
        record = DecisionRecord(decisions=tuple(made))
        while not store.put(KIND, store.next_id(KIND), record):
            continue


def record_review(
    suite: Suite, *names: str, seen: str | None = None, **given: Any
) -> list[ReviewDecision]:
    """Record a `Review` of each named execution, or of none. A name is a ref or an id.

    With `seen`, another person's decision is replaced only if that is its stamp.
    """
    review = Review(**given)
    refs = list(dict.fromkeys(queue.find(suite.store, names)))
    items = queue.load(suite.store, refs)
    with reviewing(suite) as desk:
        made = [desk.decision_on(items[ref], review) for ref in refs]
        for old in filter(None, map(desk.decided.get, refs)):
            if seen not in (None, old.stamp) and not old.is_by(review.by):
                cause = f"{old.by} has reviewed this execution in the meantime."
                raise Refusal(cause, "Read that review. Then keep it, or replace it.")
        save_decisions(suite.store, made)
    return made
