"""A disagreement as a fixture: typed as the input contract wants, and with no personal data."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from cleargate.errors import InputError
from cleargate.files.cells import key, parse_number
from cleargate.files.document import plain
from cleargate.monitor.review.decisions import ReviewDecision, prose
from cleargate.monitor.review.masking import mask, stand_in, unmasked_parts
from cleargate.monitor.review.paths import Paths
from cleargate.monitor.review.queue import QueuedExecution
from cleargate.suite.checks.parse import as_value
from cleargate.suite.flat import typed_cell
from cleargate.suite.load import Suite
from cleargate.suite.template import WHOLE

TAG = "regression"
CHECK = "reviewed"
"""The name of the check that holds a fixture to what the review of a bad answer said."""
_RULES = {"must say": "contains", "must not say": "lacks", "must not match": "lacks_pattern"}
_SHORTEST_QUOTE, _LONGEST_QUOTE = 20, 500  # fewer letters would be met in good answers too


@dataclass(frozen=True)
class Draft:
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
        """As it will be written."""
        text = {_RULES[label]: words for label, words in self.rules.items() if words}
        return {
            "id": fixture_id(self.ref),
            "input": next(iter(self.inputs.values())) if self.bare else self.inputs,
            **({"expect": self.expect} if self.expect else {"checks": {CHECK: {"text": text}}}),
            "tags": [TAG],
            "rationale": self.rationale,
        }

    @property
    def free_text(self) -> dict[str, str]:
        """What people wrote, after masking, by its label. Someone must read it first."""
        texts = {
            _label(name): one if isinstance(one, str) else json.dumps(one, ensure_ascii=False)
            for name, one in self.inputs.items()
            if one and isinstance(one, str | list | dict)
        }
        return texts | self.rules | {"rationale": self.rationale}

    def edited(self, texts: Mapping[str, str]) -> "Draft":
        """With these in place of some of `free_text`. What a person typed is not masked again."""
        shown, inputs = self.free_text, dict(self.inputs)
        if unknown := sorted(texts.keys() - shown.keys()):
            raise InputError(f"it has no text {unknown[0]!r}.", f"Keep these: {', '.join(shown)}.")
        for name, old in self.inputs.items():
            if (text := texts.get(_label(name))) is not None:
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
    """An execution's logged inputs, typed as a fixture would hold them, and not masked."""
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


def draft(paths: Paths, item: QueuedExecution, decision: ReviewDecision) -> Draft:
    if not item.inputs:
        cause = "it was queued with no inputs."
        raise InputError(cause, "Name their columns in drift.inputs, for the weeks to come.")
    suite = paths.suite
    personal = _personal(suite, item)
    inputs, masked = _masked_inputs(suite, item, personal)
    given = {"must say": decision.must_say, "must not say": decision.must_not_say}
    rules = {label: mask(words, personal) for label, words in given.items()}
    masked += [label for label in given if rules[label] != given[label]]
    note = mask(decision.note, personal)
    masked += ["rationale"] * (note != decision.note)
    by, version = mask(decision.by, {}), f" under {item.version}" if item.version else ""
    made = Draft(item.ref, inputs, _is_bare(suite, inputs), {}, {}, "", tuple(masked))
    if decision.right_path:
        chooser = "a shadow run" if item.why == "shadow" else "production"
        seen = f"In {item.week} {chooser} chose {item.path or 'no path'}{version}"
        rationale = f"{seen}, and a review by {by} disagreed. {note}".strip()
        expect = paths.expecting(item, decision.right_path)
        return replace(made, expect=expect, rationale=rationale, right_path=decision.right_path)
    answer, quoted = prose(item), not any(given.values())
    return replace(
        made,
        rules=rules | _quote(answer, personal) if quoted else rules,
        rationale=f"In {item.week} a review by {by} found the answer{version} bad. {note}".strip(),
        bad_answers=(answer, mask(answer, personal)) if answer.strip() else (),
        quotes_answer=quoted,
    )


def _quote(answer: str, personal: Mapping[str, str]) -> dict[str, str]:
    """A rule that forbids the bad answer: its longest part that holds nothing personal."""
    words = max(unmasked_parts(answer, personal), key=len, default="").split()
    part = " ".join(words)
    if len(part) >= _SHORTEST_QUOTE:
        cut = part[:_LONGEST_QUOTE]
        return {"must not say": part if cut == part else cut.rpartition(" ")[0] or cut}
    if words and words == answer.split():
        return {"must not match": r"(?i)^\s*" + r"\s+".join(map(re.escape, words)) + r"\s*$"}
    raise InputError(
        "the log has too little of the bad answer for a fixture to know it by.",
        "Review it again, and give words that a good answer must say, or must not say.",
    )


def _masked_inputs(
    suite: Suite, item: QueuedExecution, personal: Mapping[str, str]
) -> tuple[dict[str, Any], list[str]]:
    """The typed and masked inputs, and the labels of those that masking changed."""
    hidden = {key(column) for column in personal}
    columns = suite.spec.drift.inputs if suite.spec.drift else {}
    inputs, masked = {}, []
    for name, cell in item.inputs.items():
        value = _typed(suite, name, cell)
        if value is None:
            continue
        if key(column := columns.get(name, name)) in hidden and cell.strip():
            inputs[name] = _in_place_of(suite, name, value, stand_in(column, cell))
        else:
            inputs[name] = mask(value, personal)
        if inputs[name] != value:
            masked.append(_label(name))
    return inputs, masked


def _personal(suite: Suite, item: QueuedExecution) -> Mapping[str, str]:
    """The execution's personal values, with columns that were named personal after queueing."""
    spec = suite.spec.drift
    if spec is None:
        return item.personal
    copied = {key(spec.inputs.get(name, name)): cell for name, cell in item.inputs.items()}
    copied[key(spec.id)] = item.id
    return {column: copied.get(key(column), "") for column in spec.personal} | item.personal


def _typed(suite: Suite, name: str, cell: str) -> Any:
    """The cell as the contract types it, or else the other fixtures. None leaves a blank out."""
    contract = suite.input_contract
    types = contract.types(name) if contract else set()
    if not types:
        inputs = (case.input for case in suite.cases_if_any)
        alike = (one.get(name) if isinstance(one, dict) else one for one in inputs)
        sample = next((one for one in alike if one is not None), None)
        if isinstance(sample, str) or (name == WHOLE and sample is None):
            return cell
        if isinstance(sample, list | dict):
            return as_value(cell)
    if not cell.strip():
        return cell if not types or "string" in types else None
    value = plain(typed_cell(cell, contract, name, parse_number))
    choices = contract.field(name).get("enum", ()) if contract else ()
    if isinstance(value, str) and value not in choices:  # an export's label for a value
        return next((one for one in choices if key(str(one)) == key(value)), value)
    return value


def _in_place_of(suite: Suite, name: str, value: Any, text: str) -> Any:
    """A value of the same type that says nothing of the person."""
    schema = suite.input_contract.field(name) if suite.input_contract else {}
    if schema.get("enum"):
        return schema["enum"][0]
    if isinstance(value, str):
        return text
    return type(value)(schema["minimum"]) if "minimum" in schema else type(value)()
