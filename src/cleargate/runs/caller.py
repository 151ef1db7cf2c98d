"""Gets the answers that the gate asks for, from a run's sources, with a journal around them."""

from collections.abc import Callable
from contextlib import ExitStack
from datetime import datetime
from types import TracebackType
from typing import Self

from cleargate.gate.draws import Key, Round, Side
from cleargate.model.answer import Answer
from cleargate.runs.answers import Answers, Source
from cleargate.runs.filling import plan_filling
from cleargate.runs.journal import Journal
from cleargate.runs.live import Live, TargetRespondent
from cleargate.runs.plan import Plan
from cleargate.runs.resuming import open_journal
from cleargate.runs.sources import Given, NoCalls, Stored, answers_of_run
from cleargate.runs.spending import Spending
from cleargate.targets.traced import as_free

NOT_ASKED = Answer(error="not asked, as the run had stopped", asked=False)
_REJECTED = Answer(asked=False)


def live_source(plan: Plan) -> Live:
    """Returns the source that calls the plan's target, the baseline's version and the judges."""
    cached = plan.selection.calling.cache and plan.selection.kind in ("run", "drill")
    cache = plan.suite.store.local / "cache" if cached else None
    candidate = TargetRespondent(plan.target, plan.requests.__getitem__, cache)
    return Live(
        plan.suite,
        plan.grader,
        plan.fixtures,
        None if plan.given else candidate,
        plan.control,
        needs_control=plan.selection.kind == "shadow",
    )


class Caller:
    """Lives for one run. Every draw that it is asked for comes back, as an error if need be.

    `elsewhere` makes a source that gets each round before any call is made here, such as shards.
    """

    def __init__(
        self,
        plan: Plan,
        spending: Spending | None = None,
        *,
        journal_of: Callable[[Plan], Journal] | None = open_journal,
        elsewhere: Callable[[Journal, Answers, Live], Source] | None = None,
    ) -> None:
        calling = plan.selection.calling
        self.plan = plan
        self.answers = Answers(spending or Spending(calling.max_calls, calling.max_cost))
        self.filling = plan_filling(plan)
        self.journal: Journal | None = None
        self.resumed = 0
        """The answers that an earlier attempt had paid for."""
        self._journal_of = journal_of
        self._elsewhere = elsewhere
        self._sources: list[Source] = []
        self._closing = ExitStack()
        self._is_finished = False
        self._files_seen: object = None

    def __enter__(self) -> Self:
        plan, calling = self.plan, self.plan.selection.calling
        with ExitStack() as closing:
            if self._journal_of and not (calling.rejudge or plan.given):
                self._start_journal(self._journal_of(plan), closing)
            if run_id := calling.rejudge or calling.reuse:
                self._sources.append(Stored(answers_of_run(plan, run_id)))
            self._sources.append(Stored(self.filling.stored))
            if plan.given:
                self._sources.append(Given(plan.given))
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
        """The run is stored with every draw answered, so there is nothing left to resume."""
        self._is_finished = True

    def call(self, wanted: Round) -> dict[Key, Answer]:
        """Returns an answer for each draw. Every fixture's first is asked before any second."""
        answers = self.answers
        places = {id: place for place, id in enumerate(self.plan.fixtures)}
        keys = sorted(wanted, key=lambda key: (key.number, places[key.fixture]))
        asking = [key for key in keys if key.fixture in self.plan.requests]
        had = [key for key in asking if answers.has(key)]
        answers.wanted += len(asking)
        for source in self._sources:
            source.fetch(asking, answers)
        answers.settled.update(asking)
        self.resumed += sum(key not in answers.reused for key in had)
        found = {key: answers.by_key.get(key, NOT_ASKED) for key in asking}
        watched = self._watched_sides()
        found |= {key: as_free(answer) for key, answer in found.items() if key.side in watched}
        return dict.fromkeys(keys, _REJECTED) | found

    def _watched_sides(self) -> set[Side]:
        """Returns the versions whose every call to a model seems to be in sight."""
        if not self.plan.suite.spec.target.has_python:  # an endpoint's spans can be lost
            return set()
        answers = self.answers.by_key.items()
        traced = {key.side for key, answer in answers if answer.trace}
        return traced - {key.side for key, answer in answers if answer.stray_calls}
