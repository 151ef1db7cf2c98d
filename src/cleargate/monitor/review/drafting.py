"""A disagreement as a fixture: typed as the input contract wants, and with no personal data."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cleargate.errors import InputError
from cleargate.files.cells import key, parse_number
from cleargate.files.document import plain
from cleargate.model.value import value_class
from cleargate.monitor.review.decisions import ReviewDecision, prose
from cleargate.monitor.review.masking import mask, stand_in, unmasked_parts
from cleargate.monitor.review.paths import Paths
from cleargate.monitor.review.queue import QueuedExecution
from cleargate.suite.checks.parse import as_value
from cleargate.suite.fixture_files import typed_cell
from cleargate.suite.load import Suite
from cleargate.suite.template import WHOLE

TAG = "regression"
CHECK = "reviewed"
"""The name of the check that holds a fixture to what the review of a bad answer said."""
_RULES = {"must say": "contains", "must not say": "lacks", "must not match": "lacks_pattern"}
_SHORTEST_QUOTE, _LONGEST_QUOTE = 20, 500  # fewer letters would be met in good answers too


@value_class
class FixtureDraft:
    ref: str
    inputs: dict[str, Any]
    bare: bool
    """The suite's inputs have no keys, so its one value is the whole input."""
    expect: dict[str, Any]
    rules: dict[str, str]
    """For a bad answer, in place of `expect`: the words for some of `_RULES`."""
    rationale: str
    masked: tuple[str, ...]
    """The labels of the texts in which something was masked."""
    bad_answers: tuple[str, ...] = ()
    """The logged answer, as it was and masked. The fixture must fail on it."""
    quotes_answer: bool = False
    """The review gave no words, so the rule only forbids the bad answer's own."""
    right_path: str = ""

    @property
    def fixture(self) -> dict[str, Any]:
        """The fixture as it will be written."""
        fixture: dict[str, Any] = {"id": fixture_id(self.ref), "input": self.inputs}
        if self.bare:
            fixture["input"] = next(iter(self.inputs.values()))
        if self.expect:
            fixture["expect"] = self.expect
        else:
            text = {_RULES[label]: words for label, words in self.rules.items() if words}
            fixture["checks"] = {CHECK: {"text": text}}
        return fixture | {"tags": [TAG], "rationale": self.rationale}

    @property
    def free_text(self) -> dict[str, str]:
        """What people wrote, after masking, by its label. Someone must read it first."""
        texts = {}
        for name, value in self.inputs.items():
            if value and isinstance(value, str):
                texts[_label(name)] = value
            elif value and isinstance(value, list | dict):
                texts[_label(name)] = json.dumps(value, ensure_ascii=False)
        return texts | self.rules | {"rationale": self.rationale}

    def edited(self, texts: Mapping[str, str]) -> "FixtureDraft":
        """Returns the draft with these texts in place of some of `free_text`.

        What a person typed is not masked again.
        """
        shown, inputs = self.free_text, dict(self.inputs)
        if unknown := sorted(texts.keys() - shown.keys()):
            raise InputError(f"it has no text {unknown[0]!r}.", f"Keep these: {', '.join(shown)}.")
        for name, old in self.inputs.items():
            text = texts.get(_label(name))
            if text is None:
                continue
            inputs[name] = text if isinstance(old, str) else as_value(text)
            if type(inputs[name]) is not type(old):
                raise InputError(f"{name} is no longer the JSON that it was.", "Correct it.")
        rules = {label: texts.get(label, old).strip() for label, old in self.rules.items()}
        if rules and not any(rules.values()):
            raise InputError("it has nothing to check.", "Fill in must say, or must not say.")
        return replace(
            self,
            inputs=inputs,
            rules=rules,
            rationale=texts.get("rationale", self.rationale).strip(),
            quotes_answer=self.quotes_answer and rules == self.rules,
        )


def fixture_id(ref: str) -> str:
    return f"R-{ref}"


def fixture_input(suite: Suite, cells: Mapping[str, str]) -> Any:
    """Returns an execution's logged inputs, typed as a fixture would hold them, and not masked."""
    typed = ((name, _typed(suite, name, cell)) for name, cell in cells.items())
    inputs = {name: value for name, value in typed if value is not None}
    return next(iter(inputs.values())) if _is_bare(suite, inputs) else inputs


def _is_bare(suite: Suite, inputs: Mapping[str, Any]) -> bool:
    if not suite.cases_if_any:
        return list(inputs) == [WHOLE]
    is_keyed = any(isinstance(case.input, dict) for case in suite.fixtures)
    return not is_keyed and len(inputs) == 1


def _label(name: str) -> str:
    return f"input.{name}" if name in (*_RULES, "rationale") else name


def draft(paths: Paths, execution: QueuedExecution, decision: ReviewDecision) -> FixtureDraft:
    if not execution.inputs:
        cause = "it was queued with no inputs."
        raise InputError(cause, "Name their columns in drift.inputs, for the weeks to come.")
    suite = paths.suite
    personal = _personal(suite, execution)
    inputs, masked = _masked_inputs(suite, execution, personal)
    given = {"must say": decision.must_say, "must not say": decision.must_not_say}
    rules = {label: mask(words, personal) for label, words in given.items()}
    masked += [label for label in given if rules[label] != given[label]]
    note = mask(decision.note, personal)
    if note != decision.note:
        masked.append("rationale")
    by = mask(decision.by, {})
    version = f" under {execution.version}" if execution.version else ""
    base = FixtureDraft(execution.ref, inputs, _is_bare(suite, inputs), {}, {}, "", tuple(masked))
    if decision.right_path:
        chooser = "a shadow run" if execution.why == "shadow" else "production"
        seen = f"In {execution.week} {chooser} chose {execution.path or 'no path'}{version}"
        rationale = f"{seen}, and a review by {by} disagreed. {note}".strip()
        expect = paths.expecting(execution, decision.right_path)
        return replace(base, expect=expect, rationale=rationale, right_path=decision.right_path)
    answer, quotes_answer = prose(execution), not any(given.values())
    if quotes_answer:
        rules |= _quote(answer, personal)
    bad_answers = (answer, mask(answer, personal)) if answer.strip() else ()
    rationale = f"In {execution.week} a review by {by} found the answer{version} bad. {note}"
    return replace(
        base,
        rules=rules,
        rationale=rationale.strip(),
        bad_answers=bad_answers,
        quotes_answer=quotes_answer,
    )


def _quote(answer: str, personal: Mapping[str, str]) -> dict[str, str]:
    """Returns a rule that forbids the bad answer: its longest part that holds nothing personal."""
    words = max(unmasked_parts(answer, personal), key=len, default="").split()
    part = " ".join(words)
    if len(part) >= _SHORTEST_QUOTE:
        if len(part) > _LONGEST_QUOTE:
            cut = part[:_LONGEST_QUOTE]
            part = cut.rpartition(" ")[0] or cut  # at the end of a word, if it has one
        return {"must not say": part}
    if words and words == answer.split():
        return {"must not match": r"(?i)^\s*" + r"\s+".join(map(re.escape, words)) + r"\s*$"}
    raise InputError(
        "the log has too little of the bad answer for a fixture to know it by.",
        "Review it again, and give words that a good answer must say, or must not say.",
    )


def _masked_inputs(
    suite: Suite, execution: QueuedExecution, personal: Mapping[str, str]
) -> tuple[dict[str, Any], list[str]]:
    """Returns the typed and masked inputs, and the labels of those that masking changed."""
    hidden = {key(column) for column in personal}
    columns = suite.spec.drift.inputs if suite.spec.drift else {}
    inputs, masked = {}, []
    for name, cell in execution.inputs.items():
        value = _typed(suite, name, cell)
        if value is None:
            continue
        column = columns.get(name, name)
        if key(column) in hidden and cell.strip():
            inputs[name] = _in_place_of(suite, name, value, stand_in(column, cell))
        else:
            inputs[name] = mask(value, personal)
        if inputs[name] != value:
            masked.append(_label(name))
    return inputs, masked


def _personal(suite: Suite, execution: QueuedExecution) -> Mapping[str, str]:
    """Returns the personal values, with those of columns named personal after queueing."""
    spec = suite.spec.drift
    if spec is None:
        return execution.personal
    copied = {key(spec.inputs.get(name, name)): cell for name, cell in execution.inputs.items()}
    copied[key(spec.id)] = execution.id
    return {column: copied.get(key(column), "") for column in spec.personal} | execution.personal


def _typed(suite: Suite, name: str, cell: str) -> Any:
    """Returns the cell with the type that the contract, or else the other fixtures, give it.

    None means that a blank cell is left out.
    """
    contract = suite.input_contract
    types = contract.types(name) if contract else set()
    if not types:
        example = _example_value(suite, name)
        if isinstance(example, str) or (name == WHOLE and example is None):
            return cell
        if isinstance(example, list | dict):
            return as_value(cell)
    if not cell.strip():
        return cell if not types or "string" in types else None
    value = plain(typed_cell(cell, contract, name, parse_number))
    choices = contract.field(name).get("enum", ()) if contract else ()
    if isinstance(value, str) and value not in choices:  # an export's label for a value
        return next((choice for choice in choices if key(str(choice)) == key(value)), value)
    return value


def _example_value(suite: Suite, name: str) -> Any:
    """Returns the first value that a fixture gives this input, or None."""
    for case in suite.cases_if_any:
        value = case.input.get(name) if isinstance(case.input, dict) else case.input
        if value is not None:
            return value
    return None


def _in_place_of(suite: Suite, name: str, value: Any, text: str) -> Any:
    """Returns a value of the same type that says nothing of the person."""
    schema = suite.input_contract.field(name) if suite.input_contract else {}
    if schema.get("enum"):
        return schema["enum"][0]
    if isinstance(value, str):
        return text
    if "minimum" in schema:
        return type(value)(schema["minimum"])
    return type(value)()
