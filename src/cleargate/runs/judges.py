"""Asks judges and embedding models about an answer. Their replies are kept with it, and read by
the checks."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from cleargate.errors import InputError, Outage, located
from cleargate.model.answer import Answer, Outcome
from cleargate.model.value import value_class
from cleargate.runs.answers import ERRORS_IN_A_ROW
from cleargate.suite.attachments import attachments_in
from cleargate.suite.checks.check import Check
from cleargate.suite.checks.judge import Judge, Question
from cleargate.suite.checks.similar import Similar
from cleargate.suite.fixture import Fixture
from cleargate.suite.grading import Grader
from cleargate.suite.load import Suite
from cleargate.suite.model_spec import ModelSpec
from cleargate.targets.models import check_model, open_model, price_of
from cleargate.targets.models.protocol import Chat, Message, Model
from cleargate.targets.prompted import with_files_read

if TYPE_CHECKING:
    from cleargate.targets.models.embeddings import Embedder

PaidTest = Judge | Similar
"""The tests that need a model's reply."""
_FORMAT_PARAMETERS = frozenset({"response_format", "text", "output_config", "tools"})
JUDGE_TRIES = 2
"""A reply that cannot be read is asked for once more."""


@value_class
class JudgeRequest:
    name: str
    judge: PaidTest
    question: Question
    decides: bool
    """Its check gates, or its score can block."""

    @property
    def key(self) -> str:
        return self.question.key


def paid_checks(fixtures: Iterable[Fixture]) -> Iterator[tuple[Check, PaidTest]]:
    for fixture in fixtures:
        for check in fixture.checks:
            if isinstance(check.test, PaidTest):
                yield check, check.test


def has_judge(fixture: Fixture) -> bool:
    return any(paid_checks([fixture]))


def scripted_judges(suite: Suite, fixtures: Iterable[Fixture]) -> dict[str, bool]:
    """Returns, by the name of each check with a scripted judge, whether it can decide."""
    decides: dict[str, bool] = {}
    for check, judge in paid_checks(fixtures):
        if judge.spec.script:
            decides[check.name] = decides.get(check.name) or _decides(suite, check)
    return decides


def require_judges(suite: Suite, fixtures: Sequence[Fixture], *, priced: bool) -> None:
    """Refuses what cannot work, before any call."""
    judged = list(filter(has_judge, fixtures))
    for fixture in judged:
        _require_references(fixture)
        _require_sight(suite, fixture)
    for check, judge in _distinct(judged):
        with located(lambda: suite.document.where(()), _role(check.name, judge)):
            if isinstance(judge, Similar):
                from cleargate.targets.models.embeddings import check_embedder

                check_embedder(judge.spec)
            else:
                check_model(judge.spec)
            if priced and price_of(judge.spec) is None:
                cause = f"the price of {judge.spec.model} is unknown, so no limit on cost can hold."
                raise InputError(cause, "Set its price, or use --max-calls.")


def _require_references(fixture: Fixture) -> None:
    for check, test in paid_checks([fixture]):
        if not isinstance(test, Similar):
            continue
        key = test.spec.reference_from
        if key and not test.references(fixture.inputs[check.turn], fixture.values):
            with fixture.blamed():
                cause = (
                    f"the check {check.name} compares with the input's {key}, which is not text."
                )
                raise InputError(cause, f"Add {key} to the input, or correct reference_from.")


def _require_sight(suite: Suite, fixture: Fixture) -> None:
    for check, judge in paid_checks([fixture]):
        is_blind = isinstance(judge, Judge) and judge.spec.images and judge.spec.is_local
        if is_blind and _decides(suite, check) and attachments_in(fixture.inputs):
            with fixture.blamed():
                cause = f"its input has a file, which the local judge {check.name} cannot see."
                raise InputError(cause, "Use a hosted judge; or give it images: false.")


class Judges:
    """The clients of a run's judges, on one event loop. Making it calls nothing."""

    def __init__(self, suite: Suite, grader: Grader) -> None:
        self.grader = grader
        self._suite = suite
        self._takes_schema: dict[str, bool] = {}
        """By server, once it is known whether it gives structured output."""
        self._replaced: list[Model] = []
        self._models: dict[str, Model] = {}
        self._embedders: dict[str, Embedder] = {}
        self._down: dict[str, Outage] = {}
        self._errors: Counter[str] = Counter()

    async def open(self, fixtures: Iterable[Fixture]) -> None:
        """Opens them with no cache: a replayed judgement would let a run with live answers ship."""
        suite = self._suite
        for check, judge in _distinct(fixtures):
            with located(lambda: suite.document.where(()), _role(check.name, judge)):
                try:
                    await self._make(judge).open()
                except Outage as outage:
                    self._down[_server(judge)] = outage

    def _make(self, judge: PaidTest) -> "Model | Embedder":
        suite, server = self._suite, _server(judge)
        given, most = (judge.spec, suite.environment, suite.folder), suite.spec.target.concurrency
        if isinstance(judge, Similar):
            from cleargate.targets.models.embeddings import open_embedder

            return self._embedders.setdefault(server, open_embedder(*given, concurrency=most))
        return self._models.setdefault(server, open_model(*given, concurrency=most))

    async def aclose(self) -> None:
        models: list[Model | Embedder] = [*self._models.values(), *self._embedders.values()]
        models += self._replaced
        await asyncio.gather(*(model.aclose() for model in models))

    def wanted(self, fixture: Fixture, answer: Answer, number: int = 0) -> list[JudgeRequest]:
        """Returns the questions about this answer that have no usable reply yet."""
        if answer.error is not None:
            return []
        checks = list(paid_checks([fixture]))
        if not checks:
            return []
        try:
            turns = self.grader.seen(fixture, answer, number)
        except Exception:  # a violation, or a broken contract: the draw reports it, unjudged
            return []
        requests: dict[str, JudgeRequest] = {}
        for check, judge in checks:
            context, decides = turns[check.turn], _decides(self._suite, check)
            if judge(context).passed is not None:
                continue
            for question in judge.questions(context):
                reply = context.judge_replies.get(question.key)
                is_usable = reply is not None and judge.read(reply).passed is not None
                if not is_usable and (decides or question.key not in requests):
                    requests[question.key] = JudgeRequest(check.name, judge, question, decides)
        return list(requests.values())

    async def ask(self, request: JudgeRequest, number: int = 0) -> Answer:
        """Returns the reply. A judge that is down stops the run only if the verdict needs it."""
        server = _server(request.judge)
        if server not in self._down:
            try:
                reply, outcome = await self._reply(request, number)
                self._count_errors(server, outcome)
                return reply
            except Outage as outage:
                self._down[server] = outage
        down = self._down[server]
        if request.decides:
            raise Outage(f"{_role(request.name, request.judge)} is down: {down.cause}", down.fix)
        return Answer(error=down.cause.removesuffix("."), asked=False)

    async def _reply(self, request: JudgeRequest, number: int) -> tuple[Answer, Outcome]:
        """Returns the reply, and whether it is of use."""
        judge, server = request.judge, _server(request.judge)
        if isinstance(judge, Similar):
            texts = judge.texts(request.question.context)
            vectors, reply = await self._embedders[server].embed(texts)
            if vectors:
                reply = replace(reply, text=judge.reply_text(vectors))
            return reply, judge.read(reply)
        try:
            messages = with_files_read(judge.messages(request.question, self._suite.today))
        except (InputError, KeyError) as error:
            why = error.cause if isinstance(error, InputError) else f"the case has no {error}"
            reply = Answer(error=why.removesuffix("."), asked=False)
            return reply, judge.read(reply)
        structured = await self._structured_reply(judge, messages, number)
        reply = structured or (await self._models[server].ask(Chat(messages), number)).answer
        return reply, judge.read(reply)

    async def _structured_reply(
        self, judge: Judge, messages: list[Message], number: int
    ) -> Answer | None:
        """Returns None if the server has never taken a schema, and fails on this one."""
        server, model = _server(judge), self._models[_server(judge)]
        has_own_format = not _FORMAT_PARAMETERS.isdisjoint(judge.spec.params)
        if has_own_format or judge.spec.script or self._takes_schema.get(server) is False:
            return None
        try:
            reply = (await model.ask(Chat(messages, judge.reply_schema), number)).answer
        except Outage:
            if self._takes_schema.get(server):
                raise
            if self._models[server] is model:  # after an outage, a client sends nothing more
                self._replaced.append(self._models.pop(server))
                self._make(judge)
            await self._models[server].open()
        else:
            if reply.error is None or self._takes_schema.get(server):
                self._takes_schema[server] = True
                return reply
        self._takes_schema[server] = False
        return None

    def _count_errors(self, server: str, outcome: Outcome) -> None:
        self._errors[server] = self._errors[server] + 1 if outcome.passed is None else 0
        if self._errors[server] >= ERRORS_IN_A_ROW:
            cause = f"{ERRORS_IN_A_ROW} replies in a row were of no use; {outcome.reason}."
            self._down[server] = Outage(cause, "Fix that, then run again with --resume.")


def with_judge_reply(answer: Answer, key: str, judge_reply: Answer) -> Answer:
    """Returns the answer with this reply. One that it replaces was paid for, so it is kept too."""
    judge_replies = dict(answer.judge_replies)
    if key in judge_replies and judge_replies[key].error is None:
        judge_replies[f"{key}/unusable-{len(judge_replies)}"] = judge_replies[key]
    return replace(answer, judge_replies=judge_replies | {key: judge_reply})


def _decides(suite: Suite, check: Check) -> bool:
    return check.gating or check.compares == "gates" or check.name in suite.spec.gate.scores


def _role(check: str, judge: PaidTest) -> str:
    noun = "embedding model" if isinstance(judge, Similar) else "judge"
    return f"the {noun} of {check}"


def _server(judge: PaidTest) -> str:
    """Returns a key for the model, whose connections, pace and memory its checks share."""
    return type(judge).__name__ + judge.spec.model_dump_json(include=set(ModelSpec.model_fields))


def _distinct(fixtures: Iterable[Fixture]) -> list[tuple[Check, PaidTest]]:
    """Returns one check for each server."""
    judges = {id(judge): (check, judge) for check, judge in paid_checks(fixtures)}
    return list({_server(judge): (check, judge) for check, judge in judges.values()}.values())
