"""`tools`: which tools were called, how, and what the answer made of their results."""

from collections.abc import Iterator
from itertools import product
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field

from cleargate.errors import some
from cleargate.suite.checks.check import CheckContext
from cleargate.suite.checks.matchers import Matcher, field_of, show
from cleargate.suite.checks.question import ProseQuestion
from cleargate.suite.checks.text import Phrases
from cleargate.suite.checks.tool_claims import (
    SUCCESS,
    prose_verdict,
    refusal_among,
    success_claim,
    tools_verdict,
)
from cleargate.suite.section import Text, Texts

Names = Annotated[Texts, Field(min_length=1)]
Arguments = Annotated[dict[str, Matcher], Field(min_length=1)]
ANY_TOOL = "*"


def _usual_words(value: Any) -> Any:
    return SUCCESS if value is True else None if value is False else value


class ToolsCheck(ProseQuestion):
    OPTIONS: ClassVar[dict[str, str]] = {"verdict_field": "verdict"}

    any_of: Names | None = None
    """At least one of these was called. `*` is any tool."""
    all_of: Names | None = None
    none_of: Names | None = None
    order: Names | None = None
    """These were called in this order, and none before its turn. Others may come between."""
    arguments: Annotated[dict[str, Arguments], Field(min_length=1)] | None = None
    """Tool -> argument -> matcher. The tool was called, and every call of it matches."""
    verdict: Literal["PASS", "FAIL", "UNKNOWN"] | None = None
    """Read from the tools' results; if they give none, from the prose."""
    verdict_field: Text = "verdict"
    """Where a tool's result holds its verdict."""
    no_false_success: Annotated[
        Phrases | None,
        BeforeValidator(_usual_words, json_schema_input_type=list[str] | str | bool),
    ] = None
    """After a tool refused, the answer claims no success. True, or the words of such a claim."""

    def faults(self, seen: CheckContext) -> Iterator[str]:
        calls = seen.answer.tool_calls
        names = [call.name for call in calls]
        known = {*names, ANY_TOOL} if names else set()
        called = f"it called {some(names) or 'no tool'}"
        if self.any_of and known.isdisjoint(self.any_of):
            yield f"{called}, not {' or '.join(self.any_of)}"
        for name in (*(self.all_of or ()), *(self.order or ()), *(self.arguments or ())):
            if name not in known:
                yield f"{name} was not called; {called}"
        for name in self.none_of or ():
            if name in known:
                yield f"it called {some(names) if name == ANY_TOOL else name}, which it must not"
        if self.order and not _in_order(names, self.order):
            yield f"{called}, not in the order {', '.join(self.order)}"
        for call, (tool, matchers) in product(calls, (self.arguments or {}).items()):
            for name, matcher in matchers.items() if tool in (call.name, ANY_TOOL) else ():
                if why := matcher.mismatch(field_of(call.arguments, name)):
                    yield f"in a call of {call.name}, {name} {why}"
        if self.verdict:
            yield from self._wrong_verdict(seen)
        if self.no_false_success:
            # With no call in this turn, the answer still speaks of the last one's.
            turns = [turn.answer.tool_calls for turn in (seen, *reversed(seen.earlier))]
            refused = refusal_among(next(filter(None, turns), ()))
            if refused and (claim := success_claim(self.prose(seen), self.no_false_success)):
                yield f"{refused.name} refused, but the answer says {show(claim)}"

    def _wrong_verdict(self, seen: CheckContext) -> Iterator[str]:
        if verdict := tools_verdict(seen.answer.tool_calls, self.verdict_field):
            if verdict != self.verdict:
                yield f"the tool's verdict is {verdict}, not {self.verdict}"
        elif (verdict := prose_verdict(text := self.prose(seen))) != self.verdict:
            stated = verdict or "missing"
            yield f"the answer's verdict is {stated}, not {self.verdict}: {show(text)}"


def _in_order(names: list[str], order: tuple[str, ...]) -> bool:
    reached = 0
    for name in names:
        if order[reached : reached + 1] == (name,):
            reached += 1
        elif name in order and name not in order[:reached]:
            return False
    return reached == len(order)
