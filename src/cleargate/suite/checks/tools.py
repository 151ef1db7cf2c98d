"""`tools`: which tools were called, how, and what the answer made of their results."""

from collections.abc import Iterator
from itertools import product
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field

from cleargate.errors import some
from cleargate.redaction import redact
from cleargate.suite.checks.check import CheckContext
from cleargate.suite.checks.clauses import require_english
from cleargate.suite.checks.faults import Fault, attempt, key_label, with_reason
from cleargate.suite.checks.matchers import MISSING, Matcher, field_label, field_of, show
from cleargate.suite.checks.question import ProseRules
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


class ToolsCheck(ProseRules):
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

    def faults(self, context: CheckContext) -> Iterator[Fault]:
        calls = context.answer.tool_calls
        yield from self._name_faults([call.name for call in calls])
        for call, tool in product(calls, self.arguments or ()):
            if tool in (call.name, ANY_TOOL):
                yield from self._argument_faults(tool, call.name, call.arguments)
        if self.verdict:
            yield from attempt("verdict", self._why_wrong_verdict, context)
        if self.no_false_success:
            words = self.no_false_success
            yield from attempt("no_false_success", self._why_false_success, context, words)

    def _name_faults(self, names: list[str]) -> Iterator[Fault]:
        """The faults in which tools were called, given the name of each call."""
        used = {*names, ANY_TOOL} if names else set()
        called = f"it called {some(names) or 'no tool'}"
        if self.any_of and used.isdisjoint(self.any_of):
            yield Fault("any_of", f"{called}, not {' or '.join(self.any_of)}")
        for key, tools in (("all_of", self.all_of), ("order", self.order)):
            for index, tool in enumerate(tools or ()):
                if tool not in used:
                    yield Fault(f"{key}[{index}]", f"{tool} was not called; {called}")
        for tool in self.arguments or ():
            if tool not in used:
                reason = f"{tool} was not called; {called}"
                yield Fault(f"arguments.{key_label(tool)}", reason)
                yield from with_reason(reason, self._argument_faults(tool, tool, MISSING))
        for index, tool in enumerate(self.none_of or ()):
            if tool in used:
                banned = some(names) if tool == ANY_TOOL else tool
                yield Fault(f"none_of[{index}]", f"it called {banned}, which it must not")
        if self.order and not _in_order(names, self.order):
            yield Fault("order", f"{called}, not in the order {', '.join(self.order)}")

    def _argument_faults(self, tool: str, called: str, arguments: Any) -> Iterator[Fault]:
        """The faults of one call. `tool` is the key in `arguments`, which may be `*`."""
        for name, matcher in (self.arguments or {})[tool].items():
            for fault in matcher.faults(field_of(arguments, name)):
                key = f"arguments.{key_label(tool)}.{field_label(name)}"
                yield fault.under(key, f"in a call of {called}, {name}")

    def _why_wrong_verdict(self, context: CheckContext) -> str | None:
        verdict = tools_verdict(context.answer.tool_calls, self.verdict_field)
        if verdict == self.verdict:
            return None
        if verdict:
            return f"the tool's verdict is {verdict}, not {self.verdict}"
        text = self.prose(context)
        verdict = prose_verdict(text)
        if verdict == self.verdict:
            return None
        if verdict is None:
            require_english(text, "verdict", "have the tool or the answer say PASS or FAIL")
        return f"the answer's verdict is {verdict or 'missing'}, not {self.verdict}: {show(text)}"

    def _why_false_success(self, context: CheckContext, words: tuple[str, ...]) -> str | None:
        # With no call in this turn, the answer still speaks of the last one's.
        turns = [turn.answer.tool_calls for turn in (context, *reversed(context.earlier))]
        refused = refusal_among(next(filter(None, turns), ()))
        if not refused:
            return None
        text = self.prose(context)
        if not success_claim(text, words, refused.result):
            if words == SUCCESS:
                require_english(text, "no_false_success", "list your own words in place of true")
            return None
        # The quoted clause ends at any full stop or colon, even one inside a secret.
        hidden = redact(text)
        claim = success_claim(hidden, words, refused.result) or hidden
        return f"{refused.name} refused, but the answer says {show(claim)}"


def _in_order(names: list[str], order: tuple[str, ...]) -> bool:
    """Whether every tool of `order` was called, and none before the ones ahead of it."""
    reached = 0
    for name in names:
        if order[reached : reached + 1] == (name,):
            reached += 1
        elif name in order and name not in order[:reached]:
            return False
    return reached == len(order)
