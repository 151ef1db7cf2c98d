"""What a field of an answer must be."""

import json
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from cleargate import limits
from cleargate.credentials import redact
from cleargate.files.document import Written
from cleargate.model.answer import PASSED, Outcome
from cleargate.suite.checks.check import CheckContext, Test
from cleargate.suite.section import Number, Section, Text, one_or_many

WHOLE = "$"
"""The field name for the whole answer."""
MISSING: Any = object()
_NO_DATA = {"equals", "one_of", "pattern", "fields"}  # an object of only these is a matcher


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
        if blank := [key for key in self.rules if key != "equals" and getattr(self, key) is None]:
            raise ValueError(f"has {min(blank)} with no value\nGive it one, or remove the key.")
        for one in self.excludes or ():
            if isinstance(one, dict) and one and one.keys() <= _NO_DATA:
                fix = "List the members; or use a text check with field and lacks_pattern."
                raise ValueError(f"has excludes, which takes values, not matchers\n{fix}")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("has min above max")
        return self

    @property
    def rules(self) -> set[str]:
        return self.model_fields_set

    @property
    def choices(self) -> list[Any] | None:
        """The only values that it accepts, if it lists them."""
        return [self.equals] if "equals" in self.rules else self.one_of

    def mismatch(self, value: Any) -> str | None:
        """Why the value does not match, or None if it does."""
        if value is MISSING:
            return "is missing"
        return next(self._mismatches(value), None)

    def _mismatches(self, value: Any) -> Iterator[str]:
        if "equals" in self.rules and not same(self.equals, value):
            yield f"is {show(value)}, not {show(self.equals)}"
        if self.one_of and not any(same(one, value) for one in self.one_of):
            yield f"is {show(value)}, not {' or '.join(map(show, self.one_of))}"
        if self.min is not None or self.max is not None:
            yield from self._out_of_bounds(value)
        if self.pattern and not (isinstance(value, str) and found(self.pattern, value)):
            yield f"is {show(value)}, which does not match /{self.pattern}/"
        if self.sequence is not None and not same(self.sequence, value):
            yield f"is {show(value)}, not {show(self.sequence)}"
        if self.includes or self.excludes or self.count or self.each:
            yield from self._wrong_members(value)
        for name, matcher in (self.fields or {}).items():
            if why := matcher.mismatch(field_of(value, name)):
                yield f"has {name} that {why}"

    def _out_of_bounds(self, value: Any) -> Iterator[str]:
        if not is_number(value):
            yield f"is {show(value)}, not a number"
        elif self.min is not None and value < self.min:
            yield f"is {show(value)}, under {self.min:g}"
        elif self.max is not None and value > self.max:
            yield f"is {show(value)}, over {self.max:g}"

    def _wrong_members(self, value: Any) -> Iterator[str]:
        if not isinstance(value, list):
            yield f"is {show(value)}, not a list"
            return
        for wanted in self.includes or ():
            if not any(same(wanted, item) for item in value):
                yield f"lacks {show(wanted)}"
        for banned in self.excludes or ():
            if any(same(banned, item) for item in value):
                yield f"holds {show(banned)}"
        if self.count and (why := self.count.mismatch(len(value))):
            yield f"has a count that {why}"
        for number, item in enumerate(value, 1):
            if self.each and (why := self.each.mismatch(item)):
                yield f"item {number} {why}"

    def __str__(self) -> str:
        if self.choices and len(self.rules) == 1:
            return " or ".join(map(show, self.choices))
        given = ((key, getattr(self, key)) for key in Matcher.model_fields if key in self.rules)
        return ", ".join(f"{key} {show(value)}" for key, value in given)


def fields_test(matchers: Mapping[str, Matcher]) -> Test:
    def test(seen: CheckContext) -> Outcome:
        for name, matcher in matchers.items():
            if not (why := matcher.mismatch(field_of(seen.output, name))):
                continue
            if name != WHOLE and isinstance(seen.output, str):
                fenced = "fenced" if "```" in seen.output else "text"
                why += f", as the answer is {fenced}, not a JSON object"
            return Outcome(False, f"{'the answer' if name == WHOLE else name} {why}")
        return PASSED

    return test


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


def found(pattern: str, text: str) -> bool:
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
    text = redact(value if bare else json.dumps(value, ensure_ascii=False, default=str))
    return text if len(text) <= most else text[: most - 1] + "…"
