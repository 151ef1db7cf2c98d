"""What it means that an answer changed: its path, its fields, its checks or its meaning."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import field, replace
from statistics import fmean, median
from typing import Any
from unicodedata import east_asian_width

from cleargate.files.dotted import WHOLE
from cleargate.model.answer import Draw
from cleargate.model.embedding import Vector, similarity, unpack
from cleargate.model.value import slotted_value_class, value_class
from cleargate.suite.checks.check import CheckContext, Grading, gradings
from cleargate.suite.checks.differences import is_number
from cleargate.suite.checks.similar import Similar
from cleargate.suite.fixture import Fixture
from cleargate.suite.grading import Grader

CONTRACT = "(contract)"
"""Stands among the checks for the output contract."""
TOOLS = "(tools)"
"""Stands among the fields for the names of the tools that were called."""
_LONGEST_LABEL = 3  # words; longer text is prose, which a harmless edit may word differently
_MOST_WOBBLE = 0.5  # a field that differs more often between two live draws is an id or a time


@slotted_value_class
class ComparableDraw:
    """One draw, reduced to what can be compared."""

    fields: Mapping[str, Any] = field(default_factory=dict)
    """By dotted name. There are none if the answer broke the contract."""
    passed: Mapping[str, bool] = field(default_factory=dict)
    """By check. A broken contract fails them all."""
    matched: Mapping[str, bool] = field(default_factory=dict)
    """By tagged check. Such a check is no promise about all traffic, so neither result is good."""
    marks: Mapping[str, float] = field(default_factory=dict)
    meanings: Mapping[str, Vector] = field(default_factory=dict)
    """By `similar` check, the answer's embedding."""
    draw: Draw | None = None
    context: CheckContext | None = None


@value_class
class Comparer:
    """Says whether one answer differs from another in a way that matters."""

    fields: tuple[str, ...]
    graded: Mapping[str, Grading] = field(default_factory=dict)
    needs: Callable[[str, str, ComparableDraw, ComparableDraw], bool] = (
        lambda check, name, old, new: False
    )
    """Whether a check that the new answer fixed would fail again with the field's old value."""

    def changed(self, old: ComparableDraw, new: ComparableDraw) -> bool:
        """Returns whether the new answer is a change. What a fix brings with it is none."""
        flipped = [name for name, held in old.passed.items() if new.passed.get(name, held) != held]
        if any(old.passed[name] for name in flipped):  # it broke a check; any other flip is a fix
            return True
        if not old.passed.get(CONTRACT, True):
            return False
        for name in self.fields:
            differs = old.fields.get(name) != new.fields.get(name)
            if differs and not any(self.needs(check, name, old, new) for check in flipped):
                return True
        if any(self._mark_fell(name, mark, new) for name, mark in old.marks.items()):
            return True
        return not flipped and self._says_something_else(old, new)

    def _mark_fell(self, name: str, mark: float, new: ComparableDraw) -> bool:
        return mark - new.marks.get(name, mark) > self.graded[name].collapse_at(mark)

    def _says_something_else(self, old: ComparableDraw, new: ComparableDraw) -> bool:
        if any(new.matched.get(name, match) != match for name, match in old.matched.items()):
            return True
        # Rewording alone takes about one tolerance off the cosine.
        return any(
            similarity(old.meanings[name], new.meanings[name])
            < 1 - 2 * self.graded[name].tolerance_at(1)
            for name in old.meanings.keys() & new.meanings.keys()
        )


@value_class
class Reader:
    """Turns graded draws into readings, by one suite's rules."""

    grader: Grader
    tagged: frozenset[str]
    unwanted: frozenset[str]
    """The tagged checks that an answer to real traffic had better not match."""

    def read(self, fixture: Fixture, draw: Draw) -> ComparableDraw:
        results = {
            name: outcome.passed
            for name, outcome in draw.outcomes.items()
            if outcome.passed is not None
        }
        watched = self.tagged - self.unwanted
        if draw.violation is not None:
            failed = [CONTRACT, *(name for name in results if name not in watched)]
            return ComparableDraw(passed=dict.fromkeys(failed, False), draw=draw)
        context = self.grader.seen(fixture, draw.answer)[-1]
        passed, matched = {CONTRACT: True}, {}
        for name, result in results.items():
            if name in watched:
                matched[name] = result
            elif name in self.unwanted:
                passed[name] = not result
            else:
                passed[name] = result
        marks = {
            name: outcome.mark
            for name, outcome in draw.outcomes.items()
            if name not in self.tagged and outcome.mark is not None
        }
        fields, meanings = _fields_of(context), dict(_meanings(fixture, context))
        return ComparableDraw(fields, passed, matched, marks, meanings, draw, context)

    def comparer(
        self,
        fixtures: Sequence[Fixture],
        fields: Sequence[str],
        live: Sequence[Sequence[ComparableDraw]],
    ) -> Comparer:
        """Returns the comparer for these rows.

        `fields` are the names that the suite chose, if any. `live` has two draws of each row.
        """
        by_id = {fixture.id: fixture for fixture in fixtures}

        def needs(check_name: str, name: str, old: ComparableDraw, new: ComparableDraw) -> bool:
            assert new.draw
            assert new.context
            assert old.context
            undone = _undone(name, old.context, new.context)
            fixture = by_id[new.draw.fixture]
            checks = [check for check in fixture.checks if check.name == check_name]
            try:
                held = all(check.test(undone).passed for check in checks)
            except Exception:  # a user's own check
                return False
            return held == (check_name in self.unwanted)

        graded = gradings(check for fixture in fixtures for check in fixture.checks)
        return Comparer(self._fields_to_compare(fields, live), graded, needs)

    def _fields_to_compare(
        self, chosen: Sequence[str], live: Sequence[Sequence[ComparableDraw]]
    ) -> tuple[str, ...]:
        names = field_names(live)
        if chosen:
            return tuple(name for name in names if any(is_under(name, root) for root in chosen))
        if self.grader.routing:
            return (self.grader.routing.path,)
        return tuple(name for name in names if self.choices(name) or _is_exact(name, live))

    def choices(self, name: str) -> list[Any]:
        """Returns the values that the contract lists for a field, or for its items."""
        contract = self.grader.contract
        if contract is None:
            return []
        schema = contract.schema if name == WHOLE else contract.field(name)
        if isinstance(schema.get("items"), dict):
            schema = schema["items"]
        return list(schema.get("enum", ()))


def field_names(rows: Sequence[Sequence[ComparableDraw]]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for draw in row for name in draw.fields))


def is_under(name: str, chosen: str) -> bool:
    return chosen == WHOLE or f"{name}.".startswith(f"{chosen}.")


def is_steady(name: str, live: Sequence[Sequence[ComparableDraw]]) -> bool:
    """Returns whether two draws of the live version mostly give this field the same value."""
    usable = [(first, second) for first, second in live if first.fields and second.fields]
    differ = [first.fields.get(name) != second.fields.get(name) for first, second in usable]
    return not differ or fmean(differ) <= _MOST_WOBBLE


def _is_exact(name: str, live: Sequence[Sequence[ComparableDraw]]) -> bool:
    """Returns whether the field holds labels or facts: not prose, an id, or a confidence."""
    values = [value for row in live for draw in row for value in draw.fields.get(name, ())]
    lengths = [_word_count(value) for value in values if isinstance(value, str) and value]
    if lengths and median(lengths) > _LONGEST_LABEL:
        return False
    numbers = [value for value in values if is_number(value)]
    if any(0 < number < 1 for number in numbers) and all(0 <= number <= 1 for number in numbers):
        return False
    return is_steady(name, live)


def _word_count(text: str) -> float:
    """Counts two characters of Chinese or Japanese as a word, as they have no spaces."""
    wide = sum(east_asian_width(character) == "W" for character in text[:100])
    return len(text.split()) + wide / 2


def _fields_of(context: CheckContext) -> dict[str, tuple[Any, ...]]:
    """Returns each field's values. The items of a list share a name, and their order is lost."""
    fields: dict[str, list[Any]] = defaultdict(list)
    for name, values in _leaves(context.output, ""):
        fields[name or WHOLE] += values
    fields[TOOLS] += {call.name for call in context.answer.tool_calls}
    if context.answer.ends_in_call:
        for call in context.answer.tool_calls:
            for name, values in _leaves(call.arguments, f"{TOOLS}.{call.name}"):
                fields[name] += values
    return {name: tuple(sorted(values, key=json.dumps)) for name, values in fields.items()}


def _leaves(value: Any, name: str) -> Iterator[tuple[str, list[Any]]]:
    if isinstance(value, dict) and value:
        for key, inner in value.items():
            dotted = f"{name}.{key}" if name else key
            yield from _leaves(inner, dotted)
    elif isinstance(value, list) and value:
        for inner in value:
            yield from _leaves(inner, name)
    elif isinstance(value, dict | list):
        yield name, []
    elif isinstance(value, str):
        yield name, [" ".join(value.split())]
    else:
        yield name, [value]


def _undone(name: str, old: CheckContext, new: CheckContext) -> CheckContext:
    """Returns the new answer, with the old one's value in this field."""
    if is_under(name, TOOLS):
        return replace(new, answer=replace(new.answer, tool_calls=old.answer.tool_calls))
    if not (isinstance(old.output, dict) and isinstance(new.output, dict)):
        return old
    key = name if name in old.output else name.partition(".")[0]
    output = {other: value for other, value in new.output.items() if other != key}
    if key in old.output:
        output[key] = old.output[key]
    return replace(new, output=output, answer=replace(new.answer, text=json.dumps(output)))


def _meanings(fixture: Fixture, context: CheckContext) -> Iterator[tuple[str, Vector]]:
    for check in fixture.checks:
        test = check.test
        if isinstance(test, Similar) and test.spec.to_baseline:
            reply = context.judge_replies.get(test.key(context))
            if reply and reply.text and reply.error is None:
                yield check.name, unpack(reply.text)
