"""Gets the answers that the gate asks for, from a run's sources, with a journal around them."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, fields
from datetime import datetime
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from cleargate.errors import Outage
from cleargate.gate.draws import SIDES, Key, Round, Side
from cleargate.model.answer import Answer
from cleargate.model.identity import Identity
from cleargate.runs.answers import Answers, AnswerSource, Spending
from cleargate.runs.filling import plan_filling
from cleargate.runs.journal import Journal
from cleargate.runs.live import LiveSource, TargetRespondent
from cleargate.runs.plan import Plan
from cleargate.runs.run import find_run
from cleargate.runs.stored_draws import draws_name, has_draws, stored_answers

if TYPE_CHECKING:
    from cleargate.runs.given_answers import GivenAnswers

NOT_ASKED = Answer(error="not asked, as the run had stopped", asked=False)
_REJECTED = Answer(asked=False)


def live_source(plan: Plan) -> LiveSource:
    """Returns the source that calls the plan's target, the baseline's version and the judges."""
    cache = candidate = None
    if plan.selection.calling.cache and plan.selection.kind in ("run", "drill"):
        cache = plan.suite.store.local / "cache"
    if not plan.given:
        candidate = TargetRespondent(plan.target, plan.requests.__getitem__, cache)
    return LiveSource(
        plan.suite,
        plan.grader,
        plan.fixtures,
        candidate,
        plan.control,
        needs_control=plan.selection.kind == "shadow",
    )


def open_journal(plan: Plan, also: Mapping[str, str] | None = None) -> Journal:
    """Returns an unfinished run's journal under `--resume`, and otherwise a new one.

    `also` names what else must be the same for a run to be resumed.
    """
    selection = plan.selection
    about: dict[str, Any] = {
        "version": plan.version,
        "selection": [sorted(selection.tags), sorted(selection.ids)],
        "draws": [plan.gate.draws, plan.gate.looks[0]],
    }
    if plan.today:
        about["today"] = plan.today.isoformat()
    about |= also or {}

    def changes_since(earlier: dict[str, Any]) -> list[str]:
        names = (field.name for field in fields(Identity))
        then = Identity(**{name: earlier[name] for name in names if name in earlier})
        changed = [name for name, value in about.items() if earlier.get(name) != value]
        return changed + plan.current.changes(then)

    folder = plan.suite.store.local / "journals"
    if selection.calling.resume:
        unfinished = Journal.resume(folder, selection.kind, changes_since)
        if unfinished:
            return unfinished
    return Journal.start(folder, {"kind": selection.kind, **about, **asdict(plan.current.identity)})


class Caller:
    """Gets one run's answers. Every draw that it is asked for comes back, as an error if need be.

    `elsewhere` makes a source that gets each round before any call is made here, such as shards.
    """

    def __init__(
        self,
        plan: Plan,
        spending: Spending | None = None,
        *,
        journal_of: Callable[[Plan], Journal] | None = open_journal,
        elsewhere: Callable[[Journal, Answers, LiveSource], AnswerSource] | None = None,
    ) -> None:
        calling = plan.selection.calling
        self.plan = plan
        self.answers = Answers(spending or Spending(calling.max_calls, calling.max_cost))
        self.filling = plan_filling(plan)
        self.journal: Journal | None = None
        self.resumed = 0
        """How many answers an earlier attempt had paid for."""
        self._journal_of = journal_of
        self._elsewhere = elsewhere
        self._sources: list[AnswerSource] = []
        self._closing = ExitStack()
        self._is_finished = False
        self._files_seen: object = None

    def __enter__(self) -> Self:
        plan, calling = self.plan, self.plan.selection.calling
        with ExitStack() as closing:
            if self._journal_of and not (calling.rejudge or plan.given):
                self._start_journal(self._journal_of(plan), closing)
            if run_id := calling.rejudge or calling.reuse:
                self._sources.append(StoredSource(answers_of_run(plan, run_id)))
            self._sources.append(StoredSource(self.filling.stored))
            if plan.given:
                self._sources.append(GivenSource(plan.given))
            self._live = live = live_source(plan)
            if self._elsewhere and self.journal:
                self._sources.append(self._elsewhere(self.journal, self.answers, live))
            self._sources.append(NoCalls() if calling.rejudge else live)
            for source in reversed(self._sources):
                closing.callback(source.close, self.answers)
            self._closing = closing.pop_all()
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        self._closing.close()

    def go_on_with(self, plan: Plan) -> None:
        """Takes the plan in which the baseline's gaps are filled. Judges need its old answers."""
        self.plan = plan
        self._live.judges.grader = plan.grader

    def _start_journal(self, journal: Journal, closing: ExitStack) -> None:
        self.journal = journal
        closing.callback(lambda: journal.close(finished=self._is_finished))
        self.answers.by_key.update(journal.answers)
        self.answers.on_keep = self._write
        self.plan.current.add_files(journal.files)

    def _write(self, key: Key, answer: Answer) -> None:
        """Adds an answer to the journal, after any further files that the target has loaded."""
        assert self.journal
        current = self.plan.current
        files_seen = (current.project.files.events, current.elsewhere)
        if files_seen != self._files_seen:
            self._files_seen = files_seen
            if files := current.identity.files:
                self.journal.add_files(files)
        self.journal.add(key, answer)

    @property
    def started_at(self) -> datetime:
        """A resumed run is as old as its first answers, so resuming cannot make them fresh."""
        start = self.plan.selection.started_at
        return min(start, self.journal.started_at) if self.journal else start

    def finish(self) -> None:
        """Marks the run as stored with every draw answered, so that nothing is left to resume."""
        self._is_finished = True

    def call(self, wanted: Round) -> dict[Key, Answer]:
        """Returns an answer for each draw. Every fixture's first is asked before any second."""
        answers = self.answers
        places = {id: place for place, id in enumerate(self.plan.fixtures)}
        keys = sorted(wanted, key=lambda key: (key.number, places[key.fixture]))
        asking = [key for key in keys if key.fixture in self.plan.requests]
        journalled = [key for key in asking if answers.has(key)]
        answers.wanted += len(asking)
        for source in self._sources:
            source.fetch(asking, answers)
        answers.settled.update(asking)
        self.resumed += sum(key not in answers.reused for key in journalled)
        answered = {key: answers.by_key.get(key, NOT_ASKED) for key in asking}
        if watched := self._watched_sides():
            from cleargate.targets.application_answer import free_if_no_calls

            answered |= {
                key: free_if_no_calls(answer)
                for key, answer in answered.items()
                if key.side in watched
            }
        return dict.fromkeys(keys, _REJECTED) | answered

    def _watched_sides(self) -> set[Side]:
        """Returns the versions whose every call to a model seems to be in sight."""
        if not self.plan.suite.spec.target.has_python:  # an endpoint's spans can be lost
            return set()
        answers = self.answers.by_key.items()
        traced = {key.side for key, answer in answers if answer.trace}
        return traced - {key.side for key, answer in answers if answer.stray_calls}


def answers_of_run(plan: Plan, run_id: str) -> dict[Key, Answer]:
    """Returns a stored run's answers to today's inputs, with those of the baseline's version."""
    store = plan.suite.store
    held_to = find_run(store, run_id).baseline
    same_baseline = held_to and plan.baseline and held_to.run_id == plan.baseline.run_id
    answers: dict[Key, Answer] = {}
    for side in SIDES:
        name = draws_name(run_id, side)
        if side == "candidate" or (same_baseline and has_draws(store, name)):
            stored = stored_answers(store, name, plan.fixtures)
            answers |= {Key(id, number, side): answer for (id, number), answer in stored.items()}
    return answers


@dataclass(frozen=True, repr=False)
class StoredSource:
    """Answers that were paid for earlier. One that was an error is asked again, if it can be."""

    stored: Mapping[Key, Answer]

    def fetch(self, keys: Sequence[Key], answers: Answers) -> None:
        for key in keys:
            if answer := self.stored.get(key):
                answers.by_key.setdefault(key, answer)
                if answer.error is None:
                    answers.reused.setdefault(key, answer)

    def close(self, answers: Answers) -> None:
        pass


@dataclass(frozen=True, repr=False)
class GivenSource:
    """The answers in the file of `run --answers`."""

    file: "GivenAnswers"

    def fetch(self, keys: Sequence[Key], answers: Answers) -> None:
        for key in keys:
            if key.side == "candidate":
                answers.by_key[key] = self.file.answers[key.fixture][key.number]

    def close(self, answers: Answers) -> None:
        pass


class NoCalls:
    """Ends the sources of a run that may call nothing, and stops it if an answer is missing."""

    def fetch(self, keys: Sequence[Key], answers: Answers) -> None:
        if any(key.side == "candidate" and not answers.has(key) for key in keys):
            cause = "the stored run has fewer answers than the gate now needs."
            fix = "Make a new run; or judge a fixed number of tries, with --draws."
            answers.stop = Outage(cause, fix)

    def close(self, answers: Answers) -> None:
        pass
