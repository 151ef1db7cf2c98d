"""What the logged answers support: a contract, the fields to expect, and a varied sample."""

import math
import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import jsonschema_rs

from cleargate.files.dotted import WHOLE
from cleargate.model.value import value_class
from cleargate.monitor.review.masking import EMAIL
from cleargate.starter.from_log.executions import Execution
from cleargate.suite.checks.rules import values_in
from cleargate.suite.fixture import PIN

CASES = 40

_MOSTLY = 0.8
_SOME = 0.1
_MOST_CLASSES = 100
_MOST_CLASS_FIELDS = 3
_LONGEST_LABEL = 3  # words
_FIELD = re.compile(r"[^\W\d][\w-]{0,39}")
_OPINION = re.compile("confidence|score|probability|certainty", re.IGNORECASE)
_STAND_IN = re.compile(rf"\[[^\[\]]+\]|{re.escape(EMAIL)}")

Scalar = str | int | float | bool
Trait = tuple[str, Any]

_OUTLIERS = 0.02
"""A type, or a field's absence, that is rarer than this share is taken for a mistake."""
_FEWEST_WITH_FIELD = 0.1  # a rarer key may be data, as in a map from names to amounts
_MOST_CHOICES = 20
_FEWEST_FOR_ENUM = 100
_TYPES = {
    dict: "object",
    list: "array",
    str: "string",
    bool: "boolean",
    int: "number",  # the next amount may have cents
    float: "number",
    type(None): "null",
}


@value_class
class Proposal:
    cases: list[Execution]
    contract: dict[str, Any] | None
    """None if the answers are text."""
    outliers: float
    """The share of answers that break the contract."""
    is_lenient: bool
    classes: dict[str, Counter[Scalar]]
    """By field, or `$` for a whole answer: how often each value came."""
    quoted: list[str]
    """The fields whose values are taken from the input."""
    has_prose: bool
    has_tools: bool

    def expected(self, case: Execution) -> dict[str, Any]:
        """Returns the fixture's `expect`. It is empty only where the check of prose applies."""
        labels = labels_of(case, is_json=self.contract is not None)
        expected = {name: labels[name] for name in self.classes if name in labels}
        for name in self.quoted:
            if name in labels and _is_in(labels[name], case.input):
                expected[name] = labels[name]
        if expected or self.has_prose:
            return expected
        if self.contract is None:
            return {WHOLE: case.answer}
        facts = {name: value for name, value in labels.items() if not _OPINION.search(name)}
        return facts or {WHOLE: {"equals": case.data, "tolerance": "10%", "any_order": True}}


def propose(executions: Sequence[Execution]) -> Proposal:
    """Returns the proposal for executions that come in random order."""
    wrapped = sum(execution.is_wrapped for execution in executions)
    is_lenient = wrapped > _SOME * len(executions)
    parsed = [execution for execution in executions if is_lenient or not execution.is_wrapped]
    typed = _of_usual_json_type(parsed)
    is_json = bool(typed)
    usable = typed or list(executions)
    labels = [labels_of(execution, is_json=is_json) for execution in usable]
    classes = _classes(labels)
    quoted = [name for name in _quoted(usable, labels) if name not in classes]
    contract = None
    has_prose = not classes
    if is_json:
        contract, usable = _contract(typed, classes)
        with_prose = sum(_has_prose(execution.data) for execution in usable)
        has_prose = with_prose > _SOME * len(usable)
    return Proposal(
        cases=_varied(usable, classes, is_json=is_json),
        contract=contract,
        outliers=1 - len(usable) / len(executions),
        is_lenient=is_json and is_lenient,
        classes=classes,
        quoted=quoted,
        has_prose=has_prose,
        has_tools=any(execution.tools for execution in usable),
    )


def _contract(
    executions: list[Execution], classes: Collection[str]
) -> tuple[dict[str, Any], list[Execution]]:
    """Returns the contract, and the executions that keep it."""
    contract = schema_of([execution.data for execution in executions], classes)
    validator = jsonschema_rs.validator_for(contract)
    keeping = [execution for execution in executions if validator.is_valid(execution.data)]
    if len(keeping) < _MOSTLY * len(executions):  # each field has few outliers, but they add up
        return {"type": contract["type"]}, executions
    return contract, keeping


def contract_allowance(outliers: float) -> float:
    """Returns twice the share, in whole points: a run's few tries may have more than the log."""
    return math.ceil(round(200 * outliers, 6)) / 100


def labels_of(execution: Execution, *, is_json: bool) -> dict[str, Scalar]:
    """Returns the answer's short values by their dotted names, without those that are masked."""
    values = dict(_scalars(execution.data)) if is_json else {WHOLE: execution.answer}
    return {name: value for name, value in values.items() if _is_label(value)}


def _of_usual_json_type(executions: Sequence[Execution]) -> list[Execution]:
    """Returns those with an object, or those with a list, if they are most. Otherwise none."""
    for kind in (dict, list):
        typed = [execution for execution in executions if isinstance(execution.data, kind)]
        if len(typed) >= _MOSTLY * len(executions):
            return typed
    return []


def _scalars(value: Any) -> Iterator[tuple[str, Scalar]]:
    """Yields the fields that can name a check, and that lie in no list."""
    if not isinstance(value, dict):
        return
    for name, inner in value.items():
        if not _FIELD.fullmatch(name) or name == PIN:
            continue
        if isinstance(inner, str | int | float):
            yield name, inner
        yield from ((f"{name}.{field}", scalar) for field, scalar in _scalars(inner))


def _is_label(value: Scalar) -> bool:
    if not isinstance(value, str):
        return True
    is_short = 0 < len(value.split()) <= _LONGEST_LABEL and len(value) <= 60
    return is_short and not _STAND_IN.search(value)


def _has_prose(data: Any) -> bool:
    return any(len(str(value).split()) > _LONGEST_LABEL for value in values_in(data))


def _classes(labels: Sequence[dict[str, Scalar]]) -> dict[str, Counter[Scalar]]:
    """Returns the fields that most answers fill with one of a few values that repeat."""
    counted: dict[str, Counter[Scalar]] = defaultdict(Counter)
    for of_answer in labels:
        for name, value in of_answer.items():
            counted[name][value] += 1
    names = [name for name, counts in counted.items() if _are_classes(name, counts, len(labels))]
    # Fields with text come before those with numbers or booleans.
    names.sort(key=lambda name: not isinstance(next(iter(counted[name])), str))
    return {name: counted[name] for name in names[:_MOST_CLASS_FIELDS]}


def _are_classes(name: str, counts: Counter[Scalar], answers: int) -> bool:
    if _OPINION.search(name) or any(isinstance(value, float) for value in counts):
        return False
    repeated = [count for count in counts.values() if count > 1]
    is_few = 2 <= len(counts) <= answers / 2 and len(repeated) <= _MOST_CLASSES
    return is_few and sum(repeated) >= _MOSTLY * answers


def _quoted(executions: Sequence[Execution], labels: Sequence[dict[str, Scalar]]) -> list[str]:
    """Returns the fields that most answers take from their input, as an extraction does."""
    counts: Counter[str] = Counter()
    for execution, of_answer in zip(executions, labels, strict=True):
        counts.update(name for name, value in of_answer.items() if _is_in(value, execution.input))
    return [name for name, count in counts.items() if count >= _MOSTLY * len(executions)]


def _is_in(value: Scalar, text: str) -> bool:
    if isinstance(value, str):
        return value in text
    numbers = re.findall(r"\d+(?:\.\d+)?", text, re.ASCII)
    return not isinstance(value, bool) and value in map(float, numbers)


def _varied(
    executions: Sequence[Execution], classes: dict[str, Counter[Scalar]], *, is_json: bool
) -> list[Execution]:
    """Returns up to `CASES`, each time taking the one whose traits are rarest among the chosen."""
    lengths = sorted(len(execution.input) for execution in executions)
    waiting: dict[int, list[Trait]] = {}  # by the execution's place
    for place, execution in enumerate(executions):
        third = 3 * bisect_left(lengths, len(execution.input)) // len(lengths)
        traits: list[Trait] = [("$length", third), ("$tools", frozenset(execution.tools))]
        labels = labels_of(execution, is_json=is_json)
        for name, counts in classes.items():
            # Values that came only once count as one kind, or slips would fill the sample.
            is_class = name in labels and counts[labels[name]] > 1
            label = labels[name] if is_class else None
            traits.append((name, label))
        waiting[place] = traits
    shown: Counter[Trait] = Counter()

    def novelty(place: int) -> float:
        return sum(1 / (1 + shown[trait]) for trait in waiting[place])

    chosen: list[Execution] = []
    while waiting and len(chosen) < CASES:
        best = max(waiting, key=novelty)
        shown.update(waiting.pop(best))
        chosen.append(executions[best])
    return chosen


def schema_of(values: Sequence[Any], classes: Collection[str] = (), at: str = "") -> dict[str, Any]:
    """Returns the schema of the values at a dotted name. Only `classes` may get an enum."""
    by_type = defaultdict(list)
    for value in values:
        by_type[_TYPES[type(value)]].append(value)
    types = sorted(name for name, alike in by_type.items() if _is_usual(name, alike, len(values)))
    if types in ([], ["null"]):  # nothing shows what it holds when it is filled
        return {}
    schema: dict[str, Any] = {"type": types}
    if len(types) == 1:
        schema["type"] = types[0]
    if "object" in types:
        schema |= _object_keywords(by_type["object"], classes, at)
    if "array" in types:
        items = [item for listed in by_type["array"] for item in listed]
        if of_items := schema_of(items):
            schema["items"] = of_items
    if at in classes and set(types) - {"null"} == {"string"} and _is_closed(by_type["string"]):
        schema["enum"] = sorted(set(by_type["string"]))
        if "null" in types:
            schema["enum"].append(None)
    return schema


def _is_usual(type_name: str, alike: Sequence[Any], total: int) -> bool:
    """Returns whether the type is allowed. A null is seldom a mistake, so two are enough."""
    if type_name == "null" and len(alike) > 1:
        return True
    if len(alike) == 1 and total >= 10:
        return False
    return len(alike) > _OUTLIERS * total


def _object_keywords(
    objects: Sequence[dict[str, Any]], classes: Collection[str], at: str
) -> dict[str, Any]:
    by_name = defaultdict(list)
    for fields in objects:
        for name, value in fields.items():
            by_name[name].append(value)
    required, properties = [], {}
    for name, values in by_name.items():
        share = len(values) / len(objects)
        if share >= 1 - _OUTLIERS:
            required.append(name)
        if share >= _FEWEST_WITH_FIELD:
            properties[name] = schema_of(values, classes, f"{at}.{name}".removeprefix("."))
    keywords = {"required": required, "properties": properties}
    return {keyword: value for keyword, value in keywords.items() if value}


def _is_closed(texts: Sequence[str]) -> bool:
    """Returns whether no other value is likely. One that came only once is a sign of more."""
    counts = Counter(texts)
    is_few = len(counts) <= min(_MOST_CHOICES, len(texts) / 10)
    return len(texts) >= _FEWEST_FOR_ENUM and is_few and min(counts.values()) > 1
