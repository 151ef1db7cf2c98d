"""Checks that are written as a set of rules: what they read, and the faults that they find."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from pydantic import model_validator

from cleargate.application.code import describe
from cleargate.files.dotted import MISSING, field_of
from cleargate.model.answer import PASSED, Answer, Outcome
from cleargate.model.trace import ToolCall
from cleargate.suite.checks.check import CheckContext, CheckFunction
from cleargate.suite.checks.parse import as_value, scalar_text
from cleargate.suite.section import Settings, Text

_PLAIN_KEY = re.compile(r"[\w$*-]+")


class CannotTell(Exception):
    """The rule has no way to know whether it holds: an error, never a pass."""


class NoSuchField(Exception):
    """The field that a rule reads is missing. That breaks even a rule that forbids something."""


class Fault(NamedTuple):
    """One rule that did not hold."""

    rule: str
    """Its label, such as `lacks[1]`. Baselines store it, so it is made of keys and positions
    only: never of the answer, nor of a value, which may be a secret or a relative date."""
    reason: str
    undecided: bool = False
    """The rule could not tell, so it is neither kept nor broken."""
    path: tuple[str, ...] = ()
    """Where inside the checked value it is. The reason reads on from there: `is 1, not 2`."""
    tally: str = ""
    """How much of the same value was right, such as `19 of 20 fields match`."""

    def inside(self, key: str, *steps: str) -> "Fault":
        """Returns this fault as part of the rule `key`, found these steps further in."""
        return self._replace(rule=f"{key}.{self.rule}", path=(*steps, *self.path))

    def under(self, key: str, subject: str) -> "Fault":
        """Returns this fault as part of the rule `key`. Its reason starts with `subject.path`."""
        where = ".".join(step for step in (subject, *self.path) if step)
        reason = self.reason if self.undecided else f"{where} {self.reason}"
        return Fault(f"{key}.{self.rule}", reason, self.undecided, tally=self.tally)


def attempt(rule: str, why_broken: Callable[..., str | None], *arguments: Any) -> tuple[Fault, ...]:
    """Returns the fault, if any, of a rule that may raise, so that later rules still get a turn."""
    try:
        reason = why_broken(*arguments)
    except NoSuchField as missing:
        return (Fault(rule, str(missing)),)
    except CannotTell as doubt:
        return (Fault(rule, str(doubt), undecided=True),)
    except Exception as error:  # any other fault decides nothing either
        return (Fault(rule, describe(error), undecided=True),)
    return () if reason is None else (Fault(rule, reason),)


def with_reason(reason: str, faults: Iterable[Fault]) -> Iterator[Fault]:
    """Returns the same rules, all broken for one reason, such as a missing field."""
    return (Fault(fault.rule, reason) for fault in faults)


def outcome_of(faults: Iterable[Fault]) -> Outcome:
    """Returns a failure if any rule is broken; else an error if any is undecided; else a pass."""
    broken: dict[str, Fault] = {}
    undecided: dict[str, Fault] = {}
    for fault in faults:
        if not fault.undecided:
            broken.setdefault(fault.rule, fault)
        elif fault.rule in undecided:
            break  # a slow pattern would use up its time again on every item of a list
        else:
            undecided[fault.rule] = fault
    if broken:
        first = next(iter(broken.values()))
        reason = f"{first.reason} ({first.tally})" if first.tally else first.reason
        return Outcome(False, reason, {rule: fault.reason for rule, fault in broken.items()})
    if undecided:
        return Outcome(None, next(iter(undecided.values())).reason)
    return PASSED


def key_label(key: str) -> str:
    """Returns a user's key as one step of a label: in quotes, if it could be read as several."""
    return key if _PLAIN_KEY.fullmatch(key) else json.dumps(key, ensure_ascii=False)


class Rules(Settings):
    """What a user writes under `text`, `tools` and the like. Every rule that is given must hold."""

    OPTIONS: ClassVar[dict[str, str]] = {}
    """The keys that only refine a rule, each with that rule."""

    @classmethod
    def rule_keys(cls) -> list[str]:
        """Returns the keys that are rules, not options."""
        return [key for key in cls.model_fields if key not in (*cls.OPTIONS, "field", "raw")]

    @model_validator(mode="before")
    @classmethod
    def _none_blank(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        for key in cls.model_fields:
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
        """Yields every rule that does not hold. The first broken one gives the check's reason."""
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
    """Returns the text of a field or the whole answer, one value to a line. Raises NoSuchField."""
    value = context.output if field is None else field_of(context.output, field)
    if value is MISSING or (field and value is None):
        raise NoSuchField(f"{field} is missing")
    if field is None and not isinstance(value, str | dict | list):
        return scalar_text(context.answer.text, value)
    besides = None if field else context.answer
    return "\n".join(map(str, values_in(value, besides)))


def values_in(value: Any, besides: Answer | None = None) -> Iterator[str | int | float]:
    """Yields the texts and numbers in a JSON value, without the sources and calls of `besides`."""
    if isinstance(value, dict):
        value = tuple(value.values())
    if isinstance(value, list) and besides and _is_report(value, besides):
        return
    if isinstance(value, list | tuple):
        for item in value:
            yield from values_in(item, besides)
    elif isinstance(value, str | int | float) and not isinstance(value, bool):
        yield value


def reported_call(item: Any) -> ToolCall | None:
    """Returns the tool call that an application lists in its answer; None if the item is no call.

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
    return next((value for value in values if value is not MISSING and value is not None), None)


def _is_report(items: list[Any], answer: Answer) -> bool:
    """Whether this is the application's list of its sources or tool calls, which is no prose."""
    if tuple(items) == answer.sources:
        return True
    calls = answer.tool_calls
    return len(items) == len(calls) and tuple(map(reported_call, items)) == calls
