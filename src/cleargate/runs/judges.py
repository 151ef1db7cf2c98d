"""Asks judges and embedding models about an answer. Their replies are kept with it, and read by
the checks."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from cleargate.errors import InputError, Outage, located
from cleargate.model.answer import Answer, Outcome
from cleargate.runs.spending import ERRORS_IN_A_ROW
from cleargate.suite.checks.check import Check, CheckContext
from cleargate.suite.checks.judge import Judge, read_judge_reply
from cleargate.suite.checks.similar import Similar, read_embedding_reply
from cleargate.suite.fixture import Fixture
from cleargate.suite.grading import Grader
from cleargate.suite.load import Suite
from cleargate.suite.model_spec import ModelSpec
from cleargate.targets.models import check_model, open_model, price_of
from cleargate.targets.models.embeddings import Embedder, check_embedder, open_embedder
from cleargate.targets.models.protocol import Chat, Model

Paid = Judge | Similar
"""The tests that need a model's reply."""


@dataclass(frozen=True)
class JudgeRequest:
    name: str
    judge: Paid
    seen: CheckContext
    decides: bool
    """Its check gates, or its score can block."""

    @property
    def key(self) -> str:
        return self.judge.key(self.seen)


def judged(fixtures: Iterable[Fixture]) -> Iterator[tuple[Check, Paid]]:
    for fixture in fixtures:
        yield from ((one, one.test) for one in fixture.checks if isinstance(one.test, Paid))


def scripted_judges(suite: Suite, fixtures: Iterable[Fixture]) -> dict[str, bool]:
    """By the name of the check: whether it can decide the verdict."""
    found: dict[str, bool] = {}
    for check, judge in judged(fixtures):
        if judge.spec.script:
            found[check.name] = found.get(check.name) or _decides(suite, check)
    return found


def require_judges(suite: Suite, fixtures: Sequence[Fixture], *, priced: bool) -> None:
    """Refuses what cannot work, before any call."""
    for fixture in fixtures:
        _require_references(fixture)
    for check, judge in _distinct(fixtures):
        with located(lambda: suite.document.where(()), _role(check.name, judge)):
            (check_embedder if isinstance(judge, Similar) else check_model)(judge.spec)
            if priced and price_of(judge.spec) is None:
                cause = f"the price of {judge.spec.model} is unknown, so no limit on cost can hold."
                raise InputError(cause, "Set its price, or use --max-calls.")


def _require_references(fixture: Fixture) -> None:
    for check, test in judged([fixture]):
        key = test.spec.reference_from if isinstance(test, Similar) else None
        if isinstance(test, Similar) and key and not test.reference(fixture.inputs[check.turn]):
            with fixture.blamed():
                cause = (
                    f"the check {check.name} compares with the input's {key}, which is not text."
                )
                raise InputError(cause, f"Add {key} to the input, or correct reference_from.")


class Judges:
    """Lives on one event loop. Making it calls nothing."""

    def __init__(self, suite: Suite, rules: Grader) -> None:
        self._suite = suite
        self._rules = rules
        self._models: dict[str, Model] = {}
        self._embedders: dict[str, Embedder] = {}
        self._down: dict[str, Outage] = {}
        self._errors: Counter[str] = Counter()

    async def open(self, fixtures: Iterable[Fixture]) -> None:
        """Never cached: a replayed judgement would let a run with live answers ship."""
        suite = self._suite
        for check, judge in _distinct(fixtures):
            with located(lambda: suite.document.where(()), _role(check.name, judge)):
                try:
                    await self._make(judge).open()
                except Outage as outage:
                    self._down[_server(judge)] = outage

    def _make(self, judge: Paid) -> Model | Embedder:
        suite, server = self._suite, _server(judge)
        given, most = (judge.spec, suite.environment, suite.folder), suite.spec.target.concurrency
        if isinstance(judge, Similar):
            return self._embedders.setdefault(server, open_embedder(*given, concurrency=most))
        return self._models.setdefault(server, open_model(*given, concurrency=most))

    async def aclose(self) -> None:
        models: list[Model | Embedder] = [*self._models.values(), *self._embedders.values()]
        await asyncio.gather(*(model.aclose() for model in models))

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
            try:
                return self._counted(server, *await self._reply(request, number))
            except Outage as outage:
                self._down[server] = outage
        down = self._down[server]
        if request.decides:
            raise Outage(f"{_role(request.name, request.judge)} is down: {down.cause}", down.fix)
        return Answer(error=down.cause.removesuffix("."), asked=False)

    async def _reply(self, request: JudgeRequest, number: int) -> tuple[Answer, Outcome]:
        """The reply, and whether it is of use."""
        judge, server = request.judge, _server(request.judge)
        if isinstance(judge, Similar):
            vectors, reply = await self._embedders[server].embed(judge.texts(request.seen))
            reply = replace(reply, text=judge.reply_text(vectors)) if vectors else reply
            return reply, read_embedding_reply(reply)
        chat = Chat(judge.messages(request.seen, self._suite.today))
        reply = (await self._models[server].ask(chat, number)).answer
        return reply, read_judge_reply(reply, judge.spec.scale)

    def _counted(self, server: str, judge_reply: Answer, outcome: Outcome) -> Answer:
        self._errors[server] = self._errors[server] + 1 if outcome.passed is None else 0
        if self._errors[server] >= ERRORS_IN_A_ROW:
            cause = f"{ERRORS_IN_A_ROW} replies in a row were of no use; {outcome.reason}."
            self._down[server] = Outage(cause, "Fix that, then run again with --resume.")
        return judge_reply


def with_judge_reply(answer: Answer, key: str, judge_reply: Answer) -> Answer:
    """A reply that it replaces was paid for too, so it stays under another key."""
    judge_replies = dict(answer.judge_replies)
    if key in judge_replies and judge_replies[key].error is None:
        judge_replies[f"{key}/unusable-{len(judge_replies)}"] = judge_replies[key]
    return replace(answer, judge_replies=judge_replies | {key: judge_reply})


def _decides(suite: Suite, check: Check) -> bool:
    return check.gating or check.name in suite.spec.gate.scores


def _role(check: str, judge: Paid) -> str:
    return f"the {'embedding model' if isinstance(judge, Similar) else 'judge'} of {check}"


def _server(judge: Paid) -> str:
    """Checks on one model share its connections, its pace and its memory."""
    return type(judge).__name__ + judge.spec.model_dump_json(include=set(ModelSpec.model_fields))


def _distinct(fixtures: Iterable[Fixture]) -> list[tuple[Check, Paid]]:
    judges = {id(judge): (check, judge) for check, judge in judged(fixtures)}
    return list({_server(judge): (check, judge) for check, judge in judges.values()}.values())
