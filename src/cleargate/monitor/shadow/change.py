"""What it means that an answer changed: its path, its fields, its checks or its meaning."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, median
from typing import Any
from unicodedata import east_asian_width

from cleargate.model.answer import Draw
from cleargate.model.embedding import Vector, similarity, unpack
from cleargate.suite.checks.check import CheckContext, Grading, gradings
from cleargate.suite.checks.matchers import WHOLE, is_number
from cleargate.suite.checks.similar import Similar
from cleargate.suite.fixture import Fixture
from cleargate.suite.grading import Grader

CONTRACT = "(contract)"
"""Stands among the checks for the output contract."""
TOOLS = "(tools)"
"""Stands among the fields for the names of the tools that were called."""
_LONGEST_LABEL = 3  # words; longer text is prose, which a harmless edit may word differently
_MOST_WOBBLE = 0.5  # a field that differs more often between two live draws is an id or a time


@dataclass(frozen=True, slots=True)
class Reading:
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


@dataclass(frozen=True)
class Comparer:
    """Says whether one answer differs from another in a way that matters."""

    fields: tuple[str, ...]
    graded: Mapping[str, Grading] = field(default_factory=dict)
    needs: Callable[[str, str, Reading, Reading], bool] = lambda check, name, old, new: False
    """Whether a check that the new answer fixed would fail again with the field's old value."""

    def changed(self, old: Reading, new: Reading) -> bool:
        """What a fix brings with it is no change."""
        moved = [name for name, held in old.passed.items() if new.passed.get(name, held) != held]
        if any(old.passed[name] for name in moved):
            return True
        if not old.passed.get(CONTRACT, True):
            return False
        for name in self.fields:
            differs = old.fields.get(name) != new.fields.get(name)
            if differs and not any(self.needs(check, name, old, new) for check in moved):
                return True
        if any(self._mark_fell(name, mark, new) for name, mark in old.marks.items()):
            return True
        return not moved and self._says_something_else(old, new)

    def _mark_fell(self, name: str, mark: float, new: Reading) -> bool:
        return mark - new.marks.get(name, mark) > self.graded[name].collapse_at(mark)

    def _says_something_else(self, old: Reading, new: Reading) -> bool:
        if any(new.matched.get(name, match) != match for name, match in old.matched.items()):
            return True
        # Rewording alone takes about one tolerance off the cosine.
        return any(
            similarity(old.meanings[name], new.meanings[name])
            < 1 - 2 * self.graded[name].tolerance_at(1)
            for name in old.meanings.keys() & new.meanings.keys()
        )


@dataclass(frozen=True)
class Reader:
    """Turns graded draws into readings, by one suite's rules."""

    grader: Grader
    tagged: frozenset[str]
    unwanted: frozenset[str]
    """The tagged checks that an answer to real traffic had better not match."""

    def read(self, fixture: Fixture, draw: Draw) -> Reading:
        known = {name: one.passed for name, one in draw.outcomes.items() if one.passed is not None}
        watched = self.tagged - self.unwanted
        if draw.violation is not None:
            failed = [CONTRACT, *(name for name in known if name not in watched)]
            return Reading(passed=dict.fromkeys(failed, False), draw=draw)
        context = self.grader.seen(fixture, draw.answer)[-1]
        passed = {n: one != (n in self.unwanted) for n, one in known.items() if n not in watched}
        marks = {n: one.mark for n, one in draw.outcomes.items() if n not in self.tagged}
        return Reading(
            _fields_of(context),
            {CONTRACT: True, **passed},
            {name: one for name, one in known.items() if name in watched},
            {name: mark for name, mark in marks.items() if mark is not None},
            dict(_meanings(fixture, context)),
            draw,
            context,
        )

    def comparer(
        self, fixtures: Sequence[Fixture], fields: Sequence[str], live: Sequence[Sequence[Reading]]
    ) -> Comparer:
        """`fields` are the names that the suite chose, if any. `live` has two draws of each row."""
        by_id = {fixture.id: fixture for fixture in fixtures}

        def needs(check: str, name: str, old: Reading, new: Reading) -> bool:
            assert new.draw
            assert new.context
            assert old.context
            undone = _undone(name, old.context, new.context)
            fixture = by_id[new.draw.fixture]
            try:
                held = all(one.test(undone).passed for one in fixture.checks if one.name == check)
            except Exception:  # a user's own check
                return False
            return held == (check in self.unwanted)

        graded = gradings(check for fixture in fixtures for check in fixture.checks)
        return Comparer(self._compared(fields, live), graded, needs)

    def _compared(
        self, chosen: Sequence[str], live: Sequence[Sequence[Reading]]
    ) -> tuple[str, ...]:
        names = field_names(live)
        if chosen:
            return tuple(name for name in names if any(is_under(name, one) for one in chosen))
        if self.grader.routing:
            return (self.grader.routing.path,)
        return tuple(name for name in names if self.choices(name) or _is_exact(name, live))

    def choices(self, name: str) -> list[Any]:
        """The values that the contract lists for a field, or for its items."""
        if (contract := self.grader.contract) is None:
            return []
        schema = contract.schema if name == WHOLE else contract.field(name)
        items = schema.get("items")
        return list((items if isinstance(items, dict) else schema).get("enum", ()))


def field_names(rows: Sequence[Sequence[Reading]]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for one in row for name in one.fields))


def is_under(name: str, chosen: str) -> bool:
    return chosen == WHOLE or f"{name}.".startswith(f"{chosen}.")


def is_steady(name: str, live: Sequence[Sequence[Reading]]) -> bool:
    """Whether two draws of the live version mostly give this field the same value."""
    usable = [(one.fields, other.fields) for one, other in live if one.fields and other.fields]
    differ = [one.get(name) != other.get(name) for one, other in usable]
    return not differ or fmean(differ) <= _MOST_WOBBLE


def _is_exact(name: str, live: Sequence[Sequence[Reading]]) -> bool:
    """Whether the field holds labels or facts: not prose, an id, or a confidence from 0 to 1."""
    values = [value for row in live for one in row for value in one.fields.get(name, ())]
    lengths = [_words(value) for value in values if isinstance(value, str) and value]
    if lengths and median(lengths) > _LONGEST_LABEL:
        return False
    numbers = [value for value in values if is_number(value)]
    if any(0 < one < 1 for one in numbers) and all(0 <= one <= 1 for one in numbers):
        return False
    return is_steady(name, live)


def _words(text: str) -> float:
    """Chinese and Japanese have no spaces, and about two characters to a word."""
    return len(text.split()) + sum(east_asian_width(one) == "W" for one in text[:100]) / 2


def _fields_of(context: CheckContext) -> dict[str, tuple[Any, ...]]:
    """Each field's values. The items of a list share a name, and their order does not count."""
    found: dict[str, list[Any]] = defaultdict(list)
    for name, value in _leaves(context.output, ""):
        found[name or WHOLE] += value
    found[TOOLS] += {call.name for call in context.answer.tool_calls}
    for call in context.answer.tool_calls if context.answer.ends_in_call else ():
        for name, value in _leaves(call.arguments, f"{TOOLS}.{call.name}"):
            found[name] += value
    return {name: tuple(sorted(values, key=json.dumps)) for name, values in found.items()}


def _leaves(value: Any, name: str) -> Iterator[tuple[str, list[Any]]]:
    if isinstance(value, dict) and value:
        for key, one in value.items():
            yield from _leaves(one, f"{name}.{key}" if name else key)
    elif isinstance(value, list) and value:
        for one in value:
            yield from _leaves(one, name)
    elif isinstance(value, dict | list):
        yield name, []
    else:
        yield name, [" ".join(value.split()) if isinstance(value, str) else value]


def _undone(name: str, old: CheckContext, new: CheckContext) -> CheckContext:
    """The new answer, with the old one's value in this field."""
    if is_under(name, TOOLS):
        return replace(new, answer=replace(new.answer, tool_calls=old.answer.tool_calls))
    if not (isinstance(old.output, dict) and isinstance(new.output, dict)):
        return old
    key = name if name in old.output else name.partition(".")[0]
    output = {one: value for one, value in new.output.items() if one != key}
    output |= {key: old.output[key]} if key in old.output else {}
    return replace(new, output=output, answer=replace(new.answer, text=json.dumps(output)))


def _meanings(fixture: Fixture, context: CheckContext) -> Iterator[tuple[str, Vector]]:
    for check in fixture.checks:
        if isinstance(test := check.test, Similar) and test.spec.to_baseline:
            reply = context.judge_replies.get(test.key(context))
            if reply and reply.text and reply.error is None:
                yield check.name, unpack(reply.text)
