"""Asks the judges about an answer. Their replies are kept with it, and read by the checks."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from cleargate.errors import InputError, Outage, located
from cleargate.model.answer import Answer
from cleargate.runs.spending import ERRORS_IN_A_ROW
from cleargate.suite.checks.check import Check, CheckContext
from cleargate.suite.checks.judge import Judge, read_judge_reply
from cleargate.suite.fixture import Fixture
from cleargate.suite.grading import Grader
from cleargate.suite.load import Suite
from cleargate.targets.models import check_model, open_model, price_of
from cleargate.targets.models.protocol import Chat, Model


@dataclass(frozen=True)
class JudgeRequest:
    name: str
    judge: Judge
    seen: CheckContext
    decides: bool
    """Its check gates, or its score can block."""

    @property
    def key(self) -> str:
        return self.judge.key(self.seen)


def judged(fixtures: Iterable[Fixture]) -> Iterator[tuple[Check, Judge]]:
    for fixture in fixtures:
        yield from ((one, one.test) for one in fixture.checks if isinstance(one.test, Judge))


def scripted_judges(suite: Suite, fixtures: Iterable[Fixture]) -> dict[str, bool]:
    """By the name of the check: whether it can decide the verdict."""
    found: dict[str, bool] = {}
    for check, judge in judged(fixtures):
        if judge.spec.script:
            found[check.name] = found.get(check.name) or _decides(suite, check)
    return found


def require_judges(suite: Suite, fixtures: Iterable[Fixture], *, priced: bool) -> None:
    """Refuses what cannot work, before any call."""
    for check, judge in _distinct(fixtures):
        with located(lambda: suite.document.where(()), f"the judge of {check.name}"):
            check_model(judge.spec)
            if priced and price_of(judge.spec) is None:
                cause = f"the price of {judge.spec.model} is unknown, so no limit on cost can hold."
                raise InputError(cause, "Set the judge's price, or use --max-calls.")


class Judges:
    """Lives on one event loop. Making it calls nothing."""

    def __init__(self, suite: Suite, rules: Grader) -> None:
        self._suite = suite
        self._rules = rules
        self._models: dict[str, Model] = {}
        self._down: dict[str, Outage] = {}
        self._errors: Counter[str] = Counter()

    async def open(self, fixtures: Iterable[Fixture]) -> None:
        """Never cached: a replayed judgement would let a run with live answers ship."""
        suite = self._suite
        for check, judge in _distinct(fixtures):
            with located(lambda: suite.document.where(()), f"the judge of {check.name}"):
                most = suite.spec.target.concurrency
                model = open_model(judge.spec, suite.environment, suite.folder, concurrency=most)
                self._models[_server(judge)] = model
                try:
                    await model.open()
                except Outage as outage:
                    self._down[_server(judge)] = outage

    async def aclose(self) -> None:
        await asyncio.gather(*(model.aclose() for model in self._models.values()))

    def wanted(self, fixture: Fixture, answer: Answer) -> list[JudgeRequest]:
        """The judges that have no usable reply to this answer yet."""
        if answer.error is not None or not (checks := list(judged([fixture]))):
            return []
        try:
            turns = self._rules.seen(fixture, answer)
        except Exception:  # a violation, or a broken contract: the draw reports it, unjudged
            return []
        requests: dict[str, JudgeRequest] = {}
        for check, judge in checks:
            one = JudgeRequest(check.name, judge, turns[check.turn], _decides(self._suite, check))
            unusable = judge(one.seen).passed is None
            if unusable and (one.decides or one.key not in requests):
                requests[one.key] = one
        return list(requests.values())

    async def ask(self, request: JudgeRequest, number: int = 0) -> Answer:
        """A judge that is down stops the run only if the verdict needs it."""
        server = _server(request.judge)
        if server not in self._down:
            chat = Chat(request.judge.messages(request.seen, self._suite.today))
            try:
                return self._counted(
                    request.judge, (await self._models[server].ask(chat, number)).answer
                )
            except Outage as outage:
                self._down[server] = outage
        down = self._down[server]
        if request.decides:
            raise Outage(f"the judge of {request.name} is down: {down.cause}", down.fix)
        return Answer(error=down.cause.removesuffix("."), asked=False)

    def _counted(self, judge: Judge, judge_reply: Answer) -> Answer:
        server, outcome = _server(judge), read_judge_reply(judge_reply, judge.spec.scale)
        self._errors[server] = self._errors[server] + 1 if outcome.passed is None else 0
        if self._errors[server] >= ERRORS_IN_A_ROW:
            cause = f"{ERRORS_IN_A_ROW} replies in a row were of no use; {outcome.reason}."
            self._down[server] = Outage(cause, "Fix the judge, then run again with --resume.")
        return judge_reply


def with_judge_reply(answer: Answer, key: str, judge_reply: Answer) -> Answer:
    """A reply that it replaces was paid for too, so it stays under another key."""
    judge_replies = dict(answer.judge_replies)
    if key in judge_replies and judge_replies[key].error is None:
        judge_replies[f"{key}/unusable-{len(judge_replies)}"] = judge_replies[key]
    return replace(answer, judge_replies=judge_replies | {key: judge_reply})


def _decides(suite: Suite, check: Check) -> bool:
    return check.gating or check.name in suite.spec.gate.scores


def _server(judge: Judge) -> str:
    """Rubrics on one model share its connections, its pace and its memory."""
    return judge.spec.model_dump_json(exclude={"rubric", "field", "scale"})


def _distinct(fixtures: Iterable[Fixture]) -> list[tuple[Check, Judge]]:
    judges = {id(judge): (check, judge) for check, judge in judged(fixtures)}
    return list({_server(judge): (check, judge) for check, judge in judges.values()}.values())
