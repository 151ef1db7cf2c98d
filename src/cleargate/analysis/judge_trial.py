"""Measures one of a suite's judges against labelled answers."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cleargate.errors import InputError, Outage, some, suggest
from cleargate.gate.stats import wilson
from cleargate.model.answer import Answer
from cleargate.model.record import Record
from cleargate.runs.judges import JudgeRequest, Judges, judged
from cleargate.runs.listening import Listener, listener
from cleargate.runs.run import usage_of
from cleargate.suite.checks.agreement import Agreement, Labelled, agreement, read_labels
from cleargate.suite.checks.check import Check, CheckContext
from cleargate.suite.checks.judge import Judge, JudgeCheck, read_judge_reply
from cleargate.suite.checks.parse import as_value
from cleargate.suite.fixture import Fixture
from cleargate.suite.grading import Grader, held_to
from cleargate.suite.load import Suite
from cleargate.targets.event_loop import Loop


@dataclass(frozen=True)
class Judgement:
    id: str
    label: bool
    judgement: bool | None
    """None for an unusable reply."""
    reason: str


class JudgeTrial(Record):
    check: str
    model: str
    scripted: bool
    agreement: Agreement
    interval: tuple[float, float] | None
    """95%, of the share that agrees."""
    errors: int
    cost: float | None
    answers: tuple[Judgement, ...]


def try_judge(suite: Suite, labels: Path, name: str | None = None) -> JudgeTrial:
    name, spec, pass_mark = _chosen(suite, name)
    labelled = read_labels(labels)
    # A row's answer is the text to judge, whichever field holds it in a run.
    judge = spec.model_copy(update={"field": None}).build(suite.folder)
    judges, loop = Judges(suite, Grader()), Loop()
    try:
        loop.run(judges.open([Fixture(name, checks=(Check(name, judge),))]))
        requests = [JudgeRequest(name, judge, _seen(one), decides=True) for one in labelled]
        most = suite.spec.target.concurrency
        judge_replies = loop.run(_ask_all(judges, requests, most, listener.get()))
    finally:
        loop.close(judges.aclose())
    outcomes = (held_to(pass_mark, read_judge_reply(one, spec.scale)) for one in judge_replies)
    answers = [
        Judgement(one.id, one.passes, outcome.passed, outcome.reason)
        for one, outcome in zip(labelled, outcomes, strict=True)
    ]
    found = agreement([(one.label, one.judgement) for one in answers if one.judgement is not None])
    return JudgeTrial(
        check=name,
        model=str(spec.model),
        scripted=spec.script is not None,
        agreement=found,
        interval=None if found.share is None else wilson(found.share, found.judged),
        errors=len(answers) - found.judged,
        cost=usage_of(judge_replies).cost,
        answers=tuple(answers),
    )


def _chosen(suite: Suite, name: str | None) -> tuple[str, JudgeCheck, float | None]:
    """The check's name, its judge and its pass mark."""
    known: dict[str, dict[str, Judge]] = {}
    pass_marks = {}
    for check, judge in judged(suite.fixtures):
        if isinstance(judge, Judge):
            known.setdefault(check.name, {})[judge.fingerprint] = judge
            pass_marks[check.name] = check.grading.pass_mark if check.grading else None
    if not known:
        raise InputError("the suite has no judge.", "Add a check with judge.", suite.path)
    if name is None and len(known) > 1:
        raise InputError("the suite has several judges.", f"Pass --check with: {some(known, 20)}.")
    name = name or next(iter(known))
    if name not in known:
        raise InputError(f"no judge is named {name!r}.", suggest(name, known))
    judge, *others = known[name].values()
    if others:
        cause = f"the judges named {name} differ from fixture to fixture."
        raise InputError(cause, "Give the one to measure a name of its own.")
    if judge.spec.scale and pass_marks[name] is None:
        cause = f"the judge {name} gives marks, and the labels say pass or fail."
        raise InputError(cause, "Add pass_mark to the check.", suite.path)
    return name, judge.spec, pass_marks[name] if judge.spec.scale else None


def _seen(one: Labelled) -> CheckContext:
    answer = Answer(one.answer)
    if sources := as_value(one.sources):
        answer = replace(
            answer, sources=tuple(sources) if isinstance(sources, list) else (sources,)
        )
    return CheckContext(as_value(one.input), as_value(one.answer), answer)


async def _ask_all(
    judges: Judges, requests: Sequence[JudgeRequest], most: int, report: Listener
) -> list[Answer]:
    """An outage keeps what was paid for: the rest become errors."""
    turn, done = asyncio.Semaphore(most), 0

    async def ask(request: JudgeRequest) -> Answer:
        nonlocal done
        async with turn:
            try:
                return await judges.ask(request)
            except Outage as outage:
                return Answer(error=outage.cause.removesuffix("."), asked=False)
            finally:
                report(done := done + 1, len(requests))

    return await asyncio.gather(*map(ask, requests))
