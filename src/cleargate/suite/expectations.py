"""Turns a fixture's `expect` into checks, in the contract's spelling.

What no answer can meet is taken for a typing slip.
"""

import json
import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from cleargate.errors import InputError, short_list, suggest
from cleargate.files.cells import key
from cleargate.files.document import as_written, scalar
from cleargate.files.dotted import WHOLE
from cleargate.model.value import value_class
from cleargate.suite.checks.check import Check
from cleargate.suite.checks.differences import is_number, same, show
from cleargate.suite.checks.matchers import Matcher, fields_test
from cleargate.suite.contract import Contract
from cleargate.suite.fixture import check_name
from cleargate.suite.spec import Routing

_FIELD = re.compile(r"[^\W\d][\w -]{0,39}")  # any other key is data, and names no check


@value_class
class Expected:
    checks: tuple[Check, ...]
    """One for each field."""
    confidence: Matcher | None
    """Bounds on the routing confidence, which fail no draw."""
    paths: tuple[str, ...]
    words: str
    rules: dict[str, Any]
    """As JSON values, for the fingerprint."""
    choices: dict[str, list[Any]]
    """By field, the only values that it accepts, where it lists them."""


def expected(
    expect: dict[str, Matcher], contract: Contract | None, routing: Routing | None, turn: int = -1
) -> Expected:
    fields: dict[str, Matcher] = {}
    for written, whole in expect.items():
        for name, matcher in _split_by_field(written, whole):
            if name in fields:
                raise InputError(f"it expects {name} twice.", "Keep one of the two.")
            fields[name] = _in_contract_spelling(name, matcher, contract, routing)
    confidence = None
    if routing and turn < 0 and _only_bounds(fields.get(routing.confidence)):
        confidence = fields.pop(routing.confidence)
        if confidence.min is not None and confidence.min > 1:
            cause = f"its minimum confidence is {confidence.min:g}, which no answer can reach."
            raise InputError(cause, "Write a share from 0 to 1, such as 0.65.")
    path_field = routing.path if routing else None
    checks, words, rules, choices = [], [], {}, {}
    for name, matcher in fields.items():
        checks.append(
            Check(check_name(name), fields_test({name: matcher}), turn=turn, kind="expect")
        )
        words.append(str(matcher) if name in (WHOLE, path_field) else f"{name}: {matcher}")
        rules[name] = matcher.model_dump(mode="json", exclude_unset=True)
        if matcher.choices:
            choices[name] = matcher.choices
    paths = tuple(map(str, choices.get(routing.path, ()))) if routing else ()
    return Expected(tuple(checks), confidence, paths, "; ".join(words), rules, choices)


def _split_by_field(name: str, matcher: Matcher) -> Iterator[tuple[str, Matcher]]:
    """Yields a matcher for each field of an object that is matched in part, so each has a score."""
    wanted = matcher.equals
    splits = matcher.partial and matcher.rules == {"equals"} and isinstance(wanted, dict)
    if not splits or not all(map(_FIELD.fullmatch, wanted)):
        yield name, matcher
        return
    for part, value in wanted.items():
        options = matcher.options
        if not isinstance(value, dict | list):
            kept = "tolerance" if is_number(value) else "loose"
            options = {option: given for option, given in options.items() if option == kept}
        # An empty object asks only for an object, which no user can write: so not validated.
        inner = Matcher.model_construct(equals=value, **options)
        dotted = part if name == WHOLE else f"{name}.{part}"
        if value == {}:
            yield dotted, inner
        else:
            yield from _split_by_field(dotted, inner)


def _only_bounds(matcher: Matcher | None) -> bool:
    return matcher is not None and matcher.rules <= {"min", "max"}


def _in_contract_spelling(
    name: str, matcher: Matcher, contract: Contract | None, routing: Routing | None
) -> Matcher:
    """Returns the matcher with the contract's values. Raises if no answer could meet it."""
    if not contract or name == WHOLE:
        return matcher
    schema, known = contract.field(name), contract.names
    if not schema and "." not in name and name not in known:
        closed = contract.schema.get("additionalProperties") is False
        if closed or get_close_matches(name, known, cutoff=0.85):
            cause = f"it expects {name!r}, which output_contract does not have."
            raise InputError(cause, suggest(name, known))
    if not matcher.choices:
        return matcher
    listed = contract.choices(name)
    if listed and not matcher.tolerance:
        if routing and name == routing.path:
            listed = [*listed, routing.fallback]
        choices = [_among(listed, choice, name) for choice in matcher.choices]
    elif schema.get("type") == "string":
        choices = [as_written(choice) for choice in matcher.choices]
    elif schema.get("type") in ("number", "integer", "boolean"):
        choices = [_not_text(schema["type"], choice, name) for choice in matcher.choices]
    else:
        return matcher
    rule = {"equals": choices[0]} if "equals" in matcher.rules else {"one_of": choices}
    return matcher.model_copy(update=rule)


def _not_text(kind: str, choice: Any, name: str) -> Any:
    """Returns the number or the truth value that a text spells, since the field is never text."""
    if not isinstance(choice, str):
        return choice
    value = scalar(choice.strip())
    if kind == "boolean":
        fits, fix = isinstance(value, bool), "Write true or false."
    else:
        fits, fix = is_number(value), "Write only the number."
    if fits:
        return value
    cause = f"it expects {name} to be the text {show(choice)}, but output_contract says {kind}."
    raise InputError(cause, fix)


def _among(allowed: list[Any], choice: Any, name: str) -> Any:
    """Returns the allowed value that was meant: the same one, or the only one spelt like it."""
    written = as_written(choice)
    label = written if isinstance(written, str) else json.dumps(choice)
    for wanted in (choice, label):
        if equal := [value for value in allowed if same(wanted, value)]:
            return equal[0]
    alike = {value for value in allowed if isinstance(value, str) and key(value) == key(label)}
    if len(alike) == 1:
        return alike.pop()
    if alike:
        cause = f"it expects {name} to be {show(choice)}, which may be {short_list(sorted(alike))}."
        raise InputError(cause, "Write it exactly as output_contract does.")
    cause = f"it expects {name} to be {show(choice)}, which output_contract does not allow."
    raise InputError(cause, suggest(label, map(str, allowed)))
