"""The base of the checks that are written as rules, and the prose that they read."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import model_validator

from cleargate.model.answer import PASSED, Answer, Outcome, ToolCall
from cleargate.suite.checks.check import CheckContext, Test
from cleargate.suite.checks.matchers import MISSING, field_of
from cleargate.suite.checks.parse import as_value
from cleargate.suite.section import Section, Text


def reported_call(item: Any) -> ToolCall | None:
    """From a bare name, our own form, OpenAI's, Anthropic's, or n8n's intermediate steps."""
    if isinstance(item, str):
        return ToolCall(item)
    name = _first(item, "name", "tool", "function.name", "action.tool")
    if not isinstance(name, str):
        return None
    given = _first(item, "arguments", "args", "input", "function.arguments", "action.toolInput")
    result = _first(item, "result", "output", "observation", "error")
    marked = any(item.get(key) for key in ("failed", "is_error", "isError", "error"))
    failed = marked or item.get("status") in ("error", "failed")
    return ToolCall(name, as_value(given), as_value(result), failed)


def _first(item: Any, *names: str) -> Any:
    values = (field_of(item, name) for name in names)
    return next((one for one in values if one is not MISSING and one is not None), None)


class CannotTell(Exception):
    """The check has no way to know: an error, never a pass."""


class NoSuchField(Exception):
    """A failure even of a rule that forbids something, which would otherwise hold for nothing."""


class Question(Section):
    """The value of a kind of check. Every rule that is given must hold."""

    OPTIONS: ClassVar[dict[str, str]] = {}
    """The keys that only refine a rule, each with that rule."""

    @model_validator(mode="before")
    @classmethod
    def _none_blank(cls, value: Any) -> Any:
        for key in cls.model_fields if isinstance(value, dict) else ():
            if key in value and value[key] is None:
                raise ValueError(f"has {key} with no value\nGive it one, or remove the key.")
        return value

    @model_validator(mode="after")
    def _has_a_rule(self) -> Self:
        rules = [key for key in type(self).model_fields if key not in (*self.OPTIONS, "field")]
        if all(getattr(self, key) is None or getattr(self, key) is False for key in rules):
            raise ValueError(f"has no rule\nAdd one of: {', '.join(rules)}.")
        for option, rule in self.OPTIONS.items():
            if option in self.model_fields_set and not getattr(self, rule):
                raise ValueError(f"has {option}, which does nothing without {rule}\nAdd {rule}.")
        return self

    def faults(self, seen: CheckContext) -> Iterator[str]:
        """A rule that may raise CannotTell comes last, so that it never hides a failure."""
        raise NotImplementedError

    def build(self, folder: Path) -> Test:
        return self

    def __call__(self, seen: CheckContext) -> Outcome:
        try:
            fault = next(self.faults(seen), None)
        except NoSuchField as missing:
            return Outcome(False, str(missing))
        except CannotTell as doubt:
            return Outcome(None, str(doubt))
        return PASSED if fault is None else Outcome(False, fault)


class ProseQuestion(Question):
    field: Text | None = None
    """The output field that holds the prose. Without it: every value of the answer."""

    def prose(self, seen: CheckContext) -> str:
        return prose_of(seen, self.field)


def prose_of(seen: CheckContext, field: str | None = None) -> str:
    value = seen.output if field is None else field_of(seen.output, field)
    if value is MISSING or (field and value is None):
        raise NoSuchField(f"{field} is missing")
    if field is None and not isinstance(value, str | dict | list):
        return (seen.answer.text or "").strip()  # 1.10 stays as it was written
    return "\n".join(map(str, values_in(value, None if field else seen.answer)))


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
    """A passage that the application lists is not something that it said."""
    calls = answer.tool_calls
    return tuple(items) == answer.sources or (
        len(items) == len(calls) and tuple(map(reported_call, items)) == calls
    )
