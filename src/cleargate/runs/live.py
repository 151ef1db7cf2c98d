"""The source of answers that makes calls: to a target, and then to the judges of each answer."""

import asyncio
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Protocol

from cleargate.errors import CleargateError, Outage
from cleargate.gate.draws import Key
from cleargate.model.answer import Answer
from cleargate.runs.answers import Answers
from cleargate.runs.judges import JUDGE_TRIES, JudgeRequest, Judges, has_judge, with_judge_reply
from cleargate.suite.fixture import Fixture
from cleargate.suite.grading import Grader
from cleargate.suite.load import Suite
from cleargate.targets.event_loop import Loop
from cleargate.targets.protocol import Target

_IN_FLIGHT_SECONDS = 3  # after a fault that cannot recover, for answers that are already paid for
_UNANSWERED = Answer(error="no answer before the run stopped")


class Respondent(Protocol):
    """Whatever is asked for an answer."""

    async def open(self) -> None: ...

    async def answer(self, key: Key) -> Answer: ...

    async def aclose(self) -> None: ...


@dataclass(frozen=True, repr=False)
class TargetRespondent:
    target: Target[Any]
    request_for: Callable[[str], Any]
    """Gives a fixture's request, by its id."""
    cache: Path | None = None

    async def open(self) -> None:
        await self.target.open(self.cache)

    async def answer(self, key: Key) -> Answer:
        return await self.target.answer(self.request_for(key.fixture), key.number)

    async def aclose(self) -> None:
        await self.target.aclose()


class LiveSource:
    """Asks for each missing answer, then has it judged. On a side with no respondent, it only has
    the answers judged that another source gave."""

    def __init__(
        self,
        suite: Suite,
        grader: Grader,
        fixtures: Mapping[str, Fixture],
        candidate: Respondent | None = None,
        control: Respondent | None = None,
        *,
        needs_control: bool = False,
    ) -> None:
        self._suite = suite
        self._fixtures = fixtures
        self._candidate = candidate
        self._control = control
        self._needs_control = needs_control
        self.judges = Judges(suite, grader)
        self._judged = {id for id, fixture in fixtures.items() if has_judge(fixture)}
        self._loop: Loop | None = None
        self._is_control_open = False

    def unjudged(self, key: Key, answers: Answers) -> list[JudgeRequest]:
        """Returns the judges that have no usable reply to this draw's answer."""
        if key.fixture not in self._judged or not answers.has(key):
            return []
        return self.judges.wanted(self._fixtures[key.fixture], answers.by_key[key], key.number)

    def fetch(self, keys: Sequence[Key], answers: Answers) -> None:
        waiting = [key for key in keys if self._has_work(key, answers)]
        if not waiting or answers.stop:
            return
        answers.settled.update(set(keys).difference(waiting))
        with self._suite.project.running():
            if loop := self._opened(waiting, answers):
                answers.settle(())
                loop.run(self._ask_all(waiting, answers))

    def close(self, answers: Answers) -> None:
        if self._loop:
            self._loop.close(self._aclose())

    def _has_work(self, key: Key, answers: Answers) -> bool:
        if key in answers.settled:
            return False
        if answers.has(key):
            return bool(self.unjudged(key, answers))
        respondent = self._candidate if key.side == "candidate" else self._control
        return respondent is not None

    def _opened(self, keys: Sequence[Key], answers: Answers) -> Loop | None:
        """Opens what these draws need, once. Returns None if the run cannot go on."""
        if self._loop is None:
            self._loop = Loop()
            try:
                self._loop.run(self.judges.open(self._fixtures.values()))
                if self._candidate:
                    self._loop.run(self._candidate.open())
            except Outage as outage:
                answers.stop = outage
                return None
        of_control = (key for key in keys if key.side != "candidate" and not answers.has(key))
        if self._control and not self._is_control_open and any(of_control):
            self._is_control_open = True
            try:
                self._loop.run(self._control.open())
            except CleargateError as error:
                answers.control_stop = Outage(error.cause)
        return self._loop

    async def _aclose(self) -> None:
        closing = [self.judges.aclose()]
        if self._candidate:
            closing.append(self._candidate.aclose())
        if self._control and self._is_control_open:
            closing.append(self._control.aclose())
        await asyncio.gather(*closing)

    async def _ask_all(self, keys: Sequence[Key], answers: Answers) -> None:
        queue = iter(keys)
        count = min(len(keys), self._suite.spec.target.concurrency)
        if answers.spending.max_cost is not None and not answers.spending.calls:
            try:  # one call alone shows whether the server says what a call costs
                await self._work(islice(queue, 1), answers)
            except Outage as outage:
                answers.stop = outage
        workers = [asyncio.create_task(self._work(queue, answers)) for _ in range(count)]
        try:
            await asyncio.gather(*workers)
        except Outage as outage:
            answers.stop = outage
            await asyncio.wait(workers, timeout=_IN_FLIGHT_SECONDS)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)

    async def _work(self, queue: Iterator[Key], answers: Answers) -> None:
        for key in queue:
            needs_answer = not answers.has(key)
            if needs_answer and key.side != "candidate" and answers.control_stop:
                why = f"{answers.control_stop.cause} {answers.control_stop.fix}"
                answers.by_key[key] = Answer(error=why.strip().removesuffix("."), asked=False)
                answers.settled.add(key)
                continue
            answers.stop = answers.stop or answers.spending.reserve(call=needs_answer)
            if answers.stop:
                return
            if needs_answer and key.side == "candidate":
                await self._ask_candidate(key, answers)
            elif needs_answer:
                await self._ask_control(key, answers)
            await self._ask_judges(key, answers)
            answers.settle([key])

    async def _ask_candidate(self, key: Key, answers: Answers) -> None:
        assert self._candidate
        if self._needs_control and answers.control_stop:
            raise answers.control_stop
        answers.by_key[key] = _UNANSWERED
        try:
            answer = await self._candidate.answer(key)
        except Outage as outage:
            answers.by_key[key] = Answer(error=outage.cause.removesuffix("."))
            raise
        answers.spending.record(answer)
        answers.keep(key, answer)

    async def _ask_control(self, key: Key, answers: Answers) -> None:
        assert self._control
        try:
            answer = await self._control.answer(key)
        except CleargateError as error:  # such as a retired model, or an input that it cannot take
            answer = Answer(error=error.cause.removesuffix("."))
            if isinstance(error, Outage):
                answers.control_stop = error
        answers.spending.pay(answer)
        answers.keep(key, answer)

    async def _ask_judges(self, key: Key, answers: Answers) -> None:
        """The answer is kept already, so a judge's failure cannot lose it."""
        for request in self.unjudged(key, answers):
            for _ in range(JUDGE_TRIES):
                reply = await self.judges.ask(request, key.number)
                answers.spending.pay(reply)
                answers.keep(key, with_judge_reply(answers.by_key[key], request.key, reply))
                if reply.error is not None or request.judge.read(reply).passed is not None:
                    break


def ask_once(
    suite: Suite,
    fixtures: Sequence[Fixture],
    answers: Answers,
    respondent: Respondent | None = None,
    grader: Grader | None = None,
) -> None:
    """Completes `answers` with one judged answer for each fixture, outside any run.

    An outage keeps what was paid for, and is left in `answers.stop`.
    """
    by_id = {fixture.id: fixture for fixture in fixtures}
    live = LiveSource(suite, grader or Grader(), by_id, respondent)
    answers.wanted = len(by_id)
    try:
        live.fetch([Key(id, 0) for id in by_id], answers)
    finally:
        live.close(answers)
