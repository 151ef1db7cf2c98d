"""From an answer to a draw: parse it, hold it to the contract, route it, run the checks."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from cleargate.credentials import redact
from cleargate.model.answer import PASSED, Answer, Draw, Outcome
from cleargate.suite.checks.check import Check, CheckContext
from cleargate.suite.checks.matchers import MISSING, field_of, is_number, show
from cleargate.suite.checks.parse import Violation, parse_json, parse_text
from cleargate.suite.code import describe
from cleargate.suite.contract import Contract
from cleargate.suite.fixture import PIN, Fixture
from cleargate.suite.spec import Routing


class _Read(NamedTuple):
    seen: CheckContext
    path: str | None = None
    stated_path: str | None = None
    confidence: float | None = None


@dataclass(frozen=True)
class Grader:
    contract: Contract | None = None
    routing: Routing | None = None
    lenient: bool = False
    fields: tuple[str, ...] = ()
    """The numeric fields to keep."""
    scored: frozenset[str] = frozenset()
    """Checks whose score can block, even if they do not gate."""

    def judge(self, fixture: Fixture, number: int, answer: Answer, pin: str | None = None) -> Draw:
        """`pin` is the baseline's path for a pinned fixture."""
        if answer.error is not None:
            return Draw(fixture.id, number, answer, None, error=answer.error)
        try:
            turns = self._read_turns(fixture, answer)
        except Violation as violation:
            failed = Outcome(False, str(violation))
            names = [*(check.name for check in fixture.checks), *fixture.gating]
            outcomes = dict.fromkeys(names, failed)
            return Draw(fixture.id, number, answer, False, outcomes, violation=str(violation))
        except Exception as fault:  # a user's pydantic validator
            error = f"output_contract raised {describe(fault)}"
            return Draw(fixture.id, number, answer, None, error=error)
        last = turns[-1]
        outcomes = self._outcomes(fixture, turns, pin)
        gating = fixture.gating
        broken = [
            f"the check {name} broke: {outcome.reason}"
            for name, outcome in outcomes.items()
            if outcome.passed is None and (name in gating or name in self.scored)
        ]
        values = {name: field_of(last.seen.output, name) for name in self.fields}
        return Draw(
            fixture.id,
            number,
            answer,
            None if broken else all(outcomes[name].passed for name in gating),
            outcomes,
            error=broken[0] if broken else None,
            path=last.path,
            stated_path=last.stated_path,
            confidence=last.confidence,
            values={name: float(value) for name, value in values.items() if is_number(value)},
        )

    def seen(self, fixture: Fixture, answer: Answer) -> list[CheckContext]:
        """What the checks look at, turn by turn. Raises Violation."""
        return [turn.seen for turn in self._read_turns(fixture, answer)]

    def _read_turns(self, fixture: Fixture, answer: Answer) -> list[_Read]:
        inputs = fixture.inputs
        if fixture.rejected and self.routing:
            output = _with_field({}, self.routing.path, self.routing.fallback)
            return [
                _Read(CheckContext(one, output, answer), self.routing.fallback) for one in inputs
            ]
        if answer.flaw:
            raise Violation(answer.flaw)
        turns = zip(inputs, answer.turns or [answer], strict=True)
        reads = [self._read(input, turn) for input, turn in turns]
        if len(reads) > 1 or answer.judge_replies:
            for number, read in enumerate(reads):
                earlier = tuple(one.seen for one in reads[:number])
                seen = replace(read.seen, earlier=earlier, judge_replies=answer.judge_replies)
                reads[number] = read._replace(seen=seen)
        return reads

    def _read(self, input: Any, answer: Answer) -> _Read:
        if answer.flaw:
            raise Violation(answer.flaw)
        output = self._parse(answer.text or "")
        if self.contract and (breach := self.contract.breach(output)):
            raise Violation(breach)
        if not (routing := self.routing):
            return _Read(CheckContext(input, output, answer))
        stated, confidence = field_of(output, routing.path), field_of(output, routing.confidence)
        for name, value, usable, kind in (
            (routing.path, stated, isinstance(stated, str), "text"),
            (routing.confidence, confidence, is_number(confidence), "a number"),
        ):
            if value is MISSING:
                raise Violation(f"the field {name} is missing")
            if not usable:
                raise Violation(f"{name} is {show(value)}, not {kind}")
        path = routing.fallback if confidence < routing.threshold else stated
        routed = output if path == stated else _with_field(output, routing.path, path)
        return _Read(CheckContext(input, routed, answer), path, stated, float(confidence))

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
        self, fixture: Fixture, turns: list[_Read], pin: str | None
    ) -> dict[str, Outcome]:
        outcomes: dict[str, Outcome] = {}
        for check in fixture.checks:
            if outcomes.get(check.name, PASSED).passed is not False:
                outcome = self._run(check, turns)
                if not outcome.passed or check.name not in outcomes:
                    outcomes[check.name] = outcome
        if fixture.pin:
            outcomes[PIN] = pin_outcome(turns[-1].path, pin)
        return outcomes

    def _run(self, check: Check, turns: list[_Read]) -> Outcome:
        read = turns[check.turn]
        try:
            outcome = check.test(read.seen)
        except (Exception, SystemExit) as error:  # users' own checks run here
            outcome = Outcome(None, describe(error))
        if outcome.passed:
            return outcome
        reason = redact(outcome.reason)  # a rule may quote a ${NAME}
        if self.routing and check.name == self.routing.path and read.path != read.stated_path:
            low = f"confidence {read.confidence} is under {self.routing.threshold}"
            reason += f" ({'the input was rejected' if read.confidence is None else low})"
        turn = f"turn {check.turn + 1}: " if check.turn >= 0 else ""
        return Outcome(outcome.passed, turn + reason)


def _with_field(output: Any, name: str, value: Any) -> Any:
    head, _, rest = name.partition(".")
    if not rest or name in output:
        return {**output, name: value}
    if isinstance(inner := output.get(head, {}), list):
        index, _, rest = rest.partition(".")
        inner = list(inner)
        inner[int(index)] = _with_field(inner[int(index)], rest, value) if rest else value
        return {**output, head: inner}
    return {**output, head: _with_field(inner, rest, value)}


def pin_outcome(path: str | None, pin: str | None) -> Outcome:
    if pin in (None, path):
        return PASSED
    return Outcome(False, f"the path is {path}, but is pinned to {pin}")
