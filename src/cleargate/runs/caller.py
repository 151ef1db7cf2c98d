"""Gets the answers that the gate asks for: from the journal, or else from the target."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, fields
from datetime import datetime
from itertools import islice
from types import TracebackType
from typing import Any, Self

from cleargate.errors import CleargateError, Outage
from cleargate.gate.control import control_key, fixture_of, is_control
from cleargate.model.answer import Answer
from cleargate.model.identity import Identity
from cleargate.runs.journal import Journal, Key
from cleargate.runs.judges import JudgeRequest, Judges, with_judge_reply
from cleargate.runs.listening import Listener, listener
from cleargate.runs.plan import Plan
from cleargate.runs.spending import Spending
from cleargate.runs.stored_draws import control_name, has_draws, stored_answers
from cleargate.targets.event_loop import Loop

NOT_ASKED = Answer(error="not asked, as the run had stopped", asked=False)
_REJECTED = Answer(asked=False)
_IN_FLIGHT_SECONDS = 3  # after a fault that cannot recover, for answers that are already paid for


class Caller:
    """Lives for one run. Every draw that it is asked for comes back, as an error if need be."""

    def __init__(self, plan: Plan, spending: Spending | None = None) -> None:
        self.plan = plan
        self.calling = plan.selection.calling
        self.spending = spending or Spending(self.calling.max_calls, self.calling.max_cost)
        self.stop: Outage | None = None
        """Why no more calls are made."""
        self.resumed = 0
        """The answers that an earlier attempt had paid for."""
        self.reused: set[Key] = set()
        """The draws that a stored run had paid for."""
        self.control_stop: Outage | None = None
        """Why the baseline's version gives no control draws. The run goes on without them."""
        self.answers: dict[Key, Answer] = {}
        self.journal: Journal | None = None
        self._loop: Loop | None = None
        self._judges = Judges(plan.suite, plan.grader)
        self._finished = self._control_open = False
        self._loaded: object = None
        self._done = self._total = 0

    def __enter__(self) -> Self:
        plan, selection = self.plan, self.plan.selection
        if self.calling.rejudge:
            self.answers = self._stored(self.calling.rejudge)
            return self
        if plan.given:
            given = plan.given.answers.items()
            self.answers = {(id, n): one for id, each in given for n, one in enumerate(each)}
            return self
        folder = plan.suite.store.local / "journals"
        if self.calling.resume:
            self.journal = Journal.resume(folder, selection.kind, self._changes_since)
        about = {"kind": selection.kind, **self._about(), **asdict(plan.current.identity)}
        self.journal = self.journal or Journal.start(folder, about)
        self.answers = dict(self.journal.answers)
        plan.current.add_files(self.journal.files)
        if self.calling.reuse:
            stored = self._stored(self.calling.reuse)
            self.reused = {key for key in stored if stored[key].error is None}
            self.answers = {key: stored[key] for key in self.reused} | self.answers
        return self

    def _stored(self, run_id: str) -> dict[Key, Answer]:
        store, fixtures = self.plan.suite.store, self.plan.fixtures
        answers = stored_answers(store, run_id, fixtures)
        if self.plan.control and has_draws(store, control_name(run_id)):
            control = stored_answers(store, control_name(run_id), fixtures)
            answers |= {(control_key(id), number): one for (id, number), one in control.items()}
        return answers

    def _about(self) -> dict[str, Any]:
        """What must be the same for a run to be resumed, beside its identity."""
        plan, selection = self.plan, self.plan.selection
        return {
            "version": plan.version,
            "selection": [sorted(selection.tags), sorted(selection.ids)],
            "draws": [plan.gate.draws, plan.gate.looks[0]],
            **({"today": plan.today.isoformat()} if plan.today else {}),
        }

    def _changes_since(self, earlier: dict[str, Any]) -> list[str]:
        then = Identity(
            **{one.name: earlier[one.name] for one in fields(Identity) if one.name in earlier}
        )
        changed = [name for name, value in self._about().items() if earlier.get(name) != value]
        return changed + self.plan.current.changes(then)

    @property
    def started_at(self) -> datetime:
        """A resumed run is as old as its first answers, so resuming cannot make them fresh."""
        start = self.plan.selection.started_at
        return min(start, self.journal.started_at) if self.journal else start

    def finish(self) -> None:
        """The run is stored with every draw answered, so there is nothing left to resume."""
        self._finished = True

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        if self._loop:
            self._loop.close(self._aclose())
        if self.journal:
            self.journal.close(keep=not self._finished and self.journal.used)

    def call(self, wanted: Mapping[str, Sequence[int]]) -> dict[Key, Answer]:
        """Each fixture's first draw is asked before anyone's second."""
        keys = [(id, number) for id, numbers in wanted.items() for number in numbers]
        keys.sort(key=lambda key: key[1])
        asking = [key for key in keys if fixture_of(key[0]) in self.plan.requests]
        missing = [key for key in asking if not self.answered(key)]
        self.resumed += sum(self.answered(key) and key not in self.reused for key in asking)
        if self.plan.given:  # only judges are asked
            missing = [key for key in asking if self.unjudged(key)]
        elif (self.calling.resume or self.calling.reuse) and not self.calling.rejudge:
            missing += [key for key in asking if self.unjudged(key)]
        self._total += len(asking)
        self._done += len(asking) - len(missing)
        if self.calling.rejudge:
            missing = [key for key in missing if not is_control(key[0])]
        if missing and self.calling.rejudge:
            cause = "the stored run has fewer answers than the gate now needs."
            self.stop = Outage(
                cause, "Make a new run; or judge a fixed number of tries, with --draws."
            )
        if missing and not self.stop:
            self.fetch(missing)
        answers = dict.fromkeys(keys, _REJECTED)
        return answers | {key: self.answers.get(key, NOT_ASKED) for key in asking}

    def fetch(self, keys: Sequence[Key]) -> None:
        """Ask for these draws, and `keep` each answer."""
        with self.plan.current.project.running():
            self._fetch(keys)

    def _fetch(self, keys: Sequence[Key]) -> None:
        report = listener.get()
        if self._loop is None:
            self._loop = Loop()
            cached = self.calling.cache and self.plan.selection.kind in ("run", "drill")
            cache = self.plan.suite.store.local / "cache" if cached else None
            try:
                self._loop.run(self._judges.open(self.plan.gate.fixtures))
                if not self.plan.given:
                    self._loop.run(self.plan.target.open(cache))
            except Outage as outage:
                self.stop = outage
                return
        if self.plan.control and not self._control_open and any(is_control(id) for id, _ in keys):
            self._control_open = True
            try:
                self._loop.run(self.plan.control.target.open(None))
            except CleargateError as error:
                self.control_stop = Outage(error.cause)
        report(self._done, self._total)
        self._loop.run(self._ask_all(keys, report))

    def keep(self, key: Key, answer: Answer) -> None:
        self.answers[key] = answer
        if self.journal:
            if files := self.newly_loaded():
                self.journal.add_files(files)
            self.journal.add(key, answer)

    def newly_loaded(self) -> dict[str, str]:
        """All the files that the target has loaded, if there are more than at the last look."""
        current = self.plan.current
        state = (current.project.files.events, current.elsewhere)
        if state == self._loaded:
            return {}
        self._loaded = state
        return current.identity.files

    def answered(self, key: Key) -> bool:
        return key in self.answers and self.answers[key].error is None

    def unjudged(self, key: Key) -> list[JudgeRequest]:
        """The judges that have no usable reply to this draw's answer."""
        if not self.answered(key):
            return []
        return self._judges.wanted(self.plan.fixtures[fixture_of(key[0])], self.answers[key])

    def advance(self, draws: int) -> None:
        """Count draws that were made elsewhere, and show the progress."""
        self._done += draws
        listener.get()(self._done, self._total)

    async def _aclose(self) -> None:
        closing = [self.plan.target.aclose(), self._judges.aclose()]
        if self.plan.control and self._control_open:
            closing.append(self.plan.control.target.aclose())
        await asyncio.gather(*closing)

    async def _ask_all(self, keys: Sequence[Key], report: Listener) -> None:
        queue = iter(keys)
        count = min(len(keys), self.plan.suite.spec.target.concurrency)
        if self.spending.max_cost is not None and not self.spending.calls:
            try:  # one call alone shows whether the server says what a call costs
                await self._work(islice(queue, 1), report)
            except Outage as outage:
                self.stop = outage
        workers = [asyncio.create_task(self._work(queue, report)) for _ in range(count)]
        try:
            await asyncio.gather(*workers)
        except Outage as outage:
            self.stop = outage
            await asyncio.wait(workers, timeout=_IN_FLIGHT_SECONDS)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)

    async def _work(self, queue: Iterator[Key], report: Listener) -> None:
        for key in queue:
            if self.control_stop and is_control(key[0]):
                self._done += 1
                continue
            answered = self.answered(key)
            self.stop = self.stop or self.spending.reserve(call=not answered)
            if self.stop:
                return
            if not answered:
                await (self._ask_control if is_control(key[0]) else self._ask_target)(key)
            await self._ask_judges(key)
            self._done += 1
            report(self._done, self._total)

    async def _ask_target(self, key: Key) -> None:
        self.answers[key] = Answer(error="no answer before the run stopped")
        try:
            answer = await self.plan.target.answer(self.plan.requests[key[0]], key[1])
        except Outage as outage:
            self.answers[key] = Answer(error=outage.cause.removesuffix("."))
            raise
        self.spending.record(answer)
        self.keep(key, answer)

    async def _ask_control(self, key: Key) -> None:
        control = self.plan.control
        assert control
        try:
            answer = await control.target.answer(control.request(fixture_of(key[0])), key[1])
        except CleargateError as error:  # such as a retired model, or an input that it cannot take
            answer = Answer(error=error.cause.removesuffix("."))
            if isinstance(error, Outage):
                self.control_stop = error
        self.spending.pay(answer)
        self.keep(key, answer)

    async def _ask_judges(self, key: Key) -> None:
        """The answer is in the journal already, so a judge's failure cannot lose it."""
        for request in self.unjudged(key):
            judge_reply = await self._judges.ask(request, key[1])
            self.spending.pay(judge_reply)
            self.keep(key, with_judge_reply(self.answers[key], request.key, judge_reply))
