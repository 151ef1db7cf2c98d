"""Reviewers' decisions on executions. A change is a new record, and the latest counts."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property
from typing import Annotated, Any

from cleargate.errors import InputError, Refusal
from cleargate.files.cells import key
from cleargate.ledger import kinds
from cleargate.model.record import IF_SET, Record
from cleargate.model.release import person, remark
from cleargate.model.value import slotted_value_class, value_class
from cleargate.monitor.review import queue
from cleargate.monitor.review.paths import Paths
from cleargate.monitor.review.queue import QueuedExecution
from cleargate.store import Store
from cleargate.suite.checks.parse import as_value
from cleargate.suite.checks.phrases import may_say, says
from cleargate.suite.checks.rules import values_in
from cleargate.suite.load import Suite

KIND = kinds.REVIEWS
LONGEST_NOTE = 10_000


@slotted_value_class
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
        """A text that differs from that of every other decision on its execution."""
        return self.at.isoformat()

    def is_by(self, name: str) -> bool:
        return key(self.by) == key(name)


class DecisionRecord(Record):
    """The decisions of one command or sheet, stored together so that all count or none."""

    decisions: tuple[ReviewDecision, ...]


@value_class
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
    return [decision for record in store.all(KIND, DecisionRecord) for decision in record.decisions]


def decisions(store: Store) -> dict[str, ReviewDecision]:
    """Returns the latest decision on each execution, by ref."""
    return {decision.ref: decision for decision in _history(store)}


def overruled(store: Store) -> dict[str, ReviewDecision]:
    """Returns, by ref, the decision that the latest one replaced, if another person had made it."""
    latest: dict[str, ReviewDecision] = {}
    previous = {}
    for decision in _history(store):
        previous[decision.ref] = latest.get(decision.ref)
        latest[decision.ref] = decision
    return {ref: old for ref, old in previous.items() if old and not old.is_by(latest[ref].by)}


def prose(execution: QueuedExecution) -> str:
    """Returns what the logged answer says, as a text check reads it."""
    return "\n".join(map(str, values_in(as_value(execution.output))))


class Reviewing:
    """Checks reviews against the suite and the decisions that were made so far."""

    def __init__(self, suite: Suite) -> None:
        self.paths, self.decided = Paths(suite), decisions(suite.store)

    @cached_property
    def _given_paths(self) -> list[str]:
        paths = (decision.right_path for decision in self.decided.values())
        return list(dict.fromkeys(path for path in paths if path))

    def decision_on(self, execution: QueuedExecution, review: Review) -> ReviewDecision:
        """Returns the review as a decision.

        It refuses one with no name, or one that contradicts itself or the suite.
        """
        if not review.by.strip():
            raise InputError("a review needs a person's name.", 'Add --by "Your Name".')
        texts = [remark(text) for text in (review.note, review.must_say, review.must_not_say)]
        if max(map(len, texts)) > LONGEST_NOTE:
            raise InputError(f"the note has over {LONGEST_NOTE:,} characters.", "Shorten it.")
        note, *phrases = texts
        right = self._right_path(execution, review)
        if any(phrases):
            if review.agree or right:
                cause = "what an answer must or must not say goes only with a bad answer."
                raise InputError(cause, "Clear those words, or mark the answer as bad.")
            _require_phrases_catch(prose(execution), *phrases)
        by, now = person(review.by), datetime.now(UTC)
        return ReviewDecision(execution.ref, review.agree, right, note, by, now, *phrases)

    def _right_path(self, execution: QueuedExecution, review: Review) -> str:
        taken, right = execution.path, review.right_path.strip()
        is_taken = bool(right) and key(right) == key(taken)
        if right and not is_taken:
            known = [path for path in (taken, *self._given_paths) if path]
            right = self.paths.spelt(right, known, new=review.new_path)
        if review.agree:
            if right and not is_taken:
                cause = f"it agrees with {taken or 'no path'}, yet gives {right} as the right path."
                raise InputError(cause, "Disagree, or leave out the right path.")
            return taken
        if not right and not self.paths.judges_answer(execution):
            fix = "Give the path it should take."
            if others := [path for path in self.paths.listed if path != taken]:
                fix = f"Give one of: {', '.join(others)}."
            raise InputError("a disagreement needs the right path (--path, or right_path).", fix)
        if is_taken:
            cause = f"it disagrees, yet {taken} is the path that the execution took."
            raise InputError(cause, "Agree, or give another path.")
        return right


def _require_phrases_catch(answer: str, must_say: str, must_not_say: str) -> None:
    """Refuses words that cannot tell a good answer from this bad one."""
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
    """Locks out other reviewers, so that no decision is made between reading and saving."""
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
    """Records a `Review` of each named execution, or of none. A name is a ref or an id.

    With `seen`, another person's decision is replaced only if that is its stamp.
    """
    review = Review(**given)
    refs = list(dict.fromkeys(queue.find(suite.store, names)))
    executions = queue.load(suite.store, refs)
    with reviewing(suite) as checker:
        made = [checker.decision_on(executions[ref], review) for ref in refs]
        for ref in refs:
            old = checker.decided.get(ref)
            if old and seen not in (None, old.stamp) and not old.is_by(review.by):
                cause = f"{old.by} has reviewed this execution in the meantime."
                raise Refusal(cause, "Read that review. Then keep it, or replace it.")
        save_decisions(suite.store, made)
    return made
