"""The base of the checks that are written as a set of rules, and the prose that they read."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import model_validator

from cleargate.model.answer import Answer, Outcome
from cleargate.model.trace import ToolCall
from cleargate.suite.checks.check import CheckContext, CheckFunction
from cleargate.suite.checks.faults import Fault, NoSuchField, outcome_of
from cleargate.suite.checks.matchers import MISSING, field_of
from cleargate.suite.checks.parse import as_value, scalar_text
from cleargate.suite.section import Section, Text


def reported_call(item: Any) -> ToolCall | None:
    """The tool call that an application lists in its answer, or None if the item is no call.

    It may be a bare name, or in cleargate's, OpenAI's, Anthropic's or n8n's form.
    """
    if isinstance(item, str):
        return ToolCall(item)
    name = _first_field(item, "name", "tool", "function.name", "action.tool")
    if not isinstance(name, str):
        return None
    given = _first_field(
        item, "arguments", "args", "input", "function.arguments", "action.toolInput"
    )
    result = _first_field(item, "result", "output", "observation", "error")
    marked = any(item.get(key) for key in ("failed", "is_error", "isError", "error"))
    failed = marked or item.get("status") in ("error", "failed")
    return ToolCall(name, as_value(given), as_value(result), failed)


def _first_field(item: Any, *names: str) -> Any:
    values = (field_of(item, name) for name in names)
    return next((one for one in values if one is not MISSING and one is not None), None)


class Rules(Section):
    """What a user writes under `text`, `tools` and the like. Every rule that is given must hold."""

    OPTIONS: ClassVar[dict[str, str]] = {}
    """The keys that only refine a rule, each with that rule."""

    @classmethod
    def rule_keys(cls) -> list[str]:
        """The keys that are rules, not options."""
        return [key for key in cls.model_fields if key not in (*cls.OPTIONS, "field", "raw")]

    @model_validator(mode="before")
    @classmethod
    def _none_blank(cls, value: Any) -> Any:
        for key in cls.model_fields if isinstance(value, dict) else ():
            if key in value and value[key] is None:
                raise ValueError(f"has {key} with no value\nGive it one, or remove the key.")
        return value

    @model_validator(mode="after")
    def _has_a_rule(self) -> Self:
        rules = self.rule_keys()
        if all(getattr(self, key) is None or getattr(self, key) is False for key in rules):
            raise ValueError(f"has no rule\nAdd one of: {', '.join(rules)}.")
        for option, rule in self.OPTIONS.items():
            if option in self.model_fields_set and not getattr(self, rule):
                raise ValueError(f"has {option}, which does nothing without {rule}\nAdd {rule}.")
        return self

    def faults(self, context: CheckContext) -> Iterator[Fault]:
        """Every rule that does not hold. The first broken one gives the check's reason."""
        raise NotImplementedError

    def build(self, folder: Path) -> CheckFunction:
        return self

    def __call__(self, context: CheckContext) -> Outcome:
        return outcome_of(self.faults(context))


class ProseRules(Rules):
    """Rules that read what the answer says."""

    field: Text | None = None
    """The output field that holds the prose. Without it: every value of the answer."""

    def prose(self, context: CheckContext) -> str:
        return prose_of(context, self.field)


def prose_of(context: CheckContext, field: str | None = None) -> str:
    """The text of a field, or of the whole answer, one value to a line. Raises NoSuchField."""
    value = context.output if field is None else field_of(context.output, field)
    if value is MISSING or (field and value is None):
        raise NoSuchField(f"{field} is missing")
    if field is None and not isinstance(value, str | dict | list):
        return scalar_text(context.answer.text, value)
    return "\n".join(map(str, values_in(value, None if field else context.answer)))


def values_in(value: Any, besides: Answer | None = None) -> Iterator[str | int | float]:
    """The texts and numbers inside a JSON value, without the sources and calls of `besides`."""
    if isinstance(value, dict):
        value = tuple(value.values())
    if isinstance(value, list) and besides and _is_report(value, besides):
        return
    if isinstance(value, list | tuple):
        for item in value:
            yield from values_in(item, besides)
    elif isinstance(value, str | int | float) and not isinstance(value, bool):
        yield value


def _is_report(items: list[Any], answer: Answer) -> bool:
    """Whether this is the application's list of its sources or tool calls, which is no prose."""
    calls = answer.tool_calls
    return tuple(items) == answer.sources or (
        len(items) == len(calls) and tuple(map(reported_call, items)) == calls
    )
