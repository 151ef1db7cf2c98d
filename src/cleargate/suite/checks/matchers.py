"""What a field of an answer must be."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from cleargate import limits
from cleargate.files.document import Written
from cleargate.model.answer import Outcome
from cleargate.redaction import redact
from cleargate.suite.checks.check import CheckContext, Test
from cleargate.suite.checks.faults import Fault, attempt, key_label, outcome_of, with_reason
from cleargate.suite.section import Number, Section, Text, one_or_many

WHOLE = "$"
"""The field name for the whole answer."""
MISSING: Any = object()
"""Stands for a field that the answer does not have, as None stands for JSON's null."""
MOST_PARTS = 200
"""How many parts of an expected object or list have a label each. The rest share one."""
_MATCHER_KEYS = {"equals", "one_of", "pattern", "fields"}  # an object of only these is no data
_FIELD_NAME = re.compile(r"[^\W\d][\w-]{0,39}")


def _compiles(pattern: str) -> str:
    import regex

    if "\b" in pattern:
        fix = "Between double quotes, \\b is a backspace. Use single quotes, or write \\\\b."
        raise ValueError(f"holds a backspace, so it would never match\n{fix}")
    try:
        regex.compile(pattern)
    except (regex.error, RecursionError, OverflowError) as error:
        raise ValueError(f"is no regular expression: {error}") from None
    return pattern


Pattern = Annotated[Text, AfterValidator(_compiles)]
Values = Annotated[list[Any], BeforeValidator(one_or_many), Field(min_length=1)]


class Matcher(Section):
    """Every rule that is given must hold. A bare value is short for `equals`."""

    equals: Any = None
    one_of: Values | None = None
    min: Number | None = None
    max: Number | None = None
    pattern: Pattern | None = None
    """A regular expression that is found somewhere in the text."""
    sequence: list[Any] | None = None
    """Exactly these items, in this order."""
    includes: Values | None = None
    """Members that the list must have."""
    excludes: Values | None = None
    """Members that the list must not have."""
    count: "Matcher | None" = None
    """The number of items."""
    each: "Matcher | None" = None
    """Holds for each item of the list."""
    fields: "Annotated[dict[str, Matcher], Field(min_length=1)] | None" = None
    """Matchers for the fields of an object, such as each item of a list."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return value if isinstance(value, dict | Matcher) else {"equals": value}

    @model_validator(mode="after")
    def _can_fail_and_pass(self) -> Self:
        if not any(getattr(self, key) is not None or key == "equals" for key in self.rules):
            raise ValueError("has no rule\nGive a value, or a matcher such as {one_of: [a, b]}.")
        blank = [key for key in self.rules if key != "equals" and getattr(self, key) is None]
        if blank:
            raise ValueError(f"has {min(blank)} with no value\nGive it one, or remove the key.")
        for one in self.excludes or ():
            if isinstance(one, dict) and one and one.keys() <= _MATCHER_KEYS:
                fix = "List the members; or use a text check with field and lacks_pattern."
                raise ValueError(f"has excludes, which takes values, not matchers\n{fix}")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("has min above max")
        return self

    @property
    def rules(self) -> set[str]:
        """The keys that the user wrote."""
        return self.model_fields_set

    @property
    def choices(self) -> list[Any] | None:
        """The only values that it accepts, if it lists them."""
        return [self.equals] if "equals" in self.rules else self.one_of

    def faults(self, value: Any) -> Iterator[Fault]:
        """Every rule that the value breaks. MISSING breaks them all."""
        faults = self._faults(value)
        return with_reason("is missing", faults) if value is MISSING else faults

    def _faults(self, value: Any) -> Iterator[Fault]:
        if "equals" in self.rules and not same(self.equals, value):
            yield from _differences("equals", self.equals, value)
        if self.one_of and not any(same(one, value) for one in self.one_of):
            yield Fault("one_of", f"is {show(value)}, not {' or '.join(map(show, self.one_of))}")
        if self.min is not None or self.max is not None:
            yield from self._bound_faults(value)
        if self.pattern:
            yield from attempt("pattern", _why_unmatched, self.pattern, value)
        if self.sequence is not None and not same(self.sequence, value):
            yield from _differences("sequence", self.sequence, value)
        if self.includes or self.excludes or self.count or self.each:
            if isinstance(value, list):
                yield from self._list_faults(value)
            else:
                yield from with_reason(f"is {show(value)}, not a list", self._all_list_faults())
        for name, matcher in (self.fields or {}).items():
            for fault in matcher.faults(field_of(value, name)):
                yield fault.under(f"fields.{field_label(name)}", f"has {name} that")

    def _bound_faults(self, value: Any) -> Iterator[Fault]:
        if not is_number(value):
            for bound in ("min", "max"):
                if bound in self.rules:
                    yield Fault(bound, f"is {show(value)}, not a number")
        elif self.min is not None and value < self.min:
            yield Fault("min", f"is {show(value)}, under {self.min:g}")
        elif self.max is not None and value > self.max:
            yield Fault("max", f"is {show(value)}, over {self.max:g}")

    def _list_faults(self, items: list[Any]) -> Iterator[Fault]:
        for index, wanted in enumerate(self.includes or ()):
            if not any(same(wanted, item) for item in items):
                yield Fault(f"includes[{index}]", f"lacks {show(wanted)}")
        for index, banned in enumerate(self.excludes or ()):
            if any(same(banned, item) for item in items):
                yield Fault(f"excludes[{index}]", f"holds {show(banned)}")
        if self.count:
            for fault in self.count.faults(len(items)):
                yield fault.under("count", "has a count that")
        if self.each:
            for number, item in enumerate(items, 1):
                for fault in self.each.faults(item):
                    yield fault.under("each", f"item {number}")

    def _all_list_faults(self) -> Iterator[Fault]:
        """One for each rule that needs a list. The caller gives the reason."""
        for key, members in (("includes", self.includes), ("excludes", self.excludes)):
            for index in range(len(members or ())):
                yield Fault(f"{key}[{index}]", "")
        for key, matcher in (("count", self.count), ("each", self.each)):
            if matcher:
                yield from (fault.under(key, "") for fault in matcher.faults(MISSING))

    def __str__(self) -> str:
        if self.choices and len(self.rules) == 1:
            return " or ".join(map(show, self.choices))
        given = ((key, getattr(self, key)) for key in Matcher.model_fields if key in self.rules)
        return ", ".join(f"{key} {show(value)}" for key, value in given)


def _why_unmatched(pattern: str, value: Any) -> str | None:
    if isinstance(value, str) and pattern_found(pattern, value):
        return None
    return f"is {show(value)}, which does not match /{pattern}/"


def _differences(rule: str, expected: Any, value: Any) -> Iterator[Fault]:
    """A fault for each part of the expected value that differs, so that none hides another."""
    reason = f"is {show(value)}, not {show(expected)}"
    for number, (path, difference) in enumerate(_compare_parts(expected, value, "")):
        if difference is None:
            continue
        detail = f" ({difference})" if path else ""
        if number >= MOST_PARTS:
            yield Fault(f"{rule} (the rest)", reason, detail=detail)
            return
        yield Fault(rule + path, reason, detail=detail)


def _compare_parts(expected: Any, value: Any, path: str) -> Iterator[tuple[str, str | None]]:
    """Each part's path, with how the value differs there, or None.

    The parts are the leaves of the expected value, and that each object and list holds nothing
    more. They and their order depend on the expected value alone.
    """
    place = path.removeprefix(".") or "it"
    if isinstance(expected, dict):
        fields = value if isinstance(value, dict) else {}
        for index, key in enumerate(sorted(expected, key=str)):
            # A key such as an address or an id is data, which no label may quote.
            step = f".{key}" if _FIELD_NAME.fullmatch(str(key)) else f"[key {index}]"
            yield from _compare_parts(expected[key], fields.get(key, MISSING), path + step)
        extra = [key for key in fields if key not in expected]
        surplus = f"{place} also has {show(extra)}" if extra else None
        yield f"{path} (no other keys)", surplus if fields is value else f"{place} is no object"
    elif isinstance(expected, list):
        items = value if isinstance(value, list) else []
        for index, wanted in enumerate(expected):
            item = items[index] if index < len(items) else MISSING
            yield from _compare_parts(wanted, item, f"{path}[{index}]")
        extra = items[len(expected) :]
        surplus = f"{place} also has {show(extra)}" if extra else None
        yield f"{path} (no more items)", surplus if items is value else f"{place} is no list"
    elif value is MISSING:
        yield path, f"{place} is missing"
    elif same(expected, value):
        yield path, None
    else:
        yield path, f"{place} is {show(value)}, not {show(expected)}"


def fields_test(matchers: Mapping[str, Matcher]) -> Test:
    """The test that each named field of the output meets its matcher."""

    def faults(output: Any) -> Iterator[Fault]:
        for name, matcher in matchers.items():
            for fault in matcher.faults(field_of(output, name)):
                named = fault.under(field_label(name), "the answer" if name == WHOLE else name)
                if name != WHOLE and isinstance(output, str):
                    form = "fenced" if "```" in output else "text"
                    hint = f", as the answer is {form}, not a JSON object"
                    named = named._replace(reason=named.reason + hint)
                yield named

    def test(context: CheckContext) -> Outcome:
        return outcome_of(faults(context.output))

    return test


def field_label(name: str) -> str:
    """A dotted field name in a label. `a.count` is quoted, or it would read as a rule of `a`."""
    steps = name.split(".")
    plain = all(key_label(step) == step for step in steps)
    return name if plain and Matcher.model_fields.keys().isdisjoint(steps[1:]) else key_label(name)


def field_of(output: Any, name: str) -> Any:
    """The value at a dotted name such as `items.0.price`, or MISSING."""
    if name == WHOLE:
        return output
    if isinstance(output, dict) and name in output:
        return output[name]
    for part in name.split("."):
        if isinstance(output, dict) and part in output:
            output = output[part]
        elif isinstance(output, list) and part.isdecimal() and int(part) < len(output):
            output = output[int(part)]
        else:
            return MISSING
    return output


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def same(expected: Any, value: Any) -> bool:
    """Equal as JSON values: 8.0 is 8, but true is not 1. An unquoted 1.10 is also that text."""
    if isinstance(expected, list):
        alike = isinstance(value, list) and len(value) == len(expected)
        return alike and all(map(same, expected, value))
    if isinstance(expected, dict):
        alike = isinstance(value, dict) and value.keys() == expected.keys()
        return alike and all(same(item, value[key]) for key, item in expected.items())
    if isinstance(expected, Written) and isinstance(value, str):
        return expected.text == value
    return bool(expected == value) and isinstance(expected, bool) == isinstance(value, bool)


def pattern_found(pattern: str, text: str) -> bool:
    """Whether the regular expression matches somewhere in the text. Raises TimeoutError."""
    import regex

    try:
        return regex.search(pattern, text, timeout=limits.PATTERN_SECONDS) is not None
    except TimeoutError:
        raise TimeoutError(
            f"/{pattern}/ took over {limits.PATTERN_SECONDS:g} s; write it without nested repeats"
        ) from None


def show(value: Any, most: int = 80) -> str:
    """A value, short enough for a reason. Text is quoted unless it is one plain word."""
    if isinstance(value, Written):
        return value.text
    if isinstance(value, Matcher):
        return f"({value})"
    word = isinstance(value, str) and value.isidentifier()
    bare = word and value not in ("true", "false", "null")
    # Secrets go first, as the cut could leave half of one, which nothing would find later.
    text = redact(value if bare else json.dumps(value, ensure_ascii=False, default=str))
    return text if len(text) <= most else text[: most - 1] + "…"
