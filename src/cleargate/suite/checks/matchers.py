"""What a field of an answer must be."""

import re
from collections.abc import Iterator, Mapping
from fractions import Fraction
from itertools import islice
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from cleargate import limits
from cleargate.files.document import as_written, scalar
from cleargate.files.dotted import MISSING, WHOLE, field_of
from cleargate.suite.checks.check import CheckContext, CheckFunction
from cleargate.suite.checks.differences import EXACT, Equality, is_number, show
from cleargate.suite.checks.parse import scalar_text
from cleargate.suite.checks.rules import (
    CannotTell,
    Fault,
    attempt,
    key_label,
    outcome_of,
    with_reason,
)
from cleargate.suite.section import Number, Settings, Text, one_or_many

MOST_PARTS = 200
"""How many parts of an expected object or list have a label each. The rest share one."""
_MATCHER_KEYS = {"equals", "one_of", "pattern", "fields"}  # an object of only these is no data
_OPTIONS = ("tolerance", "partial", "any_order", "loose")
_COMPARING = ("equals", "one_of", "sequence", "includes", "excludes", "members")
_SEPARATORS = ("\n", ";", "|", ",")
_PERCENT = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,20})?) ?%")


def _compiles(pattern: str) -> str:
    import regex

    if "\b" in pattern:
        fix = "Between double quotes, \\b is a backspace. Use single quotes, or write \\\\b."
        raise ValueError(f"holds a backspace, so it would never match\n{fix}")
    try:
        regex.compile(pattern)
    except (regex.error, RecursionError, OverflowError) as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    return pattern


def _tolerance(value: Any) -> Any:
    if (is_number(value) and value >= 0) or (isinstance(value, str) and _PERCENT.fullmatch(value)):
        return value
    raise ValueError("must be a distance or a percentage\nWrite one such as 0.01 or 2%.")


Pattern = Annotated[Text, AfterValidator(_compiles)]
Values = Annotated[list[Any], BeforeValidator(one_or_many), Field(min_length=1)]


class Matcher(Settings):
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
    members: list[Any] | None = None
    """Exactly these, in any order. Text is parted at line ends, semicolons, bars or commas."""
    count: "Matcher | None" = None
    """The number of items."""
    each: "Matcher | None" = None
    """Holds for each item of the list."""
    fields: "Annotated[dict[str, Matcher], Field(min_length=1)] | None" = None
    """Matchers for the fields of an object, such as each item of a list."""
    tolerance: Annotated[float | str, BeforeValidator(_tolerance)] | None = None
    """How far each number may be from the expected one: 0.01, or 2% of it."""
    partial: bool = False
    """An object, at any depth, may hold more keys than are expected."""
    any_order: bool = False
    """A list, at any depth, may hold its items in any order."""
    loose: bool = False
    """Letter case, spacing, a first article and the signs around a text do not count."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return value if isinstance(value, dict | Matcher) else {"equals": value}

    @model_validator(mode="after")
    def _can_fail_and_pass(self) -> Self:
        if not any(getattr(self, key) is not None or key == "equals" for key in self.rules):
            raise ValueError("has no rule\nGive a value, or a matcher such as {one_of: [a, b]}.")
        given = self.model_fields_set
        blank = [key for key in given if key != "equals" and getattr(self, key) is None]
        if blank:
            raise ValueError(f"has {min(blank)} with no value\nGive it one, or remove the key.")
        for member in self.excludes or ():
            if isinstance(member, dict) and member and member.keys() <= _MATCHER_KEYS:
                fix = "List the members; or use a text check with field and lacks_pattern."
                raise ValueError(f"has excludes, which takes values, not matchers\n{fix}")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("has min above max")
        if self.options and self.rules.isdisjoint(_COMPARING):
            fix = "Put it beside equals, one_of, includes or excludes."
            raise ValueError(f"has {min(self.options)}, which would do nothing here\n{fix}")
        if self.any_order and self.sequence is not None:
            raise ValueError("has any_order beside sequence\nWrite equals in place of sequence.")
        if self.partial and self.equals == {}:
            raise ValueError("has partial, and expects no field\nAdd the fields to equals.")
        return self

    @property
    def rules(self) -> set[str]:
        """The keys that the user wrote, other than options."""
        return self.model_fields_set.difference(_OPTIONS)

    @property
    def options(self) -> dict[str, Any]:
        """The keys that the user wrote to say what counts as equal."""
        return {key: getattr(self, key) for key in _OPTIONS if key in self.model_fields_set}

    @property
    def equality(self) -> Equality:
        if self.model_fields_set.isdisjoint(_OPTIONS):
            return EXACT
        percent = _PERCENT.fullmatch(str(self.tolerance))
        distance = Fraction(percent[1]) / 100 if percent else Fraction(str(self.tolerance or 0))
        return Equality(distance, bool(percent), self.partial, self.any_order, self.loose)

    @property
    def choices(self) -> list[Any] | None:
        """The only values that it accepts, if it lists them."""
        return [self.equals] if "equals" in self.rules else self.one_of

    def faults(self, value: Any) -> Iterator[Fault]:
        """Returns every rule that the value breaks. MISSING breaks them all."""
        faults = self._faults(value)
        return with_reason("is missing", faults) if value is MISSING else faults

    def _faults(self, value: Any) -> Iterator[Fault]:
        same = self.equality.same
        if "equals" in self.model_fields_set and not same(self.equals, value):
            yield from self._differences("equals", self.equals, value)
        if self.one_of and not any(same(choice, value) for choice in self.one_of):
            yield self._choice_fault(self.one_of, value)
        if self.min is not None or self.max is not None:
            yield from self._bound_faults(value)
        if self.pattern:
            yield from attempt("pattern", _why_unmatched, self.pattern, value)
        if self.sequence is not None and not same(self.sequence, value):
            yield from self._differences("sequence", self.sequence, value)
        if self.members is not None:
            yield from self._member_faults(self.members, value)
        if self.includes or self.excludes or self.count or self.each:
            if isinstance(value, list):
                yield from self._list_faults(value)
            else:
                yield from with_reason(f"is {show(value)}, not a list", self._all_list_faults())
        for name, matcher in (self.fields or {}).items():
            for fault in matcher.faults(field_of(value, name)):
                yield fault.inside(f"fields.{field_label(name)}", name)

    def _differences(self, rule: str, expected: Any, value: Any) -> Iterator[Fault]:
        """Yields a fault for each expected part that differs, so that none hides another."""
        parts = list(self.equality.parts(expected, value))
        leaves = [part.difference is None for part in parts if part.leaf]
        tally = f"{sum(leaves):,} of {len(leaves):,} values match" if any(leaves) else ""
        for number, part in enumerate(parts):
            if part.difference is None:
                continue
            label = part.label if number < MOST_PARTS else " (the rest)"
            yield Fault(rule + label, part.difference, path=part.path, tally=tally)
            if number >= MOST_PARTS:
                return

    def _choice_fault(self, choices: list[Any], value: Any) -> Fault:
        """Lists the choices for a short value, and compares a long one with the nearest."""
        if not isinstance(value, dict | list) and len(str(value)) < 60:
            return Fault("one_of", f"is {show(value)}, not {' or '.join(map(show, choices))}")
        if value is MISSING:
            return Fault("one_of", "is missing")
        nearest = min(choices, key=lambda choice: self.equality.distance(choice, value))
        fault = next(self._differences("", nearest, value))
        return fault._replace(rule="one_of", tally="compared with the nearest choice")

    def _bound_faults(self, value: Any) -> Iterator[Fault]:
        if not is_number(value):
            for bound in ("min", "max"):
                if bound in self.rules:
                    yield Fault(bound, f"is {show(value)}, not a number")
        elif self.min is not None and value < self.min:
            yield Fault("min", f"is {show(value)}, under {self.min:g}")
        elif self.max is not None and value > self.max:
            yield Fault("max", f"is {show(value)}, over {self.max:g}")

    def _member_faults(self, wanted: list[Any], value: Any) -> Iterator[Fault]:
        def same(member: Any, item: Any) -> bool:
            respelt = scalar(item) if isinstance(item, str) else as_written(item)
            return self.equality.same(member, item) or self.equality.same(member, respelt)

        if isinstance(value, str) and any(self.equality.same(member, value) for member in wanted):
            items = [value]  # a label may hold a comma, or be called `none`
        else:
            items = members_in(value)
        for index, member in enumerate(wanted):
            if not any(same(member, item) for item in items):
                yield Fault(f"members[{index}]", f"lacks {show(member)}")
        extra = [item for item in items if not any(same(member, item) for member in wanted)]
        if extra:
            yield Fault("members (no others)", f"also has {', '.join(map(show, extra[:3]))}")

    def _list_faults(self, items: list[Any]) -> Iterator[Fault]:
        same = self.equality.same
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
            for index, item in enumerate(items):
                for fault in self.each.faults(item):
                    yield fault.inside("each", str(index))

    def _all_list_faults(self) -> Iterator[Fault]:
        """Yields a fault for each rule that needs a list. The caller gives the reason."""
        for key, members in (("includes", self.includes), ("excludes", self.excludes)):
            for index in range(len(members or ())):
                yield Fault(f"{key}[{index}]", "")
        for key, matcher in (("count", self.count), ("each", self.each)):
            if matcher:
                yield from (fault.inside(key) for fault in matcher.faults(MISSING))

    def __str__(self) -> str:
        written = self.model_fields_set
        if self.choices and len(written) == 1:
            return " or ".join(map(show, self.choices))
        given = ((key, getattr(self, key)) for key in Matcher.model_fields if key in written)
        return ", ".join(f"{key} {show(value)}" for key, value in given)


_RULES = Matcher.model_fields.keys() - _OPTIONS


def members_in(value: Any) -> list[Any]:
    """Returns the items of a list, or of a text that lists them. `none` lists no item."""
    if not isinstance(value, str):
        return value if isinstance(value, list) else [value]
    text = value.strip()
    if text.lower() == "none":
        return []
    separator = next((sign for sign in _SEPARATORS if sign in text), "\n")
    return [item.strip() for item in text.split(separator) if item.strip()]


def _why_unmatched(pattern: str, value: Any) -> str | None:
    if isinstance(value, str) and pattern_found(pattern, value):
        return None
    return f"is {show(value)}, which does not match /{pattern}/"


def fields_test(matchers: Mapping[str, Matcher]) -> CheckFunction:
    """Returns the test that each named field of the output meets its matcher."""

    def faults(context: CheckContext) -> Iterator[Fault]:
        output = context.output
        for name, matcher in matchers.items():
            if name == WHOLE:
                for fault in matcher.faults(_whole_answer(context, matcher)):
                    subject = "" if fault.path else "the answer"
                    yield fault.under(WHOLE, subject)
                continue
            for fault in matcher.faults(field_of(output, name)):
                named = fault.under(field_label(name), name)
                if isinstance(output, str):
                    form = "fenced" if "```" in output else "text"
                    hint = f", as the answer is {form}, not a JSON object"
                    named = named._replace(reason=named.reason + hint)
                yield named

    return lambda context: outcome_of(faults(context))


def _whole_answer(context: CheckContext, matcher: Matcher) -> Any:
    """Returns the answer as the matcher means it: the text `4` is a number as much as it is text.

    Space around a text answer is no part of it.
    """
    output, written = context.output, scalar_text(context.answer.text, context.output)
    text = output.strip() if isinstance(output, str) else written
    expected_texts = [
        choice
        for choice in matcher.choices or ()
        if isinstance(choice, str) and choice.strip() == text
    ]
    if isinstance(output, dict | list):  # text that happens to be JSON must be expected as such
        return expected_texts[0] if expected_texts else output
    readings = [output, text, *expected_texts]
    if text == written and scalar(text) is not None:  # not in quotes, so it may be a number
        readings.append(scalar(text))
    for reading in readings:
        if not any(matcher.faults(reading)):
            return reading
    return text if isinstance(output, str) else output


def field_label(name: str) -> str:
    """Returns a dotted name for a label. `a.count` is quoted, or it would read as a rule of `a`."""
    steps = name.split(".")
    plain = all(key_label(step) == step for step in steps)
    return name if plain and _RULES.isdisjoint(steps[1:]) else key_label(name)


def pattern_found(pattern: str, text: str) -> bool:
    """Whether the regular expression matches somewhere in the text. Raises CannotTell."""
    return bool(_matches(pattern, text, most=1))


def last_match(pattern: str, text: str) -> str | None:
    """Returns the first group of the last match, or else all of that. Raises CannotTell."""
    matches = _matches(pattern, text)
    if not matches:
        return None
    groups = (group for group in matches[-1].groups() if group is not None)
    return str(next(groups, matches[-1][0])).strip()


def _matches(pattern: str, text: str, most: int | None = None) -> list[Any]:
    import regex

    try:
        return list(islice(regex.finditer(pattern, text, timeout=limits.PATTERN_SECONDS), most))
    except TimeoutError:
        raise CannotTell(
            f"/{pattern}/ took over {limits.PATTERN_SECONDS:g} s; write it without nested repeats"
        ) from None
