"""Grades an answer: parses it, validates the contract, applies routing and runs the checks."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from itertools import starmap
from statistics import fmean
from typing import Any, NamedTuple

from cleargate.application.code import describe
from cleargate.files.dotted import MISSING, field_of
from cleargate.model.answer import PASSED, Answer, Draw, Outcome
from cleargate.model.value import value_class
from cleargate.suite.checks.check import Check, CheckContext
from cleargate.suite.checks.differences import is_number, show
from cleargate.suite.checks.matchers import last_match
from cleargate.suite.checks.parse import Violation, parse_json, parse_text
from cleargate.suite.checks.rules import CannotTell
from cleargate.suite.contract import Contract
from cleargate.suite.fixture import NO_LABEL, PIN, Fixture
from cleargate.suite.spec import Routing
from cleargate.suite.target import ExtractSpec

_ZERO = (
    "it is critical and returned 0, which is read as a mark and so could not fail. Return False "
    "for a failure, or give the check a pass_mark"
)


class _Turn(NamedTuple):
    """One answer of a conversation, parsed and routed."""

    context: CheckContext
    path: str | None = None
    stated_path: str | None = None
    confidence: float | None = None


@value_class
class Grader:
    """Turns answers into draws, by one suite's contract and routing."""

    contract: Contract | None = None
    routing: Routing | None = None
    lenient: bool = False
    fields: tuple[str, ...] = ()
    """The numeric fields to keep."""
    scored: frozenset[str] = frozenset()
    """Checks whose score can block, even if they do not gate."""
    embeddings: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By fixture, the baseline's embeddings of its answers."""
    extract: ExtractSpec | None = None
    is_extracted: bool = False
    """The answer may have been taken out already, as in production's log."""
    old_answers: Mapping[str, Sequence[Answer]] = field(default_factory=dict)
    """By fixture, the baseline's answers that its first tries are compared with."""

    def judge(self, fixture: Fixture, number: int, answer: Answer, pin: str | None = None) -> Draw:
        """Returns the answer as a draw. `pin` is the baseline's path for a pinned fixture."""
        if answer.error is not None:
            return Draw(fixture.id, number, answer, None, error=answer.error)
        try:
            turns = self._beside_old(fixture, number, answer)
        except Violation as violation:
            failed = Outcome(False, str(violation))
            names = [*(check.name for check in fixture.checks), *fixture.gating]
            outcomes = dict.fromkeys(names, failed)
            label = NO_LABEL if fixture.label else fixture.label
            return Draw(
                fixture.id, number, answer, False, outcomes, violation=str(violation), label=label
            )
        except Exception as raised:  # a user's pydantic validator
            fault = f"output_contract raised {describe(raised)}"
            return Draw(fixture.id, number, answer, None, error=fault)
        last = turns[-1]
        outcomes = self._outcomes(fixture, turns, pin)
        error = self._first_error(fixture, outcomes)
        passed = None if error else all(outcomes[name].passed for name in fixture.gating)
        return Draw(
            fixture.id,
            number,
            answer,
            passed,
            outcomes,
            error=error,
            path=last.path,
            stated_path=last.stated_path,
            confidence=last.confidence,
            values=self._numbers_in(last.context.output),
            label=_answered_label(fixture, last.context.output, outcomes),
        )

    def _first_error(self, fixture: Fixture, outcomes: Mapping[str, Outcome]) -> str | None:
        """Returns the error of the first check that broke, of those that can decide."""
        for name, outcome in outcomes.items():
            if outcome.passed is not None:
                continue
            comparing = [check.name for check in fixture.checks if check.compares == "gates"]
            if name in fixture.gating or name in self.scored or name in comparing:
                return f"the check {name} broke: {outcome.reason}"
        return None

    def _numbers_in(self, output: Any) -> dict[str, float]:
        numbers = {}
        for name in self.fields:
            value = field_of(output, name)
            if is_number(value):
                numbers[name] = float(value)
        return numbers

    def seen(self, fixture: Fixture, answer: Answer, number: int = 0) -> list[CheckContext]:
        """Returns what the checks look at, turn by turn. Raises Violation."""
        return [turn.context for turn in self._beside_old(fixture, number, answer)]

    def _beside_old(self, fixture: Fixture, number: int, answer: Answer) -> list[_Turn]:
        """Returns the turns, each with that of the baseline's answer if this try has one."""
        turns = self._read_turns(fixture, answer)
        old_answers = self.old_answers.get(fixture.id, ())
        if number >= len(old_answers):
            return turns
        try:
            old_turns = self._read_turns(fixture, old_answers[number])
        except Violation:  # today's contract cannot read it, so the case is not compared
            return turns
        return [
            turn._replace(context=replace(turn.context, old=old.context))
            for turn, old in zip(turns, old_turns, strict=True)
        ]

    def _read_turns(self, fixture: Fixture, answer: Answer) -> list[_Turn]:
        inputs = fixture.inputs
        if fixture.rejected and self.routing:
            fallback = self.routing.fallback
            output = _with_field({}, self.routing.path, fallback)
            return [_Turn(CheckContext(input, output, answer), fallback) for input in inputs]
        if answer.flaw:
            raise Violation(answer.flaw)
        pairs = zip(inputs, answer.turns or [answer], strict=True)
        turns = list(starmap(self._read_turn, pairs))
        if len(turns) > 1 or answer.judge_replies or fixture.values:
            for number, turn in enumerate(turns):
                is_last = number == len(turns) - 1
                earlier = tuple(before.context for before in turns[:number])
                context = replace(
                    turn.context,
                    earlier=earlier,
                    judge_replies=answer.judge_replies,
                    baseline_embeddings=self.embeddings.get(fixture.id, {}),
                    values=fixture.values if is_last else {},
                )
                turns[number] = turn._replace(context=context)
        return turns

    def _read_turn(self, input: Any, answer: Answer) -> _Turn:
        if answer.flaw:
            raise Violation(answer.flaw)
        if answer.ends_in_call:  # the contract is for answers in text
            return _Turn(CheckContext(input, answer.text or "", answer))
        if self.extract:
            answer = replace(answer, text=self._extracted(answer.text or "", self.extract))
        output = self._parse(answer.text or "")
        if self.contract and (breach := self.contract.breach(output)):
            raise Violation(breach)
        routing = self.routing
        if not routing:
            return _Turn(CheckContext(input, output, answer))
        stated, confidence = field_of(output, routing.path), field_of(output, routing.confidence)
        if not isinstance(stated, str):
            raise _unusable(routing.path, stated, "text")
        if not is_number(confidence):
            raise _unusable(routing.confidence, confidence, "a number")
        path = routing.fallback if confidence < routing.threshold else stated
        routed = output if path == stated else _with_field(output, routing.path, path)
        return _Turn(CheckContext(input, routed, answer), path, stated, float(confidence))

    def _extracted(self, text: str, spec: ExtractSpec) -> str:
        try:
            extracted = last_match(spec.expression, text)
        except CannotTell as error:
            raise Violation(str(error)) from None
        if extracted is None and self.is_extracted:
            return text
        if extracted is None:
            raise Violation(f"the answer has no {spec}: {show(text[-200:])}")
        return extracted

    def _parse(self, text: str) -> Any:
        if self.contract and self.contract.schema.get("type") == "string":
            return parse_text(text, lenient=self.lenient)
        try:
            return parse_json(text, lenient=self.lenient)
        except Violation:
            if self.contract or self.routing:
                raise
        return parse_text(text, lenient=self.lenient)

    def _outcomes(
        self, fixture: Fixture, turns: list[_Turn], pin: str | None
    ) -> dict[str, Outcome]:
        """Returns one outcome for each name of a check. A conversation's marks are averaged."""
        outcomes: dict[str, Outcome] = {}
        marks = defaultdict(list)
        for check in fixture.checks:
            outcome = self._run(check, turns[check.turn])
            earlier = outcomes.get(check.name)
            outcomes[check.name] = outcome if earlier is None else _combined(earlier, outcome)
            if outcome.mark is not None:
                marks[check.name].append(outcome.mark)
        for name, of_turns in marks.items():
            mark = None if outcomes[name].passed is None else fmean(of_turns)
            outcomes[name] = replace(outcomes[name], mark=mark)
        if fixture.pin:
            outcomes[PIN] = pin_outcome(turns[-1].path, pin)
        return outcomes

    def _run(self, check: Check, turn: _Turn) -> Outcome:
        """Returns the check's outcome, with the turn named in its reasons and its rules' labels."""
        try:
            outcome = check.test(turn.context)
        except (Exception, SystemExit) as error:  # users' own checks run here
            outcome = Outcome(None, describe(error))
        pass_mark = check.grading.pass_mark if check.grading else None
        if check.critical and check.kind == "python" and pass_mark is None and outcome.mark == 0:
            outcome = Outcome(None, _ZERO)
        outcome = held_to(pass_mark, outcome)
        if outcome.passed:
            return outcome
        before = f"turn {check.turn + 1}: " if check.turn >= 0 else ""
        after = self._fallback_note(check, turn)
        reason = before + outcome.reason + after
        if outcome.passed is None:
            return Outcome(None, reason)
        broken = {check.label(rule): before + why + after for rule, why in outcome.broken.items()}
        # A function or a judge lists no rules: it is one rule itself.
        return Outcome(False, reason, broken or {check.label(): reason}, outcome.mark)

    def _fallback_note(self, check: Check, turn: _Turn) -> str:
        """Returns why routing took the fallback, if it did and the check is of the path."""
        if not self.routing or check.name != self.routing.path or turn.path == turn.stated_path:
            return ""
        if turn.confidence is None:
            return " (the input was rejected)"
        return f" (confidence {turn.confidence} is under {self.routing.threshold})"


def _unusable(field: str, value: Any, kind: str) -> Violation:
    """Returns the violation of an answer that routing cannot read."""
    if value is MISSING:
        return Violation(f"the field {field} is missing")
    return Violation(f"{field} is {show(value)}, not {kind}")


def held_to(pass_mark: float | None, outcome: Outcome) -> Outcome:
    """Returns the outcome, as a failure if its mark is under the pass mark."""
    if pass_mark is None or outcome.mark is None or outcome.mark >= pass_mark:
        return outcome
    reason = f"the mark {outcome.mark:g} is under the pass mark of {pass_mark:g}"
    if outcome.reason:
        reason += f": {outcome.reason}"
    return Outcome(False, reason, mark=outcome.mark)


def _answered_label(row: Fixture, output: Any, outcomes: dict[str, Outcome]) -> str | None:
    """Returns the answer's label: the row's own if it passes, however spelt, and only then."""
    if row.dataset is None or row.label is None:
        return None
    if outcomes[str(row.dataset.label_check)].passed:
        return row.label
    label = row.dataset.label_in(output)
    return NO_LABEL if label == row.label else label


def _combined(earlier: Outcome, later: Outcome) -> Outcome:
    """Returns the outcome of two checks that share a name. A failure outranks an error."""
    if later.passed:
        return earlier
    if earlier.passed is False:
        return Outcome(False, earlier.reason, earlier.broken | later.broken)
    return later


def _with_field(output: Any, name: str, value: Any) -> Any:
    """Returns a copy of the output, with the value at this dotted name."""
    head, _, rest = name.partition(".")
    if not rest or name in output:
        return {**output, name: value}
    inner = output.get(head, {})
    if isinstance(inner, list):
        index, _, rest = rest.partition(".")
        inner = list(inner)
        inner[int(index)] = _with_field(inner[int(index)], rest, value) if rest else value
        return {**output, head: inner}
    return {**output, head: _with_field(inner, rest, value)}


def pin_outcome(path: str | None, pin: str | None) -> Outcome:
    """Returns a pass if a pinned fixture kept the baseline's path, or if there is no baseline."""
    if pin in (None, path):
        return PASSED
    reason = f"the path is {path}, but the baseline chose {pin}"
    return Outcome(False, reason, {PIN: reason})
