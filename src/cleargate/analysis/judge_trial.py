"""Measures one of a suite's judges against labelled answers."""

from pathlib import Path

from cleargate.errors import InputError, short_list, suggest
from cleargate.gate.draws import Key
from cleargate.gate.stats import wilson
from cleargate.model.answer import Answer
from cleargate.model.record import Record
from cleargate.model.value import value_class
from cleargate.runs.answers import Answers
from cleargate.runs.judges import paid_checks
from cleargate.runs.live import ask_once
from cleargate.runs.run import usage_of
from cleargate.suite.checks.agreement import Agreement, LabelledAnswer, agreement, read_labels
from cleargate.suite.checks.check import REFERENCE, Check
from cleargate.suite.checks.judge import Judge, JudgeCheck, read_judge_reply
from cleargate.suite.checks.parse import as_value
from cleargate.suite.fixture import Fixture
from cleargate.suite.grading import held_to
from cleargate.suite.load import Suite


@value_class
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
    min_kappa: float | None = None

    @property
    def verdict(self) -> str:
        kappa = self.agreement.kappa
        if self.errors or kappa is None:
            return "INCOMPLETE"
        if self.min_kappa is None:
            return "MEASURED"
        return "FAILED" if kappa < self.min_kappa else "PASSED"

    @property
    def exit_code(self) -> int:
        return {"FAILED": 1, "INCOMPLETE": 3}.get(self.verdict, 0)


def try_judge(
    suite: Suite, labels: Path, name: str | None = None, min_kappa: float | None = None
) -> JudgeTrial:
    name, spec, pass_mark = _chosen_judge(suite, name)
    labelled = read_labels(labels)
    # A row's answer is the text to judge, whichever field holds it in a run.
    judge = spec.model_copy(update={"field": None}).build(suite.folder)
    judge_replies = _ask(suite, Check(name, judge, needs=spec.needs), labelled)
    outcomes = (held_to(pass_mark, read_judge_reply(reply, spec.scale)) for reply in judge_replies)
    answers = [
        Judgement(row.id, row.passes, outcome.passed, outcome.reason)
        for row, outcome in zip(labelled, outcomes, strict=True)
    ]
    agreed = agreement(
        [(answer.label, answer.judgement) for answer in answers if answer.judgement is not None]
    )
    interval = None if agreed.share is None else wilson(agreed.share, agreed.judged)
    return JudgeTrial(
        check=name,
        model=str(spec.model),
        scripted=spec.script is not None,
        agreement=agreed,
        interval=interval,
        errors=len(answers) - agreed.judged,
        cost=usage_of(judge_replies).cost,
        answers=tuple(answers),
        min_kappa=min_kappa,
    )


def _chosen_judge(suite: Suite, name: str | None) -> tuple[str, JudgeCheck, float | None]:
    """Returns the check's name, its judge and its pass mark."""
    known: dict[str, dict[str, Judge]] = {}
    pass_marks = {}
    for check, judge in paid_checks(suite.fixtures):
        if isinstance(judge, Judge) and not check.compares:
            known.setdefault(check.name, {})[judge.fingerprint] = judge
            pass_marks[check.name] = check.grading.pass_mark if check.grading else None
    if not known:
        raise InputError(
            "the suite has no judge of single answers.", "Add a check with judge.", suite.path
        )
    if name is None and len(known) > 1:
        raise InputError(
            "the suite has several judges.", f"Pass --check with: {short_list(known, 20)}."
        )
    name = name or next(iter(known))
    if name not in known:
        raise InputError(f"no judge is named {name!r}.", suggest(name, known))
    judge, *others = known[name].values()
    if others:
        cause = f"the judges named {name} differ from fixture to fixture."
        raise InputError(cause, "Give the one to measure a name of its own.")
    if not judge.spec.scale:
        return name, judge.spec, None
    if pass_marks[name] is None:
        cause = f"the judge {name} gives marks, and the labels say pass or fail."
        raise InputError(cause, "Add pass_mark to the check.", suite.path)
    return name, judge.spec, pass_marks[name]


def _ask(suite: Suite, check: Check, labelled: list[LabelledAnswer]) -> list[Answer]:
    """Returns the judge's reply to each answer. After an outage, the rest are errors."""
    fixtures = []
    answers = Answers()
    for number, row in enumerate(labelled):
        input = as_value(row.input)
        values = {REFERENCE: row.reference} if row.reference else {}
        if lacking := check.lacks(input, values):
            cause = f"the judge needs {short_list(sorted(lacking))}, which the row {row.id} lacks."
            raise InputError(cause, "Add a column reference; or give its input as JSON.")
        fixtures.append(Fixture(str(number), input, (check,), values=values))
        answers.by_key[Key(str(number), 0)] = _answer_of(row)
    ask_once(suite, fixtures, answers)
    cause = answers.stop.cause.removesuffix(".") if answers.stop else "the answer cannot be read"
    unasked = Answer(error=cause, asked=False)
    replies = (answer.judge_replies for answer in answers.by_key.values())
    return [next(iter(of_answer.values()), unasked) for of_answer in replies]


def _answer_of(row: LabelledAnswer) -> Answer:
    sources = as_value(row.sources) or []
    if not isinstance(sources, list):
        sources = [sources]
    return Answer(row.answer, sources=tuple(sources))
