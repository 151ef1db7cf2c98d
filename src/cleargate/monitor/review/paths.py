"""The paths that a reviewer may give, and how a fixture expects one of them."""

import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from functools import cached_property
from typing import Any

from cleargate.errors import InputError, suggest
from cleargate.files.cells import key
from cleargate.files.dotted import MISSING, WHOLE, field_of
from cleargate.model.answer import Answer
from cleargate.model.value import value_class
from cleargate.monitor.drift.history import latest_report
from cleargate.monitor.review.queue import QueuedExecution
from cleargate.suite.checks.check import Check, CheckContext
from cleargate.suite.checks.parse import Violation, as_value, parse_json
from cleargate.suite.load import Suite

_MOST_CHECKS = 200  # enough to find a field, however large the suite
_TYPES = {str: {"string"}, int: {"integer", "number"}, float: {"number"}, bool: {"boolean"}}


class DoubtfulPath(InputError):
    """A typed path looks like a slip for a known one. The reviewer may insist on it."""


@value_class
class Paths:
    suite: Suite

    @cached_property
    def name(self) -> str | None:
        """Routing's field, or else the log's column. None if the answers are free text."""
        spec = self.suite.spec
        if spec.routing:
            return spec.routing.path
        return spec.drift.path if spec.drift else None

    def judges_answer(self, execution: QueuedExecution) -> bool:
        """Returns whether a reviewer may call the answer bad, with no right path."""
        return self.name is None or (bool(execution.output) and not self.suite.spec.routing)

    @cached_property
    def listed(self) -> tuple[str, ...]:
        """The contract's paths and the fallback; none, if the contract does not list them."""
        if not self._contract_field:
            return ()
        paths, routing = list(self._choices(self._contract_field)), self.suite.spec.routing
        if paths and routing:
            paths.append(routing.fallback)
        return tuple(dict.fromkeys(paths))

    @cached_property
    def seen(self) -> tuple[str, ...]:
        """The paths that the fixtures expect, and those that production took of late."""
        routing, report = self.suite.spec.routing, latest_report(self.suite.store)
        paths = [path for fixture in self.suite.cases_if_any for path in fixture.paths]
        if routing:
            paths.append(routing.fallback)
        if report:
            paths += [path for week in report.history for path in week.paths]
        return tuple(dict.fromkeys(path for path in paths if path))

    def spelt(self, typed: str, also: Sequence[str], *, new: bool) -> str:
        """Returns the path as the suite spells it.

        `also` are further known paths. `new` insists on one that looks like a slip.
        """
        if self.name is None:
            fix = "Leave out the path, and say in the note what is wrong."
            raise InputError("this suite's answers take no path.", fix)
        known = {key(path): path for path in reversed(self.listed or (*self.seen, *also))}
        if key(typed) in known:
            return known[key(typed)]
        if self.listed:
            raise InputError(
                f"{typed[:80]!r} is not a path of this suite.", suggest(typed, self.listed)
            )
        near = get_close_matches(key(typed), known, n=1, cutoff=0.7)
        if near and not new:
            cause = f"no fixture or execution has the path {typed[:80]!r}."
            raise DoubtfulPath(
                f"{cause} Did you mean {known[near[0]]!r}?", "If it is a new path, add --new-path."
            )
        return typed

    def expecting(self, execution: QueuedExecution, right: str) -> dict[str, Any]:
        """Returns a fixture's `expect` for the right path.

        The log's column need not be a field of the answer, so the field has to be found.
        """
        field = self._contract_field or self._field_listing(execution.path, right)
        if not field:
            field, right = self._field_in_use(execution, right)
        elif choices := self._choices(field):
            matching = (value for text, value in choices.items() if key(text) == key(right))
            return {field: next(matching, right)}
        elif self.suite.spec.routing:
            return {field: self._matcher(execution, field, right)}
        contract = self.suite.output_contract
        types = contract.types(field) if contract else set()
        values = [value for value in _values(right) if not types or types & _TYPES[type(value)]]
        if not values:
            cause = f"output_contract does not let {field} be {right!r}, so no answer could pass."
            raise InputError(cause, "Change the review, or write this fixture yourself.")
        if values == [right]:
            return {field: self._matcher(execution, field, right)}
        if len(values) == 1:
            return {field: values[0]}
        return {field: {"one_of": values}}

    def _matcher(self, execution: QueuedExecution, field: str, right: str) -> str | dict[str, str]:
        """Returns the path if it is known how answers spell it, or else a pattern for any spelling.

        Drift counts `Tree Care` as `tree_care`, and a fixture that expects that could never pass.
        """
        routing = self.suite.spec.routing
        fallback = routing.fallback if routing else None
        if not _is_label(right) or right == fallback:
            return right
        labels = set(filter(_is_label, (right, execution.path, *self.seen[:20]))) - {fallback or ""}
        given = [path for fixture in self.suite.cases_if_any for path in fixture.paths]
        given.append(str(field_of(as_value(execution.output), field)))
        if labels.intersection(given):
            return right
        for name, check in self._probes():
            if name == field and any(_expects(check, field, label) for label in labels):
                return right
        words = (re.escape(word).replace(r"\.", r"\s*\.\s*") for word in right.split("_"))
        return {"pattern": "(?i)^" + r"[\s_–—-]+".join(words) + r"\.?$"}

    @cached_property
    def _field_names(self) -> list[str]:
        """What an answer's field may be called, if the log's column is named after it."""
        if not self.name:
            return []
        names = [self.name, self.name.rpartition(".")[2]]
        return list(dict.fromkeys([*names, *map(key, names)]))

    @cached_property
    def _contract_field(self) -> str | None:
        contract = self.suite.output_contract
        if self.suite.spec.routing:
            return self.name
        if not contract:
            return None
        if self.name and self._choices(WHOLE):
            return WHOLE
        return next((name for name in self._field_names if contract.field(name)), None)

    def _choices(self, field: str) -> dict[str, Any]:
        """Returns the values that the contract lists for the field, by their text."""
        contract = self.suite.output_contract
        if not contract:
            return {}
        schema = contract.schema if field == WHOLE else contract.field(field)
        return {str(value): value for value in schema.get("enum", ()) if value is not None}

    def _field_listing(self, *paths: str) -> str | None:
        """Returns the one field of the contract that lists all these paths."""
        contract, wanted = self.suite.output_contract, {key(path) for path in paths if path}
        names = contract.names if contract else []
        fields = [name for name in names if wanted <= set(map(key, self._choices(name)))]
        return fields[0] if len(fields) == 1 else None

    def _field_in_use(self, execution: QueuedExecution, right: str) -> tuple[str, str]:
        """Returns where fixtures or the logged answer have a path, and `right` as they spell it."""
        for field, check in self._probes():
            for spell in (str, key):
                known = (spell(path) for path in (right, execution.path, *self.seen[:20]) if path)
                if any(_expects(check, field, path) for path in known):
                    return field, spell(right)
        logged = as_value(execution.output)
        checked = {check.name for check in self._checks() if check.kind == "expect"}
        for field in self._field_names:
            if field in checked or field_of(logged, field) is not MISSING:
                return field, right
        if execution.output and key(execution.output) == key(execution.path):
            return WHOLE, right
        raise InputError(
            f"nothing shows that an answer holds {self.name!r}, so no answer could pass.",
            "Name the path's field in output_contract, or write this fixture yourself.",
        )

    def _checks(self) -> list[Check]:
        """Returns the first distinct checks of the fixtures."""
        cases = self.suite.cases_if_any
        checks = {id(check): check for fixture in cases for check in fixture.checks}
        return list(checks.values())[:_MOST_CHECKS]

    def _probes(self) -> Iterator[tuple[str, Check]]:
        """Yields the fixtures' checks of fields, each with a field that it reads or may read."""
        for check in self._checks():
            if check.kind == "expect":
                yield check.name, check
            if check.kind in ("expect", "fields"):
                yield from ((field, check) for field in (WHOLE, *self._field_names))


def _is_label(path: str) -> bool:
    """Returns whether it is spelt as drift spells every path that the suite does not name."""
    return path.islower() and path == key(path)


def _values(path: str) -> list[Any]:
    """Returns what the path may be in an answer. A log holds text, even for 2 or true."""
    try:
        value = parse_json(path.lower(), lenient=False)
    except Violation:
        return [path]
    return [path, value] if isinstance(value, int | float) else [path]


def _expects(check: Check, field: str, path: str) -> bool:
    """Returns whether the check wants just this path in the field, and not any mention of it."""

    def passes(value: Any) -> bool:
        output = value if field == WHOLE else {field: value}
        return bool(check.test(CheckContext(None, output, Answer())).passed)

    return any(map(passes, _values(path))) and not passes(f"{path} or {path}")
